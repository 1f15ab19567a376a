"""With `missing_outcome: negative`, the pairs that the engine assumes and so never passes on."""

from collections.abc import Iterator, Sequence

import numpy as np

from detectors.column import Array
from monitor.events.batch import Events
from monitor.model.pairs import PairFrame
from monitor.model.performance.cohorts import Cohort
from monitor.model.versions.arrivals import PAYLOAD
from monitor.model.view import ModelView
from monitor.model.watermark import OWN_TIME
from monitor.reference.rows import EVENT_WEIGHT, OUTPUT, RowFrame
from monitor.state.frame import boxed
from monitor.state.store import Space
from monitor.state.time_queue import TimeQueue
from monitor.tasks.binary import BinaryTask
from monitor.tasks.interface import Payload
from monitor.tasks.weights import WEIGHT, read_weights

_TASK = BinaryTask()


class Negatives:
    """Every prediction waits on disk to count as a negative at its horizon. An outcome takes that back."""

    def __init__(self, space: Space, model: ModelView) -> None:
        self._queue = TimeQueue(space, PairFrame)
        self._reader = BinaryTask(logged=model.settings.decision == "logged")
        self._task, self._weighted = model.task, model.settings.weighted

    def add_rows(self, rows: RowFrame, tags: Array) -> None:
        # Output columns spell classes as 0 and 1, whatever the positive label is.
        fields = {name: rows.column_or_missing(OUTPUT + name).tolist() for name in _TASK.prediction_fields}
        # A row that was carried into a later step stays in the cohort of its own time.
        times = np.fmin(rows.times, rows.column_or_missing(OWN_TIME).astype(float)).astype(np.int64)
        payloads = self._reader.read_predictions(fields).payloads
        if PAYLOAD in rows.columns:
            # A version with a threshold of its own has its decisions in these.
            sent = zip(rows[PAYLOAD].tolist(), payloads, strict=True)
            payloads = [own if isinstance(own, list) else read for own, read in sent]
        self._push(times, rows.id, rows.version, payloads, tags, rows.event_weights)

    def add_late(self, events: Events, tags: Array) -> None:
        """These never reach the rows' lane."""
        payloads = self._task.read_predictions(events.fields).payloads
        weights = read_weights(events.fields[WEIGHT]).values if self._weighted else None
        self._push(events.times, boxed(events.ids), boxed(events.versions), payloads, tags, weights)

    def release(self, cohort: Cohort) -> Iterator[PairFrame]:
        """A cohort's negatives, with the columns of pairs. Those of earlier cohorts are dropped."""
        while (frame := self._queue.release(cohort.end)) is not None:
            if len(own := frame.take(frame.times >= cohort.start)):
                pairs = _as_negatives(own, np.ones(len(own), np.int64))
                # They all become known at one moment, and rank before any real outcome.
                yield PairFrame(np.full(len(own), cohort.start - 1), pairs.columns | {"predicted": own.times})

    @staticmethod
    def taken_back(pairs: PairFrame) -> PairFrame:
        first = pairs.take(pairs.first)
        return _as_negatives(first, -first.weight)

    def save(self) -> None:
        self._queue.save()

    def _push(
        self,
        times: Array,
        ids: Array,
        versions: Array,
        payloads: Sequence[Payload],
        tags: Array,
        weights: Array | None,
    ) -> None:
        columns = {"id": ids, "version": versions, "payload": boxed(payloads), "tags": tags}
        self._queue.push(PairFrame(times, columns if weights is None else columns | {EVENT_WEIGHT: weights}))


def _as_negatives(frame: PairFrame, weights: Array) -> PairFrame:
    outcomes = np.full(len(frame), _TASK.negative_outcome, object)
    return PairFrame(frame.times, frame.columns | {"outcome": outcomes, "weight": weights})
