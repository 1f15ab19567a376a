"""The reference and the latest windows, in the form in which they are compared."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from detectors.alerting.timeline import DAY
from detectors.column import Array, Column
from detectors.root_cause.bins import fit_bins
from detectors.root_cause.sample import Sample
from monitor.analyses.segments.tracked_values import VERSION, named
from monitor.model.drift.history import recent_span
from monitor.model.view import ModelView
from monitor.reference.data import Rows
from monitor.reference.drift import DriftReference, pick
from monitor.reference.rows import FEATURE, OUTPUT, RowFrame
from monitor.reference.sample import SAMPLE_ROWS
from monitor.reference.versions import ReferenceVersion
from monitor.tasks.interface import Errors

_FEWEST_WINDOWS, _MOST_WINDOWS = 24, 96
_VALUES_READ = 1_000_000
_BINS = "bins"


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
        self._reference = self._sample(self._bin(frame, columns), weights, timed=rows.times is not None)
        self._keys = np.arange(len(rows), dtype=np.uint64) if rows.keys is None else rows.keys
        self._labelled: tuple[Sample, Errors] | None = None
        self._binned: dict[int, tuple[RowFrame, int]] = {}
        affordable = _VALUES_READ // (SAMPLE_ROWS * max(1, len(columns)))
        self._windows = min(max(affordable, _FEWEST_WINDOWS), _MOST_WINDOWS)

    def predictions(self, end: int) -> Observed | None:
        """The samples of the windows up to `end`."""
        windows = self._binned_windows(
            self._model.windows.between(self._earliest(end), end)[-self._windows :]
        )
        return self._observed(self._reference, [each for each in windows if each])

    def pairs(self, end: int) -> Observed | None:
        """The rows that are in the samples of both a mature cohort and its window."""
        cohorts = self._model.cohorts
        mature = [each for each in cohorts.between(self._earliest(end), end) if each.mature][-self._windows :]
        parts = []
        for cohort, window in zip(mature, self._binned_windows([each.start for each in mature]), strict=True):
            if window and (contents := cohorts.contents(cohort)) and contents.sample:
                rows, pairs = _shared(window[0].key, contents.sample.key)
                part = window[0].take(rows)
                part.columns |= {name: contents.sample[name][pairs] for name in ("payload", "outcome")}
                parts.append((part, cohort.labelled))
        if (labelled := self._labelled_reference()) is None:
            return None
        return self._observed(labelled[0], [each for each in parts if each[0]], labelled[1])

    def _earliest(self, end: int) -> int:
        return end - recent_span(self._settings)

    def _binned_windows(self, starts: list[int]) -> list[tuple[RowFrame, int] | None]:
        """Each window's sample, in order of time, and its count.

        An alert is explained many times, mostly from the same windows.
        """
        read, binned = self._model.recent_window, self._binned
        new = [each for start in starts if start not in binned and (each := read(start)) and each.sample]
        if new:
            frame = RowFrame.concat([each.sample for each in new if each.sample])
            frame, first = (
                self._bin(frame, self._columns(frame)).take(np.lexsort((frame.key, frame.times))),
                0,
            )
            for window in new:
                stop = first + len(window.sample or ())
                binned[window.start], first = (frame.take(slice(first, stop)), window.count), stop
        found = list(map(binned.get, starts))
        for start in sorted(binned)[: -2 * self._windows]:
            del binned[start]
        return found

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
        sizes, counts = np.array([(len(part), count) for part, count in parts]).T
        weights, errors = np.maximum(1, counts / sizes).repeat(sizes), None
        if normal_errors is not None:
            errors = self._model.task.errors(frame["payload"].tolist(), frame["outcome"].tolist())
        recent = self._sample(frame, weights)
        return Observed(reference, recent, frame.id, normal_errors, errors)

    def _columns(self, frame: RowFrame) -> dict[str, Column]:
        return self._inputs.convert(self._inputs.raw_columns(frame))[0]

    def _bin(self, frame: RowFrame, columns: Mapping[str, Column]) -> RowFrame:
        """The rows with their bins as one table, and only those raw columns that name them or a segment."""
        kept = {name: frame.column_or_missing(name) for name in ("key", "id", VERSION)}
        segments = pick(frame.features, dict.fromkeys(self._settings.segments), len(frame))
        bins = np.empty((len(frame), len(self.bins)), np.uint8)
        for place, (name, own) in enumerate(self.bins.items()):
            bins[:, place] = own.of(columns[name])
        return RowFrame(
            frame.times, kept | {FEATURE + name: raw for name, raw in segments.items()} | {_BINS: bins}
        )

    def _sample(self, frame: RowFrame, weights: Array, timed: bool = True) -> Sample:
        bins = dict(zip(self.bins, np.ascontiguousarray(frame[_BINS].T), strict=True))
        segments = {name: named(raw) for name, raw in (frame.features | {VERSION: frame[VERSION]}).items()}
        return Sample(frame.times, weights, bins, segments, self._settings.timezone, timed)


def _shared(first: Array, second: Array) -> tuple[Array, Array]:
    """The places in each array of the keys that both have, in the order of the first."""
    if not len(second):
        return np.zeros(0, int), np.zeros(0, int)
    order = second.argsort(kind="stable")
    places = order.take(second.searchsorted(first, sorter=order), mode="clip")
    [rows] = (second[places] == first).nonzero()
    return rows, places[rows]
