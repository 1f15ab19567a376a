"""OTLP in JSON."""

import re
from typing import Annotated, Any

import msgspec

from monitor.events.errors import Refusal
from monitor.events.formats.documents import check_rows
from monitor.events.formats.json import parse_json
from monitor.events.mapping.paths import describe
from monitor.events.otlp.items import Attributes, Event, Resource, Span, first

_FAILED = (2, "STATUS_CODE_ERROR")
_HEXADECIMAL = re.compile("[0-9A-Fa-f]+")
_Integer = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class _Message(msgspec.Struct, rename="camel"):
    """Protobuf's JSON leaves out what is empty, and writes 64-bit integers as text."""


class _Value(_Message):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: _Integer | None = None
    double_value: float | None = None
    bytes_value: str | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Object | None" = None

    def plain(self) -> Any:
        if self.array_value is not None:
            return [each.plain() for each in self.array_value.values]
        if self.kvlist_value is not None:
            return _plain(self.kvlist_value.values)
        return first(self.string_value, self.int_value, self.double_value, self.bool_value, self.bytes_value)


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


def read_json(data: bytes) -> list[Resource]:
    """Raises `Refusal`."""
    message = parse_json(data)
    try:
        export = msgspec.convert(message, _Export, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal("bad_envelope", f"not OTLP: {error}") from None
    if message and export.resource_spans is None and export.resource_logs is None:
        missing = "no resourceSpans and no resourceLogs"
        raise Refusal("bad_envelope", f"not OTLP: {missing}; the message {describe(message)}")
    sources = (*(export.resource_spans or ()), *(export.resource_logs or ()))
    scopes = [scope for source in sources for scope in (*source.scope_spans, *source.scope_logs)]
    check_rows(sum(len(scope.spans) + len(scope.log_records) for scope in scopes))
    return [
        Resource(
            _plain(source.resource.attributes) if source.resource else {},
            [_span(span) for scope in source.scope_spans for span in scope.spans],
            [_log(record) for scope in source.scope_logs for record in scope.log_records],
        )
        for source in sources
    ]


def _span(span: _Item) -> Span:
    return Span(
        span.name,
        _id(span.trace_id),
        _id(span.span_id),
        _id(span.parent_span_id),
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        (span.status or {}).get("code") in _FAILED,
        _plain(span.attributes),
        [Event(each.name, each.time_unix_nano, _plain(each.attributes)) for each in span.events],
    )


def _log(record: _Item) -> Event:
    time = record.time_unix_nano or record.observed_time_unix_nano
    return Event(
        record.event_name, time, _plain(record.attributes), _id(record.trace_id), _id(record.span_id)
    )


def _id(text: str | None) -> str | None:
    """The protocol allows either letter case."""
    return text.lower() if text and _HEXADECIMAL.fullmatch(text) else text or None


def _plain(attributes: list[_Attribute]) -> Attributes:
    return {each.key: each.value.plain() for each in attributes if each.value is not None}
