"""Figures over time, pooled into as many points as can be read."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from sinks.page.timeline import Axis, Point, slot_of, slots
from sinks.snapshot import ModelSnapshot, PerformancePoint

_STEADY_LABELS = 200
_FEWEST_POINTS = 48


@dataclass(frozen=True, slots=True)
class Trend:
    values: dict[float, float]
    """Values by the start of their slot, which is one or more windows."""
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


def volume(model: ModelSnapshot, axis: Axis) -> Trend:
    """The mean number of predictions in a window. The histories leave out empty windows; these count as 0."""
    counts = {point.start: point.predictions for point in model.performance_history}
    counts |= {point.start: point.count for point in model.drift_history}
    seconds = axis.slot_seconds()
    totals: Counter[int] = Counter()
    for start, count in counts.items():
        totals[slot_of(start, seconds)] += count
    end = max(counts) + axis.window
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
