"""Exact sums for each of a bounded number of keys, such as the horizons of a forecast."""

from collections.abc import Sequence
from itertools import chain

import msgspec
import numpy as np

from detectors.column import Array, Categories
from detectors.performance.multiclass import OTHER, first_classes
from detectors.performance.sums import Sums

MAX_KEYS = 500


class KeyedSums(msgspec.Struct, frozen=True):
    """Past `MAX_KEYS`, the longest keys are pooled as `OTHER`, a choice that does not depend on order.

    >>> KeyedSums.of(Categories.of("aba"), np.array([[1.0, 2.0, 4.0]]), np.ones(3, int)).rounded()
    {'a': [5.0], 'b': [2.0]}
    """

    keys: list[str]
    sums: Sums
    """The first key's sums, then the second's, and so on."""

    @classmethod
    def of(cls, keys: Categories, terms: Array, weights: Array) -> "KeyedSums":
        """`terms` has a row for each sum and a column for each of `keys`. `weights` are whole numbers."""
        kept = set(first_classes(set(keys.names) - {OTHER})[:MAX_KEYS])
        pooled = Categories.of(name if name in kept else OTHER for name in keys.names)
        size = len(pooled.names) * len(terms)
        cells = (
            pooled.codes[keys.codes].astype(np.intp) * len(terms) + np.arange(len(terms))[:, None]
        ).ravel()
        # As in `Sums.of`, the terms are cut into slices that add up without rounding.
        headroom = 2.0 ** (int(np.abs(weights).sum()).bit_length() + 1)
        rest, parts = np.array(terms, float), []
        while (largest := np.abs(rest).max(axis=1, initial=0)).any():
            pivot = np.ldexp(headroom, np.frexp(largest)[1])[:, None]
            leading = (rest + pivot) - pivot
            rest -= leading
            parts.append(np.bincount(cells, (leading * weights).ravel(), size))
        return cls(pooled.names, Sums(np.array(parts).reshape(len(parts), size).T))

    @classmethod
    def merge(cls, parts: Sequence["KeyedSums"]) -> "KeyedSums":
        if len(filled := [part for part in parts if part.keys]) < 2:
            return (filled or parts)[0]
        # Each slice of each key becomes a term again.
        slices = [part._by_key() for part in filled]
        keys = Categories.of(chain.from_iterable(part.keys for part in filled))
        repeats = np.repeat([each.shape[2] for each in slices], [len(each) for each in slices])
        terms = np.hstack([each.transpose(1, 0, 2).reshape(each.shape[1], -1) for each in slices])
        return cls.of(Categories(keys.codes.repeat(repeats), keys.names), terms, np.ones(terms.shape[1]))

    def rounded(self) -> dict[str, list[float]]:
        if not self.keys:
            return {}
        return dict(
            zip(self.keys, np.reshape(self.sums.rounded(), (len(self.keys), -1)).tolist(), strict=True)
        )

    def total(self) -> list[float]:
        """Over all the keys. It is empty if there are none."""
        if not self.keys:
            return []
        slices = self._by_key().transpose(1, 0, 2)
        return Sums(slices.reshape(len(slices), -1)).rounded()

    def _by_key(self) -> Array:
        """Of shape (keys, sums, slices)."""
        parts = self.sums.parts
        return parts.reshape(len(self.keys), len(parts) // len(self.keys), parts.shape[1])
