"""RocksDB as one ordered map whose changes become durable together, at `commit`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import rocksdict

from detectors import codec
from monitor.common.errors import ServiceError

T = TypeVar("T")
FORMAT = 1
_FORMAT_KEY = b"format"
_MIB = 1 << 20
_OUT_OF_ROOM = re.compile("No space left|quota exceeded|File too large")
_ADVICE_WHEN_FULL = "Free some space and start again; the last commit is intact."
_ADVICE_WHEN_DAMAGED = (
    "If the disk and its permissions are sound, use `tidegauge state restore`, "
    "or move the folder away to rebuild from what Kafka retains."
)


class StateError(ServiceError):
    """The state cannot be read or written."""


class Store:
    """Reads see uncommitted changes. A store that is not `durable` skips the log, for scratch use."""

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self.path = path
        self._changes: dict[bytes, bytes | None] = {}
        self._dropped: list[tuple[bytes, bytes]] = []
        self._batch = rocksdict.WriteBatch(raw_mode=True)
        self._write_options = rocksdict.WriteOptions()
        self._write_options.sync = durable
        self._write_options.disable_wal = not durable  # type: ignore[assignment,method-assign]
        options = _options()
        # RocksDB would start afresh over data files whose index is lost.
        options.create_if_missing(not any(path.glob("*.sst")) and not any(path.glob("*.log")))
        with self._explained("open"):
            self._db = rocksdict.Rdict(str(path), options)
        stored = self.get(_FORMAT_KEY)
        if stored is None:
            self.put(_FORMAT_KEY, str(FORMAT).encode())
        elif int(stored) > FORMAT:
            self.close()
            raise StateError(f"{path} holds state of format {int(stored)}; this release reads up to {FORMAT}")

    def space(self, name: str) -> "Space":
        return Space(self, b"").child(name)

    def get(self, key: bytes) -> bytes | None:
        if key in self._changes:
            return self._changes[key]
        return None if self._is_dropped(key) else self.get_committed([key])[0]

    def get_committed(self, keys: list[bytes]) -> list[bytes | None]:
        with self._explained("read"):
            return self._db.get(keys)  # type: ignore[arg-type,return-value]

    def put(self, key: bytes, value: bytes | None) -> None:
        """A None value deletes the key."""
        self._changes[key] = value

    def put_unread(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        """The quick way for many values that nothing reads before the next commit."""
        put = self._batch.put
        for key, value in items:
            put(key, value)

    def keys(self, start: bytes, stop: bytes) -> list[bytes]:
        found = set()
        with self._explained("read"):
            cursor = self._db.iter()
            cursor.seek(start)
            while cursor.valid() and (key := cursor.key()) < stop:
                if not self._is_dropped(key):
                    found.add(key)
                cursor.next()
            cursor.status()
        found.update(key for key in self._changes if start <= key < stop)
        return sorted(key for key in found if self._changes.get(key, b"") is not None)

    def drop(self, start: bytes, stop: bytes) -> None:
        """Delete a range of keys, at a cost that does not depend on how many are stored."""
        for key in [key for key in self._changes if start <= key < stop]:
            del self._changes[key]
        self._dropped.append((start, stop))
        self._batch.delete_range(start, stop)

    def commit(self) -> None:
        for key, value in self._changes.items():
            if value is None:
                self._batch.delete(key)
            else:
                self._batch.put(key, value)
        with self._explained("write"):
            self._db.write(self._batch, self._write_options)
        self._batch = rocksdict.WriteBatch(raw_mode=True)
        self._changes.clear()
        self._dropped.clear()

    def size_bytes(self) -> int:
        names = (
            "rocksdb.total-sst-files-size",
            "rocksdb.total-blob-file-size",
            "rocksdb.size-all-mem-tables",
        )
        return sum(self._db.property_int_value(name) or 0 for name in names)

    def copy_to(self, path: Path) -> None:
        """Write what has been committed as a store of its own; files are hard-linked where they can be."""
        with self._explained("copy"):
            rocksdict.Checkpoint(self._db).create_checkpoint(str(path))

    def verify(self) -> None:
        """Read everything once, which checks every block's checksum."""
        with self._explained("read"):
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

    def _is_dropped(self, key: bytes) -> bool:
        return any(start <= key < stop for start, stop in self._dropped)

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises nothing more specific
            advice = _ADVICE_WHEN_FULL if _OUT_OF_ROOM.search(str(error)) else _ADVICE_WHEN_DAMAGED
            raise StateError(f"cannot {action} the state in {self.path}: {error}. {advice}") from error


class Space:
    """The keys under one prefix, holding values in the form of `detectors.codec`."""

    def __init__(self, store: Store, prefix: bytes) -> None:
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
        return [key[len(self.prefix) :] for key in self.store.keys(*self._range(start, stop))]

    def drop(self, start: bytes = b"", stop: bytes | None = None) -> None:
        self.store.drop(*self._range(start, stop))

    def _range(self, start: bytes, stop: bytes | None) -> tuple[bytes, bytes]:
        return self.prefix + start, self.prefix[:-1] + b"\1" if stop is None else self.prefix + stop


def _options() -> rocksdict.Options:
    table = rocksdict.BlockBasedOptions()
    # Ids are random, so a larger cache of blocks would seldom be hit.
    table.set_block_cache(rocksdict.Cache(16 * _MIB))
    table.set_data_block_index_type(rocksdict.DataBlockIndexType.binary_and_hash())
    table.set_bloom_filter(10, False)
    options = rocksdict.Options(raw_mode=True)
    options.set_block_based_table_factory(table)
    # Recent entries are the likeliest to be read, so only the deeper levels are compressed.
    plain, packed = rocksdict.DBCompressionType.none(), rocksdict.DBCompressionType.lz4()
    options.set_compression_per_level([plain, plain, packed])
    options.set_write_buffer_size(32 * _MIB)
    # Most lookups are of new ids, and this filter answers them without a search of the write buffer.
    options.set_memtable_prefix_bloom_ratio(0.05)
    options.set_memtable_whole_key_filtering(True)
    options.set_allow_concurrent_memtable_write(False)
    options.set_keep_log_file_num(2)
    return options
