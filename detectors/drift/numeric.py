"""The cells and bins of a numeric column."""

from functools import cached_property
from itertools import pairwise
from typing import Self

import msgspec
import numpy as np

from detectors.column import Array
from detectors.drift.summary import run_starts

QUANTILES = 1024
_DECILES = np.arange(1, 10) / 10
_TIE_SHARE = 1 / (4 * QUANTILES)
_GAP_EDGES = 768
_EDGES_PER_GAP = 64
_TAIL_EDGES = 48
_TAIL_SHARE = 1 / 32


class NumericAxis(msgspec.Struct, frozen=True, dict=True, tag="numeric"):
    """Fine cells for KS and Wasserstein, nested in the decile bins of PSI, KL and JS."""

    edges: Array
    """Cells are closed on the right. A tied value has a cell of its own, with an edge just below it."""
    deciles: Array
    size: float
    """The effective number of values in the reference."""
    median: float
    deviation: float
    common: list[float] = []
    """The values that each hold a tenth of the reference or more, and so have a bin to themselves."""

    @classmethod
    def fit(cls, values: Array, weights: Array | None, size: float) -> Self:
        """`values` are the reference's, without the missing ones."""
        if not len(values):
            return cls(np.zeros(1), np.empty(0), 0.0, 0.0, 0.0)
        if weights is None:
            ordered = np.sort(values)
            starts = run_starts(ordered)
            distinct, counts = ordered[starts], np.diff(starts, append=len(values))
            mass, deciles = counts, ordered[_decile_places(len(values))]
        else:
            distinct, rows, counts = np.unique(values, return_inverse=True, return_counts=True)
            mass = np.bincount(rows, weights)
            deciles = np.quantile(values, _DECILES, method="inverted_cdf", weights=weights)
        median = float(deciles[4])
        centred = values - median
        variance = np.average((centred - np.average(centred, weights=weights)) ** 2, weights=weights)
        # In a tiny reference, one row may be a tenth.
        common = distinct[(10 * mass >= mass.sum()) & (counts > 1)].tolist()
        fine = _fine_edges(distinct, mass, len(values))
        edges = np.union1d(fine, [*deciles, *common, *np.nextafter(common, -np.inf)])
        return cls(edges, np.unique(deciles), size, median, float(np.sqrt(variance)), common)

    @cached_property
    def bin_edges(self) -> Array:
        if not self.common:
            return self.deciles
        common = np.array(self.common, float)
        return np.union1d(self.deciles, np.append(common, np.nextafter(common, -np.inf)))

    def bins(self) -> Array:
        """The bin of each cell, ending with the cell above every edge and the cell of missing values."""
        return np.append(self.bin_edges.searchsorted(self.edges), len(self.bin_edges) + np.arange(2))

    def display(self, shares: Array) -> tuple[tuple[str, ...], Array]:
        """Labels for the bins, and the columns of `shares` that go with them."""
        return self._labels, shares

    @cached_property
    def _labels(self) -> tuple[str, ...]:
        return interval_labels(self.bin_edges)


def interval_labels(edges: Array) -> tuple[str, ...]:
    """For the bins that the edges make, each closed on the right, and then for missing values."""
    # An edge just below another only parts a tied value from those under it.
    is_twin = np.append(np.nextafter(edges[:-1], np.inf) == edges[1:], False)[: len(edges)]
    labels = list(_plain_labels(edges[~is_twin].tolist()))
    for place in np.flatnonzero(is_twin).tolist():
        words = labels[place].split()
        labels[place : place + 1] = [
            f"{words[0]} to under {words[-1]}" if place else f"< {words[-1]}",
            words[-1],
        ]
    return tuple(labels)


def _plain_labels(edges: list[float]) -> tuple[str, ...]:
    for digits in range(4, 18):
        texts = [f"{edge:,.{max(digits, min(_whole_digits(edge), 15))}g}" for edge in edges]
        if len(set(texts)) == len(texts):
            break
    if not texts:
        return ("any value", "missing")
    between = (f"{lower} to {upper}" for lower, upper in pairwise(texts))
    return (f"≤ {texts[0]}", *between, f"> {texts[-1]}", "missing")


def _decile_places(count: int) -> Array:
    """In sorted values, as `np.quantile` takes them with `inverted_cdf`."""
    places: Array = np.ceil(count * _DECILES - 1).clip(min=0).astype(int)
    return places


def _whole_digits(value: float) -> int:
    return len(str(int(abs(value))))


def _fine_edges(distinct: Array, mass: Array, rows: int) -> Array:
    """Quantiles bound the error of KS. Wasserstein also needs narrow cells in long tails and in gaps."""
    upto = mass.cumsum() / mass.sum()
    chosen = tied = np.arange(len(distinct))
    if len(distinct) > QUANTILES:
        tail = np.geomspace(1 / rows, _TAIL_SHARE, _TAIL_EDGES)
        levels = np.concatenate([np.linspace(0, 1, QUANTILES + 1), tail, 1 - tail])
        chosen = np.unique(upto.searchsorted(levels).clip(max=len(distinct) - 1))
        tied = chosen[mass[chosen] > _TIE_SHARE * mass.sum()]
    edges = distinct[chosen]
    return np.concatenate([edges, np.nextafter(distinct[tied], -np.inf), _gap_edges(edges, upto[chosen])])


def _gap_edges(edges: Array, upto: Array) -> Array:
    """Extra edges for wide cells.

    A cell adds about its width times its mass to the error of Wasserstein. The total is least when each
    cell gets edges in proportion to the square root of that.
    """
    mass = np.diff(upto, prepend=0)
    need = np.append(0, np.sqrt(np.diff(edges) * (mass[1:] + mass[:-1])).cumsum())
    count = min(_GAP_EDGES, _EDGES_PER_GAP * (len(edges) - 1))
    gap_edges: Array = np.interp(np.linspace(0, need[-1], count), need, edges)
    return gap_edges
