"""Figures over time, pooled into as many points as can be read."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, median

from sinks.figures import ColumnDetail, ColumnPoint, EstimatePoint
from sinks.page import health
from sinks.page.timeline import Axis, Point, slot_of, slots
from sinks.snapshot import ModelSnapshot, PerformancePoint

_STEADY_LABELS = 200
_FEWEST_POINTS = 48
_COLUMN_LINES = {"PSI": "psi", "Maximum": "max", "Minimum": "min", "Missing": "missing_share"}


@dataclass(frozen=True, slots=True)
class Trend:
    values: dict[float, float]
    """Values by the start of their slot, which is one or more windows."""
    slot_seconds: float
    low: float
    high: float
    reference: float | None = None
    estimates: dict[float, float] = field(default_factory=dict)
    """In the slots whose labels are still awaited."""


def metric(model: ModelSnapshot, axis: Axis, name: str) -> Trend | None:
    """Mature points, weighted by their labels. Small ones are pooled, or noise would hide the trend."""
    points = [point for point in model.performance_history if name in point.metrics and point.labelled]
    estimated = [point for point in estimate_points(model) if name in point.estimates and point.count]
    sizes = [point.labelled for point in points] or [point.count for point in estimated]
    if not sizes:
        return None
    steady = axis.window * _STEADY_LABELS / median(sizes)
    seconds = axis.slot_seconds(min(steady, (axis.end - axis.start) / _FEWEST_POINTS))

    def mean(pooled: Sequence[PerformancePoint]) -> float:
        return fmean([point.metrics[name] for point in pooled], [point.labelled for point in pooled])

    def mean_estimate(pooled: Sequence[EstimatePoint]) -> float:
        return fmean([point.estimates[name].value for point in pooled], [point.count for point in pooled])

    values = _pool(points, seconds, mean)
    every_estimate = _pool(estimated, seconds, mean_estimate)
    estimates = {start: value for start, value in every_estimate.items() if start not in values}
    reference = model.reference.metrics.get(name) if model.reference else None
    levels = [*values.values(), *estimates.values(), *([] if reference is None else [reference])]
    return Trend(values, seconds, *_round_range(min(levels), max(levels)), reference, estimates)


def estimate_points(model: ModelSnapshot) -> Sequence[EstimatePoint]:
    return model.period.timeline.estimates if model.period and model.period.timeline else ()


def of_model(model: ModelSnapshot, axis: Axis) -> dict[str, Trend]:
    """The lines of the timeline, by the name of their figure."""
    name = health.main_metric(model) or _estimated_metric(model)
    lines = {
        name or "": metric(model, axis, name) if name else None,
        "labelled_share": coverage(model, axis) if model.has_outcomes else None,
        "predictions": volume(model, axis),
    }
    return {unit: trend for unit, trend in lines.items() if trend}


def _estimated_metric(model: ModelSnapshot) -> str | None:
    names = dict.fromkeys(name for point in estimate_points(model) for name in point.estimates)
    return next(iter(health.usual_metrics(names)), None)


def of_column(column: ColumnDetail, axis: Axis) -> list[tuple[str, str, Trend]]:
    """Each line's title, figure and trend. A slot of several points shows the most extreme."""
    seconds, lines = axis.slot_seconds(), []
    grouped: dict[float, list[ColumnPoint]] = slots(column.history, seconds)
    for title, name in _COLUMN_LINES.items():
        known = {start: [getattr(point, name) for point in points] for start, points in grouped.items()}
        known = {start: [value for value in each if value is not None] for start, each in known.items()}
        values = {start: (min if name == "min" else max)(each) for start, each in known.items() if each}
        if not values or (name == "missing_share" and not any(values.values())):
            continue
        low = min(values.values()) if name in ("min", "max") else 0
        lines.append((title, name, Trend(values, seconds, *_round_range(low, max(values.values())))))
    return lines


def estimated_part(trend: Trend) -> Trend:
    return replace(trend, values=trend.estimates, estimates={})


def side_by_side(lines: Sequence[Trend]) -> list[tuple[float, list[float | None]]]:
    """The rows of a table: a slot's start, and each line's value if it has a slot that starts then."""
    starts = sorted({start for line in lines for start in line.values})
    return [(start, [line.values.get(start) for line in lines]) for start in starts]


def coverage(model: ModelSnapshot, axis: Axis) -> Trend | None:
    def share(pooled: Sequence[PerformancePoint]) -> float:
        return min(sum(point.labelled for point in pooled) / sum(point.predictions for point in pooled), 1)

    seconds = axis.slot_seconds()
    values = _pool([point for point in model.performance_history if point.predictions], seconds, share)
    return Trend(values, seconds, 0, 1) if values else None


def volume(model: ModelSnapshot, axis: Axis) -> Trend:
    """The mean number of predictions in a point. The histories leave out empty points; these count as 0."""
    counts = {point.start: point.predictions for point in model.performance_history}
    counts |= {point.start: point.count for point in model.drift_history}
    seconds = axis.slot_seconds()
    totals: Counter[int] = Counter()
    for start, count in counts.items():
        totals[slot_of(start, seconds)] += count
    end = min((slot_of(max(counts), axis.window) + 1) * axis.window, axis.end)
    values = {}
    for slot in range(min(totals), max(totals) + 1):
        covered = min((slot + 1) * seconds, end) - max(slot * seconds, axis.start)
        values[slot * seconds] = totals[slot] * axis.window / covered
    return Trend(values, seconds, 0, _round_range(0, max(values.values()))[1])


def _pool(
    points: Sequence[Point], seconds: float, combine: Callable[[Sequence[Point]], float]
) -> dict[float, float]:
    return {start: combine(pooled) for start, pooled in slots(points, seconds).items()}


def _round_range(low: float, high: float) -> tuple[float, float]:
    """
    >>> _round_range(44.9, 163), _round_range(5, 5)
    ((40.0, 170.0), (4.7, 5.3))
    """
    if math.isclose(low, high, rel_tol=0.01, abs_tol=1e-12):
        margin = abs(low) * 0.05 or 1
        low, high = low - margin, high + margin
    digits = -math.floor(math.log10((high - low) / 2))
    step = 10.0**-digits
    return round(math.floor(low / step) * step, digits), round(math.ceil(high / step) * step, digits)
