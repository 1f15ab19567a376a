"""The half of a reference that needs no labels: what features and outputs normally look like."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Self

import msgspec
import numpy as np

from detectors.alerting.bins import add_counts
from detectors.alerting.drift import DriftRule, Outputs
from detectors.column import Array, Column
from detectors.drift.grid import Grid
from detectors.drift.summary import Summary
from monitor.common.limits import MAX_COLUMNS
from monitor.common.units import SECOND
from monitor.common.values import MAX_MAGNITUDE, fold_name, shorten_float32, to_categories, to_numbers
from monitor.common.vectors import PARTS, STATUS, feature_of, with_parts
from monitor.config.model import ModelSettings
from monitor.reference.data import ColumnKind, FeatureKind, Rows, all_weights, infer_kind, rule_weights
from monitor.reference.rows import OUTPUT, RowFrame
from monitor.reference.vector_rule import fit_rule
from monitor.reference.vectors import PART_KINDS, VectorReference, is_invalid, is_measured
from sinks.snapshot import ColumnView, Distribution, DriftView

Vectors = Mapping[str, VectorReference]


class BinnedRows(msgspec.Struct):
    """Rows, counted in the bins of a reference."""

    summary: Summary
    counts: Array | None
    """What the alert rule counted, if one watches them."""

    @classmethod
    def of(
        cls, columns: Mapping[str, Column], grid: Grid, rule: DriftRule | None, weights: Array | None = None
    ) -> Self:
        summary = grid.summarise_weighted(grid.locate(columns), weights)
        return cls(
            summary, rule.count(columns, np.zeros(summary.count, int), 1, weights)[0] if rule else None
        )

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        counts = [part.counts for part in parts if part.counts is not None]
        summary = Summary.merge([part.summary for part in parts])
        return cls(summary, reduce(add_counts, counts) if counts else None)


class DriftReference(msgspec.Struct, dict=True):
    grid: Grid
    rule: DriftRule
    outputs: list[str]
    rows: int
    shortens_float32: bool = False
    """False if the first release fitted it, on widened values that shortened ones would not equal."""
    vectors: dict[str, VectorReference] = {}
    """By vector feature. Each stands in the grid as four columns, of which the first has its name."""
    weighted: bool = False

    @classmethod
    def fit(cls, rows: Rows, settings: ModelSettings, known: Vectors | None = None) -> Self:
        """`known` are the vector references by which the rows were measured, if they have been."""
        rows, vectors = measure_vectors(rows, settings, known)
        kinds: dict[str, ColumnKind] = {}
        for name, kind in _feature_kinds(rows, settings, vectors).items():
            kinds |= (
                {name + part: own for part, own in PART_KINDS.items()} if kind == "vector" else {name: kind}
            )
        raw = pick(rows.features, kinds, len(rows)) | rows.outputs
        kinds |= {
            name: "categorical" if column.dtype == object else "numeric"
            for name, column in rows.outputs.items()
        }
        columns = {name: _column_to_fit(raw[name], kind) for name, kind in kinds.items()}
        outputs = _watched_outputs(rows.outputs, settings)
        weights, weighted = all_weights(rows), rows.event_weights is not None
        rule = fit_rule(
            columns, rows.times, rule_weights(rows, settings.step), settings.timezone, outputs, vectors
        )
        return cls(Grid.fit(columns, weights), rule, list(rows.outputs), len(rows), True, vectors, weighted)

    def has_current_rule(self, settings: ModelSettings) -> bool:
        """False if the rule was stored by the first release, or for another `threshold`."""
        return self.rule.outputs == _watched_outputs(self.outputs, settings)

    def with_current_rule(self, rows: Rows, settings: ModelSettings) -> Self:
        """Refit the rule on the same rows. The grid and the bins stay, so stored summaries stay true."""
        raw = self.raw_features(rows.features, len(rows)) | rows.outputs
        outputs, bins = _watched_outputs(self.outputs, settings), self.rule.column_bins
        rule = fit_rule(
            self.convert(raw)[0],
            rows.times,
            rule_weights(rows, settings.step),
            settings.timezone,
            outputs,
            self.vectors,
            bins,
        )
        return msgspec.structs.replace(self, rule=rule)

    @cached_property
    def kinds(self) -> dict[str, FeatureKind]:
        """The features, as a config would declare them."""
        hidden = {*self.outputs, *(name + part for name in self.vectors for part in PARTS)}
        kinds = self.grid.kinds.items()
        return {name: "vector" if name in self.vectors else own for name, own in kinds if name not in hidden}

    @property
    def features(self) -> list[str]:
        return list(self.kinds)

    @property
    def scalar_kinds(self) -> dict[str, ColumnKind]:
        """The features that are no vectors."""
        return {name: kind for name, kind in self.kinds.items() if kind != "vector"}

    @property
    def width(self) -> int:
        """How many values a row holds."""
        return len(self.grid.axes) + sum(each.dimensions for each in self.vectors.values() if each.space)

    def alert_on(self, column: str) -> str:
        """The alert that a column's drift raises."""
        return "prediction_drift" if column in self.outputs else "input_drift"

    def blind_spots(self, settings: ModelSettings) -> dict[str, dict[str, str]]:
        """By alert, then by column: why it cannot fire."""
        spots: dict[str, dict[str, str]] = {}
        found = self.rule.blind_spots(settings.sensitivity)
        for name, vector in self.vectors.items():
            found.pop(name + STATUS, None)
            found |= {name: vector.problem} if vector.problem else {}
        for column, why in found.items():
            if not settings.never_alerts_on(column):
                spots.setdefault(self.alert_on(column), {})[column] = why
        return spots

    def raw_columns(self, frame: RowFrame) -> dict[str, Array]:
        """The frame's values as they came, for each of the reference's columns."""
        outputs = {name: frame.column_or_missing(OUTPUT + name) for name in self.outputs}
        return self.raw_features(frame.features, len(frame)) | outputs

    def raw_features(self, features: Mapping[str, Array], count: int) -> dict[str, Array]:
        """The same of the features alone. Each vector is replaced by its four columns."""
        raw = pick(features, self.kinds, count)
        for name, vector in self.vectors.items():
            if is_measured(features, name):
                raw |= {column: features[column] for column in with_parts([name])}
            else:
                raw |= {name + part: column for part, column in vector.measure(raw[name]).items()}
        return raw

    def convert(self, raw: Mapping[str, Array]) -> tuple[dict[str, Column], dict[str, Array]]:
        """Each column in its kind, and masks of the values that were invalid for it."""
        converted = {
            name: _convert(raw[name], kind, self.shortens_float32) for name, kind in self.grid.kinds.items()
        }
        converted |= {name: (converted[name][0], is_invalid(raw[name + STATUS])) for name in self.vectors}
        return (
            {name: column for name, (column, _) in converted.items()},
            {name: invalid for name, (_, invalid) in converted.items() if invalid.any()},
        )

    def view(self, summary: Summary, start: int, end: int, min_count: int) -> DriftView:
        scores = self.grid.scores(summary, min_count) if summary.count else {}
        columns = {
            name: ColumnView(
                "output" if name in self.outputs else "feature", scores.get(name, {}), Distribution(*shares)
            )
            for name, shares in self.grid.distributions(summary).items()
        }
        return DriftView(start / SECOND, end / SECOND, int(summary.count), columns, summary.effective_rows)


