"""OTLP in JSON: a GenAI inference span is a prediction, and an evaluation event is an outcome."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from monitor.events.errors import Refusal
from monitor.events.formats.documents import Document, check_rows, read_each
from monitor.events.formats.json import parse_json
from monitor.events.mapping.paths import describe, opened
from monitor.events.records import Records

# An agent's or a tool's span would count the calls inside it a second time.
_INFERENCE = ("chat", "text_completion", "generate_content")
_EVALUATION = "gen_ai.evaluation.result"
_FAILED = (2, "STATUS_CODE_ERROR")
_Integer = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class _Message(msgspec.Struct, rename="camel"):
    """Protobuf's JSON leaves out what is empty, and writes 64-bit integers as text."""


class _Value(_Message):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: _Integer | None = None
    double_value: float | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Object | None" = None

    def plain(self) -> Any:
        if self.array_value is not None:
            return [each.plain() for each in self.array_value.values]
        if self.kvlist_value is not None:
            return _plain(self.kvlist_value.values)
        return _first(self.string_value, self.int_value, self.double_value, self.bool_value)


class _Attribute(_Message):
    key: str = ""
    value: _Value | None = None


class _Array(_Message):
    values: list[_Value] = []


class _Object(_Message):
    values: list[_Attribute] = []


class _Item(_Message):
    """A span, a span's event, a log record or a resource."""

    name: str | None = None
    attributes: list[_Attribute] = []
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    events: "list[_Item]" = []
    start_time_unix_nano: _Integer = 0
    end_time_unix_nano: _Integer = 0
    status: dict[str, Any] | None = None
    event_name: str | None = None
    time_unix_nano: _Integer = 0
    observed_time_unix_nano: _Integer = 0


class _Scope(_Message):
    spans: list[_Item] = []
    log_records: list[_Item] = []


class _Source(_Message):
    resource: _Item | None = None
    scope_spans: list[_Scope] = []
    scope_logs: list[_Scope] = []


class _Export(_Message):
    resource_spans: list[_Source] | None = None
    resource_logs: list[_Source] | None = None


def read_exports(records: Records, now: int) -> tuple[list[Document], list[int]]:
    """A document for each inference span and each evaluation. A message with neither is ignored."""
    exports, ignored = read_each(records, _open)
    documents = []
    for export in exports:
        if export.refusal:
            documents.append(export)
        else:
            documents += (Document(export.record, export.envelope, row, row) for row in export.body)
    return documents, ignored


def _open(document: Document, value: bytes) -> bool:
    advice = "set the exporter's encoding to otlp_json"
    try:
        message = parse_json(value)
        export = msgspec.convert(message, _Export, strict=False)
    except Refusal as refusal:
        raise Refusal(refusal.reason, f"{refusal.detail}; {advice}") from None
    except msgspec.ValidationError as error:
        raise Refusal("bad_envelope", f"not OTLP: {error}") from None
    if message and export.resource_spans is None and export.resource_logs is None:
        missing = "no resourceSpans and no resourceLogs"
        raise Refusal("bad_envelope", f"not OTLP: {missing}; the message {describe(message)}; {advice}")
    rows = list(_rows(export))
    check_rows(len(rows))
    document.body = rows
    return bool(rows)


def _rows(export: _Export) -> Iterator[dict[str, Any]]:
    for source in (*(export.resource_spans or ()), *(export.resource_logs or ())):
        resource = _plain(source.resource.attributes) if source.resource else {}
        scopes = (*source.scope_spans, *source.scope_logs)
        for read, item in (
            *((_inference, span) for scope in scopes for span in scope.spans),
            *((_evaluation, each) for scope in scopes for span in scope.spans for each in _as_records(span)),
            *((_evaluation, record) for scope in scopes for record in scope.log_records),
        ):
            attributes = _plain(item.attributes)
            if (row := read(item, attributes)) is not None:
                yield row | {
                    "id": attributes.get("gen_ai.response.id") or item.span_id,
                    "span_id": item.span_id,
                    "trace_id": item.trace_id,
                    "service": resource.get("service.name"),
                    "attributes": attributes,
                    "resource": resource,
                }


def _as_records(span: _Item) -> Iterator[_Item]:
    """Evaluations that are written as a span's events or as its child span, in the form of log records."""
    for event in span.events:
        if event.name == _EVALUATION:
            yield replace(event, event_name=_EVALUATION, trace_id=span.trace_id, span_id=span.span_id)
    if span.name == _EVALUATION:
        ended = span.end_time_unix_nano
        yield replace(span, event_name=_EVALUATION, span_id=span.parent_span_id, time_unix_nano=ended)


def _inference(span: _Item, attributes: dict[str, Any]) -> dict[str, Any] | None:
    def own(*names: str) -> Any:
        return _first(*(attributes.get(f"gen_ai.{name}") for name in names))

    operation = own("operation.name")
    if span.name == _EVALUATION:
        return None
    if operation not in _INFERENCE and (operation is not None or own("request.model") is None):
        return None
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    choices, prompts = _texts(own("output.messages"), "assistant"), _texts(own("input.messages"), "user")
    return {
        # A span is exported when it ends, so by its start a slow one would be late.
        "timestamp": end or None,
        "version": own("response.model", "request.model"),
        "provider": own("provider.name", "system"),
        "text": choices[0] if choices else None,
        "samples": choices if len(choices) > 1 else None,
        "input": prompts[-1] if prompts else None,
        "latency": (end - start) / 1e9 if start and end else None,
        "time_to_first_token": own("response.time_to_first_chunk"),
        "input_tokens": own("usage.input_tokens", "usage.prompt_tokens"),
        "output_tokens": own("usage.output_tokens", "usage.completion_tokens"),
        "error": "error.type" in attributes or (span.status or {}).get("code") in _FAILED,
    }


def _evaluation(record: _Item, attributes: dict[str, Any]) -> dict[str, Any] | None:
    if _EVALUATION not in (record.event_name, attributes.get("event.name")):
        return None
    return {
        "timestamp": record.time_unix_nano or record.observed_time_unix_nano or None,
        "evaluation": attributes.get("gen_ai.evaluation.name"),
        "label": _first(*(attributes.get(f"gen_ai.evaluation.score.{kind}") for kind in ("value", "label"))),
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


def _plain(attributes: list[_Attribute]) -> dict[str, Any]:
    return {each.key: each.value.plain() for each in attributes if each.value is not None}


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)
