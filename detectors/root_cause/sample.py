"""Binned rows, of a reference or of the stream."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detectors.alerting.timeline import HOUR, Timeline, hour_of_day
from detectors.column import Array, Categories
from detectors.drift.summary import run_starts

# The mean of an hour of the day is shrunk towards the overall mean, which weighs as this many rows.
_PRIOR_ROWS = 10


@dataclass(frozen=True, eq=False)
class Sample:
    times: Array
    weights: Array
    bins: Mapping[str, Array]
    segments: Mapping[str, Categories]
    """With no missing codes."""
    timezone: str
    timed: bool = True
    """False where `times` only keep the rows' order."""

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: Array) -> "Sample":
        bins = {name: column[rows] for name, column in self.bins.items()}
        segments = {name: column[rows] for name, column in self.segments.items()}
        return Sample(self.times[rows], self.weights[rows], bins, segments, self.timezone, self.timed)

    def within(self, segment: tuple[str, str]) -> Array:
        """A mask of a segment's rows."""
        column = self.segments.get(segment[0])
        if column is None or segment[1] not in column.names:
            return np.zeros(len(self), bool)
        mask: Array = column.codes == column.names.index(segment[1])
        return mask

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(len(self), self.times, self.weights, self.timezone)

    @cached_property
    def hours_of_day(self) -> Array:
        hours = self.times // HOUR
        starts = run_starts(hours)
        of_day = [hour_of_day(hour, self.timezone) for hour in hours[starts].tolist()]
        return np.array(of_day, np.intp).repeat(np.diff(starts, append=len(hours)))

    @cached_property
    def hourly_weight(self) -> Array:
        return self.timeline.sum()

    def by_hour_of_day(self, hourly_sums: Array) -> Array:
        """A row of means for each hour of the day. All are alike where the sample cannot show a cycle."""
        overall = hourly_sums.sum(0) / self.weights.sum()
        member, prior = self._member, _PRIOR_ROWS * self.weights.mean()
        means: Array = (member @ hourly_sums + prior * overall) / (member @ self.hourly_weight + prior)
        return means

    @cached_property
    def _member(self) -> Array:
        cyclic = self.timed and not self.timeline.short
        member: Array = 1.0 * (self.timeline.hours_of_day == np.arange(24)[:, None]) * cyclic
        return member


def effective_rows(weights: Array) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights @ weights))
