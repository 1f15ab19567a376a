"""OpenInference's conventions. They flatten lists into names like `llm.input_messages.0.message.role`."""

from collections.abc import Iterator
from typing import Any, TypeGuard

from monitor.events.mapping.paths import opened
from monitor.events.otlp.genai import EVALUATION
from monitor.events.otlp.items import Attributes, Event, Span, first

KIND = "openinference.span.kind"
# What instrumentation writes in place of content that it was told to hide.
_REDACTED = "__REDACTED__"
# No part of the specification, but its instrumentation of a streamed answer adds this event.
_FIRST_TOKEN = "First Token Stream Event"
# Gemini calls the assistant "model".
_ANSWERING, _ASKING = ("assistant", "model"), ("user",)
_MODEL_NAMES = ("llm.response.model_name", "llm.model_name", "llm.request.model_name")
_MOST_DIGITS = 9


def inference_fields(span: Span) -> dict[str, Any]:
    attributes, found = span.attributes, span.attributes.get
    began = next((event.time for event in span.events if event.name == _FIRST_TOKEN), 0)
    # A call that failed names its model only among its parameters.
    asked = opened(found("llm.invocation_parameters"))
    return {
        "version": first(*map(found, _MODEL_NAMES), asked.get("model") if isinstance(asked, dict) else None),
        "provider": first(found("llm.provider"), found("llm.system")),
        "answers": _texts(attributes, "output", _ANSWERING, "llm.choices", "completion.text"),
        "prompts": _texts(attributes, "input", _ASKING, "llm.prompts", "prompt.text"),
        "time_to_first_token": (began - span.start) / 1e9 if began and span.start else None,
        "input_tokens": found("llm.token_count.prompt"),
        "output_tokens": found("llm.token_count.completion"),
        "cost": found("llm.cost.total"),
    }


def evaluations_in(span: Span) -> Iterator[Event]:
    """The feedback that a span carries about itself, as the GenAI convention's events."""
    for word in ("annotation", "evaluation"):
        for item in _items(span.attributes, f"{word}s"):
            score, label = item.get(f"{word}.score"), item.get(f"{word}.label")
            if score is not None or label is not None:
                attributes = item | {
                    "gen_ai.response.id": span.attributes.get("gen_ai.response.id"),
                    "gen_ai.evaluation.name": item.get(f"{word}.name"),
                    "gen_ai.evaluation.score.value": score,
                    "gen_ai.evaluation.score.label": label,
                }
                yield Event(EVALUATION, span.end, attributes, span.trace_id, span.span_id)


def _texts(attributes: Attributes, side: str, roles: tuple[str, ...], listed: str, key: str) -> list[str]:
    """A chat's messages, or else a completion's texts, or else the span's whole value if it is plain text."""
    texts: list[Any]
    if messages := _items(attributes, f"llm.{side}_messages"):
        texts = [_content(each) for each in messages if each.get("message.role", roles[0]) in roles]
    elif items := _items(attributes, listed):
        texts = [each.get(key) for each in items]
    elif isinstance(whole := attributes.get(listed), list):
        texts = whole
    else:
        is_plain = attributes.get(f"{side}.mime_type", "text/plain") == "text/plain"
        texts = [attributes.get(f"{side}.value")] if is_plain else []
    return list(filter(_is_text, texts))


def _content(message: Attributes) -> Any:
    """A message that only calls a tool has none."""
    parts = [
        part.get("message_content.text")
        for part in _items(message, "message.contents")
        if part.get("message_content.type", "text") == "text"
    ]
    texts = list(filter(_is_text, parts))
    return "".join(texts) if texts else message.get("message.content")


def _is_text(value: Any) -> TypeGuard[str]:
    return isinstance(value, str) and value != _REDACTED


def _items(attributes: Attributes, name: str) -> list[Attributes]:
    """A flattened list's objects, in order."""
    prefix = name + "."
    items: dict[int, Attributes] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            place, _, rest = key[len(prefix) :].partition(".")
            if place.isdecimal() and len(place) <= _MOST_DIGITS:
                items.setdefault(int(place), {})[rest] = value
    return [items[place] for place in sorted(items)]
