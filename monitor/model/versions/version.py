"""One version that has a reference of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from xxhash import xxh3_128_hexdigest

from monitor.common.values import fold_name
from monitor.config.model import ModelSettings
from monitor.config.versions import VersionSettings
from monitor.model.pairs import PairFrame
from monitor.model.performance.apart import CHANCE
from monitor.model.performance.tracker import matches_by_cohort
from monitor.model.versions import provisional
from monitor.model.versions.state import Separation
from monitor.reference.features import is_present
from monitor.reference.rows import FEATURE, UNWATCHED, RowFrame
from sinks.results import Result

if TYPE_CHECKING:
    from monitor.model.monitor import ModelMonitor


class Version:
    """Its monitor has no join and no queues: it is given the rows and pairs that its model releases."""

    def __init__(self, separation: Separation, monitor: ModelMonitor, model: ModelMonitor) -> None:
        self.separation = separation
        self.monitor = monitor
        self._model = model
        if isinstance(borrowed := monitor.analyses.running.get(provisional.NAME), provisional.Provisional):
            monitor.drift.breaks.is_confirmed = borrowed.confirms

    @property
    def features(self) -> list[str]:
        """Those whose values it needs, as far as they are known."""
        inputs = self.monitor.drift.inputs
        return (
            inputs.features
            if inputs
            else list(self.separation.features or self.monitor.settings.features or ())
        )

    @property
    def learns_its_features(self) -> bool:
        return self.monitor.drift.inputs is None and self.separation.features is None and not self.features

    def add_rows(self, rows: RowFrame) -> None:
        monitor = self._follow_model()
        monitor.drift.add(self._without_other_values(rows))
        counts = monitor.state.counts
        for column, count in counts.invalid_values.items():
            self._model.state.counts.count_invalid(column, count)
        counts.invalid_values.clear()

    def count_predictions(self, predictions: PairFrame) -> None:
        self.monitor.state.counts.predictions += len(predictions)
        if self.monitor.settings.has_outcomes:
            self.monitor.performance.count_predictions(predictions)
            if CHANCE in predictions.columns:
                self.monitor.performance.count_chances(predictions.times, predictions[CHANCE])

    def add_pairs(self, pairs: PairFrame) -> None:
        monitor = self._follow_model()
        matches = matches_by_cohort(pairs, monitor.settings.window)
        monitor.state.counts.matched += sum(matches.values())
        monitor.performance.count_matches(matches)
        monitor.performance.add(pairs)

    def close_rows(self, time: int) -> None:
        self._follow_model().drift.close(time)

    def close_pairs(self, time: int) -> None:
        self._follow_model().performance.close(time)

    def _follow_model(self) -> ModelMonitor:
        monitor, model = self.monitor, self._model
        monitor.state.closed, monitor.state.join.settled = model.state.closed, model.state.join.settled
        monitor.context.alerts.muted = model.context.alerts.muted
        return monitor

    def _without_other_values(self, rows: RowFrame) -> RowFrame:
        """Which other fields still have their values depends on batching, so none may be learned from."""
        if self.monitor.drift.inputs or self.separation.features is None:
            return rows
        own = set(map(fold_name, [*self.separation.features, *self.monitor.settings.extra_features()]))
        columns = dict(rows.columns)
        for name in [name for name in rows.features if fold_name(name) not in own]:
            valued = is_present(columns.pop(FEATURE + name))
            columns[UNWATCHED + name] = np.where(valued, 0.5, rows.column_or_missing(UNWATCHED + name))
        return RowFrame(rows.times, columns)


def settings_of(separation: Separation, model: ModelSettings) -> ModelSettings:
    if separation.declared:
        return model.versions[separation.version].applied_to(model)
    lacking = set(map(fold_name, separation.lacking))
    features = model.features and {
        name: kind for name, kind in model.features.items() if fold_name(name) not in lacking
    }
    return VersionSettings().applied_to(model).model_copy(update={"features": features})


def results_of(version: str, sink: Callable[[Result], None]) -> Callable[[Result], None]:
    """A version's lines get kinds of their own, since readers expect one `drift` line for each window."""

    def emit(result: Result) -> None:
        # Its alerts are reported by the model.
        if result["kind"] != "alert":
            stable_id = xxh3_128_hexdigest(repr((version, result["id"])).encode())
            about = {"kind": f"version_{result['kind']}", "model": result["model"], "version": version}
            sink(
                about | {key: value for key, value in result.items() if key not in about} | {"id": stable_id}
            )

    return emit
