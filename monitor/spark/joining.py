"""The second stage: the daemon's join, run over the ids that a batch has touched.

Spark keeps each id's events as they came. The earlier ones are played again to rebuild its entry.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detectors.column import Array
from monitor.common.limits import MAX_OUTCOMES_OF_AN_ID, MAX_VERSIONS_OF_AN_ID
from monitor.model.arrivals import condense, digests_of, pair_frame
from monitor.model.entries import Entry
from monitor.model.join import Join, Joined, JoinState, kept_rows
from monitor.model.pairs import PairFrame
from monitor.model.performance.tracker import matches_by_cohort
from monitor.spark.clock import Times
from monitor.spark.decoding import NEVER, StoredEvent
from monitor.spark.plan import Plan
from monitor.spark.shuffle import DriverReport, Kept, RowKind, ShuffleRow, shuffle_row
from monitor.state.frame import Frame, boxed, runs

MAX_EVENTS_OF_AN_ID = MAX_VERSIONS_OF_AN_ID + MAX_OUTCOMES_OF_AN_ID
# Pairs are gathered before they are summarised, since each cohort that they touch has a fixed cost.
_MOST_GATHERED = 200_000
_decode = msgspec.msgpack.Decoder(StoredEvent).decode


def join(plan: Plan, times: Times, number: int, batches: Iterable[pa.RecordBatch]) -> Iterator[ShuffleRow]:
    """Joins batch `number`. A row has an `id`, an `expiry`, and its `events` or a `chunk`."""
    task = _JoinTask(plan, times, number)
    for batch in batches:
        expiries = batch["expiry"].to_numpy()
        for expiry in np.unique(expiries).tolist():
            own = batch.filter(expiries == expiry)
            if expiry == NEVER:
                for name, chunk in zip(own["id"].to_pylist(), own["chunk"].to_pylist(), strict=True):
                    yield (RowKind.CHUNKS.value, int(name), 0), chunk
            else:
                task.join_generation(expiry, own)
        if sum(map(len, task.pairs)) >= _MOST_GATHERED:
            yield from task.flush()
    yield from task.flush()


class _Entries:
    def __init__(self) -> None:
        self.changed: dict[bytes, Entry] = {}

    def fetch(self, digests: Sequence[bytes], times: Array) -> Iterable[tuple[int, bytes]]:
        return enumerate(digests)

    def expire(self, settled: int) -> None:
        self.changed.clear()


class _JoinTask:
    def __init__(self, plan: Plan, times: Times, batch: int) -> None:
        self._plan, self._times, self._batch = plan, times, batch
        self._report = DriverReport()
        self._kept: list[Frame] = []
        self.pairs: list[PairFrame] = []

    def join_generation(self, expiry: int, groups: pa.RecordBatch) -> None:
        settings, settled = self._plan.settings, self._times.settled
        if (events := _events(groups)) is None:
            return
        self._report.expiry = min(self._report.expiry, expiry)

        def is_home(times: Array) -> Array:
            return self._plan.generations.is_home(expiry, times)

        # An id that has only copies here is counted in their home generation.
        events = events.take(np.bincount(events["group"], is_home(events.times))[events["group"]] > 0)
        state = JoinState()
        joiner = Join(_Entries(), state, settings.window, settings.id_horizon)
        new, is_outcome = events["batch"] == self._batch, events["is_outcome"]
        _add_predictions(joiner, events.take(~new & ~is_outcome))
        _add_outcomes(joiner, events.take(~new & is_outcome))
        state.settled, state.waiting = settled, defaultdict(int)

        counts = self._report.counts
        for add, own in ((_add_predictions, new & ~is_outcome), (_add_outcomes, new & is_outcome)):
            added = events.take(own)
            joined, home = add(joiner, added), is_home(added.times)
            kept = home & kept_rows(len(added), joined.duplicates)
            if add is _add_predictions:
                self._kept.append(Frame(added["chunk"][kept], {"row": added["row"][kept]}))
            else:
                counts.events.outcomes += int(kept.sum())
                counts.events.duplicates -= int(kept.sum())
                counts.events.orphaned += int(home[joined.orphans].sum())
            if joined.pairs:
                ids = added["id"].tolist()
                pairs = pair_frame(joined.pairs, ids, digests_of(ids), settled)
                self.pairs.append(pairs.take(is_home(pairs["predicted"])))
        for deadline, change in state.waiting.items():
            if change and is_home(np.array(deadline - settings.window - settings.id_horizon)):
                counts.waiting[deadline] = counts.waiting.get(deadline, 0) + change

    def flush(self) -> Iterator[ShuffleRow]:
        summariser, counts = self._plan.summariser, self._report.counts
        if self._kept:
            kept = Frame.concat(self._kept).in_time_order()
            for part in runs(kept.times):
                yield shuffle_row(RowKind.CHUNKS, int(kept.times[part.start]), 0, Kept(kept["row"][part]))
        if self.pairs and len(pairs := PairFrame.concat(self.pairs)):
            condense(summariser.task, pairs)
            counts.matches = matches_by_cohort(pairs, self._plan.settings.window)
            counts.events.matched = sum(counts.matches.values())
            for step, cohort, cohort_part in summariser.pairs(pairs, self._times.threshold_of):
                yield shuffle_row(RowKind.COHORTS, step, cohort, cohort_part)
            for step, errors in summariser.errors(pairs):
                yield shuffle_row(RowKind.ERRORS, step, 0, errors)
        yield shuffle_row(RowKind.REPORT, 0, 0, self._report)
        self._report, self._kept, self.pairs = DriverReport(), [], []


def _events(groups: pa.RecordBatch) -> Frame | None:
    """The stored events in order of arrival, which is the same in every generation that holds them."""
    stored = groups["events"].flatten().to_numpy(zero_copy_only=False).tolist()
    if not stored:
        return None
    batches, chunks, rows, times, versions, values, tags = zip(*map(_decode, stored), strict=True)
    ids = groups["id"].cast(pa.string()).to_numpy(zero_copy_only=False)
    group = pc.list_parent_indices(groups["events"]).to_numpy()
    columns = {
        "group": group,
        "id": ids[group],
        "batch": np.array(batches),
        "chunk": np.array(chunks),
        "row": np.array(rows),
        "is_outcome": np.array([version is None for version in versions]),
        "version": boxed(versions),
        "value": boxed(values),
        "tags": boxed(tags),
    }
    order = np.lexsort((columns["row"], columns["chunk"], columns["batch"]))
    return Frame(np.array(times), columns).take(order)


def _add_predictions(joiner: Join, events: Frame) -> Joined:
    ids, versions, payloads, tags = (events[name].tolist() for name in ("id", "version", "value", "tags"))
    return joiner.add_predictions(ids, events.times, versions, payloads, tags)


def _add_outcomes(joiner: Join, events: Frame) -> Joined:
    ids: Any = events["id"].tolist()
    return joiner.add_outcomes(ids, events.times, events["value"].tolist())
