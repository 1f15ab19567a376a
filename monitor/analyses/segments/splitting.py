"""Summaries by segment value, made on Spark, which does not know what values the daemon tracks.

So every value that might be tracked gets a summary of its own, and the daemon pools the untracked ones.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from detectors.column import Array, Categories, Column
from monitor.analyses.segments.tracked_values import POOLED, VERSION, Segment, named
from monitor.model.pairs import PairFrame
from monitor.reference.drift import BinnedRows, DriftReference, pick
from monitor.reference.rows import RowFrame
from monitor.state.frame import boxed

MAX_NEW_VALUES = 200
"""In one chunk of messages. More are taken for ids, and pooled."""


@dataclass(frozen=True)
class Splitter:
    pinned: dict[str, set[str]]
    """For each of the `segments` columns, the values that the reference has, which are always tracked."""
    cap: int
    layout: int
    whole: DriftReference
    slices: dict[Segment, DriftReference]

    def tags(self, rows: RowFrame) -> list[Any]:
        """What the join keeps with each prediction, so that a correction finds the same segments."""
        values = self._values(rows)
        pooled_versions = POOLED in values.pop(VERSION).names
        if not values and not pooled_versions:
            return [None] * len(rows)
        texts = (boxed(each.names)[each.codes].tolist() for each in values.values())
        return list(zip([self.layout] * len(rows), [pooled_versions] * len(rows), *texts, strict=True))

    def split_rows(self, rows: RowFrame) -> Iterator[tuple[Segment, Array]]:
        for column, values in self._values(rows).items():
            yield from _places(column, values)

    def split_pairs(self, pairs: PairFrame) -> Iterator[tuple[Segment, Array]]:
        tags = pairs.tags.tolist()
        versions = pairs.version.copy()
        versions[[row for row, tag in enumerate(tags) if tag and tag[1]]] = POOLED
        yield from _places(VERSION, named(versions))
        # Predictions in the join outlive a change of `segments`.
        usable = [tag if tag and tag[0] == self.layout else None for tag in tags] if self.pinned else []
        for place, column in enumerate(self.pinned, 2):
            yield from _places(column, Categories.of(tag and tag[place] for tag in usable))

    def is_like_whole(self, segment: Segment) -> bool:
        """A version is held against the whole reference."""
        return segment[0] == VERSION

    def is_flooded(self, rows: RowFrame) -> bool:
        """Whether a column has so many new values that they would be pooled."""
        return any(self._floods(column, values) for column, values in self._named(rows).items())

    def bin(
        self, segment: Segment, columns: Mapping[str, Column], rows: Array, steps: Sequence[slice]
    ) -> Iterator[BinnedRows]:
        """`rows` are the segment's places in `columns`, and each of `steps` is a stretch of them."""
        inputs = self.slices.get(segment, self.whole)
        watched = self.is_like_whole(segment) or segment in self.slices
        own = {name: columns[name][rows] for name in inputs.grid.axes}
        located = inputs.grid.locate(own)
        numbers = np.arange(len(steps)).repeat([step.stop - step.start for step in steps])
        counts = inputs.rule.count(own, numbers, len(steps)) if watched else [None] * len(steps)
        for step, counted in zip(steps, counts, strict=True):
            yield BinnedRows(inputs.grid.summarise(located[step]), counted)

    def _values(self, rows: RowFrame) -> dict[str, Categories]:
        return {column: self._pool(column, values) for column, values in self._named(rows).items()}

    def _named(self, rows: RowFrame) -> dict[str, Categories]:
        raw = pick(rows.features, self.pinned, len(rows)) | {VERSION: rows.version}
        return {column: named(values) for column, values in raw.items()}

    def _floods(self, column: str, values: Categories) -> bool:
        return len(set(values.names).difference(self.pinned.get(column, ()))) > MAX_NEW_VALUES

    def _pool(self, column: str, values: Categories) -> Categories:
        pinned = self.pinned.get(column, set())
        if len(pinned) < self.cap and not self._floods(column, values):
            return values
        names = Categories.of(name if name in pinned else POOLED for name in values.names)
        return Categories(names.codes[values.codes], names.names)


def _places(column: str, values: Categories) -> Iterator[tuple[Segment, Array]]:
    for code, value in enumerate(values.names):
        if len(rows := np.flatnonzero(values.codes == code)):
            yield (column, value), rows
