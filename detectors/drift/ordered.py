"""KS and Wasserstein: the scores that compare cumulative distributions, for all columns at once.

The values in a cell are taken to lie at their mean. Only the window's occupied cells are visited, so a small
window is cheap however fine the grid.
"""

from itertools import pairwise

import numpy as np

from detectors.column import Array
from detectors.drift.cells import GridCells
from detectors.drift.summary import Summary, run_starts


class Cumulative:
    """The reference's distribution function, and the integral of its quantile function, at each cell."""

    def __init__(self, cells: GridCells, reference: Summary, medians: Array, sizes: Array) -> None:
        """`medians` is NaN for the columns that have no order."""
        self._sizes = sizes
        self._column = np.arange(len(medians), dtype=np.int32).repeat(np.diff(cells.starts))
        self._ordered = ~np.isnan(medians)[self._column]
        self._ordered[cells.starts[1:] - 1] = False
        self._anchors = cells.anchors - np.nan_to_num(medians)[self._column]
        self._means = self._anchors.copy()
        self._means[reference.cells] += reference.offsets / reference.counts
        mass = np.zeros(len(self._column))
        mass[reference.cells] = reference.counts
        mass *= self._ordered
        self._upto = np.zeros_like(mass)
        self._integral = np.zeros_like(mass)
        for first, last in pairwise(cells.starts.tolist()):
            running = mass[first:last].cumsum()
            if running[-1]:
                self._upto[first:last] = running / running[-1]
                self._integral[first:last] = (mass[first:last] * self._means[first:last]).cumsum() / running[
                    -1
                ]
        self._below = np.roll(self._upto, 1)
        self._below[cells.starts[:-1]] = 0
        # Each column's levels, from 0 to 1, are shifted by twice its index, so one search covers all columns.
        self._levels = self._upto + 2.0 * self._column

    def compare(self, summary: Summary, present: Array, effective: Array) -> dict[str, Array]:
        """Each figure for every column. It means nothing where either side has no values.

        `present` is the sum of each column's counts, and `effective` the number of rows that it is worth.
        """
        from scipy.special import kolmogorov

        ks, wasserstein = np.zeros((2, len(present)))
        kept = self._ordered[summary.cells]
        cells, counts = summary.cells[kept].astype(np.intp), summary.counts[kept]
        if len(cells):
            column = self._column[cells]
            starts = run_starts(column)
            columns = column[starts]
            running = counts.cumsum()
            earlier = np.zeros(len(present))
            earlier[columns] = running[starts] - counts[starts]
            running = running - earlier[column]
            low, high = (running - counts) / present[column], running / present[column]
            if summary.weights:  # Rounding must not carry a level into the next column.
                low, high = low.clip(0, 1), high.clip(0, 1)
            below, upto = self._below[cells], self._upto[cells]
            ks[columns] = np.maximum.reduceat(np.maximum(high - upto, below - low), starts)

            # A cell's mass, from quantile `low` to `high`, moves down to the reference until `turn`, then up.
            means = self._anchors[cells] + summary.offsets[kept] / counts
            turn = np.where(means >= self._means[cells], upto, below).clip(low, high)
            at_low, at_turn, at_high = self._integrate(np.array([low, turn, high]), column)
            moved = means * ((turn - low) - (high - turn)) + (at_high - at_turn) - (at_turn - at_low)
            wasserstein[columns] = np.add.reduceat(moved, starts).clip(min=0)

        size = np.maximum(np.round(effective * self._sizes / np.maximum(effective + self._sizes, 1)), 1)
        scaled = np.sqrt(size) * ks
        # Kolmogorov's limit, with a correction of its argument for small samples.
        ks_p = kolmogorov(scaled + 1 / (6 * np.sqrt(size)) + (scaled - 1) / (4 * size))
        return {"ks": ks, "ks_p": ks_p, "wasserstein": wasserstein}

    def _integrate(self, levels: Array, column: Array) -> Array:
        """The reference's quantile function, integrated from 0 to each level."""
        cells = self._levels.searchsorted(levels + 2.0 * column).clip(max=len(self._levels) - 1)
        areas: Array = self._integral[cells] - (self._upto[cells] - levels) * self._means[cells]
        return areas
