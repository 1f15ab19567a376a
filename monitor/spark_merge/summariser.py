"""Turns rows and pairs into parts, with the code and the fitted reference that the daemon would use."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from detectors.column import Array
from detectors.drift.extremes import Extremes
from monitor.analyses.data_quality.analysis import DataQualityAnalysis
from monitor.analyses.data_quality.findings import Inspector
from monitor.analyses.estimation.analysis import Estimation
from monitor.analyses.segments.analysis import Segments
from monitor.analyses.segments.tracked_values import Segment
from monitor.analyses.serving.steps import served_steps
from monitor.model.analysis import WindowRows
from monitor.model.drift.block import Block
from monitor.model.monitor import ModelMonitor
from monitor.model.pairs import PairFrame
from monitor.model.performance.cohorts import (
    CohortAddition,
    added_by_assuming,
    added_by_pairs,
    as_negatives,
    tasks_by_threshold,
)
from monitor.model.performance.error_stream import losses_of
from monitor.model.performance.tracker import by_step_and_cohort
from monitor.reference.drift import BinnedRows
from monitor.reference.features import FeatureReader
from monitor.reference.rows import RowFrame
from monitor.reference.sample import SAMPLE_ROWS, merge_sample, sample_size
from monitor.spark_merge.agreement import fingerprint
from monitor.spark_merge.parts import CohortPart, ErrorPart, Measured, RowPart
from monitor.state.frame import runs
from monitor.tasks.interface import Task

_ORDER_OF_ERRORS = ("key", "id", "version", "revision", "weight", "first")


class Summariser:
    """It keeps nothing of what it reads, and can be copied to other processes until it is first used."""

    def __init__(self, model: ModelMonitor) -> None:
        inputs, call = model.drift.inputs, model.analyses.call
        assert inputs is not None
        splitter = call(Segments, Segments.splitter, inputs)
        assert splitter is not None
        self.settings, self.inputs, self.splitter = model.settings, inputs, splitter
        self.fingerprint = fingerprint(model)
        self._profile = call(DataQualityAnalysis, lambda quality: quality.profile)
        self._classifier = call(Estimation, lambda estimation: estimation.classifier)
        self._sample_size = sample_size(self.settings, learning=model.performance.alerter.baseline is None)
        self._fills_missing = self.settings.missing_outcome == "negative"

    @cached_property
    def task(self) -> Task:
        return self.settings.create_task()

    @cached_property
    def features(self) -> FeatureReader:
        return FeatureReader(self.settings, self.inputs.features)

    def rows(self, frame: RowFrame) -> Iterator[tuple[int, RowPart]]:
        """A part for each step. `frame` has the columns of `WindowRows.frame`."""
        frame, step = frame.in_time_order(), self.settings.step
        # New values that would be too many together may be few enough in each step.
        for part in runs(frame.times // step) if self.splitter.is_flooded(frame) else [slice(None)]:
            rest = frame.take(part)
            while len(rest):
                block = Block(rest, self.inputs, step, step)
                yield from self._row_parts(block)
                rest = rest.take(slice(len(block.frame), None))

    def pairs(
        self, pairs: PairFrame, threshold_of: Callable[[int], float]
    ) -> Iterator[tuple[int, int, CohortPart[Any]]]:
        """A part for each step and cohort."""
        for step, cohort, own in self._by_step_and_cohort(pairs):
            task, first = self._task_at(threshold_of(cohort)), own.first
            added = added_by_pairs(task, own, answering=self._fills_missing)
            segments = {}
            for segment, rows in self.splitter.split_pairs(own):
                summary: Any = added.summary if len(rows) == len(own) else _summary(task, own, rows)
                if self._fills_missing:
                    rows = rows[first[rows]]
                    summary = summary.merged([as_negatives(task, own.take(rows), -own.weight[rows])])
                segments[segment] = summary
            yield step, cohort, self._cohort_part(int(own.weight[first].sum()), added, segments)

    def negatives(
        self, predictions: PairFrame, threshold_of: Callable[[int], float]
    ) -> Iterator[tuple[int, int, CohortPart[Any]]]:
        """As `pairs`, for the outcomes that `missing_outcome: negative` assumes."""
        for step, cohort, own in self._by_step_and_cohort(predictions):
            task = self._task_at(threshold_of(cohort))
            sampled = {name: own[name] for name in ("key", "id", "version", "payload")}
            segments = {
                segment: as_negatives(task, own.take(rows), np.ones(len(rows), np.int64))
                for segment, rows in self.splitter.split_pairs(own)
            }
            added = added_by_assuming(task, PairFrame(own.predicted, sampled))
            yield step, cohort, self._cohort_part(0, added, segments)

    def errors(self, pairs: PairFrame) -> Iterator[tuple[int, ErrorPart]]:
        if self._fills_missing or not self.settings.detectors:
            return
        pairs = _without_restated(pairs.take(pairs.first)).in_time_order()
        steps = pairs.times - pairs.times % self.settings.step
        for part in runs(steps):
            own = ErrorPart.of(pairs.take(part)).errors
            columns = {name: own[name] for name in _ORDER_OF_ERRORS} | {"loss": losses_of(self.task, own)}
            yield int(steps[part.start]), ErrorPart(PairFrame(own.times, columns))

    @cached_property
    def _task_at(self) -> Callable[[float], Task]:
        return tasks_by_threshold(self.settings, self.task)

    @cached_property
    def _inspector(self) -> Inspector | None:
        rules = self.settings.data_quality
        return Inspector(rules, self.inputs, self._profile) if rules and self._profile else None

    def _row_parts(self, block: Block) -> Iterator[tuple[int, RowPart]]:
        """Each segment is read for all the steps at once, since one step has only a few of its rows."""
        times, splitter = block.frame.times, self.splitter
        steps = times - times % self.settings.step
        parts, wholes = list(runs(steps)), {}
        for start, summary, counts in block.steps(slice(0, len(times)), summarise_each=True):
            wholes[start] = BinnedRows(summary, counts)
        segments: dict[int, dict[Segment, BinnedRows]] = {start: {} for start in wholes}
        arrivals: dict[int, dict[Segment, tuple[int, int]]] = {start: {} for start in wholes}
        for segment, rows in splitter.split_rows(block.frame):
            own = list(runs(steps[rows]))
            is_whole = len(rows) == len(times) and splitter.is_like_whole(segment)
            binned = wholes.values() if is_whole else splitter.bin(segment, block.columns, rows, own)
            for part, each in zip(own, binned, strict=True):
                first = rows[part.start]
                segments[steps.item(first)][segment] = each
                arrivals[steps.item(first)][segment] = times.item(first), part.stop - part.start
        for part, (start, whole) in zip(parts, wholes.items(), strict=True):
            yield start, self._row_part(block.window(part), whole, segments[start], arrivals[start])

    def _row_part(
        self,
        rows: WindowRows,
        whole: BinnedRows,
        segments: dict[Segment, BinnedRows],
        arrivals: dict[Segment, tuple[int, int]],
    ) -> RowPart:
        frame = rows.frame
        assert rows.located is not None
        measured = Measured(
            whole,
            segments,
            {name: int(mask.sum()) for name, mask in rows.invalid.items()},
            self._inspector.inspect(rows) if self._inspector else None,
            self._classifier.summarise(frame)[0] if self._classifier else None,
            Extremes.of(self.inputs.grid, rows.columns, rows.located),
        )
        served = None
        if self.settings.serving or self.task.reads_traffic:
            [(_, served)] = served_steps(rows, self.task, self.settings.serving)
        return RowPart(
            len(frame),
            merge_sample(None, self.features.for_sample(frame), SAMPLE_ROWS),
            arrivals,
            served,
            {self.fingerprint: measured},
        )

    def _by_step_and_cohort(self, pairs: PairFrame) -> Iterator[tuple[int, int, PairFrame]]:
        pairs, steps, cohorts = by_step_and_cohort(pairs, self.settings)
        for part in runs(steps, cohorts):
            yield int(steps[part.start]), int(cohorts[part.start]), pairs.take(part)

    def _cohort_part(
        self, labelled: int, added: CohortAddition[Any], segments: dict[Segment, Any]
    ) -> CohortPart[Any]:
        added.sample = None if added.sample is None else merge_sample(None, added.sample, self._sample_size)
        return CohortPart(labelled, added, segments, self._sample_size)


def _without_restated(firsts: PairFrame) -> PairFrame:
    """Drop the pairs that a correction took back and made again, which would crowd out real ones."""
    restated = firsts.times > firsts.predicted + firsts.delay
    places = np.unique(firsts.key[restated], return_inverse=True)[1]
    restated[restated] = np.bincount(places, firsts.weight[restated])[places] == 0
    return firsts.take(~restated)


def _summary(task: Task, pairs: PairFrame, rows: Array) -> Any:
    payloads, outcomes = pairs.payload[rows].tolist(), pairs.outcome[rows].tolist()
    return task.summarise(payloads, outcomes, pairs.weight[rows])
