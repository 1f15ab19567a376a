"""Ranks columns by how far they have moved, relative to how much each varies within the reference.

The distance is Hellinger's. Each bin's term is divided by that bin's variance between reference periods of
the same length, so a column such as the weather must move further than a steady one.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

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


def rank_shifts(
    bins: Mapping[str, Bins], reference: Sample, period: Sample, alerting: Collection[str]
) -> list[Shift]:
    """The columns that moved, furthest first.

    An `alerting` column is listed if it is further from normal than the reference's median period. Any
    other must be further than every period of the reference.
    """
    hours, weight = reference.timeline.hours, reference.hourly_weight
    span = max(1, min(np.ptp(period.timeline.hours) + 1, _MOST_HOURS, np.ptp(hours) // 6))
    ends = hours.searchsorted(hours + span)

    def rolling(hourly: Array) -> Array:
        running = np.vstack([np.zeros(hourly.shape[1]), hourly.cumsum(0)])
        sums: Array = np.maximum(running[ends] - running[:-1], 0)
        return sums

    sizes = rolling(weight)
    block_noise = rolling(reference.timeline.sum(reference.weights)) / sizes**2
    mix = np.bincount(period.hours_of_day, period.weights, 24) / period.weights.sum()
    comparable = np.count_nonzero(mix[reference.hours_of_day]) if reference.timed else len(reference)
    noise = 1 / effective_rows(period.weights) + 1 / max(comparable, len(reference) / 24)

    shifts = []
    for name, own in bins.items():
        hourly = reference.timeline.sum(None, reference.bins[name], BINS)
        usual = reference.by_hour_of_day(hourly)
        deviations = _gaps(
            rolling(hourly) / sizes, rolling(weight * usual[reference.timeline.hours_of_day]) / sizes
        )
        variance = np.maximum(((deviations**2 - block_noise) * sizes).sum(0) / sizes.sum(), 0)
        variance[own.fringe] = variance[:MISSING].max()
        variance += _LEAST_VARIANCE
        past = (deviations**2 / (variance + block_noise)).sum(1)

        now, normal = np.bincount(period.bins[name], period.weights, BINS) / period.weights.sum(), mix @ usual
        rises, empty = _gaps(now, normal) / np.sqrt(variance + noise), now + normal == 0
        freedom = BINS - empty.sum()
        chance = np.median(past) if name in alerting else max(past.max(), freedom + 5 * np.sqrt(2 * freedom))
        if (excess := float(rises @ rises - chance)) > 0 and rises.max() > 0:
            group = own.group(rises, empty)
            shifts.append(Shift(name, excess, group, float(now[group].sum()), float(normal[group].sum())))
    return sorted(shifts, key=lambda shift: -shift.excess)


def _gaps(shares: Array, expected: Array) -> Array:
    """Differences of square roots, on which scale any share's sampling variance is at most 1 / rows."""
    gaps: Array = 2 * (np.sqrt(shares) - np.sqrt(expected))
    return gaps
