"""OpenTelemetry's own conventions for generative AI."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from monitor.events.mapping.paths import opened
from monitor.events.otlp.items import Event, Span, first

EVALUATION = "gen_ai.evaluation.result"
# An agent's or a tool's span would count the calls inside it a second time.
INFERENCE_OPERATIONS = ("chat", "text_completion", "generate_content")


def inference_fields(span: Span) -> dict[str, Any]:
    def own(*names: str) -> Any:
        return first(*(span.attributes.get(f"gen_ai.{name}") for name in names))

    return {
        "version": own("response.model", "request.model"),
        "provider": own("provider.name", "system"),
        "answers": _texts(own("output.messages"), "assistant"),
        "prompts": _texts(own("input.messages"), "user"),
        "time_to_first_token": own("response.time_to_first_chunk"),
        "input_tokens": own("usage.input_tokens", "usage.prompt_tokens"),
        "output_tokens": own("usage.output_tokens", "usage.completion_tokens"),
    }


def is_evaluation(event: Event) -> bool:
    return EVALUATION in (event.name, event.attributes.get("event.name"))


def evaluations_in(span: Span) -> Iterator[Event]:
    """Those that are written as a span's events or as its child span, in the form of log records."""
    for event in span.events:
        if event.name == EVALUATION:
            yield replace(event, trace_id=span.trace_id, span_id=span.span_id)
    if span.name == EVALUATION:
        yield Event(EVALUATION, span.end, span.attributes, span.trace_id, span.parent_span_id)


def evaluation_fields(event: Event) -> dict[str, Any]:
    found = event.attributes.get
    return {
        "evaluation": found("gen_ai.evaluation.name"),
        "label": first(found("gen_ai.evaluation.score.value"), found("gen_ai.evaluation.score.label")),
    }


def _texts(messages: Any, role: str) -> list[str]:
    """The text of each of a role's messages. One that only calls a tool has none."""
    found = []
    for message in _objects(opened(messages)):
        parts = [part.get("content") for part in _objects(message.get("parts")) if part.get("type") == "text"]
        if message.get("role", role) == role and parts:
            found.append("".join(part for part in parts if isinstance(part, str)))
    return found


def _objects(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
