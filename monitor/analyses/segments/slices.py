"""Each segment's own part of the reference."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import structlog

from detectors.column import Array, Categories
from monitor.analyses.segments.tracked_values import POOLED, Segment, named, segment_columns
from monitor.common.errors import InputError
from monitor.common.values import fold_name
from monitor.files.reference import read_reference
from monitor.model.view import ModelView
from monitor.reference.data import Labelled, Rows
from monitor.reference.drift import DriftReference, pick
from monitor.reference.performance import PerformanceReference
from monitor.reference.versions import ReferenceVersion
from monitor.state.store import Space

log = structlog.get_logger()
T = TypeVar("T")
MIN_ROWS = 200


class SegmentFits(Generic[T]):
    """What was fitted for each segment. It is read on first use, which keeps a restart quick."""

    def __init__(self, space: Space, kind: Any) -> None:
        self._space = space
        self._kind = kind

    @cached_property
    def fits(self) -> dict[Segment, T]:
        return self._space.load(b"slices", self._kind) or {}

    def replace(self, fits: dict[Segment, T]) -> None:
        self.fits = fits
        self._space.save(b"slices", fits)


class SlicedReference:
    def __init__(self, model: ModelView, reference: ReferenceVersion) -> None:
        self._model = model
        self._reference = reference
        self._settings = model.settings
        columns = segment_columns(model.settings)
        self._rows = (model.references.rows(reference) if columns else None) or Rows({}, {})
        self._keys = np.arange(len(self._rows)) if self._rows.keys is None else self._rows.keys
        self._values = {
            column: named(values)
            for column in columns
            if len(self._rows) and (values := self._read(column)) is not None
        }
        self.commonest = {column: self._commonest(values) for column, values in self._values.items()}

    def fit_inputs(self, whole: DriftReference) -> dict[Segment, DriftReference]:
        # A segment's vectors are measured against the whole reference, so it needs no anchors of its own.
        fits, vectors = {}, {name: each.without_space() for name, each in whole.vectors.items()}
        for segment, mask in self._masks():
            if mask.sum() >= MIN_ROWS:
                kinds = {name: kind for name, kind in whole.kinds.items() if not is_same(name, segment[0])}
                settings = self._settings.model_copy(update={"features": kinds})
                fits[segment] = DriftReference.fit(self._take(mask), settings, vectors)
        return fits

    def fit_baselines(self) -> dict[Segment, PerformanceReference]:
        fits = (
            (segment, PerformanceReference.fit(own, self._settings))
            for segment, own in self.labelled_slices()
        )
        return {segment: fit for segment, fit in fits if fit}

    def labelled_slices(self) -> Iterator[tuple[Segment, Labelled]]:
        """The pairs of each segment that has enough of them."""
        pairs = self._model.references.pairs(self._reference) if self._values else None
        if pairs is None or pairs.keys is None:
            return
        for segment, rows in self._masks():
            mask = np.isin(pairs.keys, self._keys[rows].astype(np.uint64))
            if mask.sum() >= MIN_ROWS:
                times, weights = _some(pairs.times, mask), _some(pairs.weights, mask)
                own = _some(pairs.event_weights, mask)
                yield segment, Labelled(pairs.payloads[mask], pairs.outcomes[mask], times, weights, None, own)

    def rows_of(self, segment: Segment) -> Rows | None:
        return next((self._take(mask) for each, mask in self._masks() if each == segment), None)

    def _take(self, mask: Array) -> Rows:
        rows = self._rows
        features, outputs = (
            {name: column[mask] for name, column in part.items()} for part in (rows.features, rows.outputs)
        )
        times, weights, own = (_some(each, mask) for each in (rows.times, rows.weights, rows.event_weights))
        return Rows(features, outputs, times, weights, None, own)

    def _masks(self) -> Iterator[tuple[Segment, Array]]:
        for column, values in self._values.items():
            codes = [values.names.index(value) for value in self.commonest[column]]
            yield from (((column, values.names[code]), values.codes == code) for code in codes)
            yield (column, POOLED), ~np.isin(values.codes, codes)

    def _commonest(self, values: Categories) -> list[str]:
        ranked = sorted(
            zip((-np.bincount(values.codes, self._rows.weights)).tolist(), values.names, strict=True)
        )
        return [name for _, name in ranked if name != POOLED][: self._settings.max_segments]

    def _read(self, column: str) -> Array | None:
        features, path = self._rows.features, self._settings.reference
        if any(is_same(name, column) for name in features):
            return pick(features, {column: None}, len(self._rows))[column]
        problem = "it is not among the reference's columns"
        # A stored reference has only the columns that are scored.
        if path and self._reference.origin == "config" and self._model.reference_is_readable:
            alone = self._settings.model_copy(update={"features": {column: "categorical"}})
            try:
                values: Array = read_reference(path, alone).rows.features[column][self._keys]
                return values
            except InputError as error:
                problem = str(error)
        log.warning("a segment column raises no alerts", model=self._model.name, column=column, cause=problem)
        return None


def is_same(name: str, column: str) -> bool:
    return fold_name(name) == fold_name(column)


def _some(values: Array | None, rows: Array) -> Array | None:
    return None if values is None else values[rows]
