"""Cohorts: the predictions of one window, with the outcomes that have come for them."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec
import numpy as np

from detectors.column import Array
from monitor.common.units import SECOND
from monitor.config.model import ModelSettings
from monitor.model.context import Context
from monitor.model.pairs import APART, PairFrame, summarise_pairs
from monitor.reference.data import Labelled
from monitor.reference.rows import EVENT_WEIGHT
from monitor.reference.sample import merge_sample
from monitor.state.frame import Gathered
from monitor.state.rollups import Rollups
from monitor.state.store import Space
from monitor.state.table import TimeTable
from monitor.tasks.interface import CohortSummary, Task
from monitor.tasks.weights import summarise

if TYPE_CHECKING:
    from monitor.model.performance.apart import ApartPairs

S = TypeVar("S")
# Delays are counted in bins an eighth of an octave wide, from a quarter of a second to two years.
_DELAY_EDGES = 2.0 ** (np.arange(-16, 209) / 8)
_MOST_GATHERED = 100_000
_SAMPLED = ("key", "id", "version", "payload", "outcome", "revision", EVENT_WEIGHT)


class Cohort(msgspec.Struct):
    start: int
    end: int
    threshold: float
    """As it was when the cohort began, so that a correction takes back exactly what was added."""
    predictions: int = 0
    matched: int = 0
    labelled: int = 0
    """The matched predictions whose step has closed."""
    mature: bool = False
    expired: bool = False
    headline: dict[str, float] = {}
    delays: Array | None = None
    matures_by: int | None = None
    """Set once it has enough outcomes, where the task waits for the rest."""
    chances: dict[float, int] = {}
    """The predictions whose chance of an outcome is known, counted by that chance."""

    def expected_labels(self, settings: ModelSettings) -> float:
        """A prediction whose chance is not known counts as `expected_coverage`."""
        if settings.missing_outcome == "negative":
            return self.predictions
        others = (self.predictions - sum(self.chances.values())) * settings.expected_coverage
        return others + math.fsum(chance * count for chance, count in self.chances.items())


class CohortContents(msgspec.Struct, Generic[S]):
    sample_size: int
    summary: S | None = None
    unanswered: S | None = None
    """With `missing_outcome: negative`: the predictions that have no outcome yet, as negatives."""
    sample: PairFrame | None = None


class CohortAddition(msgspec.Struct, Generic[S]):
    """What some pairs or predictions add to their cohort's contents."""

    summary: S | None = None
    unanswered: S | None = None
    sample: PairFrame | None = None
    delays: Array | None = None


class PairTotals(msgspec.Struct, Generic[S]):
    """Cohorts added up."""

    predictions: int = 0
    labelled: int = 0
    mature: int = 0
    """The predictions of the mature ones."""
    summary: S | None = None

    @staticmethod
    def merge(parts: Sequence["PairTotals[Any]"]) -> "PairTotals[Any]":
        return PairTotals(
            sum(part.predictions for part in parts),
            sum(part.labelled for part in parts),
            sum(part.mature for part in parts),
            merged([part.summary for part in parts]),
        )


def added_by_pairs(task: Task, pairs: PairFrame, *, answering: bool) -> CohortAddition[Any]:
    """`answering` takes back the negatives that their predictions were assumed to be."""
    first = pairs.first
    sampled = PairFrame(pairs.predicted, {name: pairs[name] for name in _SAMPLED if name in pairs.columns})
    bins = np.searchsorted(_DELAY_EDGES[:-1], pairs.delay[first] / SECOND)
    return CohortAddition(
        summarise_pairs(task, pairs),
        as_negatives(task, pairs.take(first), -pairs.weight[first]) if answering else None,
        sampled.take(pairs.revision > 0),
        np.bincount(bins, pairs.weight[first], len(_DELAY_EDGES)).astype(np.int32),
    )


