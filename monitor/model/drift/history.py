"""Closed windows: their summaries and row samples, and one small point each for the page."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

import msgspec
import numpy as np

from detectors.column import Array
from detectors.drift.extremes import Extremes
from detectors.drift.grid import Grid
from detectors.drift.summary import Summary
from monitor.common.units import BEFORE_TIME, END_OF_TIME, SECOND
from monitor.config.model import ModelSettings
from monitor.model.context import MAX_POINTS, Context
from monitor.model.drift.totals import GridPart, RowTotals
from monitor.reference.data import Rows
from monitor.reference.rows import RowFrame
from monitor.state.rollups import Rollups
from monitor.state.store import Space
from monitor.state.table import TimeTable
from sinks.snapshot import DriftPoint


class Window(msgspec.Struct):
    start: int
    end: int
    sample_size: int
    count: int = 0
    sample: RowFrame | None = None
    reference: int | None = None
    """The version of the reference on whose grid `summary` lies."""
    summary: Summary | None = None
    extremes: Extremes | None = None
    """Of the same rows as `summary`."""
    apart: int = 0
    """The predictions of versions with references of their own. They are in neither `count` nor `sample`."""

    def totals(self) -> RowTotals:
        if self.reference is None or self.summary is None or not self.summary.count:
            return RowTotals(self.count + self.apart, apart=self.apart)
        part = GridPart(self.summary, self.extremes, self.start)
        return RowTotals(self.count + self.apart, {self.reference: part}, apart=self.apart)

    def main_version(self) -> str | None:
        """The model version of most of the window's predictions."""
        if not self.sample or "version" not in self.sample.columns:
            return None
        [(version, rows)] = Counter(self.sample.version.tolist()).most_common(1)
        return version if isinstance(version, str) and version and 2 * rows > len(self.sample) else None


class _StoredPoint(msgspec.Struct):
    count: int
    columns: tuple[str, ...]
    psi: Array


