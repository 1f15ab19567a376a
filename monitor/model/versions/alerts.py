"""A model's alerts, with the causes that its versions find against their own references.

A column that fires in several versions is one cause, so a fault that they share pages once.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from detectors.alerting.cause import Cause
from monitor.config.model import ModelSettings
from monitor.model.alerts import Alerts, AlertsState
from monitor.model.analysis import AlertHooks
from monitor.model.dispatcher import Dispatcher
from monitor.model.incidents.log import IncidentLog
from monitor.model.incidents.spells import LABEL_ALERTS, SETUP_ALERTS, Finding
from monitor.model.results import Reporter
from monitor.model.versions.state import MODEL
from monitor.state.store import Space

# What the model finds in all of its traffic stands whichever version has that traffic.
_OF_THE_REFERENCE = {
    "input_drift", "prediction_drift", "drift_threshold", "multivariate_drift", "data_quality",
    "performance", "calibration", "performance_trend", "concept_drift",
}  # fmt: skip
_OF_ALL_TRAFFIC = ("prediction volume", "duplicate predictions")


class ModelAlerts(Alerts):
    """A version's changes wait, and are merged with the model's own in order of time."""

    def __init__(
        self,
        state: AlertsState,
        reporter: Reporter,
        analyses: Dispatcher,
        private: Sequence[str],
        incidents: IncidentLog,
    ) -> None:
        super().__init__(state, reporter, analyses, private, incidents)
        self.of_versions: Mapping[str, Alerts] = {}
        self._waiting: list[tuple[int, str, Callable[[], None]]] = []

    def update(self, name: str, causes: Sequence[Cause], time: int) -> None:
        if self._waiting:
            self.catch_up(time)
        if name in self._state.by_version or (causes and self._state.absent):
            self._set(name, MODEL, causes, time)
        else:
            self._show(name, causes, time)

    def causes(self, name: str) -> tuple[Cause, ...]:
        if (parts := self._state.by_version.get(name)) is None:
            return self.shown(name)
        return parts.get(MODEL, ())

    def follow(self, version: str, name: str, causes: Sequence[Cause], time: int) -> None:
        named = [replace(cause, version=version) for cause in causes]
        self._waiting.append((time, version, partial(self._set, name, version, named, time)))

    def explain_for(self, version: str, name: str, column: str, finding: Finding, time: int) -> None:
        def explain() -> None:
            if any((cause.column, cause.version) == (column, version) for cause in self.shown(name)):
                segment = finding.segment or f"version={version}"
                self.explain(name, column, replace(finding, segment=segment), time)

        self._waiting.append((time, version, explain))

    def set_absent(self, version: str, time: int, *, of_labels: bool, is_absent: bool) -> None:
        """A version's causes are left out while it has no predictions, or no labels."""

        def apply() -> None:
            state, key = self._state, (version, of_labels)
            state.absent = [each for each in state.absent if each != key] + [key] * is_absent
            for name in sorted({*state.standing, *state.held_back, *state.by_version}):
                if (name in LABEL_ALERTS) == of_labels:
                    self._merge(name, self._parts(name), time)

        self._waiting.append((time, version, apply))

    def keep_only(self, versions: Iterable[str], time: int) -> None:
        """Forget what the other versions have found."""
        state, kept = self._state, set(versions)
        state.absent = [each for each in state.absent if kept and each[0] in {MODEL, *kept}]
        for name, parts in sorted(state.by_version.items()):
            if not kept or parts.keys() - {MODEL, *kept}:
                self._merge(name, {key: each for key, each in parts.items() if key in {MODEL, *kept}}, time)

    def catch_up(self, until: int | None = None) -> None:
        """Apply the versions' changes up to a time, or else all of them."""
        self._waiting.sort(key=lambda each: each[:2])
        while self._waiting and (until is None or self._waiting[0][0] <= until):
            self._waiting.pop(0)[2]()

    def blind_spots(self, name: str) -> dict[str, str]:
        spots = super().blind_spots(name)
        return spots | {
            f"{column} (version {version})": why
            for version, alerts in self.of_versions.items()
            for column, why in alerts.blind_spots(name).items()
            if column not in spots
        }

    def _evidence(self, name: str) -> dict[str, float]:
        evidence = super()._evidence(name)
        if self._state.absent and self._is_left_out(name, MODEL):
            evidence = dict.fromkeys(evidence, 0.0) | {cause.column: 1.0 for cause in self.shown(name)}
        for version, alerts in self.of_versions.items():
            for column, ratio in () if self._is_left_out(name, version) else alerts._evidence(name).items():
                evidence[column] = max(evidence.get(column, 0.0), ratio)
        return evidence

    def _tell_analyses(self, name: str, causes: Sequence[Cause], time: int) -> None:
        if name not in self._state.by_version:
            super()._tell_analyses(name, causes, time)

    def _parts(self, name: str) -> dict[str, tuple[Cause, ...]]:
        own = (*self.shown(name), *self._state.held_back.get(name, ()))
        return dict(self._state.by_version.get(name, {MODEL: own}))

    def _set(self, name: str, version: str, causes: Sequence[Cause], time: int) -> None:
        if self.muted:
            return
        parts = self._parts(name)
        before = {(cause.column, cause.broken) for cause in parts.get(version, ())}
        self._merge(name, parts | {version: tuple(causes)}, time)
        # The model's analyses hear only of its own causes, since they have none of a version's rows.
        gained = {(cause.column, cause.broken) for cause in causes} - before
        if version == MODEL and (gained or (before and not causes)):
            self._analyses.send(AlertHooks.on_alert, name, causes, time)

    def _merge(self, name: str, parts: dict[str, tuple[Cause, ...]], time: int) -> None:
        parts = {version: causes for version, causes in parts.items() if causes}
        shown = {(cause.column, cause.version) for cause in self.shown(name)}
        standing = [
            cause
            for version, causes in sorted(parts.items())
            for cause in causes
            if not self._is_left_out(name, version) or cause.column in _OF_ALL_TRAFFIC
        ]
        chosen: dict[str, Cause] = {}
        for cause in standing:
            chosen[cause.column] = min(
                chosen.get(cause.column, cause),
                cause,
                key=lambda each: (
                    not each.broken,
                    each.version != MODEL,
                    (each.column, each.version) not in shown,
                ),
            )
        self._state.by_version[name] = parts
        self._show(name, list(chosen.values()), time)
        if parts.keys() <= {MODEL} and not (parts and self._is_left_out(name, MODEL)):
            del self._state.by_version[name]

    def _is_left_out(self, name: str, version: str) -> bool:
        can_be = name in _OF_THE_REFERENCE if version == MODEL else name not in SETUP_ALERTS
        return can_be and (version, name in LABEL_ALERTS) in self._state.absent


class VersionLog(IncidentLog):
    """Takes the place of a version's log of incidents, and hands everything to its model."""

    def __init__(self, space: Space, settings: ModelSettings, version: str, alerts: ModelAlerts) -> None:
        super().__init__(space, settings, backtest=False)
        self._version, self._alerts = version, alerts

    def follow(
        self, alert: str, causes: Sequence[Cause], time: int, *, critical: bool, muted: Sequence[str] = ()
    ) -> None:
        named = [replace(cause, summary=f"{cause.summary} (version {self._version})") for cause in causes]
        self._alerts.follow(self._version, alert, named, time)

    def explain(self, alert: str, column: str, finding: Finding, time: int) -> None:
        self._alerts.explain_for(self._version, alert, column, finding, time)
