"""The time axis that a model's charts share, and its alerts along it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from sinks.figures import ColumnDetail, ColumnPoint, EstimatePoint
from sinks.page import health
from sinks.page.wording import moment
from sinks.snapshot import DriftPoint, ModelSnapshot, PerformancePoint, Severity

Point = TypeVar("Point", DriftPoint, PerformancePoint, EstimatePoint, ColumnPoint)

_MOST_SLOTS = 200
_MOST_TICKS = 8
_DAY = 86400
_ROUND_SECONDS = (
    *(1, 5, 15, 30, 60, 300, 600, 900, 1800),
    *(hours * 3600 for hours in (1, 2, 3, 6, 12)),
    *(days * _DAY for days in (1, 2, 4, 7, 14, 28, 56, 91, 182, 364)),
)


@dataclass(frozen=True, slots=True)
class Axis:
    start: float
    end: float
    window: float
    """The length of a point: one of the model's windows, or several that are pooled."""

    def shows(self, start: float, end: float | None) -> bool:
        return start <= self.end and (end is None or end >= self.start)

    def position(self, time: float) -> float:
        """From 0 to 100."""
        return round(min(max((time - self.start) / (self.end - self.start), 0), 1) * 100, 3)

    def slot_seconds(self, at_least: float = 0) -> float:
        """A whole number of windows, wide enough to see, and a round length where one is near."""
        least = max((self.end - self.start) / _MOST_SLOTS, at_least, self.window)
        round_lengths = (each for each in _ROUND_SECONDS if least <= each < 2.5 * least)
        fitting = (each for each in round_lengths if each % self.window == 0)
        exact = math.ceil(least / self.window) * self.window
        return exact if exact == self.window else next(fitting, exact)

    def ticks(self) -> list[tuple[float, str]]:
        """Positions and their labels, clear of both ends."""
        least = (self.end - self.start) / _MOST_TICKS
        step = next((each for each in _ROUND_SECONDS if each >= least), math.ceil(least / _DAY) * _DAY)
        day = "%b %Y" if step > 56 * _DAY else "%d %b"
        clock = "%H:%M:%S" if step < 60 else "%H:%M"
        times = range(math.ceil(self.start / step) * step, math.ceil(self.end), step)
        ticks = [(self.position(time), moment(time, clock if time % _DAY else day)) for time in times]
        return [tick for tick in ticks if 2 < tick[0] < 98]


@dataclass(frozen=True, slots=True)
class Span:
    start: float
    end: float
    severity: Severity
    summary: str
    firing: bool = False


def axis(model: ModelSnapshot) -> Axis | None:
    histories = (model.drift_history, model.performance_history)
    starts = [history[end].start for history in histories if history for end in (0, -1)]
    if not starts:
        return None
    period = model.period
    point = period.timeline.seconds if period and period.timeline else model.window_seconds
    end = (slot_of(max(starts), point) + 1) * point
    if period and period.kept:
        if end < period.kept[1]:
            return Axis(min(starts), end, point)
        end = period.kept[1]
    # An alert may have fired since the last window, as it does for silence.
    alert_times = [event.time for event in model.alert_history]
    alert_times += map(health.since, health.firing(model))
    return Axis(min(starts), max([end, *alert_times]), point)


def column_axis(column: ColumnDetail) -> Axis:
    first, last = column.history[0].start, column.history[-1].start
    return Axis(first, min(last + column.point_seconds, column.end), column.point_seconds)


def slot_of(time: float, seconds: float) -> int:
    """Slots are counted from the epoch, so they hold still as history moves."""
    return math.floor(round(time / seconds, 4))


def slots(points: Iterable[Point], seconds: float) -> dict[float, list[Point]]:
    """Points by the start of their slot."""
    grouped: dict[float, list[Point]] = {}
    for point in points:
        grouped.setdefault(slot_of(point.start, seconds) * seconds, []).append(point)
    return grouped


def alert_spans(model: ModelSnapshot, axis: Axis) -> dict[str, list[Span]]:
    """When each kind of alert was firing. The history may have lost an alert's beginning."""
    spans: dict[str, list[Span]] = {}
    opened: dict[str, Span] = {}
    events = sorted(model.alert_history, key=lambda event: event.time)
    for event in events:
        earlier = opened.pop(event.name, None)
        if earlier is None and event.state == "resolved" and event.name not in spans:
            earlier = Span(max(axis.start, events[0].time), event.time, event.severity, event.summary)
        if earlier:
            ended = Span(earlier.start, event.time, earlier.severity, earlier.summary)
            spans.setdefault(event.name, []).append(ended)
        if event.state == "firing":
            opened[event.name] = Span(event.time, axis.end, event.severity, event.summary)
    for alert in health.firing(model):
        start = opened[alert.name].start if alert.name in opened else health.since(alert)
        standing = Span(start, axis.end, alert.severity, alert.causes[0].summary, firing=True)
        spans.setdefault(alert.name, []).append(standing)
    visible = {name: [one for one in each if axis.shows(one.start, one.end)] for name, each in spans.items()}
    return {name: each for name, each in visible.items() if each}
