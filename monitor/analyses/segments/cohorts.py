"""The pairs' lane: each cohort's summary, split by segment.

The oldest version of a cohort is never summarised: it is the whole less the others. So a lone version
costs nothing, and loses no pair when a second one appears.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar
from zlib import crc32

import msgspec

from detectors.column import Array, Categories
from monitor.analyses.segments.tracked_values import (
    ABSENT,
    POOLED,
    VERSION,
    Segment,
    TrackedValues,
    named,
    segment_columns,
)
from monitor.model.pairs import APART, PairFrame, summarise_pairs
from monitor.model.performance.cohorts import Cohort, merged
from monitor.model.view import ModelView
from monitor.state.store import Space
from monitor.state.table import TimeTable
from monitor.tasks.interface import CohortSummary

S = TypeVar("S")
TAG = "segments"


class Split(msgspec.Struct, Generic[S]):
    summaries: dict[Segment, S] = {}
    less_newer_versions: S | None = None
    every_version: bool = False
    """Whether the oldest version has a summary too, as it has from Spark."""


class SplitCohorts:
    def __init__(self, space: Space, model: ModelView, tracked_values: Mapping[str, TrackedValues]) -> None:
        self._model = model
        self._tracked_values = tracked_values
        self._columns = segment_columns(model.settings)
        self.layout = crc32(repr(self._columns).encode()) % 65_536
        """Comes first in a tag, since predictions in the join outlive a change of `segments`."""
        kind: Any = Split
        self._splits: TimeTable[Split[Any]] = TimeTable(space.child("splits"), kind[model.task.summary_type])
        self._predictions = TimeTable(space.child("predictions"), dict[Segment, int])
        self._gathered: dict[int, tuple[Cohort, list[PairFrame]]] = {}

    def count(self, start: int, segment: Segment, predictions: int) -> None:
        counts = self._predictions.get(start) or {}
        counts[segment] = counts.get(segment, 0) + predictions
        self._predictions[start] = counts

    def predictions(self, cohort: Cohort) -> dict[Segment, int]:
        return self._predictions.get(cohort.start) or {}

    def oldest_version(self, cohort: Cohort) -> str:
        for period in self._tracked_values[VERSION].periods:
            if period.until > cohort.start:
                return period.value
        return ABSENT

    def has_versions(self, cohort: Cohort) -> bool:
        return len(self._tracked_values[VERSION].during(cohort.start, cohort.end)) > 1

    def add(self, cohort: Cohort, pairs: PairFrame) -> None:
        if not self._columns:
            oldest = self.oldest_version(cohort)
            versions = pairs.columns["version"].tolist()
            if versions.count("" if oldest == ABSENT else oldest) == len(versions):
                return
        if len(pairs):
            self._gathered.setdefault(cohort.start, (cohort, []))[1].append(pairs)

    def add_summaries(self, cohort: Cohort, summaries: Mapping[Segment, CohortSummary]) -> None:
        """Add summaries from Spark, one for each value. Those of untracked values are pooled."""
        self._splits[cohort.start] = split = self._splits.get(cohort.start) or Split(every_version=True)
        for (column, value), summary in summaries.items():
            if tracked := self._tracked_values.get(column):
                segment = column, value if value in tracked.during(cohort.start, cohort.end) else POOLED
                split.summaries[segment] = merged([split.summaries.get(segment), summary])

    def summaries(self, cohort: Cohort, *, versions: bool) -> dict[Segment, CohortSummary]:
        self.summarise(cohort.start)
        split = self._splits.get(cohort.start) or Split()
        found = {key: each for key, each in split.summaries.items() if versions or key[0] != VERSION}
        if versions and not split.every_version and (whole := self._model.cohorts.summary(cohort)):
            found[VERSION, self.oldest_version(cohort)] = merged([whole, split.less_newer_versions])
        return found

    def summarise(self, start: int) -> None:
        if start not in self._gathered:
            return
        cohort, frames = self._gathered.pop(start)
        pairs, split = PairFrame.concat(frames), self._splits.get(start) or Split()
        for column, values, rows in self._tagged(pairs):
            self._add(split, cohort, column, values, rows)
        versions, oldest = named(pairs.version), self.oldest_version(cohort)
        newer = versions.codes != (versions.names.index(oldest) if oldest in versions.names else -1)
        if newer.any():
            rows = pairs.take(newer)
            self._add(split, cohort, VERSION, versions[newer], rows)
            less = self._summary(cohort, rows, -rows.weight)
            split.less_newer_versions = merged([split.less_newer_versions, less])
        self._splits[start] = split

    def drop_before(self, stop: int | None) -> None:
        self._splits.drop_before(stop)
        self._predictions.drop_before(stop)

    def is_empty(self) -> bool:
        return not (self._gathered or self._splits or self._predictions)

    def save(self) -> None:
        for start in list(self._gathered):
            self.summarise(start)
        self._splits.save()
        self._predictions.save()

    def _tagged(self, pairs: PairFrame) -> Sequence[tuple[str, Categories, PairFrame]]:
        if APART in pairs.columns:
            pairs = pairs.take(pairs[APART] != 1)
        tags = [(each or {}).get(TAG) for each in pairs.tags.tolist()] if self._columns else []
        usable: Any = [row for row, tag in enumerate(tags) if tag and tag[0] == self.layout]
        rows = pairs.take(usable)
        return [
            (column, Categories.of(tags[row][place] for row in usable), rows)
            for place, column in enumerate(self._columns, 1)
        ]

    def _add(
        self, split: Split[Any], cohort: Cohort, column: str, values: Categories, pairs: PairFrame
    ) -> None:
        for value, mask in self._tracked_values[column].split(values, pairs.predicted).items():
            own = pairs.take(mask)
            added = self._summary(cohort, own, own.weight)
            split.summaries[column, value] = merged([split.summaries.get((column, value)), added])

    def _summary(self, cohort: Cohort, pairs: PairFrame, signs: Array) -> Any:
        return summarise_pairs(self._model.cohorts.task_at(cohort.threshold), pairs, signs)
