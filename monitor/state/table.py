"""Stored records keyed by time, with a write-back cache."""

import struct
from bisect import bisect_left, insort
from typing import Generic, TypeVar

import numpy as np

from monitor.state.store import Space, StateError

T = TypeVar("T")
_INDEX = b"index"
_key = struct.Struct(">q").pack


class TimeTable(Generic[T]):
    """A record stays in memory only while it is in use, unless the table is `resident`.

    The keys are stored as a list of their own, since scanning for them would read every record.
    """

    def __init__(self, space: Space, kind: type[T], *, resident: bool = False) -> None:
        self._space = space
        self._kind = kind
        self._resident = resident
        stored = space.load(_INDEX, np.ndarray)
        self._keys: list[int] = [] if stored is None else stored.tolist()
        self._keys_changed = False
        self._cache: dict[int, T] = {}
        self._changed: set[int] = set()
        self._unsaved: set[int] = set()

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, key: int) -> bool:
        place = bisect_left(self._keys, key)
        return place < len(self._keys) and self._keys[place] == key

    def __getitem__(self, key: int) -> T:
        record = self._cache.get(key)
        if record is None:
            record = self._cache[key] = self.read(key)
        return record

    def read(self, key: int) -> T:
        """For going through many records: it is not kept in memory, and so must not be changed."""
        record = self._cache.get(key)
        if record is None:
            record = self._space.load(_key(key), self._kind)
        if record is None:
            raise StateError(f"the state in {self._space.store.path} is damaged: a record is missing")
        return record

    def __setitem__(self, key: int, record: T) -> None:
        """Also call this after changing a record in place."""
        if key not in self._cache and key not in self:
            insort(self._keys, key)
            self._keys_changed = True
            self._unsaved.add(key)
        self._cache[key] = record
        self._changed.add(key)

    def get(self, key: int) -> T | None:
        return self[key] if key in self._cache or key in self else None

    def first_from(self, start: int) -> int | None:
        place = bisect_left(self._keys, start)
        return self._keys[place] if place < len(self._keys) else None

    def between(self, start: int | None = None, stop: int | None = None) -> list[int]:
        """The keys from `start` up to but not including `stop`, in order."""
        low = None if start is None else bisect_left(self._keys, start)
        return self._keys[low : None if stop is None else bisect_left(self._keys, stop)]

    def drop_before(self, stop: int | None) -> None:
        """None drops every record."""
        dropped = self.between(None, stop)
        for key in dropped:
            self._cache.pop(key, None)
            self._changed.discard(key)
            if key in self._unsaved:
                self._unsaved.remove(key)
            else:
                self._space.delete(_key(key))
        del self._keys[: len(dropped)]
        self._keys_changed |= bool(dropped)

    def save(self) -> None:
        for key in self._changed:
            self._space.save(_key(key), self._cache[key])
        if self._keys_changed:
            self._space.save(_INDEX, np.array(self._keys, np.int64))
        if not self._resident:
            self._cache.clear()
        self._changed.clear()
        self._unsaved.clear()
        self._keys_changed = False