def measure_vectors(
    rows: Rows, settings: ModelSettings, known: Vectors | None = None
) -> tuple[Rows, dict[str, VectorReference]]:
    """The rows with each vector replaced by its four columns, and the references that measured them."""
    known = {name: each for name, each in (known or {}).items() if is_measured(rows.features, name)}
    names = [name for name, kind in _feature_kinds(rows, settings, known).items() if kind == "vector"]
    features, vectors = dict(rows.features), {}
    for name, column in pick(rows.features, dict.fromkeys(names), len(rows)).items():
        if name in known:
            vectors[name] = known[name]
            continue
        vectors[name], parts = VectorReference.fit(column, rows)
        # The stream may have spelled its name in another letter case.
        features = {other: each for other, each in features.items() if each is not column or other == name}
        features |= {name + part: each for part, each in parts.items()}
    return msgspec.structs.replace(rows, features=features), vectors


def _feature_kinds(rows: Rows, settings: ModelSettings, vectors: Vectors) -> Mapping[str, FeatureKind]:
    if settings.features is not None:
        return settings.features
    names = [name for name in rows.features if name in vectors or feature_of(name) not in vectors]
    return {
        name: "vector" if name in vectors else infer_kind(rows.features[name]) for name in names[:MAX_COLUMNS]
    }


def pick(columns: Mapping[str, Array], names: Mapping[str, object], count: int) -> dict[str, Array]:
    """The named columns, all missing where absent. A name matches exactly, or else whatever its case."""
    if all(name in columns for name in names):
        return {name: columns[name] for name in names}
    folded = {fold_name(name): column for name, column in columns.items() if name not in names}
    absent = np.full(count, np.nan)
    return {name: columns[name] if name in columns else folded.get(fold_name(name), absent) for name in names}


def _watched_outputs(names: Iterable[str], settings: ModelSettings) -> Outputs:
    return Outputs(tuple(names), settings.threshold if settings.abilities.has_threshold else None)


def _column_to_fit(values: Array, kind: ColumnKind) -> Column:
    """Clean numbers are not copied, since a reference may be large and fitting changes none of them."""
    if kind == "numeric" and values.dtype == float and not (np.abs(values) > MAX_MAGNITUDE).any():
        return shorten_float32(values)
    return _convert(values, kind, shorten=True)[0]


def _convert(values: Array, kind: ColumnKind, shorten: bool) -> tuple[Column, Array]:
    if kind == "categorical":
        return to_categories(values)
    numbers, invalid = to_numbers(values)
    return shorten_float32(numbers) if shorten else numbers, invalid
