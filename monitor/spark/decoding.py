"""The first stage: from a partition's messages to the rows of Spark's keyed aggregation.

Only what the join needs goes under an event's id. Features go by in one row for each chunk of messages,
under a key that the next batch overwrites, so they take no room in the state.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa

from detectors import codec
from detectors.column import Array
from monitor.common.values import Side
from monitor.daemon.rejects import dead_letter
from monitor.events.batch import Events, Reject
from monitor.events.records import Records
from monitor.model.arrivals import digests_of, identities, prediction_digests, usable_outcomes
from monitor.model.watermark import in_brief
from monitor.reference.rows import RowFrame
from monitor.spark.plan import Plan
from monitor.spark.records import split_by_partition
from monitor.spark.shuffle import Chunk, DriverReport, Predictions, bounded_dead_letters

SCHEMA = "id binary, expiry long, event binary, arrival long, chunk binary"
NEVER = 250_000_000_000_000_000
"""The expiry of a chunk's row, in the year 9892."""
StoredEvent: TypeAlias = tuple[int, int, int, int, str | None, Any, Any]
"""Its batch, chunk and row, its time, then a prediction's version, payload and tags, or
None, an outcome and None. This is a stored format."""

_encode = msgspec.msgpack.Encoder().encode
_ROW_BITS = 20
_PARTITION_BITS = 20


def decode(
    plan: Plan, floor: int, number: int, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Decodes batch `number`. Generations that expire by `floor` take no more events."""
    readers: dict[tuple[str, int], _Partition] = {}
    for batch in batches:
        for records in split_by_partition(batch, plan.topics):
            key = records.topic, int(records.partitions[0])
            if key not in readers:
                readers[key] = _Partition(plan, floor, number, *key)
            yield from readers[key].read(records, batch["now"][0].as_py())


class _Partition:
    """One partition's share of a batch, in order."""

    def __init__(self, plan: Plan, floor: int, batch: int, topic: str, number: int) -> None:
        self._plan, self._floor, self._batch, self._number = plan, floor, batch, number
        self._task = plan.summariser.task
        self._chunk = 2 * number + plan.topics.index(topic)
        self._times: dict[Side, Array] = dict.fromkeys(("predictions", "outcomes"), np.empty(0, np.int64))

    def read(self, records: Records, now: int) -> Iterator[pa.RecordBatch]:
        plan, chunk = self._plan, Chunk(DriverReport(), None)
        decoded = plan.decoders[records.topic].decode(records, now)
        rejects = [reject for reject in decoded.rejects if reject.model in (plan.name, "")]
        for (name, side), events in decoded.events.items():
            if name != plan.name:
                continue
            if side == "predictions":
                yield self._predictions(events, chunk, now)
            else:
                usable, outcomes, bad = usable_outcomes(name, self._task, events)
                rejects += bad
                yield self._outcomes(usable, outcomes, chunk.report)
            self._times[side] = in_brief(
                np.concatenate([self._times[side], events.times]), now, plan.settings
            )
            chunk.report.times[side, self._number] = self._chunk, self._times[side]
        chunk.report.counts.ignored[records.topic] = decoded.ignored
        self._report_rejects(rejects, records, chunk.report)
        yield _rows([str(self._chunk).encode()], [NEVER], [None], [self._batch], [codec.encode(chunk)])
        self._chunk += 2 << _PARTITION_BITS

    def _predictions(self, events: Events, chunk: Chunk, now: int) -> pa.RecordBatch:
        table = self._plan.summariser.features.read(events.features)
        events = replace(events, features=table)
        payloads = self._task.read_predictions(events.fields).payloads
        digests = prediction_digests(events, payloads)
        rows = RowFrame(events.times, identities(events, digests) | table.stored_columns(with_hashes=True))
        if self._plan.settings.has_outcomes:
            stored = events.versions, payloads, self._plan.summariser.splitter.tags(rows)
            keyed, unjoined = self._keyed(events, digests, *stored)
        else:
            keyed, unjoined = self._keyed(events, digests, events.versions, repeat(None), repeat(None))
        chunk.predictions = Predictions(
            rows, dict(events.fields), unjoined, self._number, self._times["predictions"], now
        )
        return keyed

    def _outcomes(self, events: Events, outcomes: Sequence[Any], report: DriverReport) -> pa.RecordBatch:
        keyed, expired = self._keyed(events, digests_of(events.ids), repeat(None), outcomes, repeat(None))
        totals = report.counts.events
        totals.outcomes = totals.orphaned = len(expired)
        # Count all as duplicates for now, and let the join subtract those that it accepts.
        # An id's events past the limit never reach the join, so they stay counted here.
        totals.duplicates = len(events) - len(expired)
        return keyed

    def _keyed(
        self, events: Events, digests: Sequence[bytes], *contents: Iterable[Any]
    ) -> tuple[pa.RecordBatch, Array]:
        """The aggregation's rows, and the events that have none."""
        rows, expiries, unjoined = self._plan.generations.place(digests, events.times, self._floor)
        ids = pa.array(events.ids, pa.string()).cast(pa.binary())
        if ids.null_count:
            nameless = ids.is_null().to_numpy(zero_copy_only=False)
            named = ~nameless[rows]
            rows, expiries, unjoined = (
                rows[named],
                expiries[named],
                np.union1d(unjoined, nameless.nonzero()[0]),
            )
        where = repeat(self._batch), repeat(self._chunk), range(len(events)), events.times.tolist()
        stored = pa.array(list(map(_encode, zip(*where, *contents, strict=False))), pa.binary())
        arrivals = (self._batch << _ROW_BITS) + rows
        return _rows(ids.take(rows), expiries, stored.take(rows), arrivals, pa.nulls(len(rows))), unjoined

    def _report_rejects(self, rejects: list[Reject], records: Records, report: DriverReport) -> None:
        counts, topic = report.counts, self._plan.dead_letter_topic
        counts.events.rejected = Counter(reject.reason for reject in rejects if reject.model)
        counts.unattributed_rejects[records.topic] = Counter(
            each.reason for each in rejects if not each.model
        )
        # Without a topic for them, their headers still go to the log.
        letters = (dead_letter(reject, records, topic or "") for reject in rejects)
        report.dead_letters = bounded_dead_letters(
            each if topic else replace(each, value=None) for each in letters
        )


def _rows(ids: Any, expiries: Any, events: Any, arrivals: Any, chunks: Any) -> pa.RecordBatch:
    binary, long = pa.binary(), pa.int64()
    schema = pa.schema({"id": binary, "expiry": long, "event": binary, "arrival": long, "chunk": binary})
    return pa.record_batch([ids, expiries, events, arrivals, chunks], schema=schema)
