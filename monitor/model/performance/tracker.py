"""Follows each cohort from its first prediction, through maturity, to its horizon."""

import heapq
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from detectors.column import Array
from detectors.performance.weighted import effective_rows, unweighted
from monitor.common.units import BEFORE_TIME, END_OF_TIME
from monitor.config.model import ModelSettings
from monitor.model.alerts import plain_cause
from monitor.model.analysis import PairHooks
from monitor.model.context import Context
from monitor.model.pairs import PairFrame
from monitor.model.performance.alerter import PerformanceAlerter, PerformanceAlerterState
from monitor.model.performance.cohorts import Cohort, CohortAddition, Cohorts, added_by_assuming, merged
from monitor.model.performance.error_stream import ErrorStream
from monitor.model.performance.gauges import Gauges
from monitor.reference.performance import positives
from monitor.reference.sample import sample_size
from monitor.state.frame import runs, totals_by
from monitor.state.store import Space
from monitor.state.stored import Stored

_STATE = b"state"
_MATURE_COVERAGE = 0.9
_COVERAGE_AT_HORIZON = 0.5


class PerformanceState(msgspec.Struct):
    closed: int = BEFORE_TIME
    step_end: int = BEFORE_TIME
    """The end of the step whose pairs were added last."""
    alerter: PerformanceAlerterState = msgspec.field(name="judge", default_factory=PerformanceAlerterState)


