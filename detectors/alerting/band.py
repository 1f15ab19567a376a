"""The normal band of shares of traffic, learned from a reference.

A share is k of n events, and only its rise is watched: a fall is the rise of its complement.
Spreads are in standard deviations of one event, sqrt(pq), and are applied on the arcsine scale,
where they mean the same for a rare share as for a common one.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from detectors.alerting.timeline import Timeline
from detectors.column import Array

ALL_DAY = 24  # the row that follows those of the hours of the day
_TINY = 1e-12
# Variances between days and between hours, as shares of pq, assumed where a reference cannot show them.
_ASSUMED_WANDER = 0.024
_ASSUMED_CLUMPING = 0.02


class Margins(NamedTuple):
    """How far a share may go above its centre."""

    points: float  # always tolerated, as a share
    deviations: float  # always tolerated, in sqrt(pq)
    days: float  # in standard deviations between the reference's days


class Band(msgspec.Struct, frozen=True):
    """Arrays of shape (25, shares): a row for each local hour of the day, then one for a whole day."""

    centre: Array
    edge: Array
    clumping: Array  # variance between hours beyond sampling, over pq: an hour is worth 1 / this events

    @classmethod
    def fit(
        cls, k: Array, n: Array, timeline: Timeline, margins: Margins, cyclic: Array | float = 0.25
    ) -> Self:
        """Learn from hourly counts. A short reference widens each share as far as it may be `cyclic`."""
        noise = n * timeline.row_weight[:, None]  # the variance of k from sampling, over pq
        total = n.sum(0) + _TINY
        mean = np.clip(k.sum(0) / total, 0, 1)
        error = (noise.sum(0) + _TINY) / total**2
        pq = np.maximum(mean * (1 - mean), np.minimum(error, 0.25))
        scale = np.sqrt(pq)
        clumping, wander = _dispersion((k - n * mean) / scale, n, noise, timeline)
        if timeline.short:
            clumping = np.maximum(clumping, _ASSUMED_CLUMPING * cyclic)
            wander = np.maximum(wander, _ASSUMED_WANDER * cyclic)
        centre = np.tile(mean, (25, 1))
        errors, clumpings, wanders = (np.tile(row, (25, 1)) for row in (error, clumping, wander))
        if not timeline.short:
            offset, doubt = _daily_profile((k - n * mean) / scale, n, noise, timeline)
            centre[:24] = np.clip(mean + offset * scale, 0, 1)
            errors[:24] += doubt
            residual = (k - n * centre[timeline.hours_of_day]) / scale
            clumpings[:24], wanders[:24] = _dispersion(residual, n, noise, timeline)
            # A small reference cannot show that its days differ by less than the error of that estimate.
            wanders = np.maximum(wanders, error * np.sqrt(len(timeline.hours) / 12))
        spread = np.sqrt(9 * errors + np.maximum(clumpings, margins.days**2 * wanders))
        edge = np.maximum(
            raised(centre, margins.deviations + spread), raised(centre, spread) + margins.points
        )
        # A schedule moves by an hour when the clocks change in a zone other than the configured one.
        neighbours = np.maximum(np.roll(centre[:24], 1, 0), np.roll(centre[:24], -1, 0))
        edge[:24] = np.maximum(edge[:24], neighbours + margins.points)
        parts = centre, np.minimum(edge, 1), np.maximum(clumpings, wanders)
        return cls(*(part.astype(np.float32) for part in parts))

    @classmethod
    def join(cls, bands: Sequence["Band"]) -> Self:
        empty = np.empty((25, 0), np.float32)
        return cls(
            *(np.hstack([empty, *(getattr(b, name) for b in bands)]) for name in cls.__struct_fields__)
        )


def raised(share: Array, deviations: Array | float) -> Array:
    """A share moved up by some standard deviations of one event."""
    angle = np.arcsin(np.sqrt(share)) + deviations / 2
    moved: Array = np.sin(np.minimum(angle, np.pi / 2)) ** 2
    return moved


def _excess_variance(residual: Array, n: Array, noise: Array) -> Array:
    """The variance of blocks' shares around their centre, less what sampling explains."""
    excess = ((residual**2 - noise) / (n + _TINY) * (n > 1e-6)).sum(0)
    variance: Array = np.maximum(excess / (n.sum(0) + _TINY), 0)
    return variance


def _dispersion(residual: Array, n: Array, noise: Array, timeline: Timeline) -> tuple[Array, Array]:
    """The variance between hours and between days."""
    days = (timeline.rolling_days(hourly) for hourly in (residual, n, noise))
    return _excess_variance(residual, n, noise), _excess_variance(*days)


def _daily_profile(residual: Array, n: Array, noise: Array, timeline: Timeline) -> tuple[Array, Array]:
    """Each hour of the day's offset from the mean, shrunk as far as chance explains it, and its variance."""
    member = (timeline.hours_of_day == np.arange(24)[:, None]).astype(float)
    size = member @ n + _TINY
    offset = member @ residual / size
    within = _excess_variance(residual - n * offset[timeline.hours_of_day], n, noise)
    chance = (member @ noise + within * (member @ n**2) + _TINY) / size**2
    signal = _excess_variance(offset * size, size, chance * size**2)
    trust = signal / (signal + chance)
    return trust * offset, trust * chance
