"""Which of a model's versions have references of their own, and their monitors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from detectors.column import Array
from monitor.common.units import END_OF_TIME, format_duration, has_begun
from monitor.common.values import fold_name
from monitor.model.alerts import plain_cause
from monitor.model.pairs import PairFrame
from monitor.model.performance.apart import ApartPairs
from monitor.model.versions.newcomers import Newcomers, difference
from monitor.model.versions.presence import Presence
from monitor.model.versions.state import Separation, VersionsState
from monitor.model.versions.version import Version
from monitor.state.store import Space
from monitor.state.stored import Stored

if TYPE_CHECKING:
    from monitor.model.monitor import ModelMonitor

NOTICE = "new_version"
Opener = Callable[[Separation, Space], "ModelMonitor"]


class Versions:
    def __init__(self, space: Space, model: ModelMonitor) -> None:
        self._space = space
        self._model = model
        self.stored = Stored(space, b"state", VersionsState, VersionsState)
        self.newcomers = Newcomers(self.stored, model)
        self.monitors: dict[str, Version] = {}
        """By name, oldest first."""
        self._open: Opener | None = None
        self._features: list[str] = []

    @property
    def state(self) -> VersionsState:
        """For reading only."""
        return self.stored.peek

    def __iter__(self) -> Iterator[Version]:
        return iter(self.monitors.values())

    def monitor_of(self, version: str) -> ModelMonitor:
        """The model's own, unless the version has a reference."""
        return self.monitors[version].monitor if version in self.monitors else self._model

    def open(self, opener: Opener) -> None:
        """Follow the config's `versions`, and open every version's monitor."""
        self._open, declared, now = opener, self._model.settings.versions, self._model.drift.closed
        for each in self.state.separations:
            if each.until == END_OF_TIME and each.version in declared and not each.declared:
                each.declared, each.features, self.stored.changed = True, None, True
                self.end_notice(each, self._model.alert_time)
            elif each.until == END_OF_TIME and each.declared and each.version not in declared:
                self.end(each, self._after(each, now))
        standing = {each.version for each in self.state.separations if each.until == END_OF_TIME}
        for version in [name for name in declared if name not in standing]:
            state = self.stored.value
            state.last_serial += 1
            # The model has judged the earlier predictions, so it also judges their outcomes.
            state.separations.append(Separation(version, state.last_serial, now, declared=True))
            state.alike = [name for name in state.alike if name != version]
            state.newcomers.pop(version, None)
        self.open_new()
        self._model.context.alerts.keep_only(self.monitors, self._model.alert_time)

    def open_new(self) -> None:
        model = self._model
        if self.state.separations and model.performance.cohorts.apart is None:
            model.performance.cohorts.apart = ApartPairs(
                self._space.child("apart"), model.context, self.covers
            )
        for each in self.state.separations:
            if each.until == END_OF_TIME and each.version not in self.monitors and self._open:
                monitor = self._open(each, self._space_of(each))
                self.monitors[each.version] = Version(each, monitor, model)
        self._share()

    def give_notice(self, separation: Separation) -> None:
        learn_for = format_duration(self._model.settings.learn_for)
        sentence = (
            f"this new version {difference(separation.added, separation.lacking)}, so it is learning its own "
            f"reference from its first {learn_for}; declare it under versions to give it one now"
        )
        cause = plain_cause(f"version={separation.version}", sentence, separation.since - 1)
        separation.has_notice = self.stored.changed = True
        step, lateness = self._model.settings.step, self._model.settings.lateness
        time = separation.since - 1 - (separation.since - 1) % step + step + lateness
        self._model.context.alerts.follow(separation.version, NOTICE, [cause], time)

    def end_notice(self, separation: Separation, time: int) -> None:
        if separation.has_notice:
            separation.has_notice, self.stored.changed = False, True
            self._model.context.alerts.follow(separation.version, NOTICE, (), time)

    def end(self, separation: Separation, time: int) -> None:
        """From that time the version is a stranger again. Its record stays while its outcomes may come."""
        state, alerts = self.stored.value, self._model.context.alerts
        separation.until = time
        if version := self.monitors.pop(separation.version, None):
            version.monitor.close()
        self._space_of(separation).drop()
        for presence in (state.rows, state.pairs):
            presence.gaps.pop(separation.version, None)
        if not any(each.until == END_OF_TIME for each in state.separations):
            state.rows, state.pairs = Presence(), Presence()
        if version:
            alerts.catch_up()
            alerts.keep_only(self.monitors, time + self._model.settings.lateness)
        self._share()

    def follow_reference(self) -> None:
        """When the model's reference gets other features, the versions are compared with it afresh."""
        inputs, before = self._model.drift.inputs, self.state.features
        if inputs and (features := sorted(map(fold_name, inputs.features))) != before:
            state = self.stored.value
            state.features = features
            if before is not None and len(state.alike) + len(self.monitors) > 1:
                state.alike, state.newcomers = [], {}
                for version in [each for each in self if not each.separation.declared]:
                    if sorted(map(fold_name, version.features)) == features:
                        self.end(
                            version.separation, self._after(version.separation, self._model.drift.closed)
                        )
        self.share_features()
        self._model.context.alerts.catch_up()

    def share_features(self) -> None:
        """Have the model keep the values that its versions need."""
        features = [
            name
            for version in self
            for name in (*version.features, *version.monitor.settings.extra_features())
        ]
        if features != self._features:
            self._features = features
            self._model.features.expect_also(features)

    def covers(self, versions: Array, times: Array) -> Array:
        """A mask of the predictions that are not judged against the model's reference."""
        covered = np.zeros(len(times), bool)
        for each in self.state.separations:
            covered |= each.covers(versions, times)
        return covered

    def is_apart(self, version: str, start: int, end: int) -> bool:
        """Whether it was at any time in a period."""
        return any(
            each.version == version and each.since < end and start < each.until
            for each in self.state.separations
        )

    def count_predictions(self, predictions: PairFrame) -> None:
        """At their own times. Late ones are counted as they arrive, and the others when their step closes."""
        for version in self:
            own = predictions.take(version.separation.covers(predictions.version, predictions.times))
            if len(own):
                version.count_predictions(own)
                if (cohorts := self._model.performance.cohorts).apart and self._model.settings.has_outcomes:
                    cohorts.apart.count_predictions(own, cohorts)

    def save(self) -> None:
        model = self._model
        for version in self:
            version.monitor.save()
        model.context.alerts.catch_up()
        if self.state.features is None and model.drift.inputs:
            self.follow_reference()  # It has just been learned.
        if self.state.separations and not model.context.backtest:
            oldest = next(model.performance.cohorts.between(), None)
            kept = [
                each
                for each in self.state.separations
                if (oldest and each.until > oldest.start) or each.until == END_OF_TIME
            ]
            if len(kept) < len(self.state.separations):
                self.stored.value.separations = kept
        self.stored.save()

    def _share(self) -> None:
        alerts = {name: version.monitor.context.alerts for name, version in self.monitors.items()}
        self._model.context.alerts.of_versions = alerts
        self.share_features()

    def _space_of(self, separation: Separation) -> Space:
        return self._space.child(str(separation.serial))

    @staticmethod
    def _after(separation: Separation, closed: int) -> int:
        return max(closed, separation.latest + 1) if has_begun(separation.latest) else separation.since
