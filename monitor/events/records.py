"""Undecoded messages, from a topic or a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from detectors.column import Array


class Envelope(Protocol):
    """What surrounds a message's value. confluent-kafka's `Message` is one as it comes."""

    def key(self) -> bytes | None: ...

    def headers(self) -> Sequence[tuple[str, bytes | None]] | None: ...

    def offset(self) -> int:
        """The Kafka offset, or the line number in a file."""

    def timestamp(self) -> tuple[int, int]:
        """Kafka's timestamp type, 0 where there is none, and epoch milliseconds."""


@dataclass(frozen=True, slots=True)
class Records:
    """Messages of one topic or file, in order within each partition. A None value is a tombstone."""

    topic: str
    values: Sequence[bytes | None]
    partitions: Array
    envelopes: Sequence[Envelope]

    def __len__(self) -> int:
        return len(self.values)
