"""Puts a cohort's summary to the rules of a labelled reference, for a whole model or one of its segments."""

from typing import NamedTuple, Protocol

from detectors.alerting.calibration import CalibrationEvidence
from detectors.alerting.cause import Cause
from detectors.alerting.loss import LossEvidence, Occasion
from detectors.alerting.losses import Losses, LossWording
from detectors.alerting.parts import PartEvidence
from detectors.column import Array
from detectors.days_off import DaysOff
from detectors.performance.trials import Trials
from detectors.performance.weighted import WeightedSummary, unweighted, weights_of
from detectors.segments import one_of_many
from detectors.weights import RecentWeights
from monitor.config.model import ModelSettings
from monitor.model.performance.cohorts import Cohort
from monitor.reference.performance import PerformanceReference
from monitor.tasks.interface import CohortSummary, Task

TREND = "performance_trend"
ALERTS = ("performance", "calibration", TREND)
# Many models know nothing of holidays and are wrong on each one, which no one on call can mend.
_HOLIDAY_WEIGHT = 1 / 3
SEGMENT_STRICTNESS = 1.5


class RulesState(Protocol):
    loss: LossEvidence | None
    calibration: CalibrationEvidence | None
    recent_weights: RecentWeights | None


class PartsState(Protocol):
    parts: PartEvidence | None


class Reading(NamedTuple):
    losses: Losses
    when: Occasion
    trials: Trials | None = None


