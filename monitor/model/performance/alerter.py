"""Holds mature cohorts against the labelled reference, learning that first where there is none."""

from collections.abc import Callable

import msgspec
import structlog

from detectors.alerting.calibration import CalibrationEvidence
from detectors.alerting.loss import LossEvidence
from monitor.common.units import BEFORE_TIME
from monitor.model.analysis import PairHooks
from monitor.model.context import Context
from monitor.model.performance.cohorts import Cohort, Cohorts
from monitor.model.performance.error_stream import ErrorStream
from monitor.reference.performance import PerformanceReference
from monitor.reference.versions import ReferenceVersion

log = structlog.get_logger()
_MATURE_SHARE_TO_LEARN = 0.9


class PerformanceAlerterState(msgspec.Struct):
    baseline: int | None = None
    start: int = BEFORE_TIME
    """Earlier cohorts are neither learned from nor judged."""
    loss: LossEvidence | None = None
    calibration: CalibrationEvidence | None = None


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
            for name in ("performance", "calibration"):
                context.alerts.update(name, (), since + context.settings.lateness)
        self._share()

    def weigh(self, cohort: Cohort, time: int) -> None:
        state, settings, baseline = self._state(), self._context.settings, self.baseline
        summary = self._cohorts.summary(cohort)
        if baseline is None or summary is None or not self.judges(cohort):
            return
        expected = cohort.predictions * (1 if self._cohorts.fills_missing else settings.expected_coverage)
        about = (expected, cohort.start, cohort.end, settings.sensitivity)
        losses, counts = summary.losses()
        if state.loss is not None and len(losses):
            # Some outcomes give no loss, such as a label where texts are judged by their references.
            scored = expected * min(1, counts.sum() / max(1, cohort.labelled))
            causes = baseline.loss_rule.update(state.loss, losses, counts, scored, *about[1:])
            self._context.alerts.update("performance", causes, time + settings.lateness)
        if baseline.calibration_rule and state.calibration is not None and (scores := summary.calibration()):
            confidences, counts, hits = scores
            causes = baseline.calibration_rule.update(state.calibration, confidences, counts, hits, *about)
            self._context.alerts.update("calibration", causes, time + settings.lateness)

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
                else first + settings.learn_for
            )
            if time < end:
                return
            period = list(self._cohorts.between(first, end))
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

    def _share(self) -> None:
        self._context.analyses.send(PairHooks.on_baseline, self._reference, self.baseline)

    def _start_afresh(self, start: int | None) -> None:
        state, baseline = self._state(), self.baseline
        state.start = state.start if start is None else start
        state.loss = baseline.loss_rule.start() if baseline else None
        state.calibration = (
            baseline.calibration_rule.start() if baseline and baseline.calibration_rule else None
        )
        self._errors.rescale(baseline.scale if baseline else None)
