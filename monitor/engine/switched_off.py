"""What remains of a model that an unexpected error has switched off: its counters and its alerts."""

from collections.abc import Callable

import msgspec

from monitor.common.units import SECOND
from monitor.config.model import ModelSettings
from monitor.model.alerts import Alerts
from monitor.model.dispatcher import FAULT_ALERT, Dispatcher
from monitor.model.faults import WHOLE_MODEL, report_fault
from monitor.model.monitor import STATE, ModelState
from monitor.model.results import Reporter
from monitor.state.store import Space
from sinks.results import Result
from sinks.snapshot import ModelSnapshot

REASON = "model_fault"


class SwitchedOff:
    """It starts from the model's last commit, and touches nothing else of what is stored."""

    def __init__(
        self,
        name: str,
        settings: ModelSettings,
        space: Space,
        sink: Callable[[Result], None],
        error: Exception,
        now: int,
    ) -> None:
        self._name = name
        self._settings = settings
        self._space: Space | None = space
        try:
            self._state = space.load(STATE, ModelState) or ModelState()
        except msgspec.MsgspecError:
            # It may be the cause of the fault. A later release or a backup may still need it.
            self._state, self._space = ModelState(), None
        self._alerts = Alerts(self._state.alerts, Reporter(name, sink), Dispatcher())
        self._cause = report_fault(name, WHOLE_MODEL, error, now)
        self._alerts.update(FAULT_ALERT, [self._cause], now)

    def count_dropped(self, events: int) -> None:
        rejected = self._state.counts.rejected
        rejected[REASON] = rejected.get(REASON, 0) + events

    def save(self) -> None:
        if self._space is not None:
            self._space.save(STATE, self._state)

    def snapshot(self) -> ModelSnapshot:
        settings = self._settings
        return ModelSnapshot(
            name=self._name,
            task=settings.task,
            status="disabled",
            window_seconds=settings.window / SECOND,
            labels=settings.labels,
            has_outcomes=settings.has_outcomes,
            counts=self._state.counts.view(settings),
            alerts=self._alerts.views([FAULT_ALERT]),
            notes={"reference": f"The model was {self._cause.summary.partition(': ')[2]}."},
            alert_history=self._alerts.history(),
        )
