"""The reference and the latest windows, in the form in which they are compared."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from detectors.alerting.timeline import DAY
from detectors.column import Array, Column
from detectors.root_cause.bins import fit_bins
from detectors.root_cause.sample import Sample
from monitor.analyses.segments.tracked_values import VERSION, named
from monitor.model.view import ModelView
from monitor.reference.data import Rows
from monitor.reference.drift import DriftReference, pick
from monitor.reference.rows import FEATURE, OUTPUT, RowFrame
from monitor.reference.sample import SAMPLE_ROWS
from monitor.reference.versions import ReferenceVersion
from monitor.tasks.interface import Errors

_FEWEST_WINDOWS, _MOST_WINDOWS = 24, 96
_VALUES_READ = 1_000_000


class Observed(NamedTuple):
    """Recent rows in order of time, and the reference's. `errors` and `normal_errors` need labels."""

    reference: Sample
    recent: Sample
    ids: Array
    normal_errors: Errors | None = None
    errors: Errors | None = None


class Samples:
    """Holds one reference's binned rows, for as long as there is an alert to explain."""

    def __init__(
        self, model: ModelView, reference: ReferenceVersion, inputs: DriftReference, rows: Rows
    ) -> None:
        self._model, self._settings, self._version, self._inputs = model, model.settings, reference, inputs
        raw = {
            f"{prefix}{name}": column
            for prefix, part in ((FEATURE, rows.features), (OUTPUT, rows.outputs))
            for name, column in part.items()
        }
        # Files tend to be in time order, so rows without times are spread over two weeks.
        times = np.linspace(0, 14 * DAY, len(rows), dtype=np.int64) if rows.times is None else rows.times
        frame = RowFrame(times, raw)
        columns = self._columns(frame)
        self.bins = {name: fit_bins(column) for name, column in columns.items()}
        self.outputs = inputs.outputs
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        self._reference = self._sample(frame, columns, weights, timed=rows.times is not None)
        self._keys = np.arange(len(rows), dtype=np.uint64) if rows.keys is None else rows.keys
        self._labelled: tuple[Sample, Errors] | None = None
        affordable = _VALUES_READ // (SAMPLE_ROWS * max(1, len(columns)))
        self._windows = min(max(affordable, _FEWEST_WINDOWS), _MOST_WINDOWS)

    def predictions(self, end: int) -> Observed | None:
        """The samples of the windows up to `end`."""
        table = self._model.windows
        windows = map(table.__getitem__, table.between(self._earliest(end), end)[-self._windows :])
        return self._observed(self._reference, [(each.sample, each.count) for each in windows if each.sample])

    def pairs(self, end: int) -> Observed | None:
        """The rows that are in the samples of both a mature cohort and its window."""
        cohorts, windows = self._model.cohorts, self._model.windows
        mature = [cohort for cohort in cohorts.between(self._earliest(end), end) if cohort.mature]
        parts = []
        for cohort in mature[-self._windows :]:
            contents, window = cohorts.contents(cohort), windows.get(cohort.start)
            if contents and contents.sample and window and window.sample:
                rows, pairs = _shared(window.sample.key, contents.sample.key)
                part = window.sample.take(rows)
                part.columns |= {name: contents.sample[name][pairs] for name in ("payload", "outcome")}
                parts.append((part, cohort.labelled))
        if (labelled := self._labelled_reference()) is None:
            return None
        return self._observed(labelled[0], [each for each in parts if each[0]], labelled[1])

    def _earliest(self, end: int) -> int:
        """Half of what is kept, since the rows' lane drops windows however far ahead of the pairs it is."""
        return end - max(self._settings.history // 2, self._settings.window)

    def _labelled_reference(self) -> tuple[Sample, Errors] | None:
        if self._labelled is None and (pairs := self._model.references.pairs(self._version)):
            keys = np.arange(len(pairs.payloads), dtype=np.uint64) if pairs.keys is None else pairs.keys
            rows, own = _shared(self._keys, keys)
            if len(rows):
                errors = self._model.task.errors(pairs.payloads[own].tolist(), pairs.outcomes[own].tolist())
                self._labelled = self._reference.take(rows), errors
        return self._labelled

    def _observed(
        self, reference: Sample, parts: Sequence[tuple[RowFrame, int]], normal_errors: Errors | None = None
    ) -> Observed | None:
        if not parts:
            return None
        frame = RowFrame.concat([part for part, _ in parts])
        weights = np.concatenate([np.full(len(part), max(1, count / len(part))) for part, count in parts])
        order = np.lexsort((frame.key, frame.times))
        frame, errors = frame.take(order), None
        if normal_errors is not None:
            errors = self._model.task.errors(frame["payload"].tolist(), frame["outcome"].tolist())
        recent = self._sample(frame, self._columns(frame), weights[order])
        return Observed(reference, recent, frame.id, normal_errors, errors)

    def _columns(self, frame: RowFrame) -> dict[str, Column]:
        return self._inputs.convert(self._inputs.raw_columns(frame))[0]

    def _sample(
        self, frame: RowFrame, columns: Mapping[str, Column], weights: Array, timed: bool = True
    ) -> Sample:
        raw = pick(frame.features, dict.fromkeys(self._settings.segments), len(frame))
        raw[VERSION] = frame.column_or_missing(VERSION)
        bins = {name: self.bins[name].of(column) for name, column in columns.items()}
        segments = {name: named(values) for name, values in raw.items()}
        return Sample(frame.times, weights, bins, segments, self._settings.timezone, timed)


def _shared(first: Array, second: Array) -> tuple[Array, Array]:
    """The places in each array of the keys that both have."""
    return np.intersect1d(first, second, return_indices=True)[1:]
