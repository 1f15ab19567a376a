"""The rows of a reference, grouped by the hour in which they fell."""

from datetime import datetime
from functools import lru_cache
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np

from detectors.column import Array

MINUTE = 60_000_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
# A week, less the nights at its ends in which there may have been no traffic.
_WEEK_HOURS = 6.5 * 24


@lru_cache(maxsize=8192)
def hour_of_day(hour: int, timezone: str) -> int:
    """The local hour at which an hour, counted from the epoch, begins."""
    return datetime.fromtimestamp(hour * 3600, ZoneInfo(timezone)).hour


class Timeline:
    """Sums a reference by hour. Without times, all rows fall in one hour."""

    def __init__(self, rows: int, times: Array | None, weights: Array | None, timezone: str) -> None:
        self.weights = np.ones(rows) if weights is None else np.asarray(weights, float)
        row_hours = np.zeros(rows, np.int64) if times is None else times // HOUR
        self.hours, self._block = np.unique(row_hours, return_inverse=True)
        self.hours_of_day = np.array([hour_of_day(hour, timezone) for hour in self.hours.tolist()], int)
        days = len(np.unique(self.hours // 24))
        self.short = bool(days < 5 or self.hours[-1] + 1 - self.hours[0] < _WEEK_HOURS)
        # A sample that stands for many rows is as noisy as the sample, not as the rows.
        self.row_weight = self.sum(self.weights)[:, 0] / np.maximum(self.sum()[:, 0], 1e-300)

    @classmethod
    def in_row_order(cls, rows: int, weights: Array | None) -> Self:
        """A guess for rows without times: files tend to be in time order, so call them two weeks."""
        timeline = cls(rows, np.linspace(0, 14 * DAY, rows, endpoint=False, dtype=np.int64), weights, "UTC")
        timeline.short = True
        return timeline

    def sum(self, values: Array | None = None, bins: Array | None = None, bin_count: int = 1) -> Array:
        """Weighted counts, or sums of a value of each row, of shape (hours, bin_count)."""
        cells = self._block if bins is None else self._block * bin_count + bins
        weighted = self.weights if values is None else self.weights * values
        return np.bincount(cells, weighted, len(self.hours) * bin_count).reshape(-1, bin_count)

    def spans(self, bins: Array, bin_count: int) -> Array:
        """The hours from each bin's first row to its last; negative for a bin with none."""
        hours = self.hours[self._block]
        first, last = np.full(bin_count, self.hours[-1] + 1), np.full(bin_count, self.hours[0])
        np.minimum.at(first, bins, hours)
        np.maximum.at(last, bins, hours)
        spans: Array = last - first
        return spans

    def rolling_days(self, hourly: Array) -> Array:
        """The sums over each span of 24 hours that starts at an hour with rows and ends in the reference."""
        starts = np.flatnonzero(self.hours + 23 <= self.hours[-1:])
        ends = np.searchsorted(self.hours, self.hours[starts] + 24)
        running = np.concatenate([np.zeros((1, hourly.shape[1])), hourly.cumsum(0)])
        sums: Array = running[ends] - running[starts]
        return sums

    def quantiles(self, values: Array, levels: Array) -> Array:
        """Weighted quantiles of the values that are present; zeros if none is."""
        present = ~np.isnan(values) & (self.weights > 0)
        values, weights = values[present], self.weights[present]
        if not len(values):
            return np.zeros(len(levels))
        quantiles: Array = (
            np.quantile(values, levels, weights=weights, method="inverted_cdf")
            if np.ptp(weights)
            else np.sort(values)[np.ceil(levels * len(values)).astype(int) - 1]  # the same, but far quicker
        )
        return quantiles
