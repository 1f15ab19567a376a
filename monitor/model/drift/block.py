"""The rows of many windows, read against a reference in one go.

An array call on a few rows costs about as much as one on thousands, and most models have few in a step.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from detectors.alerting.backlog import Backlog
from detectors.alerting.drift import DriftEvidence
from detectors.alerting.quiet_steps import FEWEST_STEPS
from detectors.column import Array, Categories
from detectors.drift.grid import Located
from detectors.drift.summary import Summary, run_starts
from monitor.common.units import HOUR
from monitor.model.analysis import WindowRows
from monitor.reference.drift import DriftReference
from monitor.reference.rows import RowFrame

_MOST_STEPS = 1_500
_NO_ROWS = Summary.merge([])


class Block:
    """The first windows of a frame that is in order of time."""

    def __init__(self, frame: RowFrame, inputs: DriftReference, step: int, window: int) -> None:
        steps = frame.times - frame.times % step
        firsts = run_starts(steps)
        if len(firsts) > _MOST_STEPS:
            stop = steps.searchsorted((steps[firsts[_MOST_STEPS]] // window + 1) * window)
            frame, steps, firsts = frame.take(slice(stop)), steps[:stop], firsts[firsts < stop]
        self.frame, self.inputs, self.last_step = frame, inputs, int(steps[-1])
        self.columns, self._invalid = inputs.convert(inputs.raw_columns(frame))
        self._steps, self._edges = steps, [*firsts.tolist(), len(frame)]
        self._located = inputs.grid.locate(self.columns)
        numbers = np.arange(len(firsts)).repeat(np.diff(self._edges))
        self._counts = inputs.rule.count(self.columns, numbers, len(firsts), frame.event_weights)

    def backlog(self, evidence: DriftEvidence, step: int) -> Backlog | None:
        """None where it cannot help. A weighted step's counts depend on the steps before it."""
        if HOUR % step or len(self._counts) <= 2 * FEWEST_STEPS or self.frame.event_weights is not None:
            return None
        return Backlog(self.inputs.rule, evidence, self._steps[self._edges[:-1]], self._counts, step)

    def window(self, rows: slice) -> WindowRows:
        """`rows` are those of one window."""
        columns = self.columns
        if rows.stop - rows.start < len(self.frame):
            columns = {
                name: column[rows].compact() if isinstance(column, Categories) else column[rows]
                for name, column in columns.items()
            }
        invalid = {name: mask[rows] for name, mask in self._invalid.items() if mask[rows].any()}
        located = Located(self._located.values[:, rows], 0, rows.stop - rows.start, {})
        return WindowRows(self.frame.take(rows), self._steps[rows], columns, invalid, located)

    def steps(self, rows: slice, *, summarise_each: bool) -> Iterator[tuple[int, Summary, Array]]:
        """The start, summary and counts of each step. Otherwise the first step's summary has all the rows."""
        first, last = bisect_left(self._edges, rows.start), bisect_left(self._edges, rows.stop)
        summarise, weights = self.inputs.grid.summarise, self.frame.event_weights
        for place, (start, stop) in enumerate(pairwise(self._edges[first : last + 1]), first):
            if weights is not None:  # A step's evidence depends on its own weights.
                summary = self.inputs.grid.summarise_weighted(self._located[start:stop], weights[start:stop])
            elif summarise_each:
                summary = summarise(self._located[start:stop])
            else:
                summary = summarise(self._located[rows]) if place == first else _NO_ROWS
            yield self._steps.item(start), summary, self._counts[place]
