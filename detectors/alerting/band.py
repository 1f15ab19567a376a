"""The normal band of shares of traffic, learned from a reference.

A share is k of n events, and only its rise is watched: a fall is the rise of its complement.
For a share p, and q = 1 - p, one event has the variance pq. Variances here are multiples of pq, and
distances are multiples of its square root. They are applied on the arcsine scale, where they mean the
same for a rare share as for a common one.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from detectors.alerting.timeline import Timeline
from detectors.column import Array

ALL_DAY = 24  # the row that follows those of the hours of the day
_TINY = 1e-12
# What is assumed where a reference is too short to show how its days and hours differ.
ASSUMED_DAILY_VARIANCE = 0.024
_ASSUMED_HOURLY_VARIANCE = 0.02
_SPARSE_ROWS = 3  # an hour


class Margins(NamedTuple):
    """How far a share may go above its centre."""

    points: float  # always tolerated, as a share
    deviations: float  # always tolerated, in sqrt(pq)
    days: float  # in standard deviations between the reference's days


class Band(msgspec.Struct, frozen=True):
    """Arrays of shape (25, shares): a row for each local hour of the day, then one for a whole day."""

    centre: Array
    edge: Array
    hourly_overdispersion: Array = msgspec.field(name="clumping")
    """The variance between the hours of one day, beyond sampling.

    However busy an hour is, it tells no more than 1 / this independent events would. The variance
    between days is left out, because the edge already allows for it.
    """

    @classmethod
    def fit(
        cls, k: Array, n: Array, timeline: Timeline, margins: Margins, cyclic: Array | float = 0.25
    ) -> Self:
        """Learn from hourly counts. `cyclic` scales the variances assumed for a short reference."""
        noise = n * timeline.row_weight[:, None]  # the variance of k from sampling
        total = n.sum(0) + _TINY
        mean = np.clip(k.sum(0) / total, 0, 1)
        error_of_mean = (noise.sum(0) + _TINY) / total**2
        scale = np.sqrt(np.maximum(mean * (1 - mean), np.minimum(error_of_mean, 0.25)))
        residual = (k - n * mean) / scale
        hourly, daily = _variances(residual, n, noise, timeline)
        if timeline.short:
            hourly = np.maximum(hourly, _ASSUMED_HOURLY_VARIANCE * cyclic)
            daily = np.maximum(daily, ASSUMED_DAILY_VARIANCE * cyclic)
        centre, error, hourly_variance, daily_variance = (
            np.tile(row, (25, 1)) for row in (mean, error_of_mean, hourly, daily)
        )
        if timeline.short:
            overdispersion = hourly_variance
        else:
            offset, error_of_offset = _daily_profile(residual, n, noise, timeline)
            centre[:24] = np.clip(mean + offset * scale, 0, 1)
            error[:24] += error_of_offset
            residual = (k - n * centre[timeline.hours_of_day]) / scale
            hourly_variance[:24], daily_variance[:24] = _variances(residual, n, noise, timeline)
            # Hours with a row or two cannot show how they differ, so their days' variance stands in.
            sparse = np.minimum(1, _SPARSE_ROWS * len(n) * error_of_mean)
            overdispersion = np.maximum(hourly_variance - daily_variance, sparse * daily_variance)
            # A small reference cannot show that its days differ by less than the error of that estimate.
            daily_variance = np.maximum(daily_variance, error_of_mean * np.sqrt(len(timeline.hours) / 12))
        variation = np.maximum(hourly_variance, margins.days**2 * daily_variance)
        spread = np.sqrt(9 * error + variation)
        edge = np.maximum(
            raised(centre, margins.deviations + spread), raised(centre, spread) + margins.points
        )
        # A schedule moves by an hour when the clocks change in a zone other than the configured one.
        neighbours = np.maximum(np.roll(centre[:24], 1, 0), np.roll(centre[:24], -1, 0))
        edge[:24] = np.maximum(edge[:24], neighbours + margins.points)
        return cls(*(part.astype(np.float32) for part in (centre, np.minimum(edge, 1), overdispersion)))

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


def _variances(residual: Array, n: Array, noise: Array, timeline: Timeline) -> tuple[Array, Array]:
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
    shrinkage = signal / (signal + chance)
    return shrinkage * offset, shrinkage * chance
