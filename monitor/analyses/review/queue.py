"""The cases that wait for an answer on the page, and those that have had one."""

import struct
from collections.abc import Container
from typing import Any, Literal, TypeAlias

import msgspec

from monitor.common.units import MINUTE
from monitor.config.model import ModelSettings
from monitor.model.arrivals import digests_of
from monitor.state.store import Space

MAX_CASES = 10_000
"""Of the waiting cases, and again of the answered ones."""
MAX_CASE_BYTES = 64 << 10
Reason: TypeAlias = Literal["random", "worst"]
_RESERVED_FOR = 5 * MINUTE
_COUNTS = b"counts"
_time_key = struct.Struct(">q").pack


class QueuedCase(msgspec.Struct):
    id: str
    time: int
    reason: Reason
    content: dict[str, Any]
    cut: list[str] = []
    """The fields that were too long to keep whole."""
    answer: dict[str, Any] = {}
    answered_at: int = 0
    """In event time."""


class QueueCounts(msgspec.Struct):
    answered: int = 0
    dropped: int = 0


class _Cases:
    """The contents stay on disk. Each is stored as a list of one, which is a shape that `forget` knows."""

    def __init__(self, space: Space, window: int) -> None:
        self._space, self._window = space, window
        self._keys: dict[bytes, bytes] = {}
        self.windows: dict[int, dict[bytes, Reason]] = {}
        """By each window's start, the digests of its cases' ids."""
        for key in space.keys():  # noqa: SIM118
            if stored := space.load(key, list[QueuedCase]):
                self._index(stored[0], key)
            else:
                space.delete(key)

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, digest: bytes) -> bool:
        return digest in self._keys

    def get(self, digest: bytes) -> QueuedCase | None:
        stored = self._space.load(self._keys[digest], list[QueuedCase]) if digest in self else None
        return stored[0] if stored else None

    def put(self, case: QueuedCase) -> None:
        key = _time_key(case.time) + _digest(case.id)
        self._space.save(key, [case])
        self._index(case, key)

    def remove(self, digest: bytes) -> None:
        if (key := self._keys.pop(digest, None)) is not None:
            self._space.delete(key)
            start = self._start(int.from_bytes(key[:8], signed=True))
            del self.windows[start][digest]
            if not self.windows[start]:
                del self.windows[start]

    def drop_before(self, start: int) -> int:
        old = [digest for each, digests in self.windows.items() if each < start for digest in digests]
        for digest in old:
            self.remove(digest)
        return len(old)

    def make_room(self, spared: Container[bytes] = ()) -> bool:
        """If there are too many, drops one of the oldest window's."""
        if len(self) <= MAX_CASES:
            return False
        oldest = (digest for start in sorted(self.windows) for digest in reversed(self.windows[start]))
        self.remove(next((each for each in oldest if each not in spared), next(iter(self._keys))))
        return True

    def _index(self, case: QueuedCase, key: bytes) -> None:
        self._keys[key[8:]] = key
        self.windows.setdefault(self._start(case.time), {})[key[8:]] = case.reason

    def _start(self, time: int) -> int:
        return time - time % self._window


class CaseQueue:
    """An id has one case, since one outcome answers all its versions."""

    def __init__(self, space: Space, settings: ModelSettings) -> None:
        self._space = space
        self._lifetime = settings.window + settings.outcome_horizon
        self._waiting = _Cases(space.child("waiting"), settings.window)
        self._answered = _Cases(space.child("answered"), settings.window)
        self._offered: dict[bytes, int] = {}
        """The uptime at which a case was last shown to someone."""
        self.counts = space.load(_COUNTS, QueueCounts) or QueueCounts()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, id: str, time: int, reason: Reason, content: dict[str, Any]) -> None:
        if (digest := _digest(id)) not in self._waiting and digest not in self._answered:
            self._waiting.put(QueuedCase(id, time, reason, *_within_limit(content)))
            self.counts.dropped += self._waiting.make_room(self._offered)

    def offer(self, reason: Reason | None, now: int, uptime: int) -> QueuedCase | None:
        """A case of the oldest window, so that cohorts are completed one by one.

        Within a window, the order is that of a hash, so that those answered first are a fair sample. A case
        that was shown lately goes to the back, which skips it and keeps two people from getting the same one.
        """
        offered = self._offered = {
            digest: time
            for digest, time in self._offered.items()
            if uptime - time < _RESERVED_FOR and digest in self._waiting
        }
        places = (
            (digest in offered, offered.get(digest, start), digest)
            for start, digests in self._waiting.windows.items()
            if start + self._lifetime > now
            for digest, own in digests.items()
            if reason in (None, own)
        )
        if (place := min(places, default=None)) is None:
            return None
        offered[place[2]] = uptime
        return self._waiting.get(place[2])

    def find(self, id: str) -> QueuedCase | None:
        return self._waiting.get(_digest(id)) or self._answered.get(_digest(id))

    def record(self, case: QueuedCase) -> None:
        """Keep a case with its answer, which may correct an earlier one."""
        self.counts.answered += _digest(case.id) in self._waiting
        self._waiting.remove(_digest(case.id))
        self._answered.put(case)
        self._answered.make_room()

    def waits_for(self, ids: list[str | None]) -> list[int]:
        """The places of those that have a waiting case."""
        return [row for row, id in enumerate(ids) if id and _digest(id) in self._waiting] if self else []

    def withdraw(self, id: str) -> None:
        self._waiting.remove(_digest(id))

    def answered(self, skipped: int, most: int) -> list[QueuedCase]:
        """In order of their windows."""
        digests = [each for _, window in sorted(self._answered.windows.items()) for each in sorted(window)]
        return list(filter(None, map(self._answered.get, digests[skipped : skipped + most])))

    def save(self, now: int) -> None:
        """Cases whose horizon has passed by `now`, in event time, are deleted."""
        self.counts.dropped += self._waiting.drop_before(now - self._lifetime + 1)
        self._answered.drop_before(now - self._lifetime + 1)
        self._space.save(_COUNTS, self.counts)


def _digest(id: str) -> bytes:
    return digests_of([id])[0]


def _within_limit(content: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Short fields stay whole, and long ones share the room that is left."""
    encoded = {field: msgspec.json.encode(value) for field, value in content.items()}
    kept, cut, room = dict(content), [], MAX_CASE_BYTES
    for done, field in enumerate(sorted(encoded, key=lambda each: len(encoded[each]))):
        share = room // (len(encoded) - done)
        if len(encoded[field]) > share:
            whole = content[field].encode() if isinstance(content[field], str) else encoded[field]
            kept[field] = whole[:share].decode(errors="ignore")
            cut.append(field)
        room -= min(share, len(encoded[field]))
    return kept, cut
