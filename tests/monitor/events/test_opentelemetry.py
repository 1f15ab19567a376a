import json

import pytest

from tests.support.decoding import MICROS, decode, reasons, rows, wanting
from tests.support.engine import START, Bench

PRESET = {"preset": "opentelemetry"}
FIELDS = (
    "text",
    "input",
    "samples",
    "latency",
    "time_to_first_token",
    "input_tokens",
    "output_tokens",
    "error",
)


def encoded(value):
    if isinstance(value, dict):
        return {
            "kvlistValue": {"values": [{"key": key, "value": encoded(each)} for key, each in value.items()]}
        }
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(encoded, value))}}
    kind = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[type(value)]
    return {kind: str(value) if kind == "intValue" else value}


def attributes(values):
    return encoded(values)["kvlistValue"]["values"]


def said(role, *texts):
    return [{"role": role, "parts": [{"type": "text", "content": text}]} for text in texts]


def span(name="ab12", end=MICROS * 1000, own=(), **rest):
    own = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "small"} | dict(own)
    times = {"startTimeUnixNano": str(end - 1_500_000_000), "endTimeUnixNano": end}
    return {"traceId": "ff", "spanId": name, "attributes": attributes(own)} | times | rest


def traces(*spans):
    resource = {"attributes": attributes({"service.name": "m"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def read(*messages, **layout):
    return decode(messages, wanting(layout=PRESET | layout, fields=FIELDS))


@pytest.mark.parametrize("spelled", [json.dumps, list], ids=["as text", "structured"])
def test_an_inference_span_is_a_prediction(spelled):
    own = {
        "gen_ai.response.id": "r1",
        "gen_ai.response.model": "small-2",
        "gen_ai.request.temperature": 0.7,
        "gen_ai.response.time_to_first_chunk": 0.25,
        "gen_ai.usage.prompt_tokens": 0,
        "gen_ai.usage.output_tokens": 12,
        "gen_ai.input.messages": spelled(said("user", "Hi", "2 + 2?") + said("system", "Be brief")),
        "gen_ai.output.messages": spelled(said("assistant", "4", "Four")),
    }
    others = [span(own={"gen_ai.operation.name": "execute_tool"}), {"spanId": "http"}]
    features = {"temperature": 'attributes["gen_ai.request.temperature"]'}
    assert rows(read(traces(*others, span(own=own)), model="service", features=features)) == [
        {"id": "r1", "time": MICROS, "record": 0, "version": "small-2", "features": {"temperature": 0.7}}
        | dict(zip(FIELDS, ("4", "2 + 2?", ["4", "Four"], 1.5, 0.25, 0, 12, False), strict=True))
    ]


def test_failures_are_read_from_the_status_or_the_error_type():
    found = rows(
        read(
            traces(span("a", status={"code": 2}), span("b", own={"error.type": "429"}), span("c", status={}))
        )
    )
    assert [(each["id"], each["error"], each["text"]) for each in found] == [
        ("a", True, None), ("b", True, None), ("c", False, None),
    ]  # fmt: skip


def test_what_is_not_otlp_json_is_rejected_and_other_spans_are_ignored():
    huge = traces(span(own={"gen_ai.usage.input_tokens": 2**70}))
    decoded = read(
        b"\n\x8f\x01\x12", {"id": 1}, {"resourceSpans": 3}, [1], huge, traces({"spanId": "x"}), traces(span())
    )
    assert (reasons(decoded), decoded.ignored, len(rows(decoded))) == (
        ["malformed", *["bad_envelope"] * 4],
        1,
        1,
    )
    assert "otlp_json" in decoded.rejects[0].detail


@pytest.mark.parametrize("outcomes_topic", ["outcomes", "predictions"])
def test_evaluations_join_their_spans_and_serving_is_on(tmp_path, outcomes_topic):
    def evaluation(name, value):
        own = {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": value}
        record = {"eventName": "gen_ai.evaluation.result", "spanId": "ab12", "attributes": attributes(own)}
        return record | {"timeUnixNano": str((START + 9) * 10**9)}

    logs = {
        "resourceLogs": [
            {"scopeLogs": [{"logRecords": [evaluation("relevance", 0.75), evaluation("tone", 3)]}]}
        ]
    }
    layouts = {"predictions": PRESET, "outcomes": PRESET | {"where": {"evaluation": "relevance"}}}
    bench = Bench(tmp_path, task="text", text={"metrics": []}, outcomes_topic=outcomes_topic, **layouts)
    answered = span(end=START * 10**9, own={"gen_ai.output.messages": said("assistant", "Yes")})
    totals = bench.feed("predictions", [traces(answered)]).feed(outcomes_topic, [logs]).finish()
    assert (totals["metrics"], totals["serving"]["latency_p50"], totals["rejected"]) == (
        {"label_mean": 0.75},
        1.5,
        0,
    )


def linked_evaluation(form):
    own = {"gen_ai.evaluation.name": "relevance", "gen_ai.evaluation.score.value": 0.75}
    name, time = "gen_ai.evaluation.result", str((START + 9) * 10**9)
    if form == "span event":
        event = {"name": name, "timeUnixNano": time, "attributes": attributes(own)}
        return traces({"spanId": "ab12", "events": [event]})
    if form == "child span":
        child = {"name": name, "spanId": "cd34", "parentSpanId": "ab12", "endTimeUnixNano": time}
        return traces(child | {"attributes": attributes(own)})
    link = {"spanId": "ab12"} if form == "parent span" else {"spanId": "ee99"}
    own |= {"gen_ai.response.id": "r1"} if form == "response id" else {}
    record = {"eventName": name, "timeUnixNano": time, "attributes": attributes(own)} | link
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("form", ["parent span", "response id", "span event", "child span"])
def test_an_evaluation_joins_a_span_that_has_a_response_id(tmp_path, form, order):
    bench = Bench(tmp_path, task="text", text={"metrics": []}, predictions=PRESET, outcomes=PRESET)
    own = {"gen_ai.response.id": "r1", "gen_ai.output.messages": said("assistant", "Yes")}
    answered = traces(span(end=START * 10**9, own=own))
    for topic, messages in order(
        [("predictions", [answered, answered]), ("outcomes", [linked_evaluation(form)])]
    ):
        bench.feed(topic, messages)
    totals = bench.finish()
    assert totals["metrics"] == {"label_mean": 0.75}
    assert [totals[name] for name in ("predictions", "duplicates", "matched", "orphaned")] == [1, 1, 1, 0]
