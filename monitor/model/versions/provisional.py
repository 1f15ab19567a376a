"""Watches an undeclared version while it learns its reference, so that a broken one is not missed.

It borrows from the model's reference what should hold for any version: the features that both have must not
break, and the loss must not be far higher. Outputs are left alone, since each version has its own.
Afterwards it gives a second opinion on breaks in those features.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import msgspec

from detectors.alerting.calibration import CalibrationEvidence
from detectors.alerting.loss import LossEvidence
from detectors.alerting.parts import PartEvidence
from detectors.column import Column
from detectors.weights import RecentWeights
from monitor.config.versions import MAX_VERSIONS
from monitor.model.analysis import Analysis, PairHooks, RowHooks, WindowRows
from monitor.model.drift.breaks import StoredWatch, reference_columns
from monitor.model.performance.rules import PerformanceRules, note_weights
from monitor.state.stored import Stored

if TYPE_CHECKING:
    from monitor.model.drift.history import Window
    from monitor.model.monitor import ModelMonitor
    from monitor.model.performance.cohorts import Cohort
    from monitor.model.view import ModelView
    from monitor.state.store import Space

NAME = "provisional"
_STRICTNESS = 2.0


class ProvisionalState(msgspec.Struct):
    reference: int | None = None
    baseline: int | None = None
    """Those of the model that are borrowed."""
    loss: LossEvidence | None = None
    calibration: CalibrationEvidence | None = None
    parts: PartEvidence | None = None
    recent_weights: RecentWeights | None = None


class Provisional(Analysis, RowHooks, PairHooks):
    def __init__(
        self, version: ModelView, space: Space, model: ModelMonitor, features: Collection[str]
    ) -> None:
        super().__init__(version, space)
        self._lender, self._features = model, features
        self._state = Stored(space, b"state", ProvisionalState, ProvisionalState)
        self._watch = StoredWatch(space.child("breaks"), self.settings, version.alerts, _STRICTNESS)

    def confirms(self, column: str, time: int) -> bool:
        """A learned reference is short, so it takes for a break what the model's knows as a bad day."""
        inputs = self._lender.drift.inputs
        if not (self._watch.is_fitted and inputs and column in inputs.features and column in self._features):
            return True
        self._watch.advance(time)
        return any(cause.column == column for cause in self._watch.causes())

    def on_rows(self, rows: WindowRows) -> None:
        references, inputs = self._lender.context.references, self._lender.drift.inputs
        if inputs is None or (reference := references.current) is None:
            return
        if self._state.peek.reference != reference.version and (normal := references.rows(reference)):
            self._state.value.reference = reference.version
            self._watch.fit(self._shared(reference_columns(inputs, normal)), normal.times, (), relate=False)
        frame = rows.frame
        self._watch.add(frame.times, frame.key, self._shared(inputs.convert(inputs.raw_columns(frame))[0]))

    def on_window_closed(self, window: Window, scores: Mapping[str, Mapping[str, float]]) -> None:
        breaks = self._watch.causes_until(window.end)
        if self._watch.is_fitted and self.model.inputs is None:
            causes = [cause for cause in breaks if cause.column not in self.settings.never_alert_on]
            self.model.alerts.update("input_drift", causes, window.end + self.settings.lateness)

    def on_cohort_mature(self, cohort: Cohort, time: int) -> None:
        baseline, reference = (
            self._lender.performance.alerter.baseline,
            self._lender.context.references.at(time),
        )
        # Its alert is ended by the first cohort that is judged against the version's own baseline.
        if self.model.has_baseline or not (
            baseline and reference and (summary := self.model.cohorts.summary(cohort))
        ):
            return
        state = self._state.value
        if state.baseline != reference.baseline:
            state.baseline, state.loss = reference.baseline, None
        rules = PerformanceRules(baseline, self.settings, self.model.task, MAX_VERSIONS)
        if self.settings.weighted:
            note_weights(state, summary)
        if reading := rules.read(cohort, summary, cohort.predictions, None, state.recent_weights):
            self.model.alerts.update("performance", rules.loss(state, reading), time + self.settings.lateness)

    def save(self) -> None:
        self._state.save()
        self._watch.save()

    def _shared(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        return {name: column for name, column in columns.items() if name in self._features}
