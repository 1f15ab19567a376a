"""Shares a model's rows and pairs out among its versions, in order of event time.

The model still counts everything, so its totals, volume and performance figures cover all versions. Only
its judgement leaves out those that have references of their own.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from detectors.column import Array
from monitor.model.pairs import APART, PairFrame
from monitor.model.performance.apart import CHANCE
from monitor.model.versions.arrivals import FOR_VERSIONS, PAYLOAD
from monitor.model.versions.presence import Presence
from monitor.model.versions.state import MODEL
from monitor.model.watermark import OWN_TIME
from monitor.reference.rows import EVENT_WEIGHT, RowFrame
from monitor.state.frame import runs

if TYPE_CHECKING:
    from monitor.model.monitor import ModelMonitor

_OF_A_PREDICTION = ("key", "id", "version", EVENT_WEIGHT, PAYLOAD, CHANCE)


class _Lane:
    of_labels: bool

    def __init__(self, model: ModelMonitor) -> None:
        self._model = model
        self._versions = model.versions
        self._settings = model.settings
        self._alerts = model.context.alerts

    def _step(self, time: int) -> int:
        return int(time - time % self._settings.step)

    def _turn(self, presence: Presence, time: int) -> list[str] | None:
        """None unless `time` begins a window. Otherwise the versions that have gone."""
        window = time - time % self._settings.window
        if window <= presence.window:
            return None
        gone = presence.turn(window, self._settings.window)
        for version in gone:
            when = self._step(time) + self._settings.lateness
            self._alerts.set_absent(version, when, of_labels=self.of_labels, is_absent=True)
        return gone

    def _count(self, presence: Presence, times: Array, masks: Mapping[str, Array]) -> None:
        """Nothing counts before a version was set apart, since the other lane may be far ahead."""
        since = {version.separation.version: version.separation.since for version in self._versions}
        since[MODEL] = min(since.values())
        begun = {
            name: mask & (times >= since[name]) for name, mask in masks.items() if times[-1] >= since[name]
        }
        for version in presence.add({name: int(mask.sum()) for name, mask in begun.items()}):
            when = self._step(times[begun[version].argmax()]) + self._settings.lateness
            self._alerts.set_absent(version, when, of_labels=self.of_labels, is_absent=False)


class RowLane(_Lane):
    of_labels = False

    def add(self, frame: RowFrame) -> None:
        versions, window = self._versions, self._settings.window
        while versions.monitors or versions.newcomers.among(set(frame.version.tolist())):
            count = int(frame.times.searchsorted(frame.times[0] - frame.times[0] % window + window))
            self._add_within_window(frame.take(slice(count)))
            if not len(frame := frame.take(slice(count, None))):
                return
        versions.newcomers.note_fields(frame)
        self._model.drift.add(_bare(frame))

    def close(self, time: int) -> None:
        if not self._versions.monitors:
            self._model.drift.close(time)
            return
        for version in self._versions:
            version.close_rows(time)
        self._model.drift.close(time)
        self._alerts.catch_up(time + self._settings.lateness)
        self._versions.share_features()

    def finish(self) -> None:
        for version in self._versions:
            version.monitor.context.alerts.muted = True
            version.monitor.drift.finish()
        self._model.drift.finish()
        self._alerts.catch_up()

    def _add_within_window(self, frame: RowFrame) -> None:
        versions, first = self._versions, int(frame.times[0])
        self.close(self._step(first))
        if versions.monitors:
            self._begin_window(first)
        # A row that was carried into a later step stays in the cohort of its own time.
        times = np.fmin(frame.times, frame.column_or_missing(OWN_TIME).astype(float)).astype(np.int64)
        held = np.zeros(len(frame), bool)
        if newcomers := versions.newcomers.among(set(frame.version.tolist())):
            held = versions.newcomers.examine(frame, newcomers, versions.covers(frame.version, times))
            known = set(versions.monitors)
            versions.open_new()
            for version in [each for name, each in versions.monitors.items() if name not in known]:
                versions.give_notice(version.separation)
        apart = versions.covers(frame.version, times)
        waiting = [name in versions.state.newcomers or name in versions.monitors for name in frame.version]
        versions.newcomers.note_fields(frame, ~np.array(waiting))
        if versions.monitors:
            self._share_out(frame, times, ~apart)
        if (unjudged := apart | held).any():
            self._model.drift.add_mixed(RowFrame(frame.times, frame.columns | {APART: apart}), unjudged)
        self._model.drift.add(_bare(frame.take(~unjudged)), mixed=bool(unjudged.any()))
        self.close(self._step(frame.times[-1]))

    def _share_out(self, frame: RowFrame, times: Array, others: Array) -> None:
        versions = self._versions
        about = {name: frame[name] for name in _OF_A_PREDICTION if name in frame.columns}
        versions.count_predictions(PairFrame(times, about))
        masks = {name: own.separation.covers(frame.version, times) for name, own in versions.monitors.items()}
        self._count(versions.stored.value.rows, frame.times, masks | {MODEL: others})
        for name, version in versions.monitors.items():
            if len(own := frame.take(masks[name])):
                version.separation.latest = int(own.times[-1])
                version.add_rows(_bare(own))
            version.close_rows(self._step(frame.times[-1]))

    def _begin_window(self, time: int) -> None:
        versions, settings = self._versions, self._settings
        if (gone := self._turn(versions.stored.value.rows, time)) is None:
            return
        kept_for = max(settings.history, settings.outcome_horizon + settings.window)
        for version in list(versions):
            separation = version.separation
            if separation.version in gone or version.monitor.drift.inputs:
                versions.end_notice(separation, self._step(time) + settings.lateness)
            # A backtest reports on every version, and its labels may be far behind its rows.
            is_over = not separation.declared and time > separation.latest + kept_for
            if is_over and not self._model.context.backtest:
                versions.end(separation, self._step(time))


class PairLane(_Lane):
    of_labels = True

    def add(self, pairs: PairFrame) -> None:
        if not self._versions.state.separations:
            self._model.performance.add(pairs)
            return
        for part in runs(pairs.times // self._settings.window):
            self._add_within_window(pairs.take(part))

    def close(self, time: int) -> None:
        for version in self._versions.monitors.values():
            version.close_pairs(time)
        self._model.performance.close(time)
        if self._versions.monitors:
            self._alerts.catch_up(time + self._settings.lateness)

    def finish(self) -> None:
        for version in self._versions:
            version.monitor.context.alerts.muted = True
            version.monitor.performance.finish()
        self._model.performance.finish()
        self._alerts.catch_up()

    def _add_within_window(self, pairs: PairFrame) -> None:
        versions, first, last = self._versions, int(pairs.times[0]), self._step(pairs.times[-1])
        self.close(self._step(first))
        apart = versions.covers(pairs.version, pairs.predicted)
        masks = {
            name: own.separation.covers(pairs.version, pairs.predicted)
            for name, own in versions.monitors.items()
        }
        if masks:
            self._turn(versions.stored.value.pairs, first)
            self._count(versions.stored.value.pairs, pairs.times, masks | {MODEL: ~apart})
        for name, version in versions.monitors.items():
            if masks[name].any():
                version.add_pairs(pairs.take(masks[name]))
            version.close_pairs(last)
        self._model.performance.add(PairFrame(pairs.times, pairs.columns | {APART: apart}))
        self.close(last)


def _bare(frame: RowFrame) -> RowFrame:
    if FOR_VERSIONS.isdisjoint(frame.columns):
        return frame
    return RowFrame(
        frame.times, {name: each for name, each in frame.columns.items() if name not in FOR_VERSIONS}
    )
