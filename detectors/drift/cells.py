"""One flat space of cells for all the columns of a grid, and the counting of rows into it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from detectors.column import Array
from detectors.drift.summary import Summary

_BLOCK_ROWS = 2048
# From this many rows, sorting each column and looking up the edges beats looking up each value.
_SORT_ROWS = 400


@dataclass(slots=True)
class Located:
    """Rows ready to be summarised. Their cells are found on first use, in blocks that all slices share."""

    values: Array
    """One row for each column of the grid."""
    start: int
    stop: int
    blocks: dict[int, tuple[Array, Array]]

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, rows: slice | Array) -> "Located":
        if isinstance(rows, slice) and rows.step is None:
            start, stop, _ = rows.indices(self.stop - self.start)
            return Located(self.values, self.start + start, self.start + max(start, stop), self.blocks)
        values = self.values[:, self.start : self.stop][:, rows]
        return Located(values, 0, values.shape[1], {})


class GridCells:
    """Each column has a cell up to each of its edges, one above them all, and one for missing values."""

    def __init__(self, edges: Sequence[Array]) -> None:
        # NaN sorts after infinity, so one search also finds the cell of missing values.
        self._bounds = [np.append(column, [np.inf, np.nan]) for column in edges]
        self.starts = np.cumsum([0, *map(len, self._bounds)])
        self.anchors = np.concatenate([[], *(np.append(column, [column[-1]] * 2) for column in edges)])
        """Each cell's upper edge. Values are summed as offsets from it, which keeps their precision."""

    def summarise(self, rows: Located, weights: Array | None) -> Summary:
        count = len(rows)
        if not count or not self._bounds:
            empty = np.empty(0)
            return Summary.tally(count if weights is None else round(weights.sum()), empty, empty, empty)
        if weights is not None:
            kept = weights != 0
            cells, offsets = self._find(rows.values[:, rows.start : rows.stop][:, kept])
            counts = weights[kept].repeat(len(self._bounds))
            return Summary.tally(round(weights.sum()), cells.ravel(), counts, offsets.ravel() * counts)
        if count >= _SORT_ROWS:
            return self._count_sorted(rows.values[:, rows.start : rows.stop])
        cells, offsets = self._from_blocks(rows)
        return Summary.tally(count, cells.ravel(), np.ones(cells.size, np.int64), offsets.ravel())

    def _from_blocks(self, rows: Located) -> tuple[Array, Array]:
        pieces = []
        for first in range(rows.start - rows.start % _BLOCK_ROWS, rows.stop, _BLOCK_ROWS):
            if first not in rows.blocks:
                rows.blocks[first] = self._find(rows.values[:, first : first + _BLOCK_ROWS])
            cells, offsets = rows.blocks[first]
            wanted = slice(max(rows.start - first, 0), rows.stop - first)
            pieces.append((cells[wanted], offsets[wanted]))
        if len(pieces) == 1:
            return pieces[0]
        return np.concatenate([cells for cells, _ in pieces]), np.concatenate([rest for _, rest in pieces])

    def _find(self, values: Array) -> tuple[Array, Array]:
        """Each value's cell and its offset from that cell's anchor, both of shape (rows, columns)."""
        cells = np.empty(values.shape[::-1], np.int32)
        for column, bounds in enumerate(self._bounds):
            cells[:, column] = bounds.searchsorted(values[column])
        cells += self.starts[:-1]
        offsets = np.subtract(values.T, self.anchors[cells], order="C")
        offsets[np.isnan(offsets)] = 0
        return cells, offsets

    def _count_sorted(self, values: Array) -> Summary:
        count = values.shape[1]
        ordered = np.array(values, order="C")
        ordered.sort(axis=1)
        ends = np.zeros(self.starts[-1] + 1, np.int64)
        for column, (first, last) in enumerate(pairwise(self.starts.tolist())):
            within = ordered[column].searchsorted(self._bounds[column], "right")
            ends[first + 1 : last + 1] = within + column * count
        counts = np.diff(ends)
        cells = counts.nonzero()[0]
        counts = counts[cells]
        flat = ordered.ravel()
        flat -= self.anchors[cells].repeat(counts)
        offsets = np.add.reduceat(flat, ends[cells])
        offsets[np.isnan(offsets)] = 0
        return Summary(count, cells.astype(np.int32), counts, offsets)
