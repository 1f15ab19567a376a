"""What the reference says that each column should look like."""

import math
from typing import Self

import msgspec
import numpy as np

from detectors.column import Array, Categories, Column
from detectors.data_quality.distinct import Variety
from detectors.drift.categorical import CategoricalAxis
from detectors.drift.numeric import NumericAxis
from monitor.common.units import DAY
from monitor.common.values import to_numbers
from monitor.reference.data import Rows
from monitor.reference.drift import DriftReference, pick

# The kinds of value, worded for the alert's sentences.
NUMBER, NUMERIC_TEXT, TEXT, BOOLEAN, NESTED = (
    "numbers",
    "numbers as text",
    "text",
    "booleans",
    "lists or objects",
)

_MARGIN_SPANS = 4
# A column that is nearly always one value, like rainfall, has shown little of its range.
_SPARSE_MARGIN_SPANS = 40
_CHANCE_RUN = 6  # A run of missing values that chance makes in under e^-6 of references is a gap.
_GAP_FACTOR = 3


class ColumnProfile(msgspec.Struct):
    missing: float
    gap: int
    """How long it may go without a value."""
    kinds: list[str]
    """The kinds of value that are always right."""
    possible_kinds: list[str]
    """Those that a file could not rule out. They are right if the stream starts with them."""
    variety: Variety | None = None


class Profile(msgspec.Struct):
    """The arrays follow the grid's columns, and hold NaN where there is no default range."""

    columns: dict[str, ColumnProfile]
    least: Array
    most: Array
    margin: Array

    @classmethod
    def fit(cls, inputs: DriftReference, rows: Rows) -> Self:
        columns, _ = inputs.convert(pick(rows.features | rows.outputs, inputs.grid.kinds, len(rows)))
        profiles, ranges = {}, np.full((len(columns), 3), np.nan)
        for place, (name, axis) in enumerate(inputs.grid.axes.items()):
            column = columns[name]
            absent = is_missing(column)
            missing = float(np.average(absent, weights=rows.weights))
            profile = ColumnProfile(missing, _gap(absent, rows.times), [NUMBER], [NUMERIC_TEXT, BOOLEAN])
            if isinstance(axis, CategoricalAxis) and isinstance(column, Categories):
                profile.kinds, profile.possible_kinds = _categorical_kinds(column.names)
                singletons = np.count_nonzero(np.bincount(column.codes[~absent]) == 1) / max(
                    1, (~absent).sum()
                )
                profile.variety = Variety(len(axis.names) + len(axis.pooled), float(singletons))
            elif isinstance(axis, NumericAxis) and axis.deviation:
                least, most = axis.edges[[0, -1]]
                spans = _MARGIN_SPANS if len(axis.deciles) > 3 else _SPARSE_MARGIN_SPANS
                ranges[place] = least, most, spans * (most - least)
            profiles[name] = profile
        return cls(profiles, *ranges.T.copy())


def is_missing(column: Column) -> Array:
    missing: Array = column.codes < 0 if isinstance(column, Categories) else np.isnan(column)
    return missing


def _categorical_kinds(names: list[str]) -> tuple[list[str], list[str]]:
    others = [name for name in names if name not in ("true", "false")]
    numeric = ~np.isnan(to_numbers(others)[0])
    spelled = [NUMBER] * bool(numeric.any()) + [BOOLEAN] * (len(others) < len(names))
    if not names:
        return [TEXT, NUMBER, BOOLEAN], []
    return ([], [TEXT, *spelled]) if numeric.all() else ([TEXT, *spelled], [])


def _gap(absent: Array, times: Array | None) -> int:
    """Zero where values go missing one by one; otherwise some times the longest stretch without any."""
    if absent.all() or not absent.any():
        return 0
    order = np.arange(len(absent)) if times is None else np.argsort(times, kind="stable")
    edges = np.flatnonzero(np.diff(absent[order], prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    long = (stops - starts) * -math.log(absent.mean()) > math.log(len(absent)) + _CHANCE_RUN
    if not long.any():
        return 0
    if times is None:
        return DAY
    # Up to the values on either side, since the gap may have lasted that long.
    before, after = (times[order].take(rows[long], mode="clip") for rows in (starts - 1, stops))
    return _GAP_FACTOR * int((after - before).max())
