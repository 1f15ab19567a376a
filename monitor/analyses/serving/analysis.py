"""Figures of the responses themselves, for each window and for the rolling one."""

from collections.abc import Mapping
from typing import Any

import msgspec

from detectors.column import Array
from detectors.performance.ratios import defined, ratio
from detectors.serving import Served
from monitor.analyses.serving.steps import gap_steps, served_steps
from monitor.common.units import BEFORE_TIME, END_OF_TIME, SECOND
from monitor.events.batch import Events
from monitor.events.serving import ServingMeasures, read_serving
from monitor.model.analysis import (
    Analysis,
    ArrivalHooks,
    RowHooks,
    WindowRows,
)
from monitor.model.drift.history import Window
from monitor.model.period import Period
from monitor.model.view import ModelView
from monitor.state.rollups import SummaryTable
from monitor.state.store import Space
from monitor.state.stored import Stored
from monitor.state.table import TimeTable
from sinks.analyses.serving import TIMINGS, ServingView
from sinks.figures import Section

_STATE, _MEMORY = b"state", b"memory"


class ServingState(msgspec.Struct):
    closed: int = BEFORE_TIME
    first: int | None = None
    """The start of the first step, before which there is no time to count throughput over."""
    last: int = BEFORE_TIME
    """The end of the last step with rows."""


class ServingAnalysis(Analysis, ArrivalHooks, RowHooks):
    def __init__(self, model: ModelView, space: Space) -> None:
        super().__init__(model, space)
        self._serving = model.settings.serving
        self._task = model.task
        self._state = Stored(space, _STATE, ServingState, ServingState)
        self._memory = Stored(space, _MEMORY, self._task.traffic_memory, self._task.traffic_memory)
        self._steps = TimeTable(space.child("steps"), Served)
        self._windows = SummaryTable(space.child("history"), Served, self.settings.window, Served.merge)
        self._reading: ServingMeasures | None = None
        self._view: ServingView | None = None

    def output_columns(self, events: Events) -> Mapping[str, Array]:
        columns = self._task.traffic_columns(events.ids, events.times, events.fields, self._memory.value)
        if self._serving:
            self._reading = read_serving(events.fields, self._serving)
            columns |= self._reading.columns
        return columns

    def on_predictions(self, events: Events, kept: Array, late: Array) -> None:
        """Single gaps fit in no column, so they go to their steps at once."""
        reading, self._reading = self._reading, None
        if reading is None:
            return
        for name, invalid in reading.invalid.items():
            if count := int((invalid & kept).sum()):
                self.model.count_invalid(name, count)
        for start, gaps in gap_steps(reading, events.times, kept & ~late, self.settings.step):
            self._merge(start, gaps)

    def on_rows(self, rows: WindowRows) -> None:
        for start, served in served_steps(rows, self._task, self._serving):
            self.add_step(start, served)

    def add_step(self, start: int, served: Served) -> None:
        self._merge(start, served)
        state = self._state.value
        state.first = start if state.first is None else state.first
        state.last = start + self.settings.step

    def on_rows_closed(self, time: int) -> None:
        self._state.value.closed, self._view = time, None

    def on_window_closed(self, window: Window, scores: Mapping[str, Mapping[str, float]]) -> None:
        state, served = self._state.value, self._between(window.start, window.end)
        end = window.end if state.closed >= window.end else state.last
        figures = self._figures(served, window.start, end)
        self.model.reporter.emit_window("serving", window.start, window.end, count=served.count, **figures)
        self._windows.append(window.start, served)

    def figures(self, period: Period) -> Section | None:
        state, start = self._state.peek, period.open_window
        so_far = None if start is None else self._between(start, start + self.settings.window)
        if not (served := self._windows.merged(period.start, period.end, so_far)) or not served.count:
            return None
        figures = self._figures(served, period.start, min(period.end, max(state.closed, state.last)))
        return Section(ServingView(served.count, **figures), served.count)

    def totals(self) -> Mapping[str, Any]:
        state, served = self._state.peek, self._windows.merged(BEFORE_TIME, END_OF_TIME) or Served()
        figures = self._figures(served, BEFORE_TIME, max(state.closed, state.last))
        return {name: own for name, own in figures.items() if own}

    def save(self) -> None:
        if self._state.changed:
            self._steps.drop_before(self._state.value.closed - self.settings.window)
            self._state.save()
        self._memory.save()
        self._steps.save()
        self._windows.drop_before(self.model.kept_from)
        self._windows.save()

    def view(self) -> ServingView | None:
        end, first = self._state.peek.closed, self._state.peek.first
        if self._view is None and first is not None and first < end:
            start = end - self.settings.window
            served = self._between(start, end)
            self._view = ServingView(served.count, **self._figures(served, start, end))
        return self._view

    def _merge(self, start: int, served: Served) -> None:
        before = self._steps.get(start)
        self._steps[start] = served if before is None else Served.merge([before, served])

    def _between(self, start: int, end: int) -> Served:
        return Served.merge([self._steps[key] for key in self._steps.between(start, end)])

    def _figures(self, served: Served, start: int, end: int) -> dict[str, dict[str, float]]:
        first = end if self._state.peek.first is None else self._state.peek.first
        seconds = (end - max(start, first)) / SECOND
        return {
            "serving": _serving_figures(served, seconds) if self._serving else {},
            "outputs": defined({name: served.mean(name) for name in self._task.averaged_columns}),
        }


def _serving_figures(served: Served, seconds: float) -> dict[str, float]:
    figures: dict[str, float | None] = {}
    for name in TIMINGS:
        figures |= {f"{name}_p{each}": value for each, value in served.percentiles(name).items()}
        figures[f"{name}_mean"] = served.mean(name)
    figures |= {"requests_per_second": ratio(served.count, seconds), "error_share": served.mean("error")}
    for name in ("input_tokens", "output_tokens"):
        if (total := served.total(name)) is not None:
            figures |= {
                name: total,
                f"{name}_mean": served.mean(name),
                f"{name}_per_second": ratio(total, seconds),
            }
    figures |= {
        "output_speed_mean": served.mean("output_speed"),
        "cost": served.total("cost"),
        "cost_per_1k_tokens": ratio(
            1000 * (served.total("priced_cost") or 0), served.total("priced_tokens") or 0
        ),
    }
    return defined(figures)
