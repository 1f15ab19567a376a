"""Coarse bins for one column, fitted on a reference. Each user chooses its own edges."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from detectors.column import Array, Categories, Column


class SpecialBins(NamedTuple):
    """The numbers of the bins that follow the ordinary ones."""

    rare: int
    """Categories of the reference that are not common enough for a bin of their own."""
    unseen: int
    """Categories that the reference lacks."""
    missing: int


class Binning(msgspec.Struct, frozen=True):
    """A numeric column has `edges`, and its bins are closed on the right. Another has `categories`.

    >>> special = SpecialBins(rare=1, unseen=2, missing=3)
    >>> Binning.of_categories(["a", "b", "c"], special).bins(Categories.of(["a", "c", "z", None]), special)
    array([0, 1, 2, 3])
    """

    edges: Array
    categories: dict[str, int] = {}

    @classmethod
    def of_categories(cls, commonest_first: Sequence[str], special: SpecialBins) -> Self:
        return cls(np.empty(0), {name: min(rank, special.rare) for rank, name in enumerate(commonest_first)})

    def bins(self, column: Column, special: SpecialBins) -> Array:
        """Each row's bin."""
        if isinstance(column, Categories):
            known = [self.categories.get(name, special.unseen) for name in column.names]
            return np.array([*known, special.missing]).take(column.codes)
        return np.where(np.isnan(column), special.missing, self.edges.searchsorted(column))


def category_counts(column: Categories) -> dict[str, int]:
    """How often each category occurs, for those that do."""
    counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.names)).tolist()
    return {name: count for name, count in zip(column.names, counts, strict=True) if count}
