"""The half of a reference that needs no labels: what features and outputs normally look like."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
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
from monitor.common.values import fold_name, shorten_float32, to_categories, to_numbers
from monitor.config.model import ModelSettings
from monitor.reference.data import ColumnKind, Rows, infer_kind
from monitor.reference.rows import OUTPUT, RowFrame
from sinks.snapshot import ColumnView, Distribution, DriftView


class BinnedRows(msgspec.Struct):
    """Rows, counted in the bins of a reference."""

    summary: Summary
    counts: Array | None
    """What the alert rule counted, if one watches them."""

    @classmethod
    def of(cls, columns: Mapping[str, Column], grid: Grid, rule: DriftRule | None) -> Self:
        summary = grid.summarise(grid.locate(columns))
        return cls(summary, rule.count(columns, np.zeros(summary.count, int), 1)[0] if rule else None)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        counts = [part.counts for part in parts if part.counts is not None]
        summary = Summary.merge([part.summary for part in parts])
        return cls(summary, reduce(add_counts, counts) if counts else None)


class DriftReference(msgspec.Struct):
    grid: Grid
    rule: DriftRule
    outputs: list[str]
    rows: int
    shortens_float32: bool = False
    """False if the first release fitted it, on widened values that shortened ones would not equal."""

    @classmethod
    def fit(cls, rows: Rows, settings: ModelSettings) -> Self:
        kinds = settings.features
        if kinds is None:
            kinds = {name: infer_kind(rows.features[name]) for name in list(rows.features)[:MAX_COLUMNS]}
        raw = pick(rows.features, kinds, len(rows)) | rows.outputs
        kinds = kinds | {
            name: "categorical" if column.dtype == object else "numeric"
            for name, column in rows.outputs.items()
        }
        columns = {name: _convert(raw[name], kind, shorten=True)[0] for name, kind in kinds.items()}
        outputs = _watched_outputs(rows.outputs, settings)
        rule = DriftRule.fit(columns, rows.times, rows.weights, settings.timezone, outputs)
        return cls(Grid.fit(columns, rows.weights), rule, list(rows.outputs), len(rows), True)

    def has_current_rule(self, settings: ModelSettings) -> bool:
        """False if the rule was stored by the first release, or for another `threshold`."""
        return self.rule.outputs == _watched_outputs(self.outputs, settings)

    def with_current_rule(self, rows: Rows, settings: ModelSettings) -> Self:
        """Refit the rule on the same rows. The grid and the bins stay, so stored summaries stay true."""
        raw = pick(rows.features, dict.fromkeys(self.features), len(rows)) | rows.outputs
        outputs, bins = _watched_outputs(self.outputs, settings), self.rule.column_bins
        rule = DriftRule.fit(self.convert(raw)[0], rows.times, rows.weights, settings.timezone, outputs, bins)
        return msgspec.structs.replace(self, rule=rule)

    @property
    def features(self) -> list[str]:
        return [name for name in self.grid.kinds if name not in self.outputs]

    def alert_on(self, column: str) -> str:
        """The alert that a column's drift raises."""
        return "prediction_drift" if column in self.outputs else "input_drift"

    def blind_spots(self, settings: ModelSettings) -> dict[str, dict[str, str]]:
        """By alert, then by column: why it cannot fire."""
        spots: dict[str, dict[str, str]] = {}
        for column, why in self.rule.blind_spots(settings.sensitivity).items():
            if column not in settings.never_alert_on:
                spots.setdefault(self.alert_on(column), {})[column] = why
        return spots

    def raw_columns(self, frame: RowFrame) -> dict[str, Array]:
        """The frame's values as they came, for each of the reference's columns."""
        outputs = {name: frame.column_or_missing(OUTPUT + name) for name in self.outputs}
        return pick(frame.features, dict.fromkeys(self.features), len(frame)) | outputs

    def convert(self, raw: Mapping[str, Array]) -> tuple[dict[str, Column], dict[str, Array]]:
        """Each column in its kind, and masks of the values that were invalid for it."""
        converted = {
            name: _convert(raw[name], kind, self.shortens_float32) for name, kind in self.grid.kinds.items()
        }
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
        return DriftView(start / SECOND, end / SECOND, int(summary.count), columns)


def pick(columns: Mapping[str, Array], names: Mapping[str, object], count: int) -> dict[str, Array]:
    """The named columns, all missing where absent. A name matches exactly, or else whatever its case."""
    if all(name in columns for name in names):
        return {name: columns[name] for name in names}
    folded = {fold_name(name): column for name, column in columns.items() if name not in names}
    absent = np.full(count, np.nan)
    return {name: columns[name] if name in columns else folded.get(fold_name(name), absent) for name in names}


def _watched_outputs(names: Iterable[str], settings: ModelSettings) -> Outputs:
    return Outputs(tuple(names), settings.threshold if settings.abilities.has_threshold else None)


def _convert(values: Array, kind: ColumnKind, shorten: bool) -> tuple[Column, Array]:
    if kind == "categorical":
        return to_categories(values)
    numbers, invalid = to_numbers(values)
    return shorten_float32(numbers) if shorten else numbers, invalid
