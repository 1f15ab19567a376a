"""Holds each segment of a mature cohort against its own normal performance."""

from collections.abc import Mapping

from detectors.alerting.calibration import CalibrationEvidence, CalibrationRule
from detectors.alerting.cause import Cause
from detectors.alerting.loss import LossEvidence, LossRule
from detectors.segments import one_of_many
from monitor.analyses.segments.alert_state import SegmentAlertState, alert_causes, most_segments
from monitor.analyses.segments.slices import SegmentFits
from monitor.analyses.segments.tracked_values import VERSION, Segment, patience
from monitor.model.performance.cohorts import Cohort
from monitor.model.view import ModelView
from monitor.reference.performance import PerformanceReference
from monitor.state.store import Space
from monitor.state.stored import Stored
from monitor.tasks.interface import CohortSummary

ALERT = "segment_performance"
# While the whole model has one of these alerts, a segment does not alert on the same causes.
_COVERS = {"performance": ("loss", "score"), "calibration": ("score",)}


class SegmentEvidence(SegmentAlertState):
    loss: LossEvidence | None = None
    calibration: CalibrationEvidence | None = None


class SegmentAlerter:
    def __init__(self, space: Space, model: ModelView) -> None:
        self._model = model
        self._settings = model.settings
        self.slices: SegmentFits[PerformanceReference] = SegmentFits(
            space, dict[Segment, PerformanceReference]
        )
        self.whole: PerformanceReference | None = None
        self.judged = Stored(space, b"judged", dict[Segment, SegmentEvidence], dict)
        self._rules: dict[Segment | None, tuple[LossRule, CalibrationRule | None]] = {}

    def start_afresh(self, time: int) -> None:
        self.judged.value.clear()
        self._rules.clear()
        self._model.alerts.update(ALERT, (), time + self._settings.lateness)

    def baseline(self, segment: Segment) -> PerformanceReference | None:
        return self.whole if segment[0] == VERSION else self.slices.fits.get(segment)

    def weigh(
        self,
        cohort: Cohort,
        summaries: Mapping[Segment, CohortSummary],
        predictions: Mapping[Segment, int],
        time: int,
    ) -> None:
        if not summaries and not self.judged.peek:
            return
        settings, alerts = self._settings, self._model.alerts
        coverage = 1 if settings.missing_outcome == "negative" else settings.expected_coverage
        alerted = {column for alert in alerts.standing() for column in _COVERS.get(alert, ())}
        for segment in {*summaries, *self.judged.value}:
            summary, baseline = summaries.get(segment), self.baseline(segment)
            if summary and baseline and summary.losses()[1].sum() > 0:
                state = self.judged.value.setdefault(segment, SegmentEvidence())
                expected = coverage * predictions.get(segment, 0)
                state.causes = self._update(segment, state, baseline, summary, expected, cohort, alerted)
                state.idle = 0
            elif segment in self.judged.value and self.judged.value[segment].miss(
                segment, patience(settings)
            ):
                del self.judged.value[segment]
        alerts.update(ALERT, alert_causes(self.judged.value, critical=True), time + settings.lateness)

    def save(self) -> None:
        self.judged.save()

    def _update(
        self,
        segment: Segment,
        state: SegmentEvidence,
        baseline: PerformanceReference,
        summary: CohortSummary,
        expected: float,
        cohort: Cohort,
        alerted: set[str],
    ) -> tuple[Cause, ...]:
        key = None if segment[0] == VERSION else segment
        if key not in self._rules:
            rules, calibration = most_segments(self._settings), baseline.calibration_rule
            self._rules[key] = (
                one_of_many(baseline.loss_rule, rules),
                one_of_many(calibration, rules) if calibration else None,
            )
        loss, calibration = self._rules[key]
        about = (expected, cohort.start, cohort.end, self._settings.sensitivity)
        muted = state.already_alerted(alerted)
        causes: tuple[Cause, ...] = ()
        if "loss" not in muted:
            state.loss = state.loss or loss.start()
            losses, counts = summary.losses()
            causes += loss.update(state.loss, losses, counts, *about)
        if "score" not in muted and calibration and (scores := summary.calibration()):
            state.calibration = state.calibration or calibration.start()
            confidences, counts, hits = scores
            causes += calibration.update(state.calibration, confidences, counts, hits, *about)
        return causes
