"""OTLP in Protobuf. It needs the `otlp` extra."""

from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from monitor.events.errors import Refusal
from monitor.events.formats.documents import check_rows
from monitor.events.otlp.items import Attributes, Event, Resource, Signal, Span


def read_protobuf(data: bytes, signal: Signal | None) -> list[Resource]:
    """Raises `Refusal`. `TracesData` and `LogsData` are encoded just as the export requests are."""
    try:
        if signal == "traces":
            return _traces(trace_pb2.TracesData.FromString(data))
        if signal is None:
            # A Kafka message does not say which it holds. The two are alike down to the items, and a log
            # record has a number where a span has its id, so one that is read as a span has no id.
            with suppress(DecodeError):
                found = _traces(trace_pb2.TracesData.FromString(data))
                if any(span.span_id for resource in found for span in resource.spans):
                    return found
        return _logs(logs_pb2.LogsData.FromString(data))
    except DecodeError:
        raise Refusal("malformed", f"not OTLP {signal or 'traces or logs'} in Protobuf") from None


def _traces(export: trace_pb2.TracesData) -> list[Resource]:
    check_rows(sum(len(scope.spans) for source in export.resource_spans for scope in source.scope_spans))
    return [
        Resource(
            _plain(source.resource.attributes),
            spans=[_span(span) for scope in source.scope_spans for span in scope.spans],
        )
        for source in export.resource_spans
    ]


def _logs(export: logs_pb2.LogsData) -> list[Resource]:
    check_rows(sum(len(scope.log_records) for source in export.resource_logs for scope in source.scope_logs))
    return [
        Resource(
            _plain(source.resource.attributes),
            logs=[_log(record) for scope in source.scope_logs for record in scope.log_records],
        )
        for source in export.resource_logs
    ]


def _span(span: trace_pb2.Span) -> Span:
    return Span(
        span.name,
        span.trace_id.hex() or None,
        span.span_id.hex() or None,
        span.parent_span_id.hex() or None,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        span.status.code == trace_pb2.Status.STATUS_CODE_ERROR,
        _plain(span.attributes),
        [Event(each.name, each.time_unix_nano, _plain(each.attributes)) for each in span.events],
    )


def _log(record: logs_pb2.LogRecord) -> Event:
    return Event(
        record.event_name,
        record.time_unix_nano or record.observed_time_unix_nano,
        _plain(record.attributes),
        record.trace_id.hex() or None,
        record.span_id.hex() or None,
    )


def _plain(attributes: Iterable[KeyValue]) -> Attributes:
    return {each.key: _value(each.value) for each in attributes if each.HasField("value")}


def _value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case "string_value" | "int_value" | "double_value" | "bool_value":
            return getattr(value, kind)
        case "array_value":
            return list(map(_value, value.array_value.values))
        case "kvlist_value":
            return _plain(value.kvlist_value.values)
        case "bytes_value":
            return b64encode(value.bytes_value).decode()
    return None
