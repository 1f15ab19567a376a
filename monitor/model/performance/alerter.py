"""Holds mature cohorts against the labelled reference, learning that first where there is none."""

from collections.abc import Callable
from functools import partial

import msgspec
import numpy as np
import structlog

from detectors.alerting.calibration import CalibrationEvidence
from detectors.alerting.loss import LossEvidence
from detectors.alerting.parts import PartEvidence
from detectors.column import Array
from detectors.weights import RecentWeights
from monitor.common.units import BEFORE_TIME
from monitor.model.analysis import PairHooks
from monitor.model.context import Context
from monitor.model.performance.cohorts import Cohort, Cohorts
from monitor.model.performance.error_stream import ErrorStream
from monitor.model.performance.rules import ALERTS, TREND, PerformanceRules, Reading, note_weights
from monitor.model.performance.turns import Turns
from monitor.reference.performance import PerformanceReference, number_pairs
from monitor.reference.versions import ReferenceVersion

log = structlog.get_logger()
_MATURE_SHARE_TO_LEARN = 0.9


class PerformanceAlerterState(msgspec.Struct):
    baseline: int | None = None
    start: int = BEFORE_TIME
    """Earlier cohorts are neither learned from nor judged."""
    loss: LossEvidence | None = None
    calibration: CalibrationEvidence | None = None
    turns: Turns | None = None
    recent_weights: RecentWeights | None = None
    parts: PartEvidence | None = None


class PerformanceAlerter:
    def __init__(
        self,
        state: Callable[[], PerformanceAlerterState],
        context: Context,
        cohorts: Cohorts,
        errors: ErrorStream,
    ) -> None:
        """`state` gives its part of the tracker's state, which then counts as changed."""
        self._state = state
        self._context = context
        self._cohorts = cohorts
        self._errors = errors
        self._reference: ReferenceVersion | None = None
        self.baseline: PerformanceReference | None = None
        self._rules: PerformanceRules | None = None
        self._blind_spots: dict[str, dict[str, str]] = {}
        # Gauges read the state through this, so that a snapshot does not count as a change.
        self._evidence = state()
        for alert in ALERTS:
            context.alerts.add_gauge(alert, partial(self._ratios, alert))
            context.alerts.add_blind_spots(alert, partial(self._why_blind, alert))

    def follow_reference(self, time: int) -> None:
        """Take up the reference that was in force at `time`."""
        context, state = self._context, self._state()
        reference = context.references.at(time)
        if reference is self._reference:
            return
        self._reference = reference
        self.baseline = context.references.baseline(reference) if reference else None
        if reference is not None and reference.baseline != state.baseline:
            state.baseline, state.start = reference.baseline, reference.start
            self._start_afresh(reference.end if self.baseline else None)
            since = time if reference.effective == BEFORE_TIME else reference.effective
            for name in ALERTS:
                context.alerts.update(name, (), since + context.settings.lateness)
        self._share()

    def weigh(self, cohort: Cohort, time: int) -> None:
        """Take a cohort that has just matured."""
        state, settings, rules = self._state(), self._context.settings, self._rules
        if settings.weighted and (contents := self._cohorts.judged(cohort)[1]):
            note_weights(state, contents.summary)
        if rules is None or not self.judges(cohort):
            return
        turns = state.turns = state.turns or Turns(cohort.start, cohort.start)
        alerts, time = self._context.alerts, time + settings.lateness
        readings: dict[int, Reading | None] = {}
        for each in turns.for_pages(cohort, self._cohorts, settings):
            readings[each.start] = reading = self._read(rules, each, with_pairs=rules.needs_pairs)
            if reading:
                causes = {
                    "performance": rules.loss(state, reading),
                    "calibration": rules.calibration(state, reading),
                }
                causes[rules.parts_alert] += rules.parts(state, reading)
                for name, own in causes.items():
                    alerts.update(name, own, time)
        for each in turns.for_trend(cohort, self._cohorts, settings):
            if reading := readings.get(each.start) or self._read(rules, each, with_pairs=False):
                alerts.update(TREND, rules.trends(state, reading), time)
                # Coverage is a promise, so even its slow loss pages.
                if rules.parts_alert == "calibration":
                    alerts.update("calibration", rules.parts(state, reading, trend=True), time)

    def learn(self, time: int) -> None:
        """Fit the baseline once the period to learn from has enough of its labels."""
        reference, state, settings = self._reference, self._state(), self._context.settings
        while self.baseline is None and reference is not None:
            first = self._cohorts.table.first_from(state.start)
            if first is None:
                return
            end = (
                reference.end
                if reference.end is not None and first < reference.end
                else self._context.alerts.end_of_learning(first, settings.learn_for)
            )
            if time < end:
                return
            is_excluded = self._context.alerts.is_excluded
            period = [
                each for each in self._cohorts.between(first, end) if not is_excluded(each.start, each.end)
            ]
            settled = sum(cohort.predictions for cohort in period if cohort.mature or cohort.expired)
            if settled < _MATURE_SHARE_TO_LEARN * sum(cohort.predictions for cohort in period):
                return
            pairs = self._cohorts.labelled_sample([cohort for cohort in period if cohort.mature])
            if pairs is not None and len(pairs.payloads) >= max(settings.min_count, 3):
                self.baseline = self._context.references.fit_baseline(reference, pairs)
            if self.baseline is None:
                state.start = first + 1
            else:
                log.info("normal performance learned", model=self._context.name)
                self._start_afresh(end)
                self._share()

    def judges(self, cohort: Cohort) -> bool:
        """Whether a cohort may be held against the baseline: it is later, and under the same threshold."""
        same_threshold = cohort.threshold == self._context.settings.threshold
        return self.baseline is not None and cohort.start >= self._state().start and same_threshold

    def _read(self, rules: PerformanceRules, cohort: Cohort, *, with_pairs: bool) -> Reading | None:
        cohort, contents = self._cohorts.judged(cohort)
        if contents is None or contents.summary is None or not self.judges(cohort):
            return None
        pairs: Array | None = None
        if with_pairs and (sample := contents.sample) is not None:
            order = np.argsort(sample.times, kind="stable")
            pairs = number_pairs(sample["payload"][order], sample["outcome"][order])
            pairs = pairs[:, ~np.isnan(pairs[0])]
        return rules.read(cohort, contents.summary, cohort.predictions, pairs, self._state().recent_weights)

    def _ratios(self, alert: str) -> dict[str, float]:
        rules, evidence = self._rules, self._evidence
        return rules.ratios(evidence, alert) | rules.part_ratios(evidence, alert) if rules else {}

    def _why_blind(self, alert: str) -> dict[str, str]:
        if self._rules and alert not in self._blind_spots:
            self._blind_spots[alert] = self._rules.blind_spots(alert)
        return self._blind_spots.get(alert, {})

    def _share(self) -> None:
        """Put a new baseline to use, here and in the analyses."""
        context, baseline = self._context, self.baseline
        self._rules = PerformanceRules(baseline, context.settings, context.task) if baseline else None
        self._blind_spots = {}
        self._context.analyses.send(PairHooks.on_baseline, self._reference, self.baseline)

    def _start_afresh(self, start: int | None) -> None:
        state, baseline = self._state(), self.baseline
        state.start = state.start if start is None else start
        state.turns = state.parts = None
        state.loss = baseline.loss_rule.start() if baseline else None
        state.calibration = (
            baseline.calibration_rule.start() if baseline and baseline.calibration_rule else None
        )
        self._errors.rescale(baseline.scale if baseline else None)
