"""Holds each segment of a mature cohort against its own normal performance."""

from collections.abc import Mapping

from detectors.alerting.calibration import CalibrationEvidence, CalibrationRule
from detectors.alerting.cause import Cause
from detectors.alerting.loss import LossEvidence, LossRule
from detectors.segments import one_of_many
from monitor.analyses.segments.alert_state import SegmentAlertState, alert_causes, most_segments
from monitor.analyses.segments.slices import SegmentFits
from monitor.analyses.segments.tracked_values import VERSION, Segment, patience
from monitor.model.context import Context
from monitor.model.performance.cohorts import Cohort
from monitor.reference.performance import PerformanceReference
from monitor.state.store import Space
from monitor.tasks.interface import CohortSummary

ALERT = "segment_performance"
# The causes that each of the whole model's alerts makes old news.
_COVERS = {"performance": ("loss", "score"), "calibration": ("score",)}


class SegmentEvidence(SegmentAlertState):
    loss: LossEvidence | None = None
    calibration: CalibrationEvidence | None = None


class SegmentAlerter:
    def __init__(self, space: Space, context: Context) -> None:
        self._space = space
        self._context = context
        self._settings = context.settings
        self.slices: SegmentFits[PerformanceReference] = SegmentFits(
            space, dict[Segment, PerformanceReference]
        )
        self.whole: PerformanceReference | None = None
        self.judged = space.load(b"judged", dict[Segment, SegmentEvidence]) or {}
        self._rules: dict[Segment | None, tuple[LossRule, CalibrationRule | None]] = {}
        self._changed = False

    def start_afresh(self, time: int) -> None:
        self.judged.clear()
        self._rules.clear()
        self._context.alerts.update(ALERT, (), time + self._settings.lateness)
        self._changed = True

    def baseline(self, segment: Segment) -> PerformanceReference | None:
        return self.whole if segment[0] == VERSION else self.slices.fits.get(segment)

    def weigh(
        self,
        cohort: Cohort,
        summaries: Mapping[Segment, CohortSummary],
        predictions: Mapping[Segment, int],
        time: int,
    ) -> None:
        if not summaries and not self.judged:
            return
        settings, alerts = self._settings, self._context.alerts
        coverage = 1 if settings.missing_outcome == "negative" else settings.expected_coverage
        said = {column for alert in alerts.standing() for column in _COVERS.get(alert, ())}
        for segment in {*summaries, *self.judged}:
            summary, baseline = summaries.get(segment), self.baseline(segment)
            if summary and baseline and summary.losses()[1].sum() > 0:
                state = self.judged.setdefault(segment, SegmentEvidence())
                expected = coverage * predictions.get(segment, 0)
                state.causes = self._update(segment, state, baseline, summary, expected, cohort, said)
                state.idle = 0
            elif segment in self.judged and self.judged[segment].miss(segment, patience(settings)):
                del self.judged[segment]
        alerts.update(ALERT, alert_causes(self.judged, critical=True), time + settings.lateness)
        self._changed = True

    def save(self) -> None:
        if self._changed:
            self._space.save(b"judged", self.judged)
            self._changed = False

    def _update(
        self,
        segment: Segment,
        state: SegmentEvidence,
        baseline: PerformanceReference,
        summary: CohortSummary,
        expected: float,
        cohort: Cohort,
        said: set[str],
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
        muted = state.old_news(said)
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
