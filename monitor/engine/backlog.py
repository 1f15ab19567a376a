"""A model's events from their arrival until the model has committed them.

Usually the model takes them at once, and they are never written. If it is busy when the engine commits, they
are stored in its place, so that the offsets can move on for the other models.
"""

import struct
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from detectors import codec
from detectors.column import Array
from monitor.common.values import Side
from monitor.engine.arrival import Arrival
from monitor.events.batch import Events, Reject
from monitor.reference.features import FeatureTable
from monitor.state.store import Space, StateError

MAX_BYTES = 1 << 30
_INDEX = b"index"
_key = struct.Struct(">Q").pack


class _StoredArrival(msgspec.Struct):
    side: Side
    partitions: Array
    rejects: list[Reject]
    events: Events | None = None
    """Without their features, which are in the next two."""
    watched: dict[str, Array] = {}
    unwatched: dict[str, Array] = {}


class _Item(msgspec.Struct):
    serial: int
    events: int
    size: int = 0
    """In bytes, once it is stored."""


class Backlog:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._items = space.load(_INDEX, list[_Item]) or []
        self._stored_index = bool(self._items)
        self._unsaved: dict[int, Arrival] = {}
        self._taken = 0

    @property
    def waiting(self) -> bool:
        return self._taken < len(self._items)

    @property
    def is_full(self) -> bool:
        return self.waiting and sum(item.size for item in self._items) >= MAX_BYTES

    def add(self, arrival: Arrival) -> None:
        serial = self._items[-1].serial + 1 if self._items else 0
        self._items.append(_Item(serial, len(arrival)))
        self._unsaved[serial] = arrival

    def take(self) -> Arrival:
        """The next one. It stays until `drop_taken`."""
        serial = self._items[self._taken].serial
        self._taken += 1
        if serial in self._unsaved:
            return self._unsaved[serial]
        if (stored := self._space.load(_key(serial), _StoredArrival)) is None:
            raise StateError(f"the state in {self._space.store.path} is damaged: waiting events are missing")
        return _restored(stored)

    def take_all(self) -> Iterator[Arrival]:
        while self.waiting:
            yield self.take()

    def drop_taken(self) -> None:
        self._drop(self._taken)

    def clear(self) -> int:
        """Returns how many events it held, taken or not."""
        events = sum(item.events for item in self._items)
        self._drop(len(self._items))
        return events

    def save(self) -> None:
        for item in self._items if self._unsaved else ():
            if arrival := self._unsaved.pop(item.serial, None):
                data = codec.encode(_storable(arrival))
                self._space.store.put(self._space.prefix + _key(item.serial), data)
                item.size = len(data)
        if self._items:
            self._space.save(_INDEX, self._items)
        elif self._stored_index:
            self._space.delete(_INDEX)
        self._stored_index = bool(self._items)

    def _drop(self, count: int) -> None:
        for item in self._items[:count]:
            if self._unsaved.pop(item.serial, None) is None:
                self._space.delete(_key(item.serial))
        del self._items[:count]
        self._taken = 0


def _storable(arrival: Arrival) -> _StoredArrival:
    # A reject's detail may quote the message.
    rejects = [replace(reject, detail="") for reject in arrival.rejects]
    stored = _StoredArrival(arrival.side, arrival.partitions, rejects)
    if (events := arrival.events) is not None:
        stored.events = replace(events, features=[])
        if isinstance(events.features, FeatureTable):
            table = events.features.without_unwatched_values()
            stored.watched, stored.unwatched = table.watched, table.unwatched
    return stored


def _restored(stored: _StoredArrival) -> Arrival:
    if (events := stored.events) is not None:
        events.features = FeatureTable(len(events), stored.watched, stored.unwatched)
    return Arrival(stored.side, events, stored.partitions, stored.rejects)
