"""Coarse bins of one column, and words for a group of them."""

from typing import Any, TypeAlias

import numpy as np

from detectors.alerting.cause import number
from detectors.binning import Binning, SpecialBins, category_counts
from detectors.column import Array, Categories, Column

BINS = 24
MISSING = BINS - 1
_SPECIAL = SpecialBins(rare=MISSING - 2, unseen=MISSING - 1, missing=MISSING)
# A bin is named beside the one that rose most if it rose by at least this share of that rise.
_STANDS_OUT = 0.35
_CATEGORIES_NAMED = 3


class RangeBins:
    """Deciles, and on each side a bin just outside the reference's range and one far outside it."""

    def __init__(self, reference: Array) -> None:
        present = np.sort(reference[~np.isnan(reference)])
        if not len(present):
            present = np.zeros(1)
        low, high = present[0], present[-1]
        reach = (high - low) / 2 or 1.0
        deciles = np.unique(present[np.arange(1, 11) * (len(present) - 1) // 10])
        self._edges = np.array([*np.nextafter([low - reach, low], -np.inf), *deciles, high + reach])
        self.fringe = [1, len(self._edges) - 1]
        """The bins just outside the reference's range, which a healthy column that varies may still reach."""

    def of(self, values: Any) -> Array:
        return Binning(self._edges).bins(values, _SPECIAL).astype(np.uint8)

    def group(self, rises: Array, empty: Array) -> list[int]:
        """The strongest bin, and the neighbours that rose with it."""
        first = last = int(rises.argmax())
        joins = (rises >= _STANDS_OUT * rises[first]) | empty
        while 0 < first < MISSING and joins[first - 1]:
            first -= 1
        while last < len(self._edges) and joins[last + 1]:
            last += 1
        return list(range(first, last + 1))

    def words(self, group: list[int]) -> str:
        first, last = group[0], group[-1]
        if first == MISSING:
            return "missing"
        bounds = []
        if first > 0:
            bounds.append(self._bound(first - 1, "at least", "above"))
        if last < len(self._edges):
            bounds.append(self._bound(last, "below", "at most"))
        return " and ".join(bounds) or "present"

    def _bound(self, edge: int, under_range: str, otherwise: str) -> str:
        if edge < 2:
            return f"{under_range} {number(np.nextafter(self._edges[edge], np.inf))}"
        return f"{otherwise} {number(self._edges[edge])}"


class CommonCategoryBins:
    """A bin for each common category, one for the reference's rarer ones, and one for new ones."""

    def __init__(self, reference: Categories) -> None:
        counts = category_counts(reference)
        ordered = sorted(counts, key=lambda name: (-counts[name], name))
        self._binning = Binning.of_categories(ordered, _SPECIAL)
        self._words = dict(enumerate(ordered[: _SPECIAL.rare]))
        self._words |= dict(zip(_SPECIAL, ("rare", "unknown to the reference", "missing"), strict=True))
        self.fringe = [_SPECIAL.unseen]

    def of(self, values: Any) -> Array:
        return self._binning.bins(values, _SPECIAL).astype(np.uint8)

    def group(self, rises: Array, empty: Array) -> list[int]:
        best, *others = (-rises).argsort(kind="stable")[:_CATEGORIES_NAMED].tolist()
        return [
            best,
            *(each for each in others if rises[each] > _STANDS_OUT * rises[best] and not empty[each]),
        ]

    def words(self, group: list[int]) -> str:
        return " or ".join(self._words[each] for each in group)


Bins: TypeAlias = RangeBins | CommonCategoryBins


def fit_bins(reference: Column) -> Bins:
    return CommonCategoryBins(reference) if isinstance(reference, Categories) else RangeBins(reference)


def in_group(bins: Array, group: list[int]) -> Array:
    """A mask of the rows whose bin is one of these."""
    members = np.zeros(BINS, bool)
    members[group] = True
    return members.take(bins)
