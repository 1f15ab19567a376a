"""Attribute names come from OpenInference's own package, and `openai.binpb` from its instrumentation."""

from pathlib import Path

import pytest
from openinference.semconv.trace import AnnotationAttributes as Annotation
from openinference.semconv.trace import EvaluationAttributes as Evaluation
from openinference.semconv.trace import MessageAttributes as Message
from openinference.semconv.trace import OpenInferenceSpanKindValues as Kind
from openinference.semconv.trace import SpanAttributes as Own

from tests.support.decoding import decode, rows, wanting
from tests.support.engine import START, Bench
from tests.support.otlp import as_protobuf, attributes, span, traces

PRESET = {"preset": "opentelemetry"}
FIELDS = ("input", "text", "samples", "input_tokens", "output_tokens", "error")
TIMED = ("latency", "time_to_first_token", "cost")


def read(message, **layout):
    wanted = wanting(layout=PRESET | layout, fields=FIELDS + TIMED, max_future=2**60)
    decoded = decode([message], wanted)
    assert decoded.rejects == []
    return rows(decoded)


def call(own, kind=Kind.LLM, name="ab12"):
    return span(name, START * 10**9) | {
        "attributes": attributes({Own.OPENINFERENCE_SPAN_KIND: kind.value} | own)
    }


def test_what_the_instrumented_openai_client_exports():
    features = {"temperature": 'attributes["llm.invocation_parameters"].temperature'}
    found = read(Path(__file__).with_name("openai.binpb").read_bytes(), features=features)
    assert [(each["version"], *map(each.get, FIELDS)) for each in found] == [
        ("small-2", "2 + 2?", "4", ["4", "Four"], 11, 3, False),
        ("small-2", "When did it open?", "In 1932.", None, 11, 3, False),
        ("small-2", "The time?", None, None, 11, 3, False),
        ("small-2", "Once", " upon a time", None, 11, 3, False),
        ("absent", "Hello?", None, None, None, None, True),
    ]
    assert found[0]["features"] == {"temperature": 0.7}
    assert 0 < found[1]["time_to_first_token"] < found[1]["latency"]


def test_of_all_the_kinds_only_a_call_to_a_language_model_counts():
    spans = [call({"gen_ai.request.model": "small"}, kind, f"{n:02x}") for n, kind in enumerate(Kind)]
    assert [each["id"] for each in read(traces(*spans))] == [f"{list(Kind).index(Kind.LLM):02x}"]


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({Own.OUTPUT_VALUE: "Yes", Own.LLM_COST_TOTAL: 0.25}, {"text": "Yes", "cost": 0.25}),
        ({Own.OUTPUT_VALUE: "{}", Own.OUTPUT_MIME_TYPE: "application/json"}, {"text": None}),
        ({f"{Own.LLM_OUTPUT_MESSAGES}.0.{Message.MESSAGE_CONTENT}": "__REDACTED__"}, {"text": None}),
        ({Own.LLM_PROMPTS: ["Once"], f"{Own.LLM_CHOICES}.x.y": 1}, {"input": "Once", "text": None}),
        ({Own.LLM_REQUEST_MODEL_NAME: "a", Own.LLM_RESPONSE_MODEL_NAME: "b"}, {"version": "b"}),
        (
            {
                "gen_ai.usage.input_tokens": 0,
                Own.LLM_TOKEN_COUNT_PROMPT: 5,
                Own.LLM_TOKEN_COUNT_COMPLETION: 7,
            },
            {"input_tokens": 0, "output_tokens": 7},
        ),
    ],
)
def test_each_attribute_in_both_encodings(own, expected):
    (found,) = read(traces(call(own)))
    assert expected.items() <= found.items()
    assert read(as_protobuf(traces(call(own)))) == [found]


@pytest.mark.parametrize(
    "names",
    [
        (Own.ANNOTATIONS, Annotation.ANNOTATION_NAME, Annotation.ANNOTATION_SCORE),
        (Own.EVALUATIONS, Evaluation.EVALUATION_NAME, Evaluation.EVALUATION_SCORE),
    ],
)
def test_feedback_on_a_span_is_its_outcome(tmp_path, names):
    listed, name, score = names
    own = {Own.OUTPUT_VALUE: "Yes"}
    for place, (criterion, value) in enumerate([("tone", 3), ("relevance", 0.75)]):
        own |= {f"{listed}.{place}.{name}": criterion, f"{listed}.{place}.{score}": value}
    layouts = {"predictions": PRESET, "outcomes": PRESET | {"where": {"evaluation": "relevance"}}}
    bench = Bench(tmp_path, task="text", text={"metrics": []}, outcomes_topic="predictions", **layouts)
    totals = bench.feed("predictions", [traces(call(own), call(own, Kind.CHAIN, "cd34"))]).finish()
    assert totals["metrics"] == {"label_mean": 0.75}
    assert [totals[name] for name in ("predictions", "outcomes", "rejected")] == [1, 1, 0]
