"""Sums without rounding, so that order does not matter and a pair taken back leaves nothing behind."""

import math
from collections.abc import Sequence
from fractions import Fraction

import msgspec
import numpy as np

from detectors.column import Array

_MAX_PARTS = 16


class Sums(msgspec.Struct, frozen=True):
    """Several sums, each held as a few floats that add up to it exactly.

    The terms are cut at common powers of two into slices that add without error, as in Rump, Ogita and
    Oishi, "Accurate Floating-Point Summation", 2008. A float's range allows at most about 60 slices.
    """

    parts: Array
    """A row for each sum."""

    @classmethod
    def of(cls, terms: Array, weights: Array) -> "Sums":
        """`terms` has a row for each sum, all finite and below 1e250. `weights` are whole numbers."""
        weights = weights.astype(float)
        headroom = 2.0 ** (int(np.abs(weights).sum()).bit_length() + 1)
        rest = np.array(terms, float)
        parts = []
        while (largest := np.abs(rest).max(axis=1, initial=0)).any():
            pivot = np.ldexp(headroom, np.frexp(largest)[1])[:, None]
            leading = rest + pivot
            leading -= pivot
            rest -= leading
            parts.append(np.einsum("ij,j->i", leading, weights))
        return cls(np.array(parts).reshape(len(parts), len(rest)).T)

    @classmethod
    def merge(cls, sums: Sequence["Sums"]) -> "Sums":
        parts = np.concatenate([each.parts for each in sums], axis=1)
        return cls(parts) if parts.shape[1] <= _MAX_PARTS else cls.of(parts, np.ones(parts.shape[1]))

    def scaled(self, factor: float) -> "Sums":
        return Sums(self.parts * factor)

    def rounded(self) -> list[float]:
        return [math.fsum(row) for row in self.parts.tolist()]

    def exact(self, rows: slice) -> Fraction:
        """The total of some of the sums."""
        return sum(map(Fraction, filter(None, self.parts[rows].ravel().tolist())), Fraction())


def exact_squares(values: Array) -> tuple[Array, Array, Array]:
    """Three unrounded terms that add up to each value's square, by Veltkamp's split into 26-bit halves."""
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    low = values - high
    return high * high, 2 * high * low, low * low
