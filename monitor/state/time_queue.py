"""Rows that wait on disk until event time reaches them."""

import heapq
import struct
from collections.abc import Sequence
from typing import Generic, TypeVar

import msgspec
import numpy as np

from monitor.state.frame import Frame
from monitor.state.store import Space, StateError
from monitor.state.stored import Stored

# These bound the memory and the time that one release takes, in values (rows times columns).
_RELEASE_VALUES = 1_000_000
_TIED_VALUES = 4 * _RELEASE_VALUES
_CHUNK_VALUES = _RELEASE_VALUES // 4
F = TypeVar("F", bound=Frame)
_INDEX = b"index"
_key = struct.Struct(">Q").pack


class _Index(msgspec.Struct):
    chunks: list[tuple[int, int]] = []
    """A heap of each chunk's earliest time and serial number."""
    serial: int = 0


class TimeQueue(Generic[F]):
    """Gives rows back in order of time, however they came in. Rows of equal time come in any order."""

    def __init__(self, space: Space, kind: type[F]) -> None:
        self._kind = kind
        self._space = space
        self._index = Stored(space, _INDEX, _Index, _Index)
        self._fresh: list[F] = []
        self._fresh_from: int | None = None
        self._unsaved: dict[int, F] = {}

    def push(self, frame: F) -> None:
        if len(frame):
            self._fresh.append(frame)
            self._fresh_from = _least(self._fresh_from, int(frame.times.min()))

    def earliest(self) -> int | None:
        chunks = self._index.peek.chunks
        return _least(self._fresh_from, chunks[0][0]) if chunks else self._fresh_from

    def release(self, until: int) -> F | None:
        """The next rows before `until`, a bounded number of them; None when there are no more."""
        earliest = self.earliest()
        if earliest is None or earliest >= until:
            return None
        if _values(self._fresh) > _RELEASE_VALUES // 2:
            self._seal()
        # Fresh rows are sorted only here, together with the rest, since each sort copies every column.
        taken, self._fresh, self._fresh_from = self._fresh, [], None
        heap, values = self._index.value.chunks, _values(taken)
        while heap and heap[0][0] < until:
            if values >= (_TIED_VALUES if heap[0][0] == earliest else _RELEASE_VALUES):
                break
            _, serial = heapq.heappop(heap)
            taken.append(chunk := self._remove(serial))
            values += _values([chunk])
        bound = max(min(until, heap[0][0]) if heap else until, earliest + 1)
        rows = self._kind.concat(taken).in_time_order()
        cut = int(np.searchsorted(rows.times, bound))
        self._add(rows.take(slice(cut, None)))
        return rows.take(slice(cut))

    def save(self) -> None:
        self._seal()
        for serial, chunk in self._unsaved.items():
            self._space.save(_key(serial), chunk)
        self._unsaved.clear()
        self._index.save()

    def _seal(self) -> None:
        if self._fresh:
            self._add(self._kind.concat(self._fresh).in_time_order())
            self._fresh, self._fresh_from = [], None

    def _add(self, rows: F) -> None:
        size = max(1, _CHUNK_VALUES // max(1, len(rows.columns)))
        for start in range(0, len(rows), size):
            self._index.value.serial += 1
            self._unsaved[self._index.value.serial] = rows.take(slice(start, start + size))
            heapq.heappush(self._index.value.chunks, (int(rows.times[start]), self._index.value.serial))

    def _remove(self, serial: int) -> F:
        chunk = self._unsaved.pop(serial, None)
        if chunk is None:
            chunk = self._space.load(_key(serial), self._kind)
            self._space.delete(_key(serial))
        if chunk is None:
            raise StateError(f"the state in {self._space.store.path} is damaged: queued rows are missing")
        return chunk


def _values(frames: Sequence[Frame]) -> int:
    return sum(len(frame) * len(frame.columns) for frame in frames)


def _least(time: int | None, other: int) -> int:
    return other if time is None else min(time, other)
