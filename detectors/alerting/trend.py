"""Slow decay: a mean that stays a little above the reference's, day after day.

Each day adds its distance above a limit, in standard deviations between days, to a CUSUM. One day can
give under a quarter of the evidence needed, so a storm or a short break does not count as a trend.
Days are summed before they are weighed, so the result is the same for any window up to a day.
"""

from collections.abc import Callable
from typing import Self

import msgspec
import numpy as np

from detectors.alerting.cause import Cause, Sensitivity
from detectors.alerting.cusum import SENSITIVITY
from detectors.alerting.excess import Excess, Rise
from detectors.alerting.timeline import DAY, Timeline
from detectors.column import Array

_NEEDED = 5.0  # in standard deviations between days
_MOST_IN_A_DAY = 1.2
_STANDARD_ERRORS = 2.5
# The variance between days, over that between rows, where a reference is too short to show it.
_ASSUMED_DAILY_VARIANCE = 0.006
_TINY = 1e-12


class TrendEvidence(Excess):
    day: int = 0
    """The start of the day being summed. A cohort that comes out of order joins it."""
    sums: Array | None = None
    """That day's `counts`, then its `seen`."""


class TrendRule(msgspec.Struct, frozen=True):
    """Each array has a value for each mean that is watched. Only a rise counts."""

    normal: Array
    margin: Array
    row_variance: Array
    daily_variance: Array
    """Between the means of days, beyond what sampling explains."""

    @classmethod
    def fit(cls, totals: Array, rows: Array, row_variance: Array, margin: Array, timeline: Timeline) -> Self:
        """Learn from hourly sums. `margin` is widened where the reference's own mean is uncertain."""
        firsts = np.unique(timeline.hours // 24, return_index=True)[1]
        noise = rows * timeline.row_weight[:, None] * row_variance
        totals, rows, noise = (np.add.reduceat(hourly, firsts) for hourly in (totals, rows, noise))
        count = rows.sum(0) + _TINY
        normal = totals.sum(0) / count
        beyond_sampling = ((totals - rows * normal) ** 2 - noise) / (rows + _TINY) * (rows > 1e-6)
        daily_variance = np.maximum(beyond_sampling.sum(0) / count, 0)
        if timeline.short:
            daily_variance = np.maximum(daily_variance, _ASSUMED_DAILY_VARIANCE * row_variance)
        error = np.sqrt(noise.sum(0) + daily_variance * (rows**2).sum(0)) / count
        # Where the reference's days are all alike, a mean just past the limit should still take long.
        daily_variance = np.maximum(daily_variance, (margin / 2) ** 2)
        return cls(normal, np.maximum(margin, _STANDARD_ERRORS * error), row_variance, daily_variance)

    def stricter(self, factor: float) -> Self:
        return msgspec.structs.replace(self, margin=self.margin * factor)

    def limit(self, sensitivity: Sensitivity) -> Array:
        limit: Array = self.normal + SENSITIVITY[sensitivity][0] * self.margin
        return limit

    def update(
        self,
        evidence: TrendEvidence,
        counts: Array,
        seen: Array,
        start: int,
        end: int,
        sensitivity: Sensitivity,
        describe: Callable[[int, Rise], Cause],
    ) -> tuple[Cause, ...]:
        """Take a cohort's totals and rows, of shape (2, means), and return the causes now firing.

        `counts` allow for labels still to come. `seen` has those without, for the sentences.
        """
        if start >= evidence.day + DAY:
            self._close_day(evidence, 1, sensitivity, describe)
            evidence.day = start - start % DAY
        sums = np.concatenate([counts, seen], dtype=float)
        evidence.sums = sums if evidence.sums is None else evidence.sums + sums
        if end >= evidence.day + DAY:
            self._close_day(evidence, max(1, (end - start) / DAY), sensitivity, describe)
            evidence.day = end - end % DAY
        return evidence.causes

    def _close_day(
        self,
        evidence: TrendEvidence,
        days: float,
        sensitivity: Sensitivity,
        describe: Callable[[int, Rise], Cause],
    ) -> None:
        """A cohort that is longer than a day counts as that many equal `days`."""
        if evidence.sums is None:
            return
        totals, rows, seen_totals, seen_rows = evidence.sums
        evidence.sums, rows = None, rows + _TINY
        deviation = np.sqrt(self.row_variance * days / rows + self.daily_variance) + _TINY
        excess = (totals / rows - self.limit(sensitivity)) / deviation * (seen_rows > 0)
        gains = days * np.clip(excess, -2 * _MOST_IN_A_DAY, _MOST_IN_A_DAY)
        gains /= _NEEDED * SENSITIVITY[sensitivity][1]
        evidence.add(gains.tolist(), seen_totals.tolist(), seen_rows.tolist(), evidence.day, describe)
