"""A histogram that needs no edges in advance and does not depend on the order of its values."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from detectors.column import Array
from detectors.drift.summary import run_starts

MAX_CELLS = 2048
_SIGN = np.uint64(1 << 63)
_HALF = int(np.float64(0.5).view(np.int64))
_TINY = int(np.float64(2.0**-32).view(np.int64))


class Histogram(msgspec.Struct, frozen=True, dict=True):
    """Counts of real values: exact up to `MAX_CELLS` distinct ones, then to a common relative precision.

    Values share a cell when their keys agree but for the last `level` bits, and `level` is the least at which
    the cells fit. A cell stays when its count returns to zero; otherwise the level would depend on order.
    """

    level: int
    values: Array
    """The least value seen in each cell. They are sorted and made distinct only when there are too many."""
    counts: Array
    """int64 or sums of weights, with a row for each thing counted."""

    @classmethod
    def of(cls, values: Array, counts: Sequence[Array], capacity: int = MAX_CELLS) -> Self:
        return cls(0, values + 0.0, np.array(counts, np.int64))._within(
            capacity
        )  # Adding 0 turns -0.0 into 0.0.

    @classmethod
    def merge(cls, histograms: Sequence[Self], capacity: int = MAX_CELLS) -> Self:
        return cls(
            max(histogram.level for histogram in histograms),
            np.concatenate([histogram.values for histogram in histograms]),
            np.concatenate([histogram.counts for histogram in histograms], axis=1),
        )._within(capacity)

    def scaled(self, factor: float) -> Self:
        compact = self._compacted(MAX_CELLS)  # What was taken back must cancel while it is still whole.
        return type(self)(compact.level, compact.values, compact.counts * factor)

    def occupied(self) -> tuple[Array, Array]:
        """Distinct values in ascending order and their counts, where the first row of those is positive."""
        return self._occupied

    @cached_property
    def _occupied(self) -> tuple[Array, Array]:
        """Several rules and reports read each cohort."""
        compact = self._compacted(MAX_CELLS)
        kept = compact.counts[0] > 0
        values, counts = compact.values[kept], compact.counts.compress(kept, 1)
        values.flags.writeable = counts.flags.writeable = False
        return values, counts

    @staticmethod
    def _keys(values: Array) -> Array:
        """Unsigned integers in the order of the values."""
        bits = values.view(np.uint64)
        return np.where(values < 0, ~bits, bits | _SIGN)

    def _within(self, capacity: int) -> Self:
        return self if len(self.values) <= capacity else self._compacted(capacity)

    def _compacted(self, capacity: int) -> Self:
        if not len(self.values):
            return self
        # Unlike counts, sums of weights depend on the order in which they are added.
        order = self.values.argsort(kind="stable" if self.counts.dtype == float else None)
        values = self.values[order]
        keys = self._keys(values)
        level = self.level
        if len(keys) > capacity:
            # Two neighbours stay in separate cells until the highest bit in which they differ is dropped.
            differences = np.partition(keys[1:] ^ keys[:-1], -capacity)
            level = max(level, int(differences[-capacity]).bit_length())
        starts = run_starts(keys >> np.uint64(level))
        return type(self)(level, values[starts], np.add.reduceat(self.counts.take(order, 1), starts, axis=1))


class ProbabilityHistogram(Histogram, frozen=True):
    """As fine near 1 as near 0, like a histogram of the odds."""

    @staticmethod
    def _keys(values: Array) -> Array:
        bits = np.minimum(values, 1 - values).view(np.int64)
        # Extreme scores are compressed. Otherwise a few near 1e-300 would take most of the cells.
        bits = np.maximum(bits, _TINY - ((_TINY - bits) >> 5))
        keys: Array = np.where(values > 0.5, 2 * _HALF - bits, bits)
        return keys.view(np.uint64)
