"""What an OTLP export holds, whichever way it was encoded."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Attributes: TypeAlias = dict[str, Any]
Signal: TypeAlias = Literal["traces", "logs"]


@dataclass(slots=True)
class Event:
    """A log record, or an event of a span. Times are in nanoseconds, and 0 where there is none."""

    name: str | None
    time: int
    attributes: Attributes
    trace_id: str | None = None
    span_id: str | None = None


@dataclass(slots=True)
class Span:
    """Ids are in lower-case hexadecimal."""

    name: str | None
    trace_id: str | None
    span_id: str | None
    parent_span_id: str | None
    start: int
    end: int
    failed: bool
    attributes: Attributes
    events: list[Event]


@dataclass(slots=True)
class Resource:
    """A process, with what it sent."""

    attributes: Attributes
    spans: list[Span] = field(default_factory=list)
    logs: list[Event] = field(default_factory=list)


def first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)
