"""What each column has done on its last 28 healthy days, which at first are the reference's."""

from typing import Self

import msgspec
import numpy as np

from detectors.breaks.norms import Norms, quantiles
from detectors.breaks.signs import Measured, Sign
from detectors.column import Array

DAYS = 28
_ROWS_KEPT = 64


class Day(msgspec.Struct):
    """A day of rows, or several days where traffic is thin. The last axis of each array is the column."""

    start: int
    end: int
    rows: int
    keys: Array
    sample: Array
    """The values, jumps and residuals of the rows with the lowest keys, of shape (rows, 3, columns)."""
    counts: Array
    """The rows that showed each sign, and those that could have, of shape (2, signs, columns)."""
    peaks: Array
    """The most evidence that each test reached."""
    healthy: Array
    """False for a column that must not learn from this day."""

    @classmethod
    def empty(cls, start: int, end: int, tests: int, columns: int) -> Self:
        return cls(
            start,
            end,
            0,
            np.zeros(0, np.uint64),
            np.zeros((0, 3, columns), np.float32),
            np.zeros((2, len(Sign), columns), np.int64),
            np.zeros((tests, columns), np.float32),
            np.ones(columns, bool),
        )

    def add(self, keys: Array, rows: Measured) -> None:
        self.rows += len(keys)
        keys = np.concatenate([self.keys, keys])
        sample = np.concatenate([self.sample, np.stack([rows.values, rows.jumps, rows.residuals], 1)])
        kept = keys.argsort(kind="stable")[:_ROWS_KEPT]
        self.keys, self.sample = keys[kept], sample[kept]


class Baseline(msgspec.Struct):
    """Each array's first axis is the day, and its last the column, whose days are replaced in turn."""

    values: Array
    jumps: Array
    residuals: Array
    counts: Array
    peaks: Array
    periods: Array
    """Each day's start and end; zeros for the reference's days."""
    learned: Array
    """How many days each column has learned."""

    @classmethod
    def empty(cls, tests: int, columns: int) -> Self:
        return cls(
            np.full((DAYS, _ROWS_KEPT, columns), np.nan, np.float32),
            np.full((DAYS, columns), np.nan, np.float32),
            np.full((DAYS, 3, columns), np.nan, np.float32),
            np.zeros((DAYS, 2, len(Sign), columns), np.int32),
            np.zeros((DAYS, tests, columns), np.float32),
            np.zeros((DAYS, 2, columns), np.int64),
            np.zeros(columns, np.int64),
        )

    def learn(self, day: Day) -> None:
        columns = np.flatnonzero(day.healthy)
        places = self.learned[columns] % DAYS
        values = np.full(self.values.shape[1:], np.nan, np.float32)
        values[: len(day.sample)] = day.sample[:, 0]
        for mine, new in (
            (self.values, values),
            (self.jumps, quantiles(day.sample[:, 1], [0.97])[0]),
            (self.residuals, quantiles(day.sample[:, 2], [0.1, 0.5, 0.9])),
            (self.counts, day.counts),
            (self.peaks, day.peaks),
            (self.periods, np.broadcast_to([[day.start], [day.end]], self.periods.shape[1:])),
        ):
            mine[places, ..., columns] = np.moveaxis(new, -1, 0)[columns]
        self.learned += day.healthy

    def forget(self, start: int, end: int) -> None:
        """Unlearn the days that overlap a period."""
        days, columns = np.nonzero((self.periods[:, 0] < end) & (self.periods[:, 1] > max(start, 0)))
        for figures in (self.values, self.jumps, self.residuals):
            figures[days, ..., columns] = np.nan
        for counts in (self.counts, self.peaks, self.periods):
            counts[days, ..., columns] = 0

    @property
    def days(self) -> Array:
        """How many days each column has."""
        days: Array = np.count_nonzero(self.counts[:, 1, Sign.MISSING], axis=0)
        return days

    def norms(self, numeric: Array, days: Array | slice = slice(None)) -> Norms:
        values = self.values[days].reshape(-1, len(numeric))
        return Norms.of(values, self.jumps[days], self.residuals[days], numeric)

    def shares(self) -> Array:
        """The usual share of rows with each sign, of shape (signs, columns)."""
        shown, asked = self.counts.sum(0)
        shares: Array = shown / np.maximum(asked, 1)
        return shares

    def latest_shares(self) -> Array:
        shown, asked = np.moveaxis(
            self.counts[(self.learned - 1) % DAYS, ..., np.arange(len(self.learned))], 0, -1
        )
        shares: Array = shown / (asked + 10)
        return shares

    @property
    def rows_a_day(self) -> Array:
        rows: Array = self.counts[:, 1, Sign.MISSING].sum(0) / np.maximum(self.days, 1)
        return rows
