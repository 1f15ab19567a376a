"""A model's references, by version: the one in use, and those that an undo can bring back."""

from typing import Literal, TypeAlias, TypeVar

import msgspec
import numpy as np

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.common.units import BEFORE_TIME
from monitor.common.vectors import thinned
from monitor.config.model import ModelSettings
from monitor.reference.data import FeatureKind, Labelled, ReferenceData, Rows
from monitor.reference.drift import DriftReference, Vectors, measure_vectors
from monitor.reference.performance import PerformanceReference
from monitor.state.store import Space

T = TypeVar("T")
Origin: TypeAlias = Literal["config", "stream", "chosen"]
_VERSIONS_KEPT = 6
_STORED_VALUES = 2_000_000
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)


class ReferenceVersion(msgspec.Struct):
    """One version of what is normal. A half that is not stored yet is being learned from the stream."""

    version: int
    baseline: int
    """The version under which the labelled half is stored; refitting only the features keeps it."""
    origin: Origin
    source: str
    start: int
    """The earliest event time that may be learned from, or judged against it."""
    end: int | None = None
    """The end of the period to learn from, where a user chose one."""
    effective: int = BEFORE_TIME
    """The event time at which it replaces the one before."""
    model_version: str | None = None
    fitted_with: dict[str, str] = {}
    """For each half, a digest of the settings that shaped it."""
    features: dict[str, FeatureKind] | None = None
    """Those of a file that a user chose, where they take the place of the config's."""


class ReferencesState(msgspec.Struct):
    kept: list[ReferenceVersion] = msgspec.field(name="editions", default_factory=list)
    versions: int = 0
    file_digest: str | None = None


