"""The rows of Spark's Kafka source as `Records`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa

from monitor.events.records import Records
from monitor.state.frame import runs


def split_by_partition(batch: pa.RecordBatch, topics: Sequence[str]) -> Iterator[Records]:
    """`topic` is a place in `topics`, and `timestamp` is in epoch milliseconds."""
    numbers, partitions = batch["topic"].to_numpy(), batch["partition"].to_numpy()
    for part in runs(numbers, partitions):
        own = batch.slice(part.start, part.stop - part.start)
        envelopes = list(map(_Envelope, repeat(_Columns(own)), range(len(own))))
        values = own["value"].to_numpy(zero_copy_only=False).tolist()
        yield Records(topics[numbers[part.start]], values, partitions[part].astype(np.int32), envelopes)


class _Columns:
    """Keys, headers and offsets. They are read on first use, since most layouts never ask for them."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self._batch = batch

    @cached_property
    def values(self) -> dict[str, list[Any]]:
        return {name: self._batch[name].to_pylist() for name in ("key", "headers", "offset", "timestamp")}


@dataclass(slots=True)
class _Envelope:
    columns: _Columns
    row: int

    def key(self) -> bytes | None:
        key: bytes | None = self.columns.values["key"][self.row]
        return key

    def headers(self) -> Sequence[tuple[str, bytes | None]] | None:
        return [(each["key"], each["value"]) for each in self.columns.values["headers"][self.row] or ()]

    def offset(self) -> int:
        return int(self.columns.values["offset"][self.row])

    def timestamp(self) -> tuple[int, int]:
        millis = self.columns.values["timestamp"][self.row]
        return int(millis >= 0), millis
