"""An export as flat rows: an inference span is a prediction, and an evaluation is an outcome."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from monitor.events.formats.documents import check_rows
from monitor.events.otlp import genai, openinference
from monitor.events.otlp.items import Event, Resource, Span, first

Row: TypeAlias = dict[str, Any]


def rows_of(resources: Iterable[Resource]) -> list[Row]:
    """Raises `Refusal` if there are too many."""
    rows = [row for resource in resources for row in _rows(resource)]
    check_rows(len(rows))
    return rows


def is_evaluation(row: Row) -> bool:
    return "evaluation" in row


def _rows(resource: Resource) -> Iterator[Row]:
    def about(item: Span | Event) -> Row:
        return {
            "id": item.attributes.get("gen_ai.response.id") or item.span_id,
            "span_id": item.span_id,
            "trace_id": item.trace_id,
            "service": resource.attributes.get("service.name"),
            "attributes": item.attributes,
            "resource": resource.attributes,
        }

    for span in filter(_is_inference, resource.spans):
        yield _inference(span) | about(span)
    carried = (event for span in resource.spans for event in _evaluations_in(span))
    for event in (*carried, *filter(genai.is_evaluation, resource.logs)):
        yield {"timestamp": event.time or None} | genai.evaluation_fields(event) | about(event)


def _is_inference(span: Span) -> bool:
    operation, kind = map(span.attributes.get, ("gen_ai.operation.name", openinference.KIND))
    if span.name == genai.EVALUATION:
        return False
    if operation is None and kind is None:
        return span.attributes.get("gen_ai.request.model") is not None
    return operation in genai.INFERENCE_OPERATIONS or str(kind).upper() == "LLM"


def _evaluations_in(span: Span) -> Iterator[Event]:
    yield from genai.evaluations_in(span)
    # Feedback on a chain or an agent has no prediction to join.
    if openinference.KIND in span.attributes and _is_inference(span):
        yield from openinference.evaluations_in(span)


def _inference(span: Span) -> Row:
    fields = genai.inference_fields(span)
    if openinference.KIND in span.attributes:
        for name, value in openinference.inference_fields(span).items():
            own = fields.get(name)
            fields[name] = first(None if own == [] else own, value)
    answers, prompts = fields.pop("answers"), fields.pop("prompts")
    return fields | {
        # A span is exported when it ends, so by its start a slow one would be late.
        "timestamp": span.end or None,
        "text": answers[0] if answers else None,
        "samples": answers if len(answers) > 1 else None,
        "input": prompts[-1] if prompts else None,
        "latency": (span.end - span.start) / 1e9 if span.start and span.end else None,
        "error": span.failed or "error.type" in span.attributes,
    }
