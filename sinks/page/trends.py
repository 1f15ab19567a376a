"""Figures over time, pooled into as many points as can be read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from sinks.page.timeline import Axis, Point, slots
from sinks.snapshot import ModelSnapshot, PerformancePoint

_STEADY_LABELS = 200
_FEWEST_POINTS = 48


@dataclass(frozen=True, slots=True)
class Trend:
    values: dict[float, float]
    """By the start of the slot."""
    slot_seconds: float
    low: float
    high: float
    reference: float | None = None


def metric(model: ModelSnapshot, axis: Axis, name: str) -> Trend | None:
    """Mature windows, weighted by their labels. Small ones are pooled, or noise would hide the trend."""
    points = [point for point in model.performance_history if name in point.metrics and point.labelled]
    if not points:
        return None
    steady = axis.window * _STEADY_LABELS / median(point.labelled for point in points)
    seconds = axis.slot_seconds(min(steady, (axis.end - axis.start) / _FEWEST_POINTS))

    def mean(pooled: Sequence[PerformancePoint]) -> float:
        return fmean([point.metrics[name] for point in pooled], [point.labelled for point in pooled])

    values = _pool(points, seconds, mean)
    reference = model.reference.metrics.get(name) if model.reference else None
    levels = [*values.values(), *([] if reference is None else [reference])]
    return Trend(values, seconds, *_round_range(min(levels), max(levels)), reference)


def coverage(model: ModelSnapshot, axis: Axis) -> Trend | None:
    def share(pooled: Sequence[PerformancePoint]) -> float:
        return min(sum(point.labelled for point in pooled) / sum(point.predictions for point in pooled), 1)

    seconds = axis.slot_seconds()
    values = _pool([point for point in model.performance_history if point.predictions], seconds, share)
    return Trend(values, seconds, 0, 1) if values else None


def volume(model: ModelSnapshot, axis: Axis) -> Trend | None:
    """Predictions in each slot."""
    seconds = axis.slot_seconds()
    values = _pool(model.performance_history, seconds, lambda pooled: sum(p.predictions for p in pooled))
    values = _pool(model.drift_history, seconds, lambda pooled: sum(p.count for p in pooled)) | values
    return (
        Trend(dict(sorted(values.items())), seconds, *_round_range(0, max(values.values())))
        if values
        else None
    )


def _pool(
    points: Sequence[Point], seconds: float, combine: Callable[[Sequence[Point]], float]
) -> dict[float, float]:
    return {start: combine(pooled) for start, pooled in slots(points, seconds).items()}


def _round_range(low: float, high: float) -> tuple[float, float]:
    """
    >>> _round_range(44.9, 163), _round_range(5, 5)
    ((40, 170), (4.7, 5.3))
    """
    if math.isclose(low, high, rel_tol=0.01, abs_tol=1e-12):
        margin = abs(low) * 0.05 or 1
        low, high = low - margin, high + margin
    step = 10 ** math.floor(math.log10((high - low) / 2))
    return round(math.floor(low / step) * step, 15), round(math.ceil(high / step) * step, 15)
