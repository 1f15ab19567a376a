"""With `missing_outcome: negative`, the pairs that the engine assumes and so never passes on."""

from collections.abc import Iterator

import numpy as np

from detectors.column import Array
from monitor.events.batch import Events
from monitor.model.monitor import ModelMonitor
from monitor.model.performance.cohorts import Cohort
from monitor.reference.rows import OUTPUT
from monitor.state.frame import Frame, boxed
from monitor.state.store import Space
from monitor.state.time_queue import TimeQueue
from monitor.tasks.binary import BinaryTask

_TASK = BinaryTask()


class Negatives:
    """Every prediction waits on disk to count as a negative at its horizon. An outcome takes that back."""

    def __init__(self, space: Space, model: ModelMonitor) -> None:
        self._queue = TimeQueue(space)
        self._task = model.context.task

    def add_rows(self, rows: Frame, tags: Array) -> None:
        # Output columns spell classes as 0 and 1, whatever the positive label is.
        fields = {name: rows.column_or_missing(OUTPUT + name).tolist() for name in _TASK.prediction_fields}
        self._push(rows.times, rows["id"], rows["version"], _TASK.read_predictions(fields).payloads, tags)

    def add_late(self, events: Events, tags: Array) -> None:
        """These never reach the rows' lane."""
        payloads = self._task.read_predictions(events.fields).payloads
        self._push(events.times, boxed(events.ids), boxed(events.versions), payloads, tags)

    def release(self, cohort: Cohort) -> Iterator[Frame]:
        """A cohort's negatives, with the columns of pairs. Those of earlier cohorts are dropped."""
        while (frame := self._queue.release(cohort.end)) is not None:
            if len(own := frame.take(frame.times >= cohort.start)):
                pairs = _as_negatives(own, np.ones(len(own), np.int64))
                # They all become known at one moment, and rank before any real outcome.
                yield Frame(np.full(len(own), cohort.start - 1), pairs.columns | {"predicted": own.times})

    @staticmethod
    def taken_back(pairs: Frame) -> Frame:
        first = pairs.take(pairs["first"])
        return _as_negatives(first, -first["weight"])

    def save(self) -> None:
        self._queue.save()

    def _push(self, times: Array, ids: Array, versions: Array, payloads: list[object], tags: Array) -> None:
        self._queue.push(
            Frame(times, {"id": ids, "version": versions, "payload": boxed(payloads), "tags": tags})
        )


def _as_negatives(frame: Frame, weights: Array) -> Frame:
    outcomes = np.full(len(frame), _TASK.negative_outcome, object)
    return Frame(frame.times, frame.columns | {"outcome": outcomes, "weight": weights})
