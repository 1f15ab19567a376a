"""RocksDB as one ordered map whose changes become durable together, at `commit`."""

import re
import resource
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import rocksdict

from detectors import codec
from monitor.common.errors import ServiceError
from monitor.state.options import database_options

T = TypeVar("T")
FORMAT = 1
_FORMAT_KEY = b"format"
_TRIAL_READS = 128
_READERS = 16
_OUT_OF_ROOM = re.compile("No space left|quota exceeded|File too large")
_ADVICE_WHEN_FULL = "Free some space and start again; the last commit is intact."
_ADVICE_WHEN_DAMAGED = (
    "If the disk and its permissions are sound, use `tidegauge state restore`, "
    "or move the folder away to rebuild from what Kafka retains."
)


class StateError(ServiceError):
    """The state cannot be read or written."""


class Changes:
    """Changes to the database that become durable together. Reads see them before that."""

    def __init__(self, path: Path, db: rocksdict.Rdict, *, durable: bool) -> None:
        self.path = path
        self.held = False
        """Set on a branch while another thread uses it, so that the store's commit leaves it out."""
        self._db = db
        self._durable = durable
        self._changes: dict[bytes, bytes | None] = {}
        self._dropped: list[tuple[bytes, bytes]] = []
        self._bulk: list[Callable[[rocksdict.WriteBatch], object]] = []

    def space(self, name: str) -> "Space":
        return Space(self, b"").child(name)

    def get(self, key: bytes) -> bytes | None:
        if key in self._changes:
            return self._changes[key]
        return None if self._is_dropped(key) else self.get_committed([key])[0]

    def get_committed(self, keys: list[bytes]) -> list[bytes | None]:
        """If the first of many keys are not in the page cache, the disk is asked for several at a time."""
        read: Callable[[list[bytes]], list[bytes | None]] = self._db.get  # type: ignore[assignment]
        with _explained(self.path, "read"):
            if len(keys) <= 2 * _TRIAL_READS:
                return read(keys)
            before = _blocks_read()
            values, rest = read(keys[:_TRIAL_READS]), keys[_TRIAL_READS:]
            if _blocks_read() == before:
                return values + read(rest)
            size = -(-len(rest) // _READERS)
            with ThreadPoolExecutor(_READERS) as pool:
                parts = pool.map(read, [rest[start : start + size] for start in range(0, len(rest), size)])
                return [*values, *chain.from_iterable(parts)]

    def committed_items(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        """In order, one at a time."""
        with _explained(self.path, "read"):
            cursor = self._db.iter()
            cursor.seek(start)
            while cursor.valid() and (key := cursor.key()) < stop:
                yield key, cursor.value()
                cursor.next()
            cursor.status()

    def put(self, key: bytes, value: bytes | None) -> None:
        """A None value deletes the key."""
        self._changes[key] = value

    def put_unread(self, keys: Iterable[bytes], values: Iterable[bytes]) -> None:
        """The quick way for many values that nothing reads before the next commit."""
        self._bulk.append(lambda batch: deque(map(batch.put, keys, values), maxlen=0))

    def keys(self, start: bytes, stop: bytes) -> list[bytes]:
        found = {key for key, _ in self.committed_items(start, stop) if not self._is_dropped(key)}
        found.update(key for key in self._changes if start <= key < stop)
        return sorted(key for key in found if self._changes.get(key, b"") is not None)

    def drop(self, start: bytes, stop: bytes) -> None:
        """Delete a range of keys, at a cost that does not depend on how many are stored."""
        for key in [key for key in self._changes if start <= key < stop]:
            del self._changes[key]
        self._dropped.append((start, stop))
        self._bulk.append(lambda batch: batch.delete_range(start, stop))

    def commit(self) -> None:
        self._write([self])

    def _write(self, parts: Sequence["Changes"]) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        for part in parts:
            for change in part._bulk:
                change(batch)
            for key, value in part._changes.items():
                if value is None:
                    batch.delete(key)
                else:
                    batch.put(key, value)
        options = rocksdict.WriteOptions()
        options.disable_wal = not self._durable  # type: ignore[assignment,method-assign]
        with _explained(self.path, "write"):
            self._db.write(batch, options)
            if self._durable:
                # A write that synced by itself would hold up every other thread until the disk answered.
                self._db.flush_wal(True)
        for part in parts:
            part._changes, part._dropped, part._bulk = {}, [], []

    def _is_dropped(self, key: bytes) -> bool:
        return any(start <= key < stop for start, stop in self._dropped)


class Store(Changes):
    """A store that is not `durable` skips the log, for scratch use."""

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        options = database_options()
        # RocksDB would start afresh over data files whose index is lost.
        options.create_if_missing(not any(path.glob("*.sst")) and not any(path.glob("*.log")))
        with _explained(path, "open"):
            # Unless the column family is named, rocksdict gives it the options that it was created with.
            db = rocksdict.Rdict(str(path), options, {"default": options})
        super().__init__(path, db, durable=durable)
        self._branches: list[Changes] = []
        stored = self.get(_FORMAT_KEY)
        if stored is None:
            self.put(_FORMAT_KEY, str(FORMAT).encode())
        elif int(stored) > FORMAT:
            self.close()
            raise StateError(f"{path} holds state of format {int(stored)}; this release reads up to {FORMAT}")

    def branch(self) -> Changes:
        """Changes to keys that no other branch touches, which can be held back from a commit or discarded."""
        self._branches.append(Changes(self.path, self._db, durable=self._durable))
        return self._branches[-1]

    def discard(self, branch: Changes) -> None:
        self._branches = [each for each in self._branches if each is not branch]

    def commit(self) -> None:
        """One write holds the store's own changes, and those of each branch that is not held."""
        self._write([self, *(each for each in self._branches if not each.held)])

    def purge(self, start: bytes, stop: bytes) -> None:
        """Rewrite the files that hold a range, so that deleted and overwritten values are gone from them."""
        options = rocksdict.CompactOptions()
        options.set_bottommost_level_compaction(rocksdict.BottommostLevelCompaction.force())
        with _explained(self.path, "write"):
            self._db.flush(True)
            self._db.compact_range(start, stop, options)

    def size_bytes(self) -> int:
        names = (
            "rocksdb.total-sst-files-size",
            "rocksdb.total-blob-file-size",
            "rocksdb.size-all-mem-tables",
        )
        return sum(self._db.property_int_value(name) or 0 for name in names)

    def copy_to(self, path: Path) -> None:
        """Write what has been committed as a store of its own; files are hard-linked where they can be."""
        with _explained(self.path, "copy"):
            rocksdict.Checkpoint(self._db).create_checkpoint(str(path))

    def verify(self) -> None:
        """Read everything once, which checks every block's checksum."""
        with _explained(self.path, "read"):
            cursor = self._db.iter()
            cursor.seek_to_first()
            while cursor.valid():
                cursor.next()
            cursor.status()

    def close(self) -> None:
        """Uncommitted changes are discarded."""
        # Closing repeats the error of a failed write, which has been reported and has lost no commit.
        with suppress(Exception):
            self._db.close()


class Space:
    """The keys under one prefix, holding values in the form of `detectors.codec`."""

    def __init__(self, store: Changes, prefix: bytes) -> None:
        self.store = store
        self.prefix = prefix

    def child(self, name: str) -> "Space":
        return Space(self.store, self.prefix + name.encode() + b"\0")

    def load(self, key: bytes, kind: type[T]) -> T | None:
        data = self.store.get(self.prefix + key)
        return None if data is None else codec.decode(data, kind)

    def save(self, key: bytes, value: Any) -> None:
        self.store.put(self.prefix + key, codec.encode(value))

    def delete(self, key: bytes) -> None:
        self.store.put(self.prefix + key, None)

    def keys(self, start: bytes = b"", stop: bytes | None = None) -> list[bytes]:
        """In order. The list is built in memory, so keep the range small."""
        return [key[len(self.prefix) :] for key in self.store.keys(*self.key_range(start, stop))]

    def drop(self, start: bytes = b"", stop: bytes | None = None) -> None:
        self.store.drop(*self.key_range(start, stop))

    def key_range(self, start: bytes = b"", stop: bytes | None = None) -> tuple[bytes, bytes]:
        return self.prefix + start, self.prefix[:-1] + b"\1" if stop is None else self.prefix + stop


def _blocks_read() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock


@contextmanager
def _explained(path: Path, action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # rocksdict raises nothing more specific
        advice = _ADVICE_WHEN_FULL if _OUT_OF_ROOM.search(str(error)) else _ADVICE_WHEN_DAMAGED
        raise StateError(f"cannot {action} the state in {path}: {error}. {advice}") from error
