"""The cells and bins of a categorical column."""

import zlib
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from detectors.column import Array, Categories

MAX_CATEGORIES = 1000
MAX_POOLED = 100_000
_SHOWN = 12


class CategoricalAxis(msgspec.Struct, frozen=True, dict=True, tag="categorical"):
    """One cell and bin for each common category, then one each for rare, unseen and missing values."""

    names: list[str]
    """The commonest first."""
    pooled: Array
    """Sorted checksums of the rarer categories, which share a cell. Past `MAX_POOLED` they are unseen."""
    size: float
    """The effective number of values in the reference."""

    @classmethod
    def fit(cls, values: Categories, weights: Array | None, size: float) -> Self:
        """`values` are the reference's, without the missing ones."""
        mass = np.bincount(values.codes, weights, len(values.names)).tolist()
        ranked = sorted((-weight, name) for weight, name in zip(mass, values.names, strict=True) if weight)
        names = [name for _, name in ranked]
        rare = names[MAX_CATEGORIES : MAX_CATEGORIES + MAX_POOLED]
        return cls(names[:MAX_CATEGORIES], np.sort(_checksums(rare)), size)

    @property
    def edges(self) -> Array:
        """As for a numeric column, once `positions` has made numbers of the categories."""
        return np.arange(len(self.names) + 1.0)

    @cached_property
    def _position_of(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def positions(self, column: Categories) -> Array:
        """Each row's cell within this column, with NaN for a missing value."""
        unseen = len(self.names) + 1
        known = self._position_of
        positions = np.array([*(known.get(name, unseen) for name in column.names), np.nan])
        if len(self.pooled):
            unknown = np.flatnonzero(positions == unseen)
            checksums = _checksums([column.names[code] for code in unknown.tolist()])
            nearest = self.pooled.take(self.pooled.searchsorted(checksums), mode="clip")
            positions[unknown[nearest == checksums]] = len(self.names)
        rows: Array = positions[column.codes]
        return rows

    def bins(self) -> Array:
        return np.arange(len(self.names) + 3)

    def display(self, shares: Array) -> tuple[tuple[str, ...], Array]:
        """Labels for the commonest bins and the rest, and the columns of `shares` that go with them."""
        shown = self.names[:_SHOWN]
        other = ["other"] if len(self.names) > _SHOWN else []
        starts = [*range(len(shown) + len(other)), len(self.names) + 1, len(self.names) + 2]
        return (*shown, *other, "unseen", "missing"), np.add.reduceat(shares, starts, axis=1)


def _checksums(names: list[str]) -> Array:
    return np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.uint32)
