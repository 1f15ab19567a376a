"""Bounded samples of a comparison's pairs, for the bootstrap."""

from collections.abc import Mapping, Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from detectors.column import Array
from detectors.comparison.bootstrap import Difference, differences
from monitor.model.pairs import PairFrame
from monitor.model.view import ModelView
from monitor.reference.sample import merge_sample
from monitor.state.store import Space
from monitor.state.stored import Stored
from monitor.tasks.interface import CohortSummary
from sinks.analyses.segments import COUNTS

SIZE = 2_000
ROLES = ("champion", "challenger")
SHARED = "shared"
_BLOCKS = 100
_WEIGHT_UNITS = 100


class BootstrapSamples:
    """The ids with the lowest hashes: each version's, and those that they share.

    A row's `balance` is its weight, which is 0 until its cohort is mature.
    """

    def __init__(self, space: Space, model: ModelView) -> None:
        self._model = model
        self._frames = {
            name: Stored(space, name.encode(), PairFrame, lambda: PairFrame(np.empty(0, np.int64), {}))
            for name in (*ROLES, SHARED)
        }

    def add(self, name: str, pairs: PairFrame) -> None:
        pairs = pairs.take(pairs.weight > 0)
        if not len(pairs):
            return
        keys = np.fromiter((xxh3_64_intdigest(each.encode()) for each in pairs.id), np.uint64, len(pairs))
        columns = {
            field: own for field, own in pairs.columns.items() if field in ("payload", "rival", "outcome")
        }
        columns |= {"key": keys, "revision": pairs.times, "balance": np.zeros(len(pairs))}
        stored = self._frames[name]
        sample = merge_sample(stored.peek or None, PairFrame(pairs.predicted, columns), SIZE)
        if sample is not stored.peek:
            stored.value = sample

    def balance(self, start: int, end: int, width: int, counts: Mapping[int, Array]) -> None:
        """Weigh a cohort's rows by the other version's share of their stratum, so both mix times alike."""
        for place, name in enumerate((*ROLES, SHARED)):
            frame = self._frames[name].peek
            for row in np.flatnonzero((frame.times >= start) & (frame.times < end)).tolist():
                own = counts[int(frame.times[row] - start) // width]
                self._frames[name].value["balance"][row] = (
                    1 if name == SHARED else own[1 - place] / max(own.sum(), 1)
                )

    def differences(self, *, paired: bool) -> dict[str, Difference]:
        sides = [(SHARED, "payload"), (SHARED, "rival")] if paired else [(role, "payload") for role in ROLES]
        arms = []
        for name, column in sides:
            frame = self._frames[name].peek
            if not frame or len(rows := frame.take(frame["balance"] > 0)) < self._model.settings.min_count:
                return {}
            arms.append(self._blocks(rows, column))
        return differences(arms[0], arms[1], self._metrics, paired=paired)

    def save(self) -> None:
        for stored in self._frames.values():
            stored.save()

    def _blocks(self, rows: PairFrame, column: str) -> list[CohortSummary]:
        """The rows are in order of hash, which is as good as shuffled."""
        # Summaries take whole weights only.
        weights = np.ceil(rows["balance"] / rows["balance"].mean() * _WEIGHT_UNITS).astype(np.int64)
        return [
            self._model.task.summarise(rows[column][own].tolist(), rows.outcome[own].tolist(), weights[own])
            for own in np.array_split(np.arange(len(rows)), min(_BLOCKS, len(rows)))
        ]

    def _metrics(self, blocks: Sequence[CohortSummary]) -> dict[str, float]:
        report = blocks[0].merged(blocks[1:]).report(self._model.settings.beta, None, curves=False)
        return {name: value for name, value in report.metrics.items() if name not in COUNTS}
