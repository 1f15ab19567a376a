"""Breaks that are confined to one segment, which may be too small to show in the whole."""

from collections.abc import Mapping

from xxhash import xxh3_64_hexdigest

from detectors.alerting.cause import Cause
from detectors.column import Array, Column
from monitor.analyses.segments.slices import SlicedReference
from monitor.analyses.segments.tracked_values import VERSION, Segment
from monitor.common.units import END_OF_TIME
from monitor.model.drift.breaks import StoredWatch, reference_columns
from monitor.model.view import ModelView
from monitor.reference.drift import DriftReference
from monitor.reference.rows import RowFrame
from monitor.reference.versions import ReferenceVersion
from monitor.state.store import Space
from monitor.state.stored import Stored

# Many segments have many chances of a false page.
_STRICTNESS = 2.0


class SegmentBreaks:
    """Each segment's rule is fitted when its first rows come. A version starts from the whole reference."""

    def __init__(self, space: Space, model: ModelView) -> None:
        self.reference: ReferenceVersion | None = None
        self._space = space
        self._model = model
        self._segments = Stored(space, b"segments", list[Segment], list)
        self._watches = {segment: self._open(segment) for segment in self._segments.peek}
        self._sliced: SlicedReference | None = None

    def add(
        self,
        segment: Segment,
        inputs: DriftReference,
        frame: RowFrame,
        columns: Mapping[str, Column],
        rows: Array,
    ) -> None:
        """`inputs` is the segment's reference, and `rows` are its places in `frame` and `columns`."""
        if segment not in self._watches:
            self._fit(segment, inputs)
        own = {name: columns[name][rows] for name in inputs.grid.kinds}
        self._watches[segment].add(frame.times[rows], frame.key[rows], own)

    def causes(self, segment: Segment, time: int) -> list[Cause]:
        """Its breaks as of `time`, except those that the whole model has had too."""
        watch, model = self._watches.get(segment), self._model
        return [
            cause
            for cause in (watch.causes_until(time) if watch else ())
            if cause.column not in model.alerts.broken_between(cause.since, END_OF_TIME)
            and cause.column not in model.settings.never_alert_on
            and not model.alerts.is_muted(cause.column, time)
        ]

    def ratios(self) -> dict[str, float]:
        """For each segment, that of the column which is nearest to firing."""
        silenced = self._model.settings.never_alert_on
        return {
            "=".join(segment): max((r for c, r in watch.ratios().items() if c not in silenced), default=0.0)
            for segment, watch in self._watches.items()
        }

    def drop(self, segment: Segment) -> None:
        if watch := self._watches.pop(segment, None):
            watch.clear()
            self._segments.value = list(self._watches)

    def clear(self) -> None:
        self._sliced = None
        for segment in list(self._watches):
            self.drop(segment)

    def save(self) -> None:
        self._sliced = None
        self._segments.save()
        for watch in self._watches.values():
            watch.save()

    def _fit(self, segment: Segment, inputs: DriftReference) -> None:
        watch = self._watches[segment] = self._open(segment)
        self._segments.value = list(self._watches)
        if self.reference is None:
            return
        if segment[0] == VERSION:
            rows = self._model.references.rows(self.reference)
        else:
            self._sliced = self._sliced or SlicedReference(self._model, self.reference)
            rows = self._sliced.rows_of(segment)
        if rows is not None:
            # A retrained version relates to the features in its own way, and a segment has few rows to fit.
            columns = reference_columns(inputs, rows)
            watch.fit(columns, rows.times, inputs.outputs, relate=False, vectors=inputs.vectors)

    def _open(self, segment: Segment) -> StoredWatch:
        space = self._space.child(xxh3_64_hexdigest(repr(segment).encode()))
        return StoredWatch(space, self._model.settings, self._model.alerts, _STRICTNESS)
