"""The last two stages: each chunk's predictions become parts, and then the parts of each key are merged."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import islice
from typing import Any

import numpy as np

from detectors import codec
from detectors.column import Array
from detectors.serving import Served
from monitor.analyses.serving.steps import gap_steps
from monitor.common.clock import Moment
from monitor.events.serving import read_serving
from monitor.model.join import deadline_of
from monitor.model.pairs import PairFrame
from monitor.model.watermark import Watermark
from monitor.reference.rows import OUTPUT, RowFrame
from monitor.spark.clock import Times
from monitor.spark.plan import Plan
from monitor.spark.shuffle import (
    Chunk,
    DriverReport,
    Kept,
    Key,
    Predictions,
    RowKind,
    ShuffleRow,
    shuffle_row,
)
from monitor.spark_merge.parts import ArrivalCounts, CohortPart, ErrorPart, RowPart
from monitor.state.frame import boxed, totals_by

_MERGED_AT_ONCE = 16


def summarise(
    plan: Plan, times: Times, shuffled: Iterable[tuple[Key, Iterator[bytes]]]
) -> Iterator[ShuffleRow]:
    for key, values in shuffled:
        if key[0] != RowKind.CHUNKS:
            yield key, _merged(plan, key, values)
            continue
        kind: Any = Chunk | Kept
        parts = [codec.decode(value, kind) for value in values]
        [chunk] = [part for part in parts if isinstance(part, Chunk)]
        if (predictions := chunk.predictions) is not None:
            kept = np.zeros(len(predictions.rows), bool)
            for rows in (predictions.unjoined, *(part.rows for part in parts if isinstance(part, Kept))):
                kept[rows] = True
            yield from _summarise(plan, times, predictions, kept, chunk.report.counts)
        yield shuffle_row(RowKind.REPORT, 0, 0, chunk.report)


def merge(plan: Plan, shuffled: Iterable[tuple[Key, Iterator[bytes]]]) -> Iterator[ShuffleRow]:
    return ((key, _merged(plan, key, values)) for key, values in shuffled)


def _merged(plan: Plan, key: Key, values: Iterator[bytes]) -> bytes:
    first, whole = next(values), None
    generic: Any = CohortPart
    kinds = {RowKind.REPORT: DriverReport, RowKind.ROWS: RowPart, RowKind.ERRORS: ErrorPart}
    kind: Any = kinds.get(RowKind(key[0])) or generic[plan.summariser.task.summary_type]
    while more := [codec.decode(value, kind) for value in islice(values, _MERGED_AT_ONCE)]:
        whole = kind.merge([whole or codec.decode(first, kind), *more])
    return first if whole is None else codec.encode(whole)


def _summarise(
    plan: Plan, times: Times, chunk: Predictions, kept: Array, counts: ArrivalCounts
) -> Iterator[ShuffleRow]:
    settings, summariser, totals = plan.settings, plan.summariser, counts.events
    rows, fields = chunk.rows, chunk.fields
    arrived = np.concatenate([chunk.earlier, rows.times])
    watermark = Watermark(deepcopy(times.watermarks["predictions"]), settings)
    partitions = np.full(len(arrived), chunk.partition)
    marks = watermark.observe(arrived, partitions, Moment(chunk.now, 0))[len(chunk.earlier) :]
    late = rows.times < settings.closed_by(marks)
    if not kept.all():
        # A duplicate whose own step has closed counts in the step that its partition has reached.
        repeats = np.maximum(np.where(late, marks, rows.times), times.closed)[~kept]
        counts.repeats = totals_by(repeats - repeats % settings.step)
        totals.duplicates += len(repeats)
        rows, late = rows.take(kept), late[kept]
        fields = {name: boxed(values)[kept].tolist() for name, values in fields.items()}
    if not len(rows):
        return
    totals.predictions, totals.late = len(rows), int(late.sum())
    counted_at = np.where(late, rows.times, np.maximum(rows.times, times.closed))
    totals.carried = int((counted_at > rows.times).sum())

    task = summariser.task
    outputs = task.read_predictions(fields)
    columns = outputs.columns | task.traffic_columns(rows["id"].tolist(), rows.times, fields, {})
    invalid, gaps = outputs.invalid, {}
    if settings.serving:
        reading = read_serving(fields, settings.serving)
        columns |= reading.columns
        invalid |= {name: int(mask.sum()) for name, mask in reading.invalid.items() if mask.any()}
        gaps = dict(gap_steps(reading, counted_at, ~late, settings.step))
    totals.without_output = sum(payload is None for payload in outputs.payloads)
    for name, count in invalid.items():
        totals.count_invalid(name, count)
    rows.columns |= {OUTPUT + name: column for name, column in columns.items()}
    counted = RowFrame(counted_at, rows.columns)
    for step, part in summariser.rows(counted.take(~late) if late.any() else counted):
        if part.served and step in gaps:
            part.served = Served.merge([part.served, gaps[step]])
        yield shuffle_row(RowKind.ROWS, step, 0, part)

    if settings.has_outcomes:
        is_open = deadline_of(rows.times, settings.window, settings.outcome_horizon) > times.settled
        counts.predictions = totals_by((rows.times - rows.times % settings.window)[is_open])
        if settings.missing_outcome == "negative":
            about = {name: rows[name] for name in ("key", "id", "version")}
            about |= {"payload": boxed(outputs.payloads), "tags": boxed(summariser.splitter.tags(rows))}
            assumed = PairFrame(np.maximum(rows.times, times.settled), about | {"predicted": rows.times})
            for step, cohort, negatives in summariser.negatives(assumed.take(is_open), times.threshold_of):
                yield shuffle_row(RowKind.COHORTS, step, cohort, negatives)