class History:
    def __init__(self, space: Space, context: Context) -> None:
        self._context = context
        self.windows = TimeTable(space.child("windows"), Window)
        self._awaited = TimeTable(space.child("awaited"), Window)
        """Windows that have left the history while their outcomes were still on the way, as in a backlog."""
        self.pairs_closed: Callable[[], int] = lambda: END_OF_TIME
        self._stored_points = TimeTable(space.child("points"), _StoredPoint)
        self._points = {
            start: _point(start, self._stored_points[start]) for start in self._stored_points.between()
        }
        self.grid: tuple[int, Grid] | None = None
        """That of the reference in use, with its version."""
        about = (RowTotals, context.settings.window, RowTotals.merge, self.windows.between)
        self.totals = Rollups(space.child("totals"), *about, lambda key: self.windows.read(key).totals())
        self.coarse_totals = Rollups(space.child("coarse_totals"), *about, self._coarse_totals)
        """For timelines, which read every block of a period: enough for PSI, at a hundredth of the size."""
        self.kept_from = BEFORE_TIME
        """Earlier windows are dropped. A backtest keeps them all."""
        self.closed = (
            self.windows.between()[-1] + context.settings.window if len(self.windows) else BEFORE_TIME
        )
        """The end of the newest window."""
        self.before_dropping: Callable[[], None] = lambda: None
        """Called with each new window, while the oldest is still there."""
        if len(self.windows) and not context.backtest:
            self.kept_from = self._oldest(self.windows.between()[-1])

    def add(self, window: Window, scores: Mapping[str, Mapping[str, float]]) -> None:
        self.totals.seal(window.start)
        self.coarse_totals.seal(window.start)
        self.windows[window.start] = window
        psi = np.array([column.get("psi", np.nan) for column in scores.values()], np.float32)
        self._stored_points[window.start] = stored = _StoredPoint(
            window.count + window.apart, tuple(scores), psi
        )
        self._points[window.start] = _point(window.start, stored)
        self.closed = window.end
        self.before_dropping()

        if not self._context.backtest:
            self.kept_from = self._oldest(window.start)
            for start in self.windows.between(self._awaited_from(), self.kept_from):
                self._awaited[start] = self.windows.read(start)
            for part in (self.windows, self.totals, self.coarse_totals):
                part.drop_before(self.kept_from)
        while len(self._points) > MAX_POINTS or next(iter(self._points)) < self.kept_from:
            del self._points[next(iter(self._points))]
        self._stored_points.drop_before(next(iter(self._points)))

    def recent_window(self, start: int) -> Window | None:
        """For either lane, whichever is ahead, as far back as `recent_span` from where that lane is."""
        return self.windows.get(start) or self._awaited.get(start)

    def rows(self, start: int, end: int) -> Rows:
        """The samples of the windows that begin in a period, weighted to stand for all their predictions.

        They are for a baseline, so windows that touch an excluded period are left out.
        """
        windows = [self.windows[key] for key in self.windows.between(start, end)]
        windows = [
            window for window in windows if not self._context.alerts.is_excluded(window.start, window.end)
        ]
        samples = [(window.sample, window.count) for window in windows if window.sample]
        if not samples:
            return Rows({}, {})
        frame = RowFrame.concat([sample for sample, _ in samples])
        weights = np.concatenate([np.full(len(sample), count / len(sample)) for sample, count in samples])
        # Which empty columns a sample has, and in what order, depends on batching.
        features, outputs = (
            {name: column for name, column in sorted(part.items()) if _has_values(column)}
            for part in (frame.features, frame.outputs)
        )
        sampling = None if (weights == 1).all() else weights
        return Rows(features, outputs, frame.times, sampling, frame.key, frame.event_weights)

    def points(self) -> tuple[DriftPoint, ...]:
        return tuple(self._points.values())

    def save(self) -> None:
        self._awaited.drop_before(self._awaited_from())
        for part in (self.windows, self._awaited, self._stored_points, self.totals, self.coarse_totals):
            part.save()

    def _awaited_from(self) -> int:
        return self.pairs_closed() - recent_span(self._context.settings)

    def _oldest(self, newest: int) -> int:
        settings = self._context.settings
        return newest - max(settings.history, settings.learn_for) // settings.window * settings.window

    def _coarse_totals(self, start: int) -> RowTotals:
        totals = self.windows.read(start).totals()
        if self.grid and (part := totals.parts.get(self.grid[0])):
            part.summary = self.grid[1].coarse(part.summary)
            part.extremes = part.extremes and Extremes(part.extremes.lows, part.extremes.highs)
        return totals


class _Scores(Mapping[str, float]):
    """A tenth the size of a dict, since a fleet holds tens of thousands."""

    __slots__ = ("_places", "_values")

    def __init__(self, columns: tuple[str, ...], values: Array) -> None:
        self._places = _places(columns)
        self._values = values

    def __getitem__(self, column: str) -> float:
        value = float(self._values[self._places[column]])
        if math.isnan(value):
            raise KeyError(column)
        return value

    def __iter__(self) -> Iterator[str]:
        return (
            column
            for column, value in zip(self._places, self._values.tolist(), strict=True)
            if value == value
        )

    def __len__(self) -> int:
        return int(np.count_nonzero(~np.isnan(self._values)))


@lru_cache(maxsize=1024)
def _places(columns: tuple[str, ...]) -> dict[str, int]:
    return {column: place for place, column in enumerate(columns)}


def recent_span(settings: ModelSettings) -> int:
    """Half of what is kept, so that nothing has to outlive the history while the lanes are level."""
    return max(settings.history // 2, settings.window)


def _point(start: int, stored: _StoredPoint) -> DriftPoint:
    return DriftPoint(start / SECOND, stored.count, _Scores(stored.columns, stored.psi))


def _has_values(column: Array) -> bool:
    return any(value is not None and value == value for value in column.tolist())
