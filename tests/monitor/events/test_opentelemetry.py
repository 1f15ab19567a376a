import json

import pytest

from monitor.common.errors import InputError
from monitor.events.presets import opentelemetry, readers
from tests.support.decoding import MICROS, decode, reasons, rows, wanting
from tests.support.engine import START, Bench
from tests.support.otlp import as_protobuf, attributes, evaluation, logs, said, span, traces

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


def test_what_is_not_otlp_is_rejected_and_other_spans_are_ignored():
    huge = traces(span(own={"gen_ai.usage.input_tokens": 2**70}))
    decoded = read(
        b"\n\x8f\x01\x12", {"id": 1}, {"resourceSpans": 3}, [1], huge, traces({"spanId": "x"}), traces(span())
    )
    assert (reasons(decoded), decoded.ignored, len(rows(decoded))) == (
        ["malformed", *["bad_envelope"] * 4],
        1,
        1,
    )
    assert "Protobuf" in decoded.rejects[0].detail


@pytest.mark.parametrize("outcomes_topic", ["outcomes", "predictions"])
def test_evaluations_join_their_spans_and_serving_is_on(tmp_path, outcomes_topic):
    time = (START + 9) * 10**9
    judged = logs(evaluation("ab12", 0.75, time), evaluation("ab12", 3, time, "tone"))
    layouts = {"predictions": PRESET, "outcomes": PRESET | {"where": {"evaluation": "relevance"}}}
    bench = Bench(tmp_path, task="text", text={"metrics": []}, outcomes_topic=outcomes_topic, **layouts)
    answered = span(end=START * 10**9, own={"gen_ai.output.messages": said("assistant", "Yes")})
    totals = bench.feed("predictions", [traces(answered)]).feed(outcomes_topic, [judged]).finish()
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


@pytest.mark.parametrize("encode", [dict, as_protobuf])
@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("form", ["parent span", "response id", "span event", "child span"])
def test_an_evaluation_joins_a_span_that_has_a_response_id(tmp_path, form, order, encode):
    bench = Bench(tmp_path, task="text", text={"metrics": []}, predictions=PRESET, outcomes=PRESET)
    own = {"gen_ai.response.id": "r1", "gen_ai.output.messages": said("assistant", "Yes")}
    answered = traces(span(end=START * 10**9, own=own))
    for topic, messages in order(
        [("predictions", [answered, answered]), ("outcomes", [linked_evaluation(form)])]
    ):
        bench.feed(topic, list(map(encode, messages)))
    totals = bench.finish()
    assert totals["metrics"] == {"label_mean": 0.75}
    assert [totals[name] for name in ("predictions", "duplicates", "matched", "orphaned")] == [1, 1, 1, 0]


def test_protobuf_and_json_give_equal_rows():
    values = {
        "s": "é",
        "i": -(2**63),
        "zero": 0,
        "no": False,
        "x": 0.1,
        "b": b"\xff",
        "n": [{"a": [1]}],
        "e": "",
    }
    own = {"gen_ai.output.messages": said("assistant", "Yes")} | values
    export = traces(span("AB12", own=own), span("cd34", status={"code": 2}), {"spanId": "ee"})
    layout = {"features": "attributes", "fields": {"input_tokens": "trace_id"}}
    found = rows(read(export, **layout))
    assert rows(read(as_protobuf(export), **layout)) == found
    assert rows(read(as_protobuf(export), format="protobuf", **layout)) == found
    assert [(each["id"], each["error"]) for each in found] == [("ab12", False), ("cd34", True)]
    assert (values | {"b": "/w=="}).items() <= found[0]["features"].items()


def test_a_line_break_and_a_brace_may_begin_either_encoding():
    bare = {"spanId": "ab12", "attributes": attributes({"gen_ai.request.model": "small"})}
    exports = (as_protobuf(traces(bare | {"name": "x" * length})) for length in range(100))
    braced = next(each for each in exports if each.startswith(b"\n{"))
    assert len(rows(read(braced, b"\n" + json.dumps(traces(bare), indent=1).encode()))) == 2


def test_logs_are_told_from_traces_whatever_they_hold():
    plain = evaluation("ab12", 1)
    rich = plain | {"body": {"stringValue": "é"}, "severityNumber": 9, "severityText": "INFO", "flags": 1}
    exports = [logs(plain), logs(rich), logs(rich | {"traceId": "0a00" * 8}), logs({"severityNumber": 9})]
    decoded = decode(list(map(as_protobuf, exports)), wanting("outcomes", PRESET))
    assert ([each["label"] for each in rows(decoded, "outcomes")], decoded.ignored) == ([1, 1, 1], 1)


def test_damaged_protobuf_costs_only_its_message():
    whole = as_protobuf(traces(span(own={"gen_ai.output.messages": said("assistant", "Yes")})))
    damaged = [whole[:place] + b"\xff" + whole[place + 1 :] for place in range(len(whole))]
    assert rows(read(*damaged, whole))[-1]["record"] == len(damaged)
    assert set(reasons(read(*(whole[:length] for length in range(1, len(whole)))))) == {"malformed"}
    assert reasons(read(as_protobuf(traces(span(end=2**64 - 1))))) in (
        ["bad_timestamp"],
        ["future_timestamp"],
    )


def test_without_the_extra_protobuf_is_refused_with_the_way_out(monkeypatch):
    for module in (opentelemetry, readers):
        monkeypatch.setattr(module, "has_otlp", lambda: False)
    decoded = read(as_protobuf(traces(span())), traces(span()))
    assert "tidegauge[otlp]" in decoded.rejects[0].detail
    assert len(rows(decoded)) == 1
    with pytest.raises(InputError, match="otlp extra"):
        read(format="protobuf")


def test_evaluations_among_spans_are_no_faulty_predictions():
    decoded = read(linked_evaluation("span event"), traces(span()))
    assert (len(rows(decoded)), decoded.rejects, decoded.ignored) == (1, [], 1)