class PerformanceTracker:
    """Takes pairs in order of time. What it reports depends on the pairs alone, not on how they are cut."""

    def __init__(self, space: Space, context: Context) -> None:
        self._context = context
        self._settings = context.settings
        if context.settings.has_outcomes:
            context.task.prepare()
        self._state = Stored(space, _STATE, PerformanceState, PerformanceState)
        self.cohorts = Cohorts(space, context)
        self._errors = ErrorStream(space, context)
        self.alerter = PerformanceAlerter(
            lambda: self._state.value.alerter, context, self.cohorts, self._errors
        )
        self.gauges = Gauges(context, self.cohorts, self.alerter)
        self.needed_from = END_OF_TIME
        """Cohorts from this time on are kept past `history`, since an incident's harm is not final yet."""
        self._due: list[tuple[int, int]] = []
        for cohort in self.cohorts.between():
            if not cohort.expired:
                heapq.heappush(self._due, (self._deadline(cohort), cohort.start))
                self._schedule_if_covered(cohort)

    @property
    def closed(self) -> int:
        return self._state.peek.closed

    def follow_reference(self) -> None:
        self.alerter.follow_reference(self.closed)
        self.gauges.invalidate()

    def forget_cohorts(self) -> None:
        self.cohorts.drop_before(None)
        self._due.clear()

    def count_predictions(self, predictions: PairFrame) -> None:
        """Of open cohorts, in any order, as they arrive."""
        starts = predictions.times - predictions.times % self._settings.window
        for start, count in totals_by(starts).items():
            cohort = self.expect(start, count, self._settings.threshold)
            if self.cohorts.fills_missing:
                task = self.cohorts.task_at(cohort.threshold)
                added = added_by_assuming(task, predictions.take(starts == start))
                self.cohorts.add(cohort, added, self._sample_size())

    def count_chances(self, times: Array, chances: Array) -> None:
        """After `count_predictions`, for the same predictions. Counts add up exactly, in any batches."""
        starts = times - times % self._settings.window
        for chance in np.unique(chances).tolist():
            for start, count in totals_by(starts[chances == chance]).items():
                cohort = self.cohorts.table[start]
                cohort.chances[chance] = cohort.chances.get(chance, 0) + count
                self._touch(cohort)

    def expect(self, start: int, predictions: int, threshold: float) -> Cohort:
        """`threshold` is for a cohort that is new."""
        cohort = self.cohorts.table.get(start)
        if cohort is None:
            cohort = Cohort(start, start + self._settings.window, threshold)
            heapq.heappush(self._due, (self._deadline(cohort), start))
        cohort.predictions += predictions
        self._touch(cohort)
        return cohort

    def count_matches(self, matches: Mapping[int, int]) -> None:
        """By cohort, in any order, as they arrive."""
        for start, count in matches.items():
            if cohort := self.cohorts.table.get(start):
                cohort.matched += count
                self._touch(cohort)

    def add(self, pairs: PairFrame) -> None:
        pairs, steps, starts = by_step_and_cohort(pairs, self._settings)
        labelled = np.append(0, np.cumsum(pairs.weight * pairs.first, dtype=np.int64))
        whole_steps = {part.start: part for part in runs(steps)}
        analyses = self._context.analyses
        for part in runs(steps, starts):
            if part.start in whole_steps:
                self._begin_step(steps.item(part.start))
                if not self.cohorts.fills_missing:
                    self._errors.add(pairs, whole_steps[part.start])
            cohort = self.cohorts.table.get(starts.item(part.start))
            if cohort is None or cohort.expired:
                continue
            cohort.labelled += labelled.item(part.stop) - labelled.item(part.start)
            self.cohorts.gather(cohort, pairs, part, self._sample_size())
            if analyses.has(PairHooks.on_pairs):
                analyses.send(PairHooks.on_pairs, cohort, pairs.take(part))
            self._touch(cohort)
            self._schedule_if_covered(cohort)
        self._errors.flush()
        self.cohorts.summarise_if_many()

    def add_step(
        self, start: int, errors: PairFrame | None, parts: Mapping[int, tuple[int, CohortAddition[Any]]]
    ) -> list[Cohort]:
        """A whole step that was summarised elsewhere. Returns those of its cohorts that are open.

        `parts` has, by cohort, how many predictions gained their first outcome, and what the pairs add.
        """
        self._begin_step(start)
        if errors is not None:
            self._errors.add(errors)
        self._errors.flush()
        cohorts = [each for each in map(self.cohorts.table.get, sorted(parts)) if each and not each.expired]
        for cohort in cohorts:
            labelled, added = parts[cohort.start]
            cohort.labelled += labelled
            self.cohorts.add(cohort, added, self._sample_size())
            self._touch(cohort)
            self._schedule_if_covered(cohort)
        return cohorts

    def close(self, time: int) -> None:
        """No more pairs will come before `time`."""
        if time <= self.closed:
            return
        while self._due and self._due[0][0] <= time:
            due, start = heapq.heappop(self._due)
            self.alerter.follow_reference(due)
            cohort = self.cohorts.table.get(start)
            if cohort is None or cohort.expired:
                continue
            if due >= self._deadline(cohort):
                self._expire(cohort, due)
            elif not cohort.mature and self._is_covered(cohort, _MATURE_COVERAGE):
                self._mature(cohort, due)
            self.alerter.learn(due)
        self.alerter.follow_reference(time)
        self._state.value.closed = time

    def finish(self) -> None:
        """The input has ended: report the cohorts as far as they got."""
        self.close(self._state.value.step_end)
        for cohort in self.cohorts.between():
            if not cohort.expired:
                if not cohort.mature and not self.cohorts.fills_missing:
                    cohort.mature = self._is_covered(cohort, _MATURE_COVERAGE)
                    self._touch(cohort)
                self._report(cohort)

    def save(self) -> None:
        self.gauges.refresh_headlines()
        if not self._context.backtest:
            self._drop_old_cohorts()
        self.cohorts.save()
        self._errors.save()
        self._state.save()

    def _begin_step(self, start: int) -> None:
        self.close(start)
        self._state.value.step_end = start + self._settings.step

    def _deadline(self, cohort: Cohort) -> int:
        return cohort.end + self._settings.outcome_horizon

    def _is_covered(self, cohort: Cohort, share: float) -> bool:
        # The small allowance keeps 9 of 10 at 90%, whatever the rounding.
        return cohort.labelled >= max(1, share * cohort.expected_labels(self._settings) - 1e-9)

    def _schedule_if_covered(self, cohort: Cohort) -> None:
        if (
            not cohort.mature
            and not self.cohorts.fills_missing
            and self._is_covered(cohort, _MATURE_COVERAGE)
        ):
            due = max(cohort.end, self._state.value.step_end)
            if self._context.task.awaits_stragglers and not self._is_covered(cohort, 1):
                due = cohort.matures_by = cohort.matures_by or due + self._settings.window
            heapq.heappush(self._due, (min(due, self._deadline(cohort)), cohort.start))

    def _sample_size(self) -> int:
        return sample_size(self._settings, learning=self.alerter.baseline is None)

    def _touch(self, cohort: Cohort) -> None:
        self.cohorts.table[cohort.start] = cohort
        self.gauges.invalidate(cohort)

    def _mature(self, cohort: Cohort, time: int) -> None:
        cohort.mature = True
        self._touch(cohort)
        self.alerter.weigh(cohort, time)
        self._apply_thresholds(time)
        self._context.analyses.send(PairHooks.on_cohort_mature, cohort, time)

    def _expire(self, cohort: Cohort, time: int) -> None:
        if self.cohorts.fills_missing:
            if self._has_usual_positives(cohort):
                if (sample := self.cohorts.fill_missing(cohort)) is not None:
                    ones = np.ones(len(sample), np.int64)
                    self._errors.add(
                        PairFrame(ones * time, sample.columns | {"weight": ones, "first": ones > 0})
                    )
                self._mature(cohort, time)
        elif not cohort.mature and self._is_covered(cohort, _COVERAGE_AT_HORIZON):
            self._mature(cohort, time)
        self._report(cohort)
        self.cohorts.seal(cohort.start)
        cohort.expired, cohort.delays = True, None
        self._touch(cohort)

    def _has_usual_positives(self, cohort: Cohort) -> bool:
        """Far fewer positives than usual mean that labels were lost, which is no fault of the model."""
        baseline, summary = self.alerter.baseline, self.cohorts.summary(cohort)
        usual = baseline.positive_share * cohort.predictions if baseline else 0
        return (positives(unweighted(summary)) if summary else 0) >= self._settings.min_positives * usual

    def _report(self, cohort: Cohort) -> None:
        summary = self.cohorts.summary(cohort)
        self._context.reporter.emit_window(
            "performance",
            cohort.start,
            cohort.end,
            predictions=cohort.predictions,
            labelled=cohort.labelled,
            mature=cohort.mature,
            metrics=self.gauges.report(summary, curves=False).metrics,
            **({"effective_labelled": effective_rows(summary) or 0.0} if self._settings.weighted else {}),
        )
        self._context.analyses.send(PairHooks.on_cohort_closed, cohort)

    def _apply_thresholds(self, time: int) -> None:
        thresholds = [threshold for threshold in self._settings.thresholds if threshold.metric]
        causes = {}
        if thresholds:
            cohorts = self.gauges.quality_window()
            if sum(cohort.labelled for cohort in cohorts) < self._settings.min_count:
                return
            metrics = self.gauges.report(
                merged([self.cohorts.summary(each) for each in cohorts]), curves=False
            ).metrics
            for threshold in sorted(thresholds, key=lambda each: each.severity == "critical"):
                name = str(threshold.metric)
                if breach := threshold.breach(metrics.get(name)):
                    causes[name] = plain_cause(name, breach, time, critical=threshold.severity == "critical")
        self._context.alerts.update(
            "performance_threshold", list(causes.values()), time + self._settings.lateness
        )

    def _drop_old_cohorts(self) -> None:
        settings = self._settings
        needed = settings.outcome_horizon + settings.window + max(settings.quality_window, settings.learn_for)
        oldest = self.closed - max(settings.history, needed) - settings.window
        self.cohorts.drop_before(min(oldest, self.needed_from))


def by_step_and_cohort(pairs: PairFrame, settings: ModelSettings) -> tuple[PairFrame, Array, Array]:
    """The pairs in that order, then the start of each one's step and of its cohort."""
    steps = pairs.times - pairs.times % settings.step
    cohorts = pairs.predicted - pairs.predicted % settings.window
    order = np.lexsort((cohorts, steps))
    return pairs.take(order), steps[order], cohorts[order]


def matches_by_cohort(pairs: PairFrame, window: int) -> dict[int, int]:
    return totals_by(pairs.predicted - pairs.predicted % window, pairs.weight * pairs.first)
