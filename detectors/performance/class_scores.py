"""The scores that many predictions give to classes that are not known in advance."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from detectors.column import Array, Categories


@dataclass(frozen=True, slots=True)
class ClassScores:
    """One entry for each score that was given, in the order of the rows."""

    count: int
    rows: Array
    classes: Categories
    values: Array

    @classmethod
    def of(cls, scores: Sequence[Mapping[str, float]]) -> Self:
        rows = np.arange(len(scores)).repeat(np.fromiter(map(len, scores), np.intp, len(scores)))
        values = np.fromiter(chain.from_iterable(row.values() for row in scores), float, len(rows))
        return cls(len(scores), rows, Categories.of(chain.from_iterable(scores)), values)

    def top(self) -> tuple[Array, Array]:
        """Each row's likeliest class and its score, or None and NaN. A tie goes to the first by name."""
        best = np.full(self.count, -1.0)
        np.maximum.at(best, self.rows, self.values)
        names = sorted(self.classes.names)
        rank_of = {name: rank for rank, name in enumerate(names)}
        ranks = np.array([rank_of[name] for name in self.classes.names], np.intp)
        leading = self.values == best[self.rows]
        winners = np.full(self.count, len(names))
        np.minimum.at(winners, self.rows[leading], ranks[self.classes.codes[leading]])
        return np.array([*names, None], object)[winners], np.where(best < 0, np.nan, best)

    def by_class(self) -> Iterator[tuple[str, Array]]:
        """Each class and the positions of its entries."""
        order = self.classes.codes.argsort()
        ends = np.bincount(self.classes.codes, minlength=len(self.classes.names)).cumsum().tolist()
        for name, start, end in zip(self.classes.names, [0, *ends], ends, strict=False):
            yield name, order[start:end]
