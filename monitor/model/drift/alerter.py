"""Puts closed steps to the rules for drift and for breaks, and raises their alerts."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from detectors.alerting.backlog import Backlog
from detectors.alerting.cause import Cause
from detectors.alerting.drift import DriftEvidence
from detectors.column import Array
from monitor.common.units import END_OF_TIME, HOUR, round_up
from monitor.model.context import Context
from monitor.model.drift.block import Block
from monitor.model.drift.breaks import Breaks
from monitor.model.drift.vectors import as_features, ratios_by_feature
from monitor.reference.drift import DriftReference

ALERTS = ("input_drift", "prediction_drift")


class DriftAlerter:
    def __init__(
        self, context: Context, breaks: Breaks, evidence: Callable[[], DriftEvidence | None]
    ) -> None:
        """`evidence` gives its part of the tracker's state."""
        self._alerts, self._settings, self._step = context.alerts, context.settings, context.settings.step
        self._breaks, self._evidence = breaks, evidence
        self._inputs: DriftReference | None = None
        self._backlog: Backlog | None = None
        self._ratios: dict[str, float] | None = None
        self._blind_spots: dict[str, dict[str, str]] = {}
        for alert in ALERTS:
            context.alerts.add_gauge(alert, partial(self._gauge, alert))
            context.alerts.add_blind_spots(alert, partial(self._why_blind, alert))

    def follow(self, inputs: DriftReference | None) -> None:
        self._inputs, self._backlog, self._ratios = inputs, None, None
        self._blind_spots = inputs.blind_spots(self._settings) if inputs else {}

    def begin_block(self, block: Block) -> None:
        """Its steps are about to close, and nothing is saved before `end_block`."""
        self._breaks.add(block.frame.times, block.frame.key, block.columns, block.last_step)
        if evidence := self._evidence():
            self._backlog = block.backlog(evidence, self._step)

    def end_block(self) -> None:
        self._backlog = None

    def weigh(self, counts: Array, start: int, end: int) -> None:
        inputs, evidence, settings = self._inputs, self._evidence(), self._settings
        if inputs is None or evidence is None:
            return
        update = self._backlog.update if self._backlog else partial(inputs.rule.update, evidence)
        causes = update(counts, start, end, settings.sensitivity)
        self._ratios = None
        self._breaks.close(end)
        self._alert(as_features(causes, inputs.vectors, settings.never_alert_on), start, end)

    def close(self, time: int) -> None:
        """Call it once the steps before `time` have been weighed."""
        # An hour whose last steps were empty is judged as one step of an hour would have been.
        if (weighed := self._backlog or self._evidence()) and HOUR % self._step == 0:
            end = round_up(weighed.last_end, HOUR)
            if weighed.last_end < end <= time:
                self.weigh(np.zeros(0), weighed.last_end, end)
        if self._breaks.close(time):
            standing = [cause for alert in ALERTS for cause in self._alerts.causes(alert)]
            self._alert(standing, time - self._step, time)

    def next_look(self, closed: int) -> int:
        """The end of the step in which the broken columns may next change, though no more rows come."""
        due = self._breaks.next_change()
        return END_OF_TIME if due is None else round_up(max(due, closed + 1), self._step)

    def _alert(self, drift: Iterable[Cause], start: int, end: int) -> None:
        causes = self._breaks.with_drift(drift, start, end)
        for alert in ALERTS:
            own = [cause for cause in causes if self._raises(cause.column, alert)]
            self._alerts.update(alert, own, end + self._settings.lateness)

    def _gauge(self, alert: str) -> dict[str, float]:
        if self._ratios is None:
            inputs, evidence, settings = self._inputs, self._evidence(), self._settings
            ratios = inputs.rule.ratios(evidence, settings.sensitivity) if inputs and evidence else {}
            self._ratios = ratios_by_feature(
                ratios, inputs.vectors if inputs else (), settings.never_alert_on
            )
        broken = self._breaks.watch.ratios()
        return {
            name: max(ratio, broken.get(name, 0.0))
            for name, ratio in self._ratios.items()
            if self._raises(name, alert)
        }

    def _why_blind(self, alert: str) -> dict[str, str]:
        return self._blind_spots.get(alert, {})

    def _raises(self, column: str, alert: str) -> bool:
        own = self._inputs.alert_on(column) if self._inputs else ALERTS[0]
        return own == alert and column not in self._settings.never_alert_on
