"""Ranks columns by how far they have moved, relative to how much each varies within the reference.

The distance is Hellinger's. Each bin's term is divided by that bin's variance between reference periods of
the same length, so a column such as the weather must move further than a steady one.
"""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from detectors.alerting.timeline import HOUR
from detectors.column import Array
from detectors.root_cause.bins import BINS, MISSING, Bins
from detectors.root_cause.sample import Sample, effective_rows

# Without a floor, a tiny change in a steady column would rank first once there are many rows.
_LEAST_VARIANCE = 0.002
_MOST_HOURS = 24


class Shift(NamedTuple):
    column: str
    excess: float
    group: list[int]  # the bins that rose
    now: float
    normal: float


class _Variation(NamedTuple):
    """How one column strays between the reference's periods of some length."""

    usual: Array  # its shares at each hour of the day
    variance: Array
    median_distance: float
    most_distance: float


_KNOWN: WeakKeyDictionary[Sample, dict[int, dict[str, _Variation]]] = WeakKeyDictionary()
"""For each reference that is in use, by the length of a period and then by column."""


def rank_shifts(
    bins: Mapping[str, Bins], reference: Sample, period: Sample, alerting: Collection[str]
) -> list[Shift]:
    """The columns that moved, furthest first.

    An `alerting` column is listed if it is further from normal than the reference's median period. Any
    other must be further than every period of the reference.
    """
    span = max(1, min(np.ptp(period.times // HOUR) + 1, _MOST_HOURS, np.ptp(reference.timeline.hours) // 6))
    weight = period.weights.sum()
    mix = np.bincount(period.hours_of_day, period.weights, 24) / weight
    comparable = np.count_nonzero(mix[reference.hours_of_day]) if reference.timed else len(reference)
    noise = 1 / effective_rows(period.weights) + 1 / max(comparable, len(reference) / 24)

    shifts, known = [], _variations(bins, reference, int(span))
    for name, own in bins.items():
        past = known[name]
        now, normal = np.bincount(period.bins[name], period.weights, BINS) / weight, mix @ past.usual
        rises, empty = _gaps(now, normal) / np.sqrt(past.variance + noise), now + normal == 0
        freedom = BINS - np.count_nonzero(empty)
        by_sampling = freedom + 5 * math.sqrt(2 * freedom)
        chance = past.median_distance if name in alerting else max(past.most_distance, by_sampling)
        if (excess := float(rises @ rises - chance)) > 0 and rises.max() > 0:
            group = own.group(rises, empty)
            shifts.append(Shift(name, excess, group, float(now[group].sum()), float(normal[group].sum())))
    return sorted(shifts, key=lambda shift: -shift.excess)


def _variations(bins: Mapping[str, Bins], reference: Sample, span: int) -> Mapping[str, _Variation]:
    known = _KNOWN.setdefault(reference, {}).setdefault(span, {})
    if bins.keys() <= known.keys():
        return known
    timeline, weight = reference.timeline, reference.hourly_weight
    ends = timeline.hours.searchsorted(timeline.hours + span)

    def rolling(hourly: Array) -> Array:
        running = np.zeros((len(hourly) + 1, hourly.shape[1]))
        hourly.cumsum(0, out=running[1:])
        sums: Array = np.maximum(running[ends] - running[:-1], 0)
        return sums

    sizes = rolling(weight)
    block_noise = rolling(timeline.sum(reference.weights)) / sizes**2
    for name in bins.keys() - known.keys():
        hourly = timeline.sum(None, reference.bins[name], BINS)
        usual = reference.by_hour_of_day(hourly)
        squares = _gaps(rolling(hourly) / sizes, rolling(weight * usual[timeline.hours_of_day]) / sizes) ** 2
        variance = np.maximum(((squares - block_noise) * sizes).sum(0) / sizes.sum(), 0)
        variance[bins[name].fringe] = variance[:MISSING].max()
        variance += _LEAST_VARIANCE
        distances = (squares / (variance + block_noise)).sum(1)
        known[name] = _Variation(usual, variance, float(np.median(distances)), float(distances.max()))
    return known


def _gaps(shares: Array, expected: Array) -> Array:
    """Differences of square roots, on which scale any share's sampling variance is at most 1 / rows."""
    gaps: Array = 2 * (np.sqrt(shares) - np.sqrt(expected))
    return gaps
