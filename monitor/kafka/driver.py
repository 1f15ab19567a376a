"""What each client library must supply. Every call may block, and fails with `ServiceError`."""

import base64
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from monitor.events.records import Envelope, Records
from monitor.kafka.interface import Partition

Edge: TypeAlias = Literal["first", "end", "committed_end"]

REQUEST_SECONDS = 5.0
FETCH_BYTES = 4 << 20
FETCH_WAIT_MS = 200
RECONNECT_MAX_MS = 2000
PRODUCE_BATCH_BYTES = 128 << 10


class Topic(NamedTuple):
    id: str
    partitions: int
    leaderless: frozenset[int]


def topic_id(uuid: bytes) -> str:
    """As Kafka's own tools print it, so that stored positions suit either client."""
    return base64.urlsafe_b64encode(uuid).decode().rstrip("=")


NO_TOPIC_ID = topic_id(bytes(16))


def is_same_topic(one_id: str, other_id: str) -> bool:
    """Topics have no ids before Kafka 2.8, so gaining one in an upgrade does not make a topic new."""
    return one_id == other_id or NO_TOPIC_ID in (one_id, other_id)


@dataclass
class Fetched:
    """What one or more reads have gathered."""

    count: int = 0
    value_bytes: int = 0
    offsets: dict[Partition, int] = field(default_factory=dict)
    """The next offset to read, past markers and aborted records too."""
    ends: dict[Partition, int] = field(default_factory=dict)
    """High watermarks that came with the records."""
    out_of_range: set[Partition] = field(default_factory=set)
    last: Envelope | None = None
    _topics: dict[str, tuple[list[bytes | None], list[int], list[Envelope]]] = field(default_factory=dict)

    def add(
        self,
        topic: str,
        values: Sequence[bytes | None],
        partitions: Iterable[int],
        envelopes: Iterable[Envelope],
    ) -> None:
        all_values, all_partitions, all_envelopes = self._topics.setdefault(topic, ([], [], []))
        all_values += values
        all_partitions += partitions
        all_envelopes += envelopes
        self.last = all_envelopes[-1] if values else self.last
        self.count += len(values)
        self.value_bytes += sum(map(len, filter(None, values)))

    def records(self) -> list[Records]:
        return [
            Records(topic, values, np.fromiter(partitions, np.int32, len(values)), envelopes)
            for topic, (values, partitions, envelopes) in self._topics.items()
        ]


class Reader(Protocol):
    """Reads a fixed set of partitions. To read others, or from elsewhere, open another."""

    def read(self, into: Fetched, max_records: int, wait_seconds: float) -> None:
        """Take what has been prefetched, or else wait for some. After an error the reader is of no use."""

    def close(self) -> None: ...


class Cluster(Protocol):
    """Creating one checks the settings and does not wait for a broker. Threads may share it."""

    def describe(self, topics: Collection[str], timeout_seconds: float) -> dict[str, Topic]:
        """Ask a broker, not a cache. Topics that do not exist, or that we may not see, are left out."""

    def offsets(
        self, partitions: Collection[Partition], edge: Edge, timeout_seconds: float
    ) -> dict[Partition, int]:
        """Partitions whose leader gave no answer may be left out."""

    def commit(self, offsets: Mapping[Partition, int]) -> None: ...

    def open_reader(self, offsets: Mapping[Partition, int]) -> Reader: ...

    def close(self) -> None: ...
