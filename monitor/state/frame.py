"""Rows as named columns of equal length, in a form that can be cut, joined and stored."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, Generic, Self, TypeVar

import msgspec
import numpy as np

from detectors.column import Array


class Frame(msgspec.Struct):
    """Every frame has `times`. A column is a typed array, or an object array of plain values."""

    times: Array
    columns: dict[str, Array]

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def take(self, rows: slice | Array) -> Self:
        return type(self)(self.times[rows], {name: column[rows] for name, column in self.columns.items()})

    def in_time_order(self) -> Self:
        if (self.times[1:] >= self.times[:-1]).all():
            return self
        return self.take(np.argsort(self.times, kind="stable"))

    @classmethod
    def concat(cls, frames: Sequence[Self]) -> Self:
        """A column that some frames lack is NaN in their rows."""
        if len(frames) == 1:
            return frames[0]
        tables = [frame.columns for frame in frames]
        names = dict.fromkeys(chain.from_iterable(tables))
        if any(len(table) < len(names) for table in tables):
            tables = [{name: frame.column_or_missing(name) for name in names} for frame in frames]
        return cls(
            np.concatenate([frame.times for frame in frames]),
            {name: np.concatenate([table[name] for table in tables]) for name in names},
        )

    def column_or_missing(self, name: str) -> Array:
        column = self.columns.get(name)
        return np.full(len(self), np.nan) if column is None else column


F = TypeVar("F", bound=Frame)


class Gathered(Generic[F]):
    """Stretches of frames, which are cut out and joined only when they are needed. Most hold a few rows."""

    def __init__(self) -> None:
        self._parts: list[tuple[F, list[int]]] = []
        """Each frame, with the starts and stops of its stretches in turn."""

    def __bool__(self) -> bool:
        return bool(self._parts)

    def add(self, frame: F, rows: slice | None = None) -> None:
        start, stop = (0, len(frame)) if rows is None else (rows.start, rows.stop)
        if not self._parts or self._parts[-1][0] is not frame:
            self._parts.append((frame, [start, stop]))
        elif (edges := self._parts[-1][1])[-1] == start:
            edges[-1] = stop
        else:
            edges += start, stop

    def joined(self) -> F:
        frames = [frame.take(_rows_within(edges)) for frame, edges in self._parts]
        return frames[0].concat(frames)


def _rows_within(edges: list[int]) -> slice | Array:
    if len(edges) == 2:
        return slice(*edges)
    starts, stops = np.array(edges).reshape(-1, 2).T
    ends = (stops - starts).cumsum()
    rows: Array = np.arange(ends[-1]) + (stops - ends).repeat(stops - starts)
    return rows


class FrameColumn:
    """Declares a column as an attribute of a kind of frame, so that a type checker knows its name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, frame: Frame, owner: type) -> Array:
        return self if frame is None else frame.columns[self._name]


def boxed(values: Sequence[Any]) -> Array:
    """An object array with one item for each value, even where the values are lists."""
    return np.fromiter(values, object, len(values))


def totals_by(keys: Array, weights: Array | None = None) -> dict[int, int]:
    """For each distinct key, how many rows have it, or the sum of their weights."""
    distinct, places = np.unique(keys, return_inverse=True)
    return dict(zip(distinct.tolist(), np.bincount(places, weights).astype(np.int64).tolist(), strict=True))


def runs(*keys: Array) -> Iterator[slice]:
    """The stretches over which no key changes."""
    if len(keys[0]):
        changes = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
        edges = [0, *(np.flatnonzero(changes) + 1).tolist(), len(keys[0])]
        yield from (slice(start, stop) for start, stop in pairwise(edges))