class PerformanceRules:
    def __init__(
        self, baseline: PerformanceReference, settings: ModelSettings, task: Task, among: int | None = None
    ) -> None:
        """`among` is the number of segments that share the allowed rate of false alerts."""
        self._settings, self._sensitivity = settings, settings.sensitivity
        self._holidays = DaysOff(settings.timezone, settings.holidays)
        self._wording = LossWording(task.loss_name, task.loss_is_binary)
        if task.quality:
            self._wording = LossWording(task.quality.name, best=task.quality.best)
        self._loss, self._calibration = baseline.loss_rule, baseline.calibration_rule
        self._task, self._parts = task, None if among else baseline.part_rule
        self.parts_alert = "calibration" if task.abilities.predicts_quantiles else "performance"
        """The alert that a failing label or horizon raises. Segments are judged by their loss alone."""
        if among:
            self._loss = one_of_many(self._loss, among).stricter(SEGMENT_STRICTNESS)
            if self._calibration:
                self._calibration = one_of_many(self._calibration, among).stricter(SEGMENT_STRICTNESS)
        self.needs_pairs = bool(self._loss.gross and self._loss.gross.needs_pairs)

    def read(
        self,
        cohort: Cohort,
        summary: CohortSummary,
        predictions: int,
        pairs: Array | None = None,
        recent_weights: RecentWeights | None = None,
    ) -> Reading | None:
        """`summary` and `predictions` are those of the cohort or of a segment. None if no row has a loss."""
        values, counts = unweighted(summary).losses()
        if not (scored := float(counts.sum())):
            return None
        # Some outcomes give no loss, such as a label where texts are judged by their references. They
        # are not awaited, so a segment can await no more labels than its whole cohort does.
        in_cohort = cohort.expected_labels(self._settings)
        expected = max(in_cohort * (predictions / max(cohort.predictions, 1)), scored)
        awaited = max(in_cohort - cohort.labelled, 0)
        coverage = max(scored, expected - awaited) / expected
        weight = _HOLIDAY_WEIGHT if self._holidays.includes((cohort.start + cohort.end) // 2) else 1.0
        if recent_weights and isinstance(summary, WeightedSummary):
            summary = summary.total_times(recent_weights.rows_per_weight(summary.weights))
            values, counts = summary.losses()
            if not counts.any():
                return None
        losses = Losses(values, counts, summary.calibration() if self._calibration else None, pairs)
        when = Occasion(cohort.start, cohort.end, self._sensitivity, coverage, weight)
        return Reading(losses, when, self._task.summarised_trials(summary) if self._parts else None)

    def loss(self, state: RulesState, reading: Reading) -> tuple[Cause, ...]:
        state.loss = state.loss or self._loss.start()
        return self._loss.update(state.loss, reading.losses, reading.when, self._wording)

    def calibration(self, state: RulesState, reading: Reading) -> tuple[Cause, ...]:
        if self._calibration is None or reading.losses.scores is None:
            return ()
        state.calibration = state.calibration or self._calibration.start()
        return self._calibration.update(state.calibration, reading.losses.scores, reading.when)

    def parts(self, state: PartsState, reading: Reading, *, trend: bool = False) -> tuple[Cause, ...]:
        """The labels or horizons that page. With `trend`, the reading is a cohort's second turn."""
        if self._parts is None or reading.trials is None:
            return ()
        state.parts = state.parts or self._parts.start()
        update = self._parts.update_trend if trend else self._parts.update
        causes = update(state.parts, reading.trials, reading.when) if self._parts.parts else ()
        return tuple(cause for cause in causes if cause.column not in self._settings.never_alert_on)

    def part_ratios(self, state: PartsState, alert: str) -> dict[str, float]:
        if self._parts and state.parts and alert == self.parts_alert:
            ratios = self._parts.ratios(state.parts, self._sensitivity)
            return {
                name: ratio for name, ratio in ratios.items() if name not in self._settings.never_alert_on
            }
        return {}

    def trends(self, state: RulesState, reading: Reading) -> tuple[Cause, ...]:
        """The causes that only warn: that of the loss, then that of calibration."""
        state.loss = state.loss or self._loss.start()
        causes = self._loss.update_trend(state.loss, reading.losses, reading.when, self._wording)
        if self._calibration and reading.losses.scores is not None:
            state.calibration = state.calibration or self._calibration.start()
            causes += self._calibration.update_trend(state.calibration, reading.losses.scores, reading.when)
        return causes

    def ratios(self, state: RulesState, alert: str) -> dict[str, float]:
        """How near an alert is to firing on each column, from 0 to 1."""
        loss, calibration, ratios = state.loss, state.calibration, {}
        if loss and alert != "calibration":
            ratios["loss"] = loss.trend.ratio if alert == TREND else self._loss.ratio(loss, self._sensitivity)
        if calibration and self._calibration and alert == TREND:
            ratios["score"] = calibration.trend.ratio
        elif calibration and self._calibration and alert == "calibration":
            ratios["score"] = max(self._calibration.watch.ratios(calibration, self._sensitivity))
        return ratios

    def blind_spots(self, alert: str) -> dict[str, str]:
        """Why an alert cannot fire on a column, however bad the model becomes."""
        name, mean = self._wording.name, self._loss.mean
        if alert == "performance" and not self._loss.can_page(self._wording, self._sensitivity):
            return {"loss": f"the reference's {name} is about as bad as it can be"}
        if alert == TREND and mean and not self._loss.can_warn(self._wording, self._sensitivity):
            normal = self._wording.mean(mean.unclipped)
            return {
                "loss": f"the reference is too small, varied or poor to show a decay of {name} from {normal}"
            }
        watch = self._calibration.watch if self._calibration else None
        if alert == "calibration" and watch and not watch.can_fire(self._sensitivity).any():
            return {"score": "the reference's days differ so much that any rate of hits is normal"}
        if alert == self.parts_alert and self._parts:
            return self._parts.blind_spots(self._sensitivity)
        if alert == self.parts_alert == "calibration":
            return {"coverage": "the reference has no interval, which takes two quantiles"}
        return {}


def note_weights(state: RulesState, summary: CohortSummary | None) -> None:
    """Call it once for each mature cohort of a weighted model, before the cohort is read."""
    if sums := weights_of(summary):
        state.recent_weights = state.recent_weights or RecentWeights()
        state.recent_weights.add(sums)
