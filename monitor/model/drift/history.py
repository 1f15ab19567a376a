"""Closed windows: their summaries and row samples, and one small point each for the page."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache

import msgspec
import numpy as np

from detectors.column import Array
from detectors.drift.summary import Summary
from monitor.common.units import SECOND
from monitor.model.context import MAX_POINTS, Context
from monitor.reference.data import Rows
from monitor.reference.rows import RowFrame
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

    def main_version(self) -> str | None:
        """The model version of most of the window's predictions."""
        if self.sample is None or "version" not in self.sample.columns:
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
        self._stored_points = TimeTable(space.child("points"), _StoredPoint)
        self._points = {
            start: _point(start, self._stored_points[start]) for start in self._stored_points.between()
        }

    def add(self, window: Window, scores: Mapping[str, Mapping[str, float]]) -> None:
        settings = self._context.settings
        self.windows[window.start] = window
        psi = np.array([column.get("psi", np.nan) for column in scores.values()], np.float32)
        self._stored_points[window.start] = stored = _StoredPoint(window.count, tuple(scores), psi)
        self._points[window.start] = _point(window.start, stored)

        oldest = window.start - max(settings.history, settings.learn_for)
        self.windows.drop_before(oldest)
        while len(self._points) > MAX_POINTS or (
            not self._context.backtest and next(iter(self._points)) < oldest
        ):
            del self._points[next(iter(self._points))]
        self._stored_points.drop_before(next(iter(self._points)))

    def rows(self, start: int, end: int) -> Rows:
        """The samples of the windows that begin in a period, weighted to stand for all their predictions."""
        windows = [self.windows[key] for key in self.windows.between(start, end)]
        samples = [(window.sample, window.count) for window in windows if window.sample is not None]
        if not samples:
            return Rows({}, {})
        frame = RowFrame.concat([sample for sample, _ in samples])
        weights = np.concatenate([np.full(len(sample), count / len(sample)) for sample, count in samples])
        # Which empty columns a sample has, and in what order, depends on batching.
        features, outputs = (
            {name: column for name, column in sorted(part.items()) if _has_values(column)}
            for part in (frame.features, frame.outputs)
        )
        return Rows(features, outputs, frame.times, None if (weights == 1).all() else weights, frame.key)

    def points(self) -> tuple[DriftPoint, ...]:
        return tuple(self._points.values())

    def save(self) -> None:
        self.windows.save()
        self._stored_points.save()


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


def _point(start: int, stored: _StoredPoint) -> DriftPoint:
    return DriftPoint(start / SECOND, stored.count, _Scores(stored.columns, stored.psi))


def _has_values(column: Array) -> bool:
    return any(value is not None and value == value for value in column.tolist())
