"""Matches KServe requests with their responses, in state that is committed with the offsets.

A request or a response is one half of a pair, and waits for the other half.
"""

from typing import Any, NamedTuple, TypeVar

import msgspec

from monitor.common.units import MINUTE, SECOND
from monitor.state.store import Space

T = TypeVar("T")
PAIRING_TIMEOUT = 10 * MINUTE
MAX_REMEMBERED = 1_000_000
# A partition that is silent for this long, while others deliver, no longer holds expiry back.
_IDLE_AFTER = MINUTE
_LONGEST_PAUSE = 10 * SECOND
_NOT_YET_SEEN = -1
_QUEUE = b"queue"


class Half(msgspec.Struct):
    is_request: bool
    attributes: dict[str, Any]
    body: Any


class _Entry(msgspec.Struct):
    group: int
    half: Half | None
    """None once paired. The entry stays, to tell a redelivered half from one that was never paired."""
    was_paired: bool


class _Group(msgspec.Struct):
    """The keys first seen in one batch, which expire together."""

    latest_time: int
    keys: list[bytes]


class _Queue(msgspec.Struct):
    oldest: int = 0
    newest: int = 0
    size: int = 0


class _PartitionClock(NamedTuple):
    """How far one partition has got in record time."""

    confirmed: int
    """The earlier of the last two batches' times."""
    latest: int
    seen: int
    """The value of `_time_reading` when the partition last delivered a record."""


class _Memory(dict[bytes, Any]):
    """Stands in for a `Space` where nothing is kept."""

    def load(self, key: bytes, kind: type[T]) -> T | None:
        return self.get(key)

    def save(self, key: bytes, value: Any) -> None:
        self[key] = value

    def delete(self, key: bytes) -> None:
        self.pop(key, None)


class Pairing:
    def __init__(self, space: Space | None) -> None:
        self._space = _Memory() if space is None else space.child("pairs")
        self._queue = self._space.load(_QUEUE, _Queue) or _Queue()
        self._arrivals = _Group(0, [])
        self._last_call: int | None = None
        self._time_reading = 0
        self._clocks = {_NOT_YET_SEEN: _PartitionClock(0, 0, 0)}

    def offer(self, key: bytes, half: Half, time: int) -> Half | None:
        """The other half, if it was waiting. Otherwise this one waits."""
        entry = self._space.load(b"e" + key, _Entry)
        if entry and entry.half:
            if entry.half.is_request == half.is_request:
                return None
            self._space.save(b"e" + key, _Entry(entry.group, None, was_paired=True))
            return entry.half
        self._space.save(b"e" + key, _Entry(self._queue.newest, half, was_paired=entry is not None))
        self._arrivals.keys.append(key)
        self._arrivals.latest_time = max(self._arrivals.latest_time, time)
        return None

    def expire(self, latest_times: dict[int, int], now: int) -> list[Half]:
        """End a batch, given the latest record time of its partitions. Returns the halves that expired."""
        queue = self._queue
        if self._arrivals.keys:
            self._space.save(_group_key(queue.newest), self._arrivals)
            queue.newest += 1
            queue.size += len(self._arrivals.keys)
            self._arrivals = _Group(0, [])
        cutoff = self._slowest_clock(latest_times, now) - PAIRING_TIMEOUT
        expired = []
        while group := self._space.load(_group_key(queue.oldest), _Group):
            if group.latest_time >= cutoff and queue.size <= MAX_REMEMBERED:
                break
            for key in group.keys:
                entry = self._space.load(b"e" + key, _Entry)
                if entry and entry.group == queue.oldest:
                    self._space.delete(b"e" + key)
                    if entry.half and not entry.was_paired:
                        expired.append(entry.half)
            self._space.delete(_group_key(queue.oldest))
            queue.oldest += 1
            queue.size -= len(group.keys)
        self._space.save(_QUEUE, queue)
        return expired

    def _slowest_clock(self, latest_times: dict[int, int], now: int) -> int:
        """In a backlog, partitions are hours apart, and the other half may be in the one that is behind."""
        if not latest_times:
            return 0
        # A long gap between batches is an outage of all partitions, so it does not count towards idleness.
        pause = 0 if self._last_call is None else now - self._last_call
        self._time_reading += min(max(pause, 0), _LONGEST_PAUSE)
        self._last_call = now
        for partition, time in latest_times.items():
            # Two batches must agree, so that one wrong timestamp expires nothing.
            previous = self._clocks.get(partition, _PartitionClock(0, 0, 0)).latest
            self._clocks[partition] = _PartitionClock(min(previous, time), time, self._time_reading)
        clocks = self._clocks.values()
        return min(clock.confirmed for clock in clocks if self._time_reading - clock.seen < _IDLE_AFTER)


def _group_key(number: int) -> bytes:
    return b"g" + number.to_bytes(8)
