"""The monitor of a model whose events are joined and summarised by the Spark job.

Parts wait for their step to close, as events do in `ModelMonitor`, and then go to the same trackers.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

import msgspec

from detectors import codec
from monitor.analyses.data_quality.analysis import DataQualityAnalysis
from monitor.analyses.estimation.analysis import Estimation
from monitor.analyses.segments.analysis import Segments
from monitor.analyses.serving.analysis import ServingAnalysis
from monitor.config.model import ModelSettings
from monitor.model.alerts import plain_cause
from monitor.model.incidents.log import IncidentLog
from monitor.model.monitor import ModelMonitor, ModelState
from monitor.spark_merge.agreement import differences, fingerprint, shape_of
from monitor.spark_merge.batch import Batch, Heading
from monitor.spark_merge.parts import CohortPart, ErrorPart, RowPart
from monitor.state.store import Space
from monitor.state.table import TimeTable
from sinks.results import Result

S = TypeVar("S")
T = TypeVar("T")
ALERT = "spark"
_STEPS_AT_ONCE = 50
_JOB = b"job"


class PairStep(msgspec.Struct, Generic[S]):
    cohorts: dict[int, CohortPart[S]] = {}
    errors: ErrorPart | None = None


class JobState(msgspec.Struct):
    """As of the last batch."""

    made: int = 0
    lag: int | None = None


class SummaryMonitor(ModelMonitor):
    def __init__(
        self,
        name: str,
        settings: ModelSettings,
        space: Space,
        state: ModelState,
        sink: Callable[[Result], None],
        *,
        backtest: bool,
        incidents: IncidentLog | None = None,
    ) -> None:
        super().__init__(name, settings, space, state, sink, backtest=backtest, incidents=incidents)
        generic: Any = CohortPart, PairStep
        self._cohort_part, pair_step = (kind[self.context.task.summary_type] for kind in generic)
        self._row_steps = TimeTable(space.child("row_steps"), RowPart)
        self._pair_steps: TimeTable[PairStep[Any]] = TimeTable(space.child("pair_steps"), pair_step)
        self.job = space.load(_JOB, JobState) or JobState()

    def add_batch(self, batch: Batch, now: int) -> None:
        heading = batch.heading
        self.job = JobState(heading.made, heading.lag)
        if keys := differences(heading.shape, shape_of(self.settings)):
            self.set_spark_alert(
                f"its summaries are skipped, since it runs with another {', '.join(keys)}", now
            )
            return
        unscored = "drift is not scored, since it runs with another reference or other settings for it"
        self.set_spark_alert(None if heading.fingerprint == fingerprint(self) else unscored, now)
        self._count(heading)
        for start, data in batch.rows:
            self._row_steps[start] = _with(self._row_steps.get(start), data, RowPart)
        for start, cohort, data in batch.cohorts:
            self._pair_steps[start] = step = self._pair_steps.get(start) or PairStep()
            step.cohorts[cohort] = _with(step.cohorts.get(cohort), data, self._cohort_part)
        for start, data in batch.errors:
            self._pair_steps[start] = step = self._pair_steps.get(start) or PairStep()
            step.errors = _with(step.errors, data, ErrorPart)
        for side, mark in heading.marks.items():
            watermark = self.watermarks[side]
            watermark.state.mark, watermark.state.first, watermark.idle = mark.time, mark.first, mark.idle
            watermark.state.silent_until, watermark.state.latest = mark.silent_until, mark.latest
        self.state.closed = heading.closed
        self.losses.on_counts(heading.counts.events, self._event_time())
        self._settle(heading.settled)
        self.watch_for_outcomes()

    def set_spark_alert(self, problem: str | None, now: int) -> None:
        causes = [plain_cause("the Spark job", problem, now)] if problem else []
        self.context.alerts.update(ALERT, causes, now)

    def advance(self) -> bool:
        reference = fingerprint(self) if self._row_steps.between(None, self.state.closed) else ""
        if _release(self._row_steps, self.state.closed, partial(self._add_rows, reference)):
            return True
        self.drift.close(self.state.closed)
        self._report_silence()
        if _release(self._pair_steps, self.state.join.settled, self._add_pairs):
            return True
        self.performance.close(self.state.join.settled)
        return False

    def save(self) -> None:
        super().save()
        self._row_steps.save()
        self._pair_steps.save()
        self._space.save(_JOB, self.job)

    def _count(self, heading: Heading) -> None:
        counts, waiting = heading.counts, self.state.join.waiting
        self.state.counts.add(counts.events)
        for deadline, change in counts.waiting.items():
            waiting[deadline] = waiting.get(deadline, 0) + change
        for start, count in counts.predictions.items():
            self.performance.expect(start, count, heading.thresholds[start])
        self.performance.count_matches(counts.matches)
        self.analyses.call(DataQualityAnalysis, DataQualityAnalysis.count_duplicates, counts.repeats)

    def _add_rows(self, reference: str, start: int, part: RowPart) -> None:
        measured = part.measured.get(reference)
        self.drift.add_step(start, part.count, part.sample, measured.whole if measured else None)
        self.drift.add_extremes(measured.extremes if measured else None)
        for column, count in measured.invalid.items() if measured else ():
            self.state.counts.count_invalid(column, count)
        call = self.analyses.call
        call(
            Segments, Segments.add_row_summaries, start, part.arrivals, measured.segments if measured else {}
        )
        call(Segments, Segments.add_row_sample, start, part.sample)
        findings = measured.findings if measured else None
        call(DataQualityAnalysis, DataQualityAnalysis.add_findings, start, part.count, findings)
        if measured and measured.estimate is not None:
            call(Estimation, Estimation.add_sums, measured.whole.summary.count, measured.estimate)
        if part.served:
            call(ServingAnalysis, ServingAnalysis.add_step, start, part.served)

    def _add_pairs(self, start: int, step: PairStep[Any]) -> None:
        parts = {cohort: (part.labelled, part.added) for cohort, part in step.cohorts.items()}
        cohorts = self.performance.add_step(start, step.errors.errors if step.errors else None, parts)
        for cohort in cohorts:
            summaries = step.cohorts[cohort.start].segments
            self.analyses.call(Segments, Segments.add_pair_summaries, cohort, summaries)


def _with(before: T | None, data: msgspec.Raw, kind: Any) -> T:
    part: T = codec.decode(bytes(data), kind)
    return part if before is None else kind.merge([before, part])


def _release(steps: TimeTable[T], until: int, take: Callable[[int, T], None]) -> bool:
    """Returns whether more steps are due."""
    due = steps.between(None, until)
    for start in due[:_STEPS_AT_ONCE]:
        take(start, steps[start])
        steps.drop_before(start + 1)
    return len(due) > _STEPS_AT_ONCE
