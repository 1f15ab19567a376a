"""How much a set of weighted rows can tell, in rows of equal weight."""

import math
from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from detectors.column import Array

MAX_WEIGHT = 1e12
_MOST_ROWS_FOR_ONE = 2
_MEMORY_ROWS = 1000
_WARM_UP_ROWS = 300
_MOST_RISE = 10


class WeightSums(msgspec.Struct, frozen=True):
    """The sums of the first four powers of some rows' weights.

    >>> WeightSums.of(np.array([1.0, 1.0, 4.0])).effective_rows
    2.0
    """

    rows: int
    total: float
    squares: float
    cubes: float
    fourth_powers: float

    @classmethod
    def of(cls, weights: Array) -> Self:
        return cls(len(weights), *powers(weights).sum(1).tolist())

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(sum, zip(*map(msgspec.structs.astuple, parts), strict=True)))

    def negated(self) -> Self:
        return type(self)(*(-each for each in msgspec.structs.astuple(self)))

    @property
    def effective_rows(self) -> float:
        """As many rows of equal weight would give as precise a mean (Kish, Survey Sampling, 1965)."""
        return self.total**2 / self.squares if self.squares > 0 else 0.0

    @property
    def heaviest(self) -> float:
        """Close to the largest weight where that one matters. Unlike a maximum, it can be taken back."""
        return self.fourth_powers / self.cubes if self.cubes > 0 else 0.0


def powers(weights: Array) -> Array:
    squares = weights * weights
    return np.array([weights, squares, squares * weights, squares * squares])


class RecentWeights(msgspec.Struct):
    """Turns weights into evidence, so that a stream's rows add up to their effective number.

    A step cannot go by its own weights alone. One that happens to hold only light rows would count in full,
    and light rows are often of another kind, such as the positives of a sampled log.

    >>> recent, step = RecentWeights(), WeightSums.of(np.tile([1.0, 1.0, 4.0], 100))
    >>> recent.add(step)
    >>> round(recent.rows_per_weight(step) * step.total)
    200
    """

    rows: int = 0
    total: float = 0.0
    squares: float = 0.0
    """Both fade as more rows come."""

    def add(self, sums: WeightSums) -> None:
        if sums.squares <= 0:
            return
        # One absurd weight must not make the following rows count for nothing.
        factor = min(1, _MOST_RISE * self.squares / self.total / sums.heaviest) if self.total else 1
        kept = math.exp(-sums.rows / _MEMORY_ROWS)
        self.rows += sums.rows
        self.total = kept * self.total + factor * sums.total
        self.squares = kept * self.squares + factor**2 * sums.squares

    def rows_per_weight(self, sums: WeightSums) -> float:
        """The factor for the weights of a step or cohort that has been added."""
        if sums.squares <= 0 or not self.total:
            return 0.0
        # The rules take each row for one draw, so a single heavy row must not pass for many.
        unit = max(self.squares / self.total, sums.squares / sums.total, sums.heaviest / _MOST_ROWS_FOR_ONE)
        # The first rows cannot show yet how heavy others will be.
        return min(1, self.rows / _WARM_UP_ROWS) ** 2 / unit

    def as_evidence(self, totals: Array, sums: WeightSums) -> Array:
        """Add a step, and return its sums of weights as counts of rows."""
        self.add(sums)
        return totals * self.rows_per_weight(sums)


def as_evidence_in_turn(weights: Array, steps: Array) -> Array:
    """What each row of a reference would have counted for, had the reference come as a stream.

    `steps` has each row's step. One giant weight then widens no band more than it would move a live share.
    """
    places = np.unique(steps, return_inverse=True)[1]
    totals = (np.bincount(places, each).tolist() for each in powers(weights))
    sums = [WeightSums(*own) for own in zip(np.bincount(places).tolist(), *totals, strict=True)]
    recent, factors = RecentWeights(), []
    # The first round only warms up.
    for own in sums * 2:
        recent.add(own)
        factors.append(recent.rows_per_weight(own))
    counted: Array = weights * np.array(factors[len(sums) :])[places]
    return counted