def added_by_assuming(task: Task, predictions: PairFrame) -> CohortAddition[Any]:
    """With `missing_outcome: negative`, a prediction is a negative until its outcome comes."""
    count = len(predictions)
    assumed = {
        "outcome": np.full(count, task.negative_outcome, object),
        "revision": np.zeros(count, np.int64),
    }
    return CohortAddition(
        unanswered=as_negatives(task, predictions, np.ones(count, np.int64)),
        sample=PairFrame(predictions.times, predictions.columns | assumed),
    )


def as_negatives(task: Task, pairs: PairFrame, signs: Array) -> Any:
    return summarise(
        task, pairs.payload.tolist(), [task.negative_outcome] * len(pairs), signs, pairs.event_weights
    )


class Cohorts:
    """Pairs are gathered cheaply, and summarised only when their cohort is read or saved."""

    def __init__(self, space: Space, context: Context) -> None:
        self._context = context
        self.table = TimeTable(space.child("cohorts"), Cohort, resident=True)
        kind: Any = CohortContents
        self._contents: TimeTable[CohortContents[Any]] = TimeTable(
            space.child("contents"), kind[context.task.summary_type]
        )
        kind = PairTotals
        self._totals: Rollups[PairTotals[Any]] = Rollups(
            space.child("totals"),
            kind[context.task.summary_type],
            context.settings.window,
            PairTotals.merge,
            self.table.between,
            self._totals_of,
        )
        self._gathered: dict[int, Gathered[PairFrame]] = {}
        self._gathered_pairs = 0
        self.task_at = tasks_by_threshold(context.settings, context.task)
        self.fills_missing = context.settings.missing_outcome == "negative"
        self.apart: ApartPairs | None = None
        """Set once a version has a reference of its own."""

    def between(self, start: int | None = None, stop: int | None = None) -> Iterator[Cohort]:
        return map(self.table.__getitem__, self.table.between(start, stop))

    def starts(self, start: int, stop: int) -> list[int]:
        return self.table.between(start, stop)

    def at(self, start: int) -> Cohort:
        return self.table[start]

    def gather(self, cohort: Cohort, pairs: PairFrame, rows: slice, sample_size: int) -> None:
        if cohort.start not in self._gathered:
            self._gathered[cohort.start] = Gathered()
            if cohort.start not in self._contents:
                self._contents[cohort.start] = CohortContents(sample_size)
        if self.apart and APART in pairs.columns:
            pairs, rows = self.apart.gather(cohort, pairs.take(rows)), slice(0, rows.stop - rows.start)
        self._gathered_pairs += rows.stop - rows.start
        self._gathered[cohort.start].add(pairs, rows)

    def add(self, cohort: Cohort, added: CohortAddition[Any], sample_size: int) -> None:
        contents = self._contents.get(cohort.start) or CohortContents(sample_size)
        contents.summary = merged([contents.summary, added.summary])
        contents.unanswered = merged([contents.unanswered, added.unanswered])
        if added.sample is not None:
            contents.sample = merge_sample(contents.sample, added.sample, contents.sample_size)
        if added.delays is not None:
            cohort.delays = added.delays if cohort.delays is None else cohort.delays + added.delays
        self._contents[cohort.start] = contents
        self.table[cohort.start] = cohort

    def fill_missing(self, cohort: Cohort) -> PairFrame | None:
        """Count the unanswered predictions as negatives from now on. Returns the cohort's sample."""
        contents = self.contents(cohort)
        if contents is None:
            return None
        contents.summary, contents.unanswered = merged([contents.summary, contents.unanswered]), None
        cohort.labelled = cohort.predictions
        self._contents[cohort.start] = contents
        return contents.sample

    def contents(self, cohort: Cohort) -> CohortContents[Any] | None:
        contents = self._contents.get(cohort.start)
        if contents is not None and (gathered := self._gathered.pop(cohort.start, None)):
            task, answering = self.task_at(cohort.threshold), contents.unanswered is not None
            added = added_by_pairs(task, gathered.joined(), answering=answering)
            self.add(cohort, added, contents.sample_size)
        return contents

    def judged(self, cohort: Cohort) -> tuple[Cohort, CohortContents[Any] | None]:
        """A mature cohort and its contents, less the versions that have references of their own."""
        contents = self.contents(cohort)
        return self.apart.remainder(cohort, contents) if self.apart else (cohort, contents)

    def summary(self, cohort: Cohort) -> CohortSummary | None:
        contents = self.contents(cohort)
        return contents.summary if contents else None

    def read(self, cohort: Cohort) -> CohortContents[Any] | None:
        """Like `contents`, for going through many cohorts: they are not kept in memory."""
        if cohort.start in self._gathered or cohort.start not in self._contents:
            return self.contents(cohort)
        return self._contents.read(cohort.start)

    def totals(self, start: int, end: int) -> PairTotals[Any]:
        """Of the cohorts that begin in a period, mature or not."""
        return self._totals.merged(start, end) or PairTotals()

    def seal(self, time: int) -> None:
        """No cohort that begins before `time` will change."""
        self._totals.seal(time)

    def labelled_sample(self, cohorts: Sequence[Cohort]) -> Labelled | None:
        samples = [
            (contents.sample, cohort.labelled)
            for cohort, contents in map(self.judged, cohorts)
            if contents and contents.sample is not None and len(contents.sample)
        ]
        if not samples:
            return None
        frame = PairFrame.concat([sample for sample, _ in samples])
        weights = np.concatenate([np.full(len(each), max(1, count / len(each))) for each, count in samples])
        return Labelled(
            frame.payload,
            frame.outcome,
            frame.times,
            None if (weights == 1).all() else weights,
            frame.key,
            frame.event_weights,
        )

    def drop_before(self, stop: int | None) -> None:
        for part in (self._contents, self.table, self._totals):
            part.drop_before(stop)
        if self.apart:
            self.apart.reversed.drop_before(stop)

    def summarise_if_many(self) -> None:
        """Labels that come weeks later touch many cohorts at once, and each summarising has a fixed cost."""
        if self._gathered_pairs >= _MOST_GATHERED:
            self.summarise_gathered()

    def summarise_gathered(self) -> None:
        self._gathered_pairs = 0
        for start in list(self._gathered):
            self.contents(self.table[start])

    def save(self) -> None:
        self.summarise_gathered()
        self.table.save()
        self._contents.save()
        self._totals.save()
        if self.apart:
            self.apart.reversed.save()

    def _totals_of(self, start: int) -> PairTotals[Any]:
        contents = self.read(cohort := self.table[start])
        mature = cohort.predictions if cohort.mature else 0
        return PairTotals(cohort.predictions, cohort.labelled, mature, contents and contents.summary)


def tasks_by_threshold(settings: ModelSettings, task: Task) -> Callable[[float], Task]:
    """A cohort keeps the threshold that it began with."""

    @cache
    def task_at(threshold: float) -> Task:
        if threshold == settings.threshold:
            return task
        return settings.model_copy(update={"threshold": threshold}).create_task()

    return task_at


def merged(summaries: Sequence[CohortSummary | None]) -> CohortSummary | None:
    present = [summary for summary in summaries if summary is not None]
    return present[0].merged(present[1:]) if len(present) > 1 else next(iter(present), None)


def delay_percentiles(cohorts: Sequence[Cohort]) -> dict[int, float]:
    totals = np.cumsum(
        sum(
            (each.delays.astype(np.int64) for each in cohorts if each.delays is not None),
            np.zeros(len(_DELAY_EDGES), np.int64),
        )
    )
    if not totals[-1]:
        return {}
    middles = _DELAY_EDGES * 2 ** (-1 / 16)
    return {
        percent: float(middles[np.searchsorted(totals, totals[-1] * percent / 100)])
        for percent in (50, 90, 99)
    }
