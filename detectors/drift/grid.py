"""A reference fitted for many columns, against which windows are summarised and scored."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Literal, TypeAlias

import msgspec
import numpy as np

from detectors.column import Array, Categories, Column
from detectors.drift.binned import Bins
from detectors.drift.categorical import CategoricalAxis
from detectors.drift.cells import GridCells, Located
from detectors.drift.numeric import NumericAxis
from detectors.drift.ordered import Cumulative
from detectors.drift.summary import Summary
from detectors.weights import WeightSums

__all__ = ["Grid", "Located", "Summary"]

Axis: TypeAlias = NumericAxis | CategoricalAxis
Distribution: TypeAlias = tuple[tuple[str, ...], tuple[float, ...], tuple[float, ...]]
# A larger reference is summarised column by column, since summarising makes two copies of its values.
_VALUES_AT_ONCE = 2_000_000
_NUMERIC_SCORES = ("psi", "kl", "js", "ks", "ks_p", "wasserstein")
_CATEGORICAL_SCORES = ("psi", "kl", "js", "chi2", "chi2_p", "unseen_share")


class Grid(msgspec.Struct, frozen=True, dict=True):
    """At most about 3,000 cells for a numeric column and 1,003 for a categorical one.

    >>> grid = Grid.fit({"x": np.array([1.0, 2.0, 3.0, 4.0])})
    >>> window = grid.summarise(grid.locate({"x": np.array([3.0, 4.0, 5.0, 6.0, np.nan])}))
    >>> scores = grid.scores(window, min_count=1)["x"]
    >>> scores["missing_share"], scores["ks"], scores["wasserstein"]
    (0.2, 0.5, 2.0)
    """

    axes: dict[str, Axis]
    reference: Summary
    """The reference's own rows. Its counts are fractional if they were weighted."""

    @classmethod
    def fit(cls, columns: Mapping[str, Column], weights: Array | None = None) -> "Grid":
        """`weights` say how many rows each row of a sample stands for; p-values use its effective size."""
        if weights is not None:
            kept = weights > 0
            columns = {name: column[kept] for name, column in columns.items()}
            weights = weights[kept].astype(float)
        unfilled = cls(
            {name: _fit_axis(column, weights) for name, column in columns.items()}, Summary.merge([])
        )
        if sum(map(len, columns.values())) <= _VALUES_AT_ONCE:
            return cls(unfilled.axes, unfilled.summarise(unfilled.locate(columns), weights))
        parts = []
        for (name, axis), start in zip(unfilled.axes.items(), unfilled._cells.starts.tolist(), strict=False):
            single = cls({name: axis}, unfilled.reference)
            part = single.summarise(single.locate({name: columns[name]}), weights)
            parts.append((part.cells + start, part.counts, part.offsets))
        cells, counts, offsets = map(np.concatenate, zip(*parts, strict=True))
        return cls(unfilled.axes, Summary(part.count, cells, counts, offsets))

    @cached_property
    def kinds(self) -> dict[str, Literal["numeric", "categorical"]]:
        return {
            name: "numeric" if isinstance(axis, NumericAxis) else "categorical"
            for name, axis in self.axes.items()
        }

    @cached_property
    def names(self) -> list[str]:
        return list(self.axes)

    @cached_property
    def limits(self) -> Array:
        """Each column's first and last edge, as two rows. New categories lie past the last."""
        return np.array([axis.edges[[0, -1]] for axis in self.axes.values()]).reshape(-1, 2).T

    def with_reference(self, summary: Summary) -> "Grid":
        """The same cells and bins, with other rows as what is normal."""
        sizes = self._bins.compare(summary)["effective"].tolist() if self.axes else []
        axes = zip(self.axes.items(), sizes, strict=True)
        return Grid({name: msgspec.structs.replace(axis, size=size) for (name, axis), size in axes}, summary)

    def cells_of(self, name: str, summary: Summary) -> tuple[Array, Array, Array]:
        """One column's occupied cells, numbered from 0, with their counts and offsets."""
        place = self.names.index(name)
        bounds = self._cells.starts[place : place + 2]
        own = slice(*summary.cells.searchsorted(bounds))
        return summary.cells[own] - bounds[0], summary.counts[own], summary.offsets[own]

    def coarse(self, summary: Summary) -> Summary:
        """A far smaller summary that still gives `psi` and the shares of missing values, and still merges."""
        return self._bins.coarse(summary) if self.axes else summary

    def psi(self, summary: Summary, min_count: int) -> dict[str, float]:
        """That one of the `scores`, more quickly."""
        if not self.axes:
            return {}
        figures = self._bins.compare(summary)
        scored = (figures["present"] >= max(min_count, 1)) & (self._sizes > 0)
        return {self.names[place]: float(figures["psi"][place]) for place in np.flatnonzero(scored).tolist()}

    def locate(self, columns: Mapping[str, Column]) -> Located:
        """Every column of the grid must be there in its kind. Others are ignored."""
        count = len(next(iter(columns.values()), ()))
        values = np.empty((len(self.axes), count))
        for row, (name, axis) in enumerate(self.axes.items()):
            column = columns[name]
            if isinstance(axis, CategoricalAxis) and isinstance(column, Categories):
                values[row] = axis.positions(column)
            elif isinstance(axis, NumericAxis) and not isinstance(column, Categories):
                values[row] = column
            else:
                raise TypeError(f"column {name!r} must be {self.kinds[name]}")
        return Located(values, 0, count, {})

    def summarise(self, located: Located, weights: Array | None = None) -> Summary:
        """`weights` say how many times each row occurs."""
        return self._cells.summarise(located, weights)

    def summarise_weighted(self, located: Located, weights: Array | None) -> Summary:
        """`weights` are the rows' own, if they have any. Each row is still one observation."""
        summary = self._cells.summarise(located, weights)
        if weights is None:
            return summary
        return msgspec.structs.replace(summary, count=len(located), weights=WeightSums.of(weights))

    def scores(
        self, summary: Summary, min_count: int, only: Collection[str] | None = None
    ) -> dict[str, dict[str, float]]:
        """Every column has `missing_share`, and the other scores if it has `min_count` values."""
        if not self.axes:
            return {}
        arrays = self._bins.compare(summary)
        arrays |= self._cumulative.compare(summary, arrays["mass"], arrays["effective"])
        figures = {key: array.tolist() for key, array in arrays.items()}
        scores = {}
        for index, (name, axis) in enumerate(self.axes.items()):
            if only is not None and name not in only:
                continue
            keys = _defined_scores(axis) if figures["present"][index] >= max(min_count, 1) else ()
            scores[name] = column = {key: figures[key][index] for key in ("missing_share", *keys)}
            if keys and isinstance(axis, NumericAxis) and axis.deviation:
                column["wasserstein_scaled"] = column["wasserstein"] / axis.deviation
        return scores

    def distributions(self, summary: Summary) -> dict[str, Distribution]:
        """For display: each column's bin labels, and the reference's and the summary's shares of all rows."""
        if not self.axes:
            return {}
        bins = self._bins
        counts = np.array([bins.counts(self.reference), bins.counts(summary)], float)
        distributions = {}
        for (name, axis), column in zip(
            self.axes.items(), np.split(counts, bins.starts[1:-1], axis=1), strict=True
        ):
            totals = column.sum(axis=1, keepdims=True)
            labels, shares = axis.display(column / np.where(totals > 0, totals, 1))
            distributions[name] = (labels, tuple(shares[0].tolist()), tuple(shares[1].tolist()))
        return distributions

    @cached_property
    def _cells(self) -> GridCells:
        return GridCells([axis.edges for axis in self.axes.values()])

    @cached_property
    def _sizes(self) -> Array:
        return np.array([axis.size for axis in self.axes.values()])

    @cached_property
    def _bins(self) -> Bins:
        return Bins([axis.bins() for axis in self.axes.values()], self.reference, self._sizes)

    @cached_property
    def _cumulative(self) -> Cumulative:
        medians = [axis.median if isinstance(axis, NumericAxis) else np.nan for axis in self.axes.values()]
        return Cumulative(self._cells, self.reference, np.array(medians), self._sizes)


def _fit_axis(column: Column, weights: Array | None) -> Axis:
    present = column.codes >= 0 if isinstance(column, Categories) else ~np.isnan(column)
    size = float(present.sum())
    if weights is not None:
        weights = weights[present]
        size = float(weights.sum() ** 2 / (weights**2).sum()) if size else 0.0
    if isinstance(column, Categories):
        return CategoricalAxis.fit(column[present], weights, size)
    return NumericAxis.fit(column[present], weights, size)


def _defined_scores(axis: Axis) -> tuple[str, ...]:
    if isinstance(axis, NumericAxis):
        return _NUMERIC_SCORES if axis.size else ()
    return _CATEGORICAL_SCORES if axis.size else ("unseen_share",)
