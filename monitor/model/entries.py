"""What the join remembers of each id, in generations of event time that are dropped whole."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from operator import not_
from typing import Any, TypeAlias

import msgspec
import numpy as np

from detectors.column import Array
from monitor.common.limits import MAX_OUTCOMES_OF_AN_ID, MAX_VERSIONS_OF_AN_ID
from monitor.state.frame import boxed
from monitor.state.store import Space

StoredPrediction: TypeAlias = tuple[str, int, Any, int, Any]
"""Version, time, payload, the join's epoch and the analyses' tags."""
StoredOutcome: TypeAlias = tuple[int, dict[str, Any], int | None]
"""Time, fields, and the deadline until which it waits for a prediction (None once it has met one)."""
Entry: TypeAlias = tuple[list[StoredPrediction], list[StoredOutcome]]

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Entry).decode
_serial_key = struct.Struct(">I").pack
_DIGEST_BYTES = 16


class Generation(msgspec.Struct, order=True):
    end: int
    start: int
    serial: int


class EntriesState(msgspec.Struct):
    generations: list[Generation] = []
    """Newest first."""
    serial: int = 0


class Entries:
    """An event is stored in its own generation, with what the neighbouring ones hold of its id.

    If the next generation has the id, it is stored there too, so a lookup need not go further back.

    `reach` is the furthest that two events of one entry can lie apart, and the length of a generation.
    """

    def __init__(self, space: Space, state: EntriesState, reach: int) -> None:
        self._space = space
        self._state = state
        self._reach = reach
        self.changed: dict[bytes, Entry] = {}

    def fetch(self, digests: Sequence[bytes], times: Array) -> Iterable[tuple[int, bytes]]:
        """Yields each row with its key in `changed`, where the id's entry is if it has one."""
        starts = times - times % self._reach
        if starts.min() == starts.max():
            return enumerate(self._load(digests, int(starts[0])))
        return chain.from_iterable(self._by_generation(digests, starts))

    def expire(self, settled: int) -> None:
        generations = self._state.generations
        while generations and generations[-1].end + self._reach <= settled:
            serial = generations.pop().serial
            prefix = self._prefix(serial)
            self.changed = {key: entry for key, entry in self.changed.items() if not key.startswith(prefix)}
            self._space.drop(_serial_key(serial), _serial_key(serial + 1))

    def save(self) -> None:
        if self.changed:
            keys = np.frombuffer(b"".join(self.changed), f"V{len(self._prefix(0)) + _DIGEST_BYTES}")
            values = boxed(list(map(_encode, self.changed.values())))
            # RocksDB inserts keys twice as fast in order. The serial and four bytes of the digest decide it.
            leading = keys.view(np.uint8).reshape(len(keys), -1)[:, -20:-12].copy().view(">u8")
            order = np.argsort(leading.ravel().astype(np.uint64))
            self._space.store.put_unread(keys[order].tolist(), values[order].tolist())
        self.changed = {}

    def _by_generation(
        self, digests: Sequence[bytes], starts: Array
    ) -> Iterator[Iterable[tuple[int, bytes]]]:
        # Lazy, so that each generation's rows see the entries which the earlier ones made.
        for start in np.unique(starts).tolist():
            rows = np.flatnonzero(starts == start).tolist()
            yield zip(rows, self._load([digests[row] for row in rows], start), strict=True)

    def _load(self, digests: Sequence[bytes], start: int) -> list[bytes]:
        home = self._generation(start)
        own_prefix = self._prefix(home.serial)
        keys = [own_prefix + digest for digest in digests]
        changed = self.changed
        unfound = keys
        ahead: list[tuple[bytes, bytes]] = []
        for generation in self._state.generations:
            if generation.end <= start - self._reach or generation.start >= home.end + self._reach:
                continue
            if generation is home:
                unfound = self._read(keys, keys)
                continue
            prefix = self._prefix(generation.serial)
            own_keys = unfound
            others = [prefix + key[-_DIGEST_BYTES:] for key in own_keys]
            absent = self._read(others, others if generation > home else own_keys)
            found = compress(zip(own_keys, others, strict=True), map(changed.__contains__, others))
            if generation > home:
                ahead += found
            else:
                changed.update([(own, changed[older]) for own, older in found])
                unfound = absent
        for own, newer in ahead:
            if changed.setdefault(own, changed[newer]) is not changed[newer]:
                _absorb(changed[newer], changed[own], since=start - 2 * self._reach)
                changed[own] = changed[newer]
        return keys

    def _read(self, keys: list[bytes], into: list[bytes]) -> list[bytes]:
        """Bring each key's stored entry into `changed`, under its like in `into`.

        Returns those of `into` whose key has no entry.
        """
        on_disk = list(map(not_, map(self.changed.__contains__, keys)))
        values = self._space.store.get_committed(list(compress(keys, on_disk)))
        into = list(compress(into, on_disk))
        self.changed.update(zip(compress(into, values), map(_decode, filter(None, values)), strict=True))
        return list(compress(into, map(not_, values)))

    def _generation(self, start: int) -> Generation:
        state = self._state
        for generation in state.generations:
            if (generation.start, generation.end) == (start, start + self._reach):
                return generation
        state.serial += 1
        created = Generation(start + self._reach, start, state.serial)
        state.generations = sorted([*state.generations, created], reverse=True)
        return created

    def _prefix(self, serial: int) -> bytes:
        return self._space.prefix + _serial_key(serial)


def generation_prefixes(space: Space, state: EntriesState) -> list[bytes]:
    """An entry's key is one of these, followed by its id's digest."""
    return [space.prefix + _serial_key(generation.serial) for generation in state.generations]


def _absorb(entry: Entry, earlier: Entry, since: int) -> None:
    """The later entry may have begun out of the earlier one's reach, as when an id is used again.

    What came before `since` can meet neither the new event nor anything that it meets.
    """
    predictions, outcomes = entry
    known = {each[:2] for each in predictions}
    predictions[:0] = [each for each in earlier[0] if each[1] >= since and each[:2] not in known]
    for stored in reversed(earlier[1]):
        place = next((place for place, each in enumerate(outcomes) if each[:2] == stored[:2]), None)
        if place is None and stored[0] >= since:
            outcomes.insert(0, stored)
        elif place is not None and stored[2] is None:
            outcomes[place] = stored
    del predictions[2 * MAX_VERSIONS_OF_AN_ID :], outcomes[2 * MAX_OUTCOMES_OF_AN_ID :]
