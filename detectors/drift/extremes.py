"""What a grid's cells cannot tell: each column's exact ends, and the values that lie beyond the grid."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Self

import msgspec
import numpy as np

from detectors.column import Array, Categories, Column
from detectors.drift.categorical import CategoricalAxis
from detectors.drift.grid import Grid, Located
from detectors.performance.histogram import Histogram

MAX_NEW_CATEGORIES = 100
_LONGEST_NAME = 200
_CELLS = 512


class Extremes(msgspec.Struct, frozen=True):
    """At most about 20 kB for each column that has such values, and 16 bytes for any other.

    >>> grid = Grid.fit({"x": np.array([1.0, 2.0]), "c": Categories.of(["a", "b"])})
    >>> window = {"x": np.array([2.0, 900.0]), "c": Categories.of(["a", "new"])}
    >>> extremes = Extremes.of(grid, window, grid.locate(window))
    >>> extremes.outside["x"].values.tolist(), extremes.unseen
    ([900.0], {'c': {'new': 1}})
    """

    lows: Array
    highs: Array
    """In the order of the grid's columns; NaN where a column has no value."""
    outside: dict[str, Histogram] = {}
    """By numeric column, the values below or above all of the reference's."""
    unseen: dict[str, dict[str, int]] = {}
    """By categorical column, the rows of the commonest categories that the reference lacks."""
    unseen_weights: dict[str, dict[str, float]] = {}
    """Their sums of weights, where rows have weights. `outside` then holds such sums too."""

    @classmethod
    def of(
        cls, grid: Grid, columns: Mapping[str, Column], located: Located, weights: Array | None = None
    ) -> Self:
        values = located.values[:, located.start : located.stop]
        extremes = cls(*(reduce(values, 1, initial=np.nan) for reduce in (np.fmin.reduce, np.fmax.reduce)))
        first, last = grid.limits
        for place in np.flatnonzero((extremes.lows < first) | (extremes.highs > last)).tolist():
            name = grid.names[place]
            beyond, column = (values[place] < first[place]) | (values[place] > last[place]), columns[name]
            if isinstance(grid.axes[name], CategoricalAxis) and isinstance(column, Categories):
                codes, counts = np.unique(column.codes[beyond], return_counts=True)
                names = [column.names[code][:_LONGEST_NAME] for code in codes.tolist()]
                extremes.unseen[name] = _commonest(dict(zip(names, counts.tolist(), strict=True)))
                if weights is not None:
                    sums = np.bincount(column.codes[beyond], weights[beyond])[codes].tolist()
                    extremes._weigh_unseen(name, [dict(zip(names, sums, strict=True))])
            elif weights is None:
                own = values[place][beyond]
                extremes.outside[name] = Histogram.of(own, [np.ones(len(own), np.int64)], _CELLS)
            else:
                unbounded = Histogram(0, values[place][beyond] + 0.0, weights[None, beyond])
                extremes.outside[name] = Histogram.merge([unbounded], _CELLS)
        return extremes

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        whole = cls(
            np.fmin.reduce([part.lows for part in parts]), np.fmax.reduce([part.highs for part in parts])
        )
        for name in {name for part in parts for name in part.outside}:
            histograms = [part.outside[name] for part in parts if name in part.outside]
            whole.outside[name] = Histogram.merge(histograms, _CELLS)
        for name in {name for part in parts for name in part.unseen}:
            counts: Counter[str] = Counter()
            for part in parts:
                counts.update(part.unseen.get(name, {}))
            whole.unseen[name] = _commonest(counts)
            if sums := [part.unseen_weights[name] for part in parts if name in part.unseen_weights]:
                whole._weigh_unseen(name, sums)
        return whole

    def _weigh_unseen(self, name: str, parts: Sequence[Mapping[str, float]]) -> None:
        self.unseen_weights[name] = {
            new: sum(part.get(new, 0) for part in parts) for new in self.unseen[name]
        }


def _commonest(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:MAX_NEW_CATEGORIES])
