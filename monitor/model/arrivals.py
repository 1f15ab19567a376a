"""Decoded events in the forms that the join and the trackers take, in the daemon and on Spark alike."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_128_digest

from detectors.column import Array
from monitor.events.batch import Events, Reject
from monitor.model.join import Pair
from monitor.model.pairs import PairFrame
from monitor.reference.rows import sample_keys
from monitor.state.frame import boxed
from monitor.tasks.interface import Outcome, Payload, Task


def digests_of(ids: Sequence[Any]) -> list[bytes]:
    return list(map(xxh3_128_digest, map(str.encode, ids)))


def prediction_digests(events: Events, payloads: Sequence[Payload]) -> list[bytes]:
    """Only a model without outcomes may lack ids. A row's content then stands in for its id when sampling."""
    if None not in events.ids:
        return digests_of(events.ids)
    contents = zip(events.times.tolist(), events.features, payloads, strict=True)
    return [
        xxh3_128_digest(msgspec.msgpack.encode(content) if name is None else name.encode())
        for name, content in zip(events.ids, contents, strict=True)
    ]


def identities(events: Events, digests: Sequence[bytes]) -> dict[str, Array]:
    """The columns by which a prediction is sampled and named."""
    return {
        "key": sample_keys(digests, events.versions),
        "id": boxed(events.ids),
        "version": boxed(events.versions),
    }


def usable_outcomes(model: str, task: Task, events: Events) -> tuple[Events, list[Outcome], list[Reject]]:
    """The events that the task can read, their outcomes, and a reject for each of the others."""
    outcomes = task.read_outcomes(events.fields)
    usable = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    if len(usable) == len(outcomes):
        return events, usable, []
    rejects = [
        Reject(model, "bad_outcome", outcome, record)
        for outcome, record in zip(outcomes, events.records.tolist(), strict=True)
        if isinstance(outcome, str)
    ]
    rows = [row for row, outcome in enumerate(outcomes) if not isinstance(outcome, str)]
    return events.take(rows), usable, rejects


def pair_frame(pairs: list[Pair], ids: Sequence[Any], digests: Sequence[bytes], settled: int) -> PairFrame:
    """`ids` and `digests` are those of the batch that the join took."""
    times, predicted, rows, versions, payloads, outcomes, weights, first, revisions, tags = zip(
        *pairs, strict=True
    )
    ready, predicted_at = np.array(times), np.array(predicted)
    columns = {
        "predicted": predicted_at,
        "delay": ready - predicted_at,
        "key": sample_keys([digests[row] for row in rows], versions),
        "id": boxed([ids[row] for row in rows]),
        "version": boxed(versions),
        "payload": boxed(payloads),
        "outcome": boxed(outcomes),
        "tags": boxed(tags),
        "weight": np.array(weights, np.int64),
        "first": np.array(first, bool),
        "revision": np.array(revisions, np.int64),
    }
    # A pair whose step has closed counts in the first open one.
    return PairFrame(np.maximum(ready, settled), columns)


def condense(task: Task, pairs: PairFrame) -> None:
    """In place, so that a step's close has no costly work and no text is queued."""
    joined = pairs.payload.tolist(), pairs.outcome.tolist()
    payloads, outcomes = task.condense(*joined)
    if outcomes is not joined[1]:
        pairs.columns |= {"payload": boxed(payloads), "outcome": boxed(outcomes)}
