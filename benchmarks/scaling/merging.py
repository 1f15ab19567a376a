"""The daemon's cost for the largest batch that a model can give, which no more traffic would make larger."""

import time

import msgspec
import numpy as np

from benchmarks.speed.traffic import START, name_of, table
from detectors import codec
from monitor.common.units import HOUR, MINUTE
from monitor.model.arrivals import digests_of, pair_frame
from monitor.reference.rows import sample_keys
from monitor.spark_merge.agreement import shape_of
from monitor.spark_merge.batch import Batch, Heading, to_messages
from monitor.spark_merge.parts import ArrivalCounts
from monitor.state.frame import Frame, boxed
from tests.support.staged import Staged

_ROWS, _COHORTS, _BATCHES_IN_STEP, _STEPS = 200_000, 168, 5, 2


def measure(folder, settings):
    """CPU seconds and bytes for each batch, with labels for every cohort of a week in each."""
    staged = Staged(folder, **settings)
    summariser, now = staged.plan.summariser, int(START.astype("datetime64[us]").astype(np.int64))
    frame, scores, labels = _rows(now)
    [(_, row_part)] = summariser.rows(frame)
    ids, tags = frame["id"].tolist(), summariser.splitter.tags(frame)
    joined = [(now, now, n, "", scores[n], {"label": labels[n]}, 1, True, 1, tags[n]) for n in range(_ROWS)]
    pairs = pair_frame(joined, ids, digests_of(ids), now)
    [(*_, cohort_part)], [(_, errors)] = summariser.pairs(pairs, lambda _: 0.5), summariser.errors(pairs)
    rows, cohort, errors = (msgspec.Raw(codec.encode(each)) for each in (row_part, cohort_part, errors))

    starts = [now - HOUR * n for n in range(_COHORTS)]
    counts = ArrivalCounts(predictions=dict.fromkeys(starts, 2 * _ROWS))
    seconds = 0.0
    for number in range(_BATCHES_IN_STEP * _STEPS):
        step, closed = (now + 5 * MINUTE * (each // _BATCHES_IN_STEP) for each in (number, number + 1))
        about = (shape_of(summariser.settings), summariser.fingerprint, now, 0, {}, closed, closed)
        heading = Heading(*about, dict.fromkeys(starts, 0.5), counts)
        batch = Batch(heading, [(step, rows)], [(step, start, cohort) for start in starts], [(step, errors)])
        messages = list(to_messages("summaries", "m", "query", number, "attempt", batch))
        began = time.process_time()
        staged.read(messages).snapshot()
        seconds += time.process_time() - began
    # Before compression, which these copies of one part would flatter.
    return {"seconds": seconds / (_BATCHES_IN_STEP * _STEPS), "bytes": len(codec.encode(batch))}


def _rows(time):
    rows, ids = table(_ROWS, 20, seed=2), [name_of(n) for n in range(_ROWS)]
    scores, labels = rows.pop("score"), rows.pop("label")
    columns = {"key": sample_keys(digests_of(ids), [""]), "id": boxed(ids), "version": boxed([""] * _ROWS)}
    columns |= {f"f:{name}": column.to_numpy() for name, column in rows.items()} | {
        "o:score": scores.to_numpy()
    }
    return Frame(np.full(_ROWS, time), columns), scores.tolist(), labels.tolist()
