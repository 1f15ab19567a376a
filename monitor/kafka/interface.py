"""What the monitor needs from a Kafka client. One contract suite holds both clients to it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

import msgspec

from monitor.events.records import Records

Partition: TypeAlias = tuple[str, int]


class Position(msgspec.Struct, frozen=True):
    """The next offset to read. The topic's id tells a re-created topic from the one that was read."""

    topic_id: str
    offset: int


@dataclass(frozen=True)
class Loss:
    """Records that can no longer be read. `offsets` is how many were skipped, where that is known."""

    partition: Partition
    reason: Literal["retention", "topic_recreated", "truncated"]
    offsets: int | None


@dataclass(frozen=True)
class Progress:
    positions: Mapping[Partition, Position]
    """For every assigned partition: just past all that `poll` has returned, markers and aborted records."""
    lag: Mapping[Partition, int | None]
    """Offsets left to read, for every assigned partition; None unless a broker confirmed it lately."""
    missing_topics: frozenset[str]
    connected: bool


class Consumer(Protocol):
    """Reads every partition of some topics, committed records only, from positions that the caller stores.

    Creating one never waits for a broker. Topics and partitions that appear later are read from their
    beginning. No method raises because a broker is away; `progress` says so instead.
    """

    def poll(self, max_records: int, timeout_seconds: float) -> tuple[list[Records], list[Loss]]:
        """Gather records, one batch for each topic, until there are `max_records` or the time is up."""

    def pause(self, topics: Collection[str]) -> None:
        """Fetch nothing more from these topics, and resume all others. Does not block."""

    def progress(self) -> Progress:
        """Does not block."""

    def publish_positions(self, positions: Mapping[Partition, Position]) -> None:
        """Tell the consumer group, for lag tools only. Does not block; failures are ignored."""

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Outgoing:
    topic: str
    value: bytes | None
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes]] = ()


class Producer(Protocol):
    def deliver(self, messages: Sequence[Outgoing], timeout_seconds: float) -> None:
        """Block until the brokers hold every message, stamped with the present and in order for each key.

        Raises `Undeliverable` if one can never be taken, and `ServiceError` for any other failure or when
        the time is up. Some messages may then have been delivered.
        """

    def close(self) -> None: ...


class Undeliverable(Exception):
    """Retrying cannot help, as with a message over the topic's size limit."""
