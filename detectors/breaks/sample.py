"""The rows that the rule reads: a bounded sample of the stream, with every column as numbers."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Self

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from detectors.alerting.timeline import HOUR, MINUTE
from detectors.column import Array

SLOT = 5 * MINUTE
MOST_ROWS_AN_HOUR = 360
SPELLINGS = 512
"""Categories that differ only in letter case, spaces or punctuation have codes in one block of this size."""
_MOST_ROWS_IN_SLOT = 200
_LARGEST = 1e30
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)


class Sample(msgspec.Struct):
    """Rows in order of time, then key. `values` is float32 of shape (rows, columns), NaN where missing."""

    times: Array
    keys: Array
    values: Array

    @classmethod
    def empty(cls, columns: int) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros(0, np.uint64), np.zeros((0, columns), np.float32))

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | Array) -> "Sample":
        return Sample(self.times[rows], self.keys[rows], self.values[rows])

    def __add__(self, later: "Sample") -> "Sample":
        if not len(self):
            return later
        return Sample(
            np.concatenate([self.times, later.times]),
            np.concatenate([self.keys, later.keys]),
            np.concatenate([self.values, later.values]),
        )


def as_values(columns: Sequence[Array], rows: int) -> Array:
    """Single precision makes a value the same whether or not it has been stored as a 32-bit float."""
    values = np.clip(np.array(columns, float).reshape(len(columns), rows).T, -_LARGEST, _LARGEST)
    return np.ascontiguousarray(values, np.float32) + np.float32(0)  # Adding zero turns -0.0 into 0.0.


@lru_cache(maxsize=16_384)
def category_code(name: str) -> int:
    """A hash that a 32-bit float holds exactly.

    >>> category_code("New York") // SPELLINGS == category_code("new_york ") // SPELLINGS
    True
    """
    folded = "".join(filter(str.isalnum, name.casefold())) or name
    block, spelling = (xxh3_64_intdigest(text.encode(errors="replace")) for text in (folded, name))
    return block % (2**24 // SPELLINGS) * SPELLINGS + (spelling >> 32) % SPELLINGS


def scrambled(keys: Array) -> Array:
    """Row numbers as keys that are spread evenly."""
    mixed = (keys.astype(np.uint64) + np.uint64(1)) * _SCRAMBLER
    spread: Array = (mixed ^ (mixed >> np.uint64(29))) * _SCRAMBLER
    return spread


def thin(times: Array, keys: Array, rate: int, earlier: int) -> Array:
    """The rows to keep, in order: those of each slot with the lowest keys, at most `rate` an hour.

    A slot may also use what the empty slots before it left unused, so that batches are sampled well.
    `earlier` is the number of the last slot before these that had rows. Thinning twice changes nothing.
    """
    slots = times // SLOT
    order = np.lexsort((keys, slots))
    slots = slots[order]
    firsts = slots.searchsorted(slots)
    before = np.where(firsts > 0, slots[firsts - 1], earlier)
    before = np.maximum(before, slots - _MOST_ROWS_IN_SLOT * (HOUR // SLOT))
    allowed = slots * rate // (HOUR // SLOT) - before * rate // (HOUR // SLOT)
    kept = order[np.arange(len(slots)) - firsts < np.minimum(allowed, _MOST_ROWS_IN_SLOT)]
    rows: Array = kept[times[kept].argsort(kind="stable")]
    return rows
