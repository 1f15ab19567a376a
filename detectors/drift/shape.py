"""A column's values as far as a summary tells them: its ends, its median, and bins that show all of it."""

from typing import NamedTuple

import numpy as np

from detectors.column import Array
from detectors.drift.categorical import CategoricalAxis
from detectors.drift.extremes import Extremes
from detectors.drift.grid import Distribution, Grid, Summary
from detectors.drift.numeric import NumericAxis, interval_labels

_BINS_BEYOND = 5
_CATEGORIES_SHOWN = 12
_NEW_CATEGORIES_SHOWN = 8


class Values(NamedTuple):
    """Distinct values in ascending order. Each is exact, or stands for a narrow cell of values."""

    values: Array
    counts: Array
    missing: float

    def median(self) -> float:
        """As usual, the mean of the middle two values where their number is even."""
        upto = self.counts.cumsum()
        middle = [upto.searchsorted(upto[-1] / 2, "left"), upto.searchsorted(upto[-1] / 2, "right")]
        return float(self.values.take(middle, mode="clip").mean())


def values_of(grid: Grid, name: str, summary: Summary, extremes: Extremes | None) -> Values:
    """For a numeric column. Without `extremes`, the values beyond either end of the grid are one mean."""
    edges = grid.axes[name].edges
    cells, counts, offsets = grid.cells_of(name, summary)
    present = cells <= len(edges)
    missing, cells, counts = float(counts[~present].sum()), cells[present], counts[present]
    values = edges.take(cells, mode="clip") + offsets[present] / counts
    if extremes is not None and name in extremes.outside:
        beyond, (tallies,) = extremes.outside[name].occupied()
        below = tallies[beyond < edges[0]].sum()
        # The first cell holds the values up to the first edge: the edge itself, and those below it.
        inside = cells < len(edges)
        counts, values = counts - below * (cells == 0), np.where(cells == 0, edges[0], values)
        values, counts = np.append(values[inside], beyond), np.append(counts[inside], tallies)
        order = values.argsort()
        values, counts = values[order], counts[order]
    return Values(values[counts > 0], counts[counts > 0], missing)


def numeric_distribution(axis: NumericAxis, before: Values, now: Values) -> Distribution:
    """The reference's bins, with more bins wherever either side's values lie beyond the reference."""
    low, high = axis.edges[0], axis.edges[-1]
    edges = [axis.bin_edges]
    for side in (before, now):
        for limit, beyond in ((np.nextafter(low, -np.inf), side.values < low), (high, side.values > high)):
            if beyond.any():
                levels = np.arange(1, _BINS_BEYOND + 1) / _BINS_BEYOND
                own = np.quantile(
                    side.values[beyond], levels, method="inverted_cdf", weights=side.counts[beyond]
                )
                # A few stray values get one bin, and a shift of the whole column gets several.
                many = side.counts[beyond].sum() > side.counts.sum() / 10
                edges += [np.array([limit]), own[:-1] if many else own[:0]]
    cuts = np.unique(np.concatenate(edges))
    labels = list(interval_labels(cuts))
    if len(cuts) and cuts[0] == np.nextafter(low, -np.inf):
        labels[0] = labels[0].replace("≤", "<")
    shares = []
    for side in (before, now):
        counts = np.append(
            np.bincount(cuts.searchsorted(side.values), side.counts, len(cuts) + 1), side.missing
        )
        shares.append(counts / max(counts.sum(), 1e-300))
    shown = (shares[0] > 0) | (shares[1] > 0)
    return (
        tuple(np.array(labels)[shown].tolist()),
        tuple(shares[0][shown].tolist()),
        tuple(shares[1][shown].tolist()),
    )


def categorical_distribution(
    grid: Grid, name: str, sides: list[tuple[Summary, Extremes | None]]
) -> Distribution:
    """The categories that are commonest on either side, then the new ones by name."""
    axis = grid.axes[name]
    assert isinstance(axis, CategoricalAxis)
    known = len(axis.names)
    counts = np.array([np.bincount(*grid.cells_of(name, summary)[:2], known + 3) for summary, _ in sides])
    totals = np.maximum(counts.sum(1), 1e-300)
    shown = np.argsort(-(counts[:, :known] / totals[:, None]).max(0), kind="stable")[:_CATEGORIES_SHOWN]
    bins = [(axis.names[place], counts[:, place]) for place in sorted(shown.tolist())]
    bins.append(("other", counts[:, : known + 1].sum(1) - counts[:, shown].sum(1)))
    unseen = [
        {**own.unseen.get(name, {}), **own.unseen_weights.get(name, {})} if own else {} for _, own in sides
    ]
    rest = counts[:, known + 1]
    for category in list(unseen[-1] | unseen[0])[:_NEW_CATEGORIES_SHOWN]:
        own = np.array([side.get(category, 0) for side in unseen])
        bins.append((f"{category} (new)", own))
        rest = rest - own
    bins += [("other new", rest), ("missing", counts[:, known + 2])]
    bins = [(label, own / totals) for label, own in bins if (own / totals).max() > 1e-12]
    before, now = (tuple(float(own[side]) for _, own in bins) for side in (0, 1))
    return tuple(label for label, _ in bins), before, now
