"""Holds each segment of a mature cohort against its own normal performance."""

from collections.abc import Mapping

from msgspec.structs import replace

from detectors.alerting.calibration import CalibrationEvidence
from detectors.alerting.cause import Cause
from detectors.alerting.loss import LossEvidence
from detectors.alerting.trend import TrendEvidence
from detectors.weights import RecentWeights
from monitor.analyses.segments.alert_state import SegmentAlertState, alert_causes, most_segments
from monitor.analyses.segments.slices import SegmentFits, SlicedReference
from monitor.analyses.segments.tracked_values import VERSION, Segment, patience
from monitor.model.performance.cohorts import Cohort
from monitor.model.performance.rules import TREND, PerformanceRules, Reading, note_weights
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
    recent_weights: RecentWeights | None = None

    def trends(self) -> tuple[Cause, ...]:
        return tuple(cause for each in (self.loss, self.calibration) if each for cause in each.trend.causes)

    def __post_init__(self) -> None:
        # An earlier release stored only causes that page, and did not mark them.
        trends = self.trends()
        self.causes = tuple(
            cause if cause in trends else replace(cause, broken=True) for cause in self.causes
        )


class SegmentAlerter:
    def __init__(self, space: Space, model: ModelView) -> None:
        self._model = model
        self._settings = model.settings
        self.slices: SegmentFits[PerformanceReference] = SegmentFits(
            space, dict[Segment, PerformanceReference]
        )
        self.whole: PerformanceReference | None = None
        self.judged = Stored(space, b"judged", dict[Segment, SegmentEvidence], dict)
        self._rules: dict[Segment | None, PerformanceRules] = {}
        self._checked_slices = False
        model.alerts.add_gauge(ALERT, self._ratios)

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
        self._complete_slices(time)
        alerted = {column for alert, columns in _COVERS.items() if alerts.causes(alert) for column in columns}
        for segment in {*summaries, *self.judged.value}:
            summary, rules = summaries.get(segment), self._rules_of(segment)
            state, reading = self.judged.value.get(segment) or SegmentEvidence(), None
            if rules and summary:
                note_weights(state, summary)
                reading = rules.read(cohort, summary, predictions.get(segment, 0), None, state.recent_weights)
            if rules and reading:
                self.judged.value[segment] = state
                state.causes = self._update(rules, state, reading, alerted)
                state.idle = 0
            elif segment in self.judged.value and self.judged.value[segment].miss(
                segment, patience(settings)
            ):
                del self.judged.value[segment]
        alerts.update(ALERT, alert_causes(self.judged.value, critical=False), time + settings.lateness)

    def save(self) -> None:
        self.judged.save()

    def _update(
        self, rules: PerformanceRules, state: SegmentEvidence, reading: Reading, alerted: set[str]
    ) -> tuple[Cause, ...]:
        """The causes that page come first, then those that warn."""
        trends = state.trends()
        muted = alerted - {cause.column for cause in state.causes if cause.broken}
        pages = () if "loss" in muted else rules.loss(state, reading)
        pages += () if "score" in muted else rules.calibration(state, reading)
        if muted or (self._model.alerts.causes(TREND) and not trends):
            # The whole model's alert says it, and would otherwise be repeated for every segment.
            for evidence in (state.loss, state.calibration):
                if evidence and not evidence.trend.causes:
                    evidence.trend = TrendEvidence()
        else:
            trends = rules.trends(state, reading)
        return (*(replace(cause, broken=True) for cause in pages), *trends)

    def _rules_of(self, segment: Segment) -> PerformanceRules | None:
        key = None if segment[0] == VERSION else segment
        if key not in self._rules and (baseline := self.baseline(segment)):
            among = most_segments(self._settings)
            self._rules[key] = PerformanceRules(baseline, self._settings, self._model.task, among)
        return self._rules.get(key)

    def _ratios(self) -> dict[str, float]:
        """For each segment, the ratio of the rule that is nearest to firing."""
        return {
            "=".join(segment): max(ratios)
            for segment, state in self.judged.peek.items()
            if (rules := self._rules_of(segment))
            if (
                ratios := [
                    each for alert in (*_COVERS, TREND) for each in rules.ratios(state, alert).values()
                ]
            )
        }

    def _complete_slices(self, time: int) -> None:
        """Give the fits that an earlier release stored the rules that they lack."""
        if self._checked_slices:
            return
        self._checked_slices = True
        fits, reference = self.slices.fits, self._model.references.at(time)
        if reference and not all(fit.is_complete for fit in fits.values()):
            pairs = dict(SlicedReference(self._model, reference).labelled_slices())
            self.slices.replace(
                {
                    segment: fit.completed(pairs[segment], self._settings) if segment in pairs else fit
                    for segment, fit in fits.items()
                }
            )
            self._rules.clear()