class References:
    def __init__(self, space: Space, state: ReferencesState, settings: ModelSettings) -> None:
        self._space = space
        self.state = state
        self._settings = settings

    @property
    def kept(self) -> list[ReferenceVersion]:
        """Oldest first."""
        return self.state.kept

    @property
    def current(self) -> ReferenceVersion | None:
        return self.state.kept[-1] if self.state.kept else None

    def at(self, time: int) -> ReferenceVersion | None:
        kept = self.state.kept
        return next((each for each in reversed(kept) if each.effective <= time), kept[0] if kept else None)

    def add(
        self,
        origin: Origin,
        source: str,
        start: int,
        data: ReferenceData | None = None,
        features: dict[str, FeatureKind] | None = None,
    ) -> ReferenceVersion:
        self.state.versions += 1
        reference = ReferenceVersion(self.state.versions, self.state.versions, origin, source, start)
        reference.fitted_with, reference.features = self._digests(), features
        if data is not None:
            self.fit_inputs(reference, data.rows)
            if data.labelled is not None:
                self.fit_baseline(reference, data.labelled)
        self.state.kept.append(reference)
        if len(self.state.kept) > _VERSIONS_KEPT:
            self._forget(self.state.kept.pop(0))
        return reference

    def undo(self) -> ReferenceVersion:
        if len(self.state.kept) < 2:
            raise InputError("there is no earlier reference to go back to")
        self._forget(self.state.kept.pop())
        return self.state.kept[-1]

    def stale_halves(self) -> list[str]:
        """The halves of the current reference that were fitted under other settings than today's."""
        fitted = self.current.fitted_with if self.current else self._digests()
        return [half for half, digest in self._digests().items() if fitted.get(half) != digest]

    def refit(self, start: int, data: ReferenceData | None) -> None:
        """Replace the current reference with one fitted under today's settings, on `data` or its own rows."""
        stale = self.stale_halves()
        old = self.state.kept.pop()
        self.state.versions += 1
        new = msgspec.structs.replace(old, fitted_with=self._digests())
        if "inputs" in stale:
            new.version = self.state.versions
            if old.features is not None and (self._settings.features or {}).keys() <= old.features.keys():
                new.features = None
            if (rows := data.rows if data else self.rows(old)) is not None:
                before = self._load(old.version, "inputs", DriftReference)
                self.fit_inputs(new, rows, before.vectors if before else None)
        if "baseline" in stale:
            new.baseline = self.state.versions
            if pairs := (data and data.labelled) or self.pairs(old):
                self.fit_baseline(new, pairs)
                new.start = max(new.start, start)
        self.state.kept.append(new)
        self._forget(old)

    def inputs(self, reference: ReferenceVersion) -> DriftReference | None:
        inputs = self._load(reference.version, "inputs", DriftReference)
        if inputs and not inputs.has_current_rule(self._settings) and (rows := self.rows(reference)):
            inputs = inputs.with_current_rule(rows, self._settings)
            self._save(reference.version, "inputs", inputs)
        return inputs

    def baseline(self, reference: ReferenceVersion) -> PerformanceReference | None:
        baseline = self._load(reference.baseline, "baseline", PerformanceReference)
        if baseline and not baseline.is_complete and (pairs := self.pairs(reference)):
            baseline = baseline.completed(pairs, self._settings)
            self._save(reference.baseline, "baseline", baseline)
        return baseline

    def rows(self, reference: ReferenceVersion) -> Rows | None:
        """The rows behind `inputs`; of a very large reference, a sample."""
        return self._load(reference.version, "rows", Rows)

    def pairs(self, reference: ReferenceVersion) -> Labelled | None:
        """The rows behind `baseline`, likewise."""
        return self._load(reference.baseline, "pairs", Labelled)

    def fit_inputs(
        self, reference: ReferenceVersion, rows: Rows, known: Vectors | None = None
    ) -> DriftReference:
        """`known` are the vector references by which the rows were measured, if they have been."""
        settings = self._settings
        if reference.features is not None:
            settings = settings.model_copy(update={"features": reference.features})
        rows, vectors = measure_vectors(rows, settings, known)
        inputs = DriftReference.fit(rows, settings, vectors)
        kept, times, weights, keys = _stored_rows(rows, len(rows), len(rows.features) + len(rows.outputs))
        features, outputs = (
            {name: column[kept] for name, column in part.items()} for part in (rows.features, rows.outputs)
        )
        own = None if rows.event_weights is None else rows.event_weights[kept]
        fields = {name: thinned(column[kept]) for name, column in rows.fields.items()}
        self._save(reference.version, "rows", Rows(features, outputs, times, weights, keys, own, fields))
        self._save(reference.version, "inputs", inputs)
        return inputs

    def fit_baseline(self, reference: ReferenceVersion, pairs: Labelled) -> PerformanceReference | None:
        baseline = PerformanceReference.fit(pairs, self._settings)
        if baseline is not None:
            kept, times, weights, keys = _stored_rows(pairs, len(pairs.payloads), 20)
            own = None if pairs.event_weights is None else pairs.event_weights[kept]
            stored = Labelled(pairs.payloads[kept], pairs.outcomes[kept], times, weights, keys, own)
            self._save(reference.baseline, "pairs", stored)
            self._save(reference.baseline, "baseline", baseline)
        return baseline

    def _digests(self) -> dict[str, str]:
        settings = self._settings
        return {
            "inputs": repr((settings.timezone, settings.features and sorted(settings.features.items()))),
            "baseline": repr((settings.timezone, settings.threshold, settings.mase_period, settings.beta)),
        }

    def _forget(self, reference: ReferenceVersion) -> None:
        if all(each.version != reference.version for each in self.state.kept):
            self._delete(reference.version, "rows", "inputs")
        if all(each.baseline != reference.baseline for each in self.state.kept):
            self._delete(reference.baseline, "pairs", "baseline")

    def _load(self, version: int, part: str, kind: type[T]) -> T | None:
        return self._space.load(f"{version}/{part}".encode(), kind)

    def _save(self, version: int, part: str, value: object) -> None:
        self._space.save(f"{version}/{part}".encode(), value)

    def _delete(self, version: int, *parts: str) -> None:
        for part in parts:
            self._space.delete(f"{version}/{part}".encode())


def _stored_rows(
    source: Rows | Labelled, count: int, columns: int
) -> tuple[Array, Array | None, Array | None, Array]:
    """Which rows to keep for refits and analyses, then their times, weights and keys.

    They are chosen by key, so that the two halves of a reference keep the same rows.
    """
    keys = np.arange(count, dtype=np.uint64) if source.keys is None else source.keys.astype(np.uint64)
    size = max(10_000, _STORED_VALUES // max(1, columns))
    kept = np.sort(np.argsort(keys * _SCRAMBLER, kind="stable")[:size])
    times, weights = (None if values is None else values[kept] for values in (source.times, source.weights))
    return kept, times, weights, keys[kept]
