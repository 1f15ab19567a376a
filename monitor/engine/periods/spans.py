"""Which windows a question is about, and how they are pooled into the points of a timeline."""

from typing import Any, TypeAlias

from monitor.common.errors import InputError
from monitor.common.units import BEFORE_TIME, END_OF_TIME
from monitor.events.times import to_micros
from monitor.model.monitor import ModelMonitor
from monitor.state.rollups import SPANS

Span: TypeAlias = tuple[int | None, int | None]
MAX_POINTS = 200


def parse_span(start: Any, end: Any, timezone: str) -> Span:
    """Times as a user gives them. One without an offset is in `timezone`. Raises `InputError`."""
    first, last = (None if each in (None, "") else _parse_time(each, timezone) for each in (start, end))
    if first is not None and last is not None and first >= last:
        raise InputError(f"the period's start ({start}) must be before its end ({end})")
    return first, last


def parse_comparison(start: Any, end: Any, timezone: str) -> Span | None:
    """As `parse_span`, for the period to compare with. None, for the reference, if neither end is given."""
    span = parse_span(start, end, timezone)
    return None if span == (None, None) else span


def _parse_time(value: Any, timezone: str) -> int:
    text = value.isoformat() if hasattr(value, "isoformat") else value
    times, unreadable = to_micros([text], timezone)
    if unreadable.any():
        hint = "; in an address, write + as %2B" if " " in str(value)[-6:] else ""
        raise InputError(f"{value!r} is not a time; write one like 2025-04-01 or 2025-04-01T09:00:00Z{hint}")
    return int(times[0])


def window_starts(model: ModelMonitor, start: int = BEFORE_TIME, end: int = END_OF_TIME) -> list[int]:
    """Of the windows that have rows or pairs. Where every prediction was late, there is only a cohort."""
    starts = {*model.drift.history.windows.between(start, end)}
    starts.update(
        key for key in model.performance.cohorts.table.between(start, end) if key < model.drift.closed
    )
    if (window := model.drift.open_window) and start <= window.start < end:
        starts.add(window.start)
    return sorted(starts)


def kept_span(model: ModelMonitor) -> tuple[int, int] | None:
    starts = window_starts(model, model.drift.history.kept_from)
    return (starts[0], starts[-1] + model.settings.window) if starts else None


def whole_windows(model: ModelMonitor, span: Span) -> tuple[int, int]:
    """Widen a period to whole windows. It starts no earlier than the history does."""
    (start, end), window = span, model.settings.window
    first, last = kept_span(model) or (start or end or 0,) * 2
    if start is None:
        start = first if end is None else min(first, end)
    if end is None:
        end = max(last, start)
    start, end = start - start % window, end + -end % window
    return min(max(start, model.drift.history.kept_from), end), end


def timeline_points(
    model: ModelMonitor, start: int, end: int, rows: int
) -> tuple[int, list[tuple[int, int]]]:
    """The length of a point, and each point's start and end, within the period.

    The length is the shortest at which there are few enough points to draw, and a typical one can be scored.
    """
    window, starts = model.settings.window, window_starts(model, start, end)
    # A point as long as a stored block is read in one go.
    lengths = [window, *(span + -span % window for span in SPANS if span > window)]
    for length in lengths:
        points = sorted({each - each % length for each in starts})
        if len(points) <= 1 or (len(points) <= MAX_POINTS and rows >= model.settings.min_count * len(points)):
            break
    return length, [(max(each, start), min(each + length, end)) for each in points]
