"""Ranks columns by how far they are from normal, in units of how far each strays in the reference.

The distance is Hellinger's, with each bin over its own variance between periods of the same length.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from detectors.column import Array
from detectors.root_cause.bins import BINS, MISSING, Bins
from detectors.root_cause.sample import Sample, effective_rows

_LEAST_VARIANCE = 0.002  # so that with many rows the size of a change counts, and not its certainty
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
    """An `alerting` column need only stray more than usual; another, more than the reference ever does."""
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
        strays = _gaps(
            rolling(hourly) / sizes, rolling(weight * usual[reference.timeline.hours_of_day]) / sizes
        )
        variance = np.maximum(((strays**2 - block_noise) * sizes).sum(0) / sizes.sum(), 0)
        variance[own.fringe] = variance[:MISSING].max()
        variance += _LEAST_VARIANCE
        past = (strays**2 / (variance + block_noise)).sum(1)

        now, normal = np.bincount(period.bins[name], period.weights, BINS) / period.weights.sum(), mix @ usual
        rises, empty = _gaps(now, normal) / np.sqrt(variance + noise), now + normal == 0
        freedom = BINS - empty.sum()
        chance = np.median(past) if name in alerting else max(past.max(), freedom + 5 * np.sqrt(2 * freedom))
        if (excess := float(rises @ rises - chance)) > 0 and rises.max() > 0:
            group = own.group(rises, empty)
            shifts.append(Shift(name, excess, group, float(now[group].sum()), float(normal[group].sum())))
    return sorted(shifts, key=lambda shift: -shift.excess)


def _gaps(shares: Array, expected: Array) -> Array:
    """On this scale, the sampling variance of any share is at most 1 / rows."""
    gaps: Array = 2 * (np.sqrt(shares) - np.sqrt(expected))
    return gaps
