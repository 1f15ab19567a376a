"""What each column's values have lately looked like, worked out from a few sampled rows of each day."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from detectors.breaks.sample import SPELLINGS
from detectors.column import Array

_LEAST_LEEWAY = 0.5
_POWERS = 10.0 ** np.arange(-3, 7)[:, None, None]
LOOK_BACK = 8
"""How many rows before it a value is compared with."""
WHOLE = 3
"""The `precision` of a whole number that is no multiple of ten. Each decimal place adds one."""


@dataclass(frozen=True, slots=True)
class Norms:
    """Each array has one value for each column. Those about order and size are NaN for categories."""

    numeric: Array
    least: Array
    low: Array
    """The 10th percentile, as `high` is the 90th."""
    lower_quartile: Array
    median: Array
    upper_quartile: Array
    high: Array
    most: Array
    usual_precision: Array
    finest_precision: Array
    jump: Array
    """A distance from the rows before that few values exceed."""
    residual: Array
    """The median residual, in standard deviations of the column."""
    leeway: Array
    """How far from that a residual may be."""
    size: Array
    """The largest usual magnitude; NaN for a column of zeros."""
    fresh_by_chance: Array
    """The share of values that would differ from each of the last few, if rows came in random order."""
    distinct: Array
    """The share of the values that are distinct, taken to be lower where there are few."""
    _known: Array
    _shares: Array

    @classmethod
    def of(cls, values: Array, jumps: Array, residuals: Array, numeric: Array) -> Self:
        """The shapes are (rows, columns), (days, columns) and (days, 3, columns)."""
        present = ~np.isnan(values)
        count = np.maximum(present.sum(0), 1)
        known, counts = np.unique(_entries(values)[present], return_counts=True)
        column_of = known >> 32
        shares = counts / count[column_of]
        numbers = np.where(numeric, values, np.nan)
        # A few hundred rows show the precision well enough, and it is costly to find.
        some = numbers[:: max(1, len(numbers) // 400) | 1]
        precisions = np.where(np.isnan(some) | (some == 0), np.nan, precision(some))
        usual_precision, finest_precision = quantiles(precisions, [0.4, 0.93])
        levels = quantiles(numbers, [0.002, 0.1, 0.25, 0.5, 0.75, 0.9, 0.998])
        least, low, lower_quartile, median, upper_quartile, high, most = levels
        size = np.abs(levels).max(0)
        return cls(
            numeric=numeric,
            least=least,
            low=low,
            lower_quartile=lower_quartile,
            median=median,
            upper_quartile=upper_quartile,
            high=high,
            most=most,
            usual_precision=usual_precision,
            finest_precision=finest_precision,
            jump=np.maximum(1.5 * quantiles(jumps, [0.8])[0], 0.1 * (most - least)),
            residual=quantiles(residuals[:, 1], [0.5])[0],
            leeway=np.maximum(quantiles(residuals[:, 2] - residuals[:, 0], [0.5])[0] / 2, _LEAST_LEEWAY),
            size=np.where(size > 0, size, np.nan),
            fresh_by_chance=np.bincount(column_of, shares * (1 - shares) ** LOOK_BACK, len(numeric)),
            distinct=np.bincount(column_of, minlength=len(numeric)) / (count + 10),
            _known=np.append(known, np.iinfo(np.int64).max),
            _shares=np.append(shares, 0).astype(np.float32),
        )

    def share_of(self, values: Array) -> Array:
        """How common each value has been in its column."""
        entries = _entries(values).T  # A search is quicker where it stays in one column.
        places = self._known.searchsorted(entries)
        shares: Array = self._shares[places] * (self._known[places] == entries)
        return shares.T

    def has_other_spelling(self, values: Array, among: Array) -> Array:
        """Those of the categories in a mask whose block of spellings holds a known one."""
        found: Array = among & ~self.numeric
        if found.any():
            first, column = values[found] // SPELLINGS * SPELLINGS, found.nonzero()[1] << 32
            places = self._known.searchsorted(first.view(np.uint32) + column)
            found[found] = self._known[places] < (first + SPELLINGS).view(np.uint32) + column
        return found


def precision(values: Array) -> Array:
    """From 0 for a multiple of 1,000, to 10 for a value with over six decimal places.

    >>> precision(np.array([[2000, 120, 7, 0.25, 1 / 3]], np.float32))
    array([[ 0,  2,  3,  5, 10]])
    """
    columns = np.ascontiguousarray(values.T)
    rounded = columns.astype(float) * _POWERS
    np.rint(rounded, out=rounded)
    rounded /= _POWERS
    places: Array = (rounded.astype(np.float32) != columns).view(np.uint8).sum(0, dtype=np.uint8)
    return places.T.astype(int)


def quantiles(values: Array, levels: list[float]) -> Array:
    """Of each column's values that are present, or NaN. It is many times quicker than `np.nanquantile`."""
    if not len(values):
        return np.full((len(levels), values.shape[1]), np.nan, np.float32)
    last = np.maximum((~np.isnan(values)).sum(0) - 1, 0)
    places = np.rint(np.array(levels)[:, None] * last).astype(int)
    ordered = np.array(values.T, order="C")
    ordered.sort()
    found: Array = ordered[np.arange(len(ordered)), places]
    return found


def _entries(values: Array) -> Array:
    """A value's column and bits as one number, so that a single search serves all the columns."""
    entries: Array = values.view(np.uint32) + (np.arange(values.shape[1], dtype=np.int64) << 32)
    return entries
