"""What one stage of a batch passes to the next, as rows that Spark sorts by the columns of `KEY`."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import groupby
from typing import Any, Self

import msgspec
import pyarrow as pa

from detectors import codec
from detectors.column import Array
from monitor.common.merging import merge_by_key
from monitor.common.units import END_OF_TIME
from monitor.common.values import Side
from monitor.kafka.interface import Outgoing
from monitor.reference.rows import RowFrame
from monitor.spark_merge.parts import ArrivalCounts

KEY = ("kind", "place", "cohort")
SCHEMA = "kind long, place long, cohort long, value binary"
MAX_DEAD_LETTERS = 1_000
_DEAD_LETTER_BYTES = 8 << 20
_BATCH_BYTES = 16 << 20

Key = tuple[int, int, int]
ShuffleRow = tuple[Key, bytes]


class RowKind(IntEnum):
    """A row's `place` is a chunk's number for `CHUNKS`, and the start of a step for the last three."""

    CHUNKS = 0
    REPORT = 1
    ROWS = 2
    COHORTS = 3
    ERRORS = 4


class DriverReport(msgspec.Struct):
    """What the executors tell the driver of a batch, beside the summaries."""

    counts: ArrivalCounts = msgspec.field(default_factory=ArrivalCounts)
    times: dict[tuple[Side, int], tuple[int, Array]] = {}
    """By partition: the last chunk's number, and as many of the batch's times as the watermark needs."""
    dead_letters: list[Outgoing] = []
    expiry: int = END_OF_TIME
    """The expiry of the oldest generation that took an event."""

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls(
            ArrivalCounts.merge([part.counts for part in parts]),
            merge_by_key([part.times for part in parts], lambda each: max(each, key=lambda one: one[0])),
            bounded_dead_letters(letter for part in parts for letter in part.dead_letters),
            min(part.expiry for part in parts),
        )


class Predictions(msgspec.Struct):
    """The predictions of one chunk of messages. They skip the join, which only says which are duplicates."""

    rows: RowFrame
    """`key`, `id`, `version` and the features."""
    fields: dict[str, list[Any]]
    unjoined: Array
    """Rows without an id, or too old for any generation."""
    partition: int
    earlier: Array
    """Enough of the batch's earlier times in this partition to tell which rows are late."""
    now: int = END_OF_TIME
    """The wall clock when they were read."""


class Chunk(msgspec.Struct, tag=True):
    report: DriverReport
    predictions: Predictions | None


class Kept(msgspec.Struct, tag=True):
    """Rows of a chunk's predictions that are not duplicates."""

    rows: Array


def bounded_dead_letters(letters: Iterable[Outgoing]) -> list[Outgoing]:
    kept: list[Outgoing] = []
    size = 0
    for letter in letters:
        if len(kept) >= MAX_DEAD_LETTERS or size >= _DEAD_LETTER_BYTES:
            break
        kept.append(letter)
        size += len(letter.value or b"")
    return kept


def shuffle_row(kind: RowKind, place: int, cohort: int, value: object) -> ShuffleRow:
    return (kind.value, place, cohort), codec.encode(value)


def to_arrow(shuffled: Iterable[ShuffleRow]) -> Iterator[pa.RecordBatch]:
    rows: list[tuple[int, int, int, bytes]] = []
    size = 0
    for key, value in shuffled:
        rows.append((*key, value))
        size += len(value)
        if size >= _BATCH_BYTES:
            yield _record_batch(rows)
            rows, size = [], 0
    if rows:
        yield _record_batch(rows)


def from_arrow(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Key, Iterator[bytes]]]:
    """The values of each key, from sorted rows."""
    rows = (row for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))
    for key, own in groupby(rows, lambda row: row[:3]):
        yield key, (row[3] for row in own)


def _record_batch(rows: list[tuple[int, int, int, bytes]]) -> pa.RecordBatch:
    *keys, values = zip(*rows, strict=True)
    columns = [*(pa.array(each, pa.int64()) for each in keys), pa.array(values, pa.binary())]
    return pa.record_batch(columns, [*KEY, "value"])
