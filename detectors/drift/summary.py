"""Rows counted into the cells of a grid."""

from collections.abc import Sequence

import msgspec
import numpy as np

from detectors.column import Array
from detectors.weights import WeightSums

# Sorting the entries beats a pass over all cells when they are few, or this many times fewer than the cells.
_FEW_ENTRIES = 500
_SPARSE = 10


class Summary(msgspec.Struct, frozen=True, omit_defaults=True):
    """The occupied cells of one grid, so never larger than that grid however many rows it holds."""

    count: int
    """Rows."""
    cells: Array
    """int32, ascending."""
    counts: Array
    offsets: Array
    """The sum of each cell's values, less the cell's anchor so that 1e9 plus noise keeps its digits."""
    weights: WeightSums | None = None
    """Set where the rows have weights of their own. `counts` are then sums of those."""

    @staticmethod
    def tally(count: int, cells: Array, counts: Array, offsets: Array) -> "Summary":
        """Add up entries that come in any order and may repeat a cell."""
        if not len(cells):
            return Summary(count, np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0))
        if len(cells) > _FEW_ENTRIES and _SPARSE * len(cells) > cells.max():
            totals = np.bincount(cells, counts)
            occupied = np.flatnonzero(totals != 0)
            offsets = np.bincount(cells, offsets)[occupied]
            return Summary(count, occupied.astype(np.int32), totals[occupied].astype(counts.dtype), offsets)
        order = cells.argsort()
        cells = cells[order]
        starts = run_starts(cells)
        return Summary(
            count,
            cells[starts],
            np.add.reduceat(counts[order], starts),
            np.add.reduceat(offsets[order], starts),
        )

    @staticmethod
    def merge(summaries: Sequence["Summary"]) -> "Summary":
        """All the rows of summaries made on the same grid."""
        if not summaries:
            return Summary.tally(0, np.empty(0), np.empty(0), np.empty(0))
        if len(summaries) == 1:
            return summaries[0]
        whole = Summary.tally(
            sum(summary.count for summary in summaries),
            np.concatenate([summary.cells for summary in summaries]),
            np.concatenate([summary.counts for summary in summaries]),
            np.concatenate([summary.offsets for summary in summaries]),
        )
        weights = [summary.weights for summary in summaries if summary.weights]
        return msgspec.structs.replace(whole, weights=WeightSums.merge(weights)) if weights else whole

    def without(self, part: "Summary") -> "Summary":
        """Less some of its rows. Both must be coarse, since offsets are not taken back."""
        weights = part.weights and part.weights.negated()
        rest = Summary.merge([self, Summary(-part.count, part.cells, -part.counts, part.offsets, weights)])
        if self.weights is None:
            return rest
        # What rounding leaves in an emptied cell would pass for a very rare value.
        kept = rest.counts > 1e-12 * self.weights.total
        return Summary(rest.count, rest.cells[kept], rest.counts[kept], rest.offsets[kept], rest.weights)

    @property
    def total(self) -> float:
        """What the counts of one column add up to."""
        return self.weights.total if self.weights else self.count

    @property
    def effective_rows(self) -> float | None:
        return self.weights.effective_rows if self.weights else None


def run_starts(keys: Array) -> Array:
    """The index at which each run of equal keys begins."""
    first = np.empty(len(keys), bool)
    first[:1] = True
    np.not_equal(keys[1:], keys[:-1], out=first[1:])
    return first.nonzero()[0]
