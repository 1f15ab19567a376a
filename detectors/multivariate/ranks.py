"""Rank correlations within a block of rows, which no increasing change of one column can move."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from detectors.column import Array, Categories, Column

_MAX_CATEGORIES = 200
_ROWS_IN_CATEGORY = 40  # the score of a rarer category would be mostly chance
_UNIFORM_KURTOSIS = 1.8
_TINY = 1e-12


class Ranked(NamedTuple):
    """The first two have a row for each column."""

    ranks: Array  # ties share their mean rank; from -1 to 1, and 0 where missing
    present: Array
    spread: Array  # from the first decile to the last, in the column's units


def rank(values: Array) -> Ranked:
    """`values` has a row for each column, with NaN for a missing value."""
    columns, size = values.shape
    present = ~np.isnan(values)
    counts = present.sum(1)[:, None]
    firsts = np.arange(columns)[:, None] * size
    order = (np.where(present, values, np.inf).argsort(1) + firsts).ravel()
    ordered = values.take(order)
    starts = np.ones(len(ordered) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:-1])
    starts[::size] = True
    edges = starts.nonzero()[0]
    doubled = np.empty(len(ordered), np.int64)
    doubled[order] = (edges[:-1] + edges[1:]).repeat(edges[1:] - edges[:-1])
    ranks = (doubled.reshape(columns, size) - (2 * firsts + counts)) * present / np.maximum(counts, 1)
    spread = ordered[firsts + counts * 9 // 10] - ordered[firsts + counts // 10]
    return Ranked(ranks.astype(np.float32), present, spread[:, 0])


def correlate(ranked: Ranked, first: Array, second: Array) -> tuple[Array, Array]:
    """Spearman's correlation of each pair of columns, and the number of rows that it is worth.

    >>> ranked = rank(np.array([[1.0, 2, 3, 4], [9, 4, 1, 0]]))
    >>> correlate(ranked, np.array([0]), np.array([1]))[0].round(3)
    array([-1.])
    """
    ranks, squares = ranked.ranks, ranked.ranks**2
    energy = squares.sum(1, dtype=float)
    if ranked.present.all():
        rows, scale = ranks.shape[1], energy[first] * energy[second]
    else:
        present = ranked.present.astype(np.float32)
        shared = (squares @ present.T).astype(float)
        rows, scale = (present @ present.T)[first, second], shared[first, second] * shared[second, first]
    correlation = (ranks @ ranks.T)[first, second] / np.sqrt(scale + _TINY)
    # A column that nearly always has one value is worth only the rows in which it has another.
    worth = _UNIFORM_KURTOSIS * energy**2 / ((squares**2).sum(1) + _TINY)
    return correlation.clip(-1, 1), np.minimum(rows, np.minimum(worth[first], worth[second]))


def as_numbers(columns: Mapping[str, Column], scores: Mapping[str, Mapping[str, float]]) -> Array:
    """A row for each column. A category stands at its score, and is missing if it has none."""
    return np.array(
        [
            _scored(column, scores[name]) if isinstance(column, Categories) else column
            for name, column in columns.items()
        ]
    )


def score_categories(columns: Mapping[str, Column]) -> dict[str, dict[str, float]]:
    """Order each column's categories by the mean rank of the other column that they tell most about.

    These are two rounds of alternating conditional expectations (Breiman and Friedman, JASA 80, 1985).
    """
    categorical = {name: column for name, column in columns.items() if isinstance(column, Categories)}
    scores = {name: _by_frequency(column) for name, column in categorical.items()}
    if not scores:
        return scores
    ranks = rank(as_numbers(columns, scores)).ranks
    members = {name: _members(column, scores[name]) for name, column in categorical.items() if scores[name]}
    energy, places = (ranks**2).sum(1), {name: place for place, name in enumerate(columns)}
    for name in [*members] * 2:
        rows, sizes = members[name]
        means = np.add.reduceat(ranks.take(rows, 1), sizes.cumsum() - sizes, 1) / sizes
        explained = means**2 @ sizes / (energy + _TINY)
        explained[places[name]] = -1
        scores[name] = dict(zip(scores[name], means[explained.argmax()].tolist(), strict=True))
        ranks[places[name]] = own = rank(_scored(categorical[name], scores[name])[None]).ranks[0]
        energy[places[name]] = own @ own
    return scores


def _by_frequency(column: Categories) -> dict[str, float]:
    counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.names))
    common = sorted(
        (-counts[code], column.names[code]) for code in np.flatnonzero(counts >= _ROWS_IN_CATEGORY)
    )
    return {name: float(place) for place, (_, name) in enumerate(common[:_MAX_CATEGORIES])}


def _members(column: Categories, places: Mapping[str, float]) -> tuple[Array, Array]:
    """The rows of each category in turn, and how many each has."""
    numbered = _scored(column, places)
    sizes = np.bincount(numbered[~np.isnan(numbered)].astype(int))
    return numbered.argsort(kind="stable")[: sizes.sum()], sizes


def _scored(column: Categories, scores: Mapping[str, float]) -> Array:
    numbers: Array = np.array([*(scores.get(name, np.nan) for name in column.names), np.nan])[column.codes]
    return numbers
