"""Finds the faulty values. `QualityAlerter` decides whether there are too many of them."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from detectors.column import Array, Categories
from detectors.drift.categorical import CategoricalAxis
from detectors.performance.histogram import Histogram
from detectors.text.patterns import compile_pattern
from monitor.analyses.data_quality.profile import BOOLEAN, NESTED, NUMBER, NUMERIC_TEXT, TEXT, Profile
from monitor.analyses.data_quality.state import Finding, Learned
from monitor.common.values import canonical_text, fold_name, to_categories, to_numbers
from monitor.common.vectors import STATUS, with_parts
from monitor.config.analyses.data_quality import DataQuality, Range
from monitor.model.analysis import WindowRows
from monitor.reference.drift import DriftReference, pick
from monitor.reference.features import identifier_hashes, is_present
from monitor.reference.rows import FEATURE, UNWATCHED

Marked = Iterator[tuple[Finding, Array]]
"""Findings, each with a mask of its rows."""

FAR_OUTSIDE = "are far outside the reference's range"
_KINDS = {int: NUMBER, float: NUMBER, str: TEXT, bool: BOOLEAN, type(None): ""}
_TEXT_TYPES = {str, type(None)}


class DeclaredRules:
    """The checks that the config spells out, which need no reference."""

    def __init__(self, settings: DataQuality) -> None:
        self._required = {} if "required" in settings.skip else settings.required
        formats = {} if "formats" in settings.skip else settings.formats
        self._formats = {
            ("formats", name, f"do not match {pattern}"): compile_pattern(pattern)
            for name, pattern in formats.items()
        }
        self._ranges = {
            ("ranges", name, _outside(bounds)): bounds
            for name, bounds in settings.ranges.items()
            if "ranges" not in settings.skip and bounds != Range()
        }
        self.findings = [*(("required", name, "") for name in self._required), *self._formats, *self._ranges]
        self._names = dict.fromkeys(name for _, name, _ in self.findings)

    def inspect(self, rows: WindowRows) -> Marked:
        if not self._names:
            return
        frame = rows.frame
        raw = pick(frame.features | frame.outputs, self._names, len(frame))
        for name in self._required:
            yield ("required", name, ""), ~is_present(raw[name])
        for finding, pattern in self._formats.items():
            yield finding, _mismatches(raw[finding[1]], pattern)
        for finding, bounds in self._ranges.items():
            numbers, _ = to_numbers(raw[finding[1]])
            low = -math.inf if bounds.min is None else bounds.min
            high = math.inf if bounds.max is None else bounds.max
            yield finding, (numbers < low) | (numbers > high)


class ReferenceRules:
    """The checks that follow from a reference."""

    def __init__(
        self, settings: DataQuality, inputs: DriftReference, profile: Profile, learned: Learned
    ) -> None:
        self.profile = profile
        self._skip = settings.skip
        self._inputs = inputs
        self._learned = learned
        self._names = list(profile.columns)
        self._features = inputs.scalar_kinds
        self._frame_names = {FEATURE + name for name in inputs.features}
        # `input_drift` names what is wrong with a vector. All that is checked here is that it is there.
        unchecked = set(with_parts(inputs.vectors))
        self._missing_in = {name: name for name in self._names if name not in unchecked}
        self._missing_in |= {name + STATUS: name for name in inputs.vectors}
        named = (*self._names, *settings.required, *settings.formats, *settings.ranges)
        self._expected = set(map(fold_name, named))
        declared = set(map(fold_name, (*settings.ranges, *unchecked)))
        self.ranged = {
            name
            for name, margin in zip(self._names, profile.margin.tolist(), strict=True)
            if not math.isnan(margin) and fold_name(name) not in declared and "ranges" not in self._skip
        }
        self._margin = np.where([name in self.ranged for name in self._names], profile.margin, np.nan)
        self._unseen_places = {
            name: (place, len(axis.names) + 1)
            for place, (name, axis) in enumerate(inputs.grid.axes.items())
            if isinstance(axis, CategoricalAxis) and "distinct" not in self._skip and name not in unchecked
        }
        if learned.extremes is None:
            learned.extremes = np.array([profile.least, profile.most])

    def inspect(self, rows: WindowRows) -> tuple[list[tuple[Finding, Array]], dict[str, Categories]]:
        """The findings, and for each column that has any, the values that the reference lacks."""
        assert rows.located is not None
        values = rows.located.values
        extremes = extremes_of(values)
        found = [*self._out_of_range(values, extremes), *self._missing(values), *self._wrong_kinds(rows)]
        unseen = {}
        for name, (place, position) in self._unseen_places.items():
            column = rows.columns[name]
            if extremes[1, place] == position and isinstance(column, Categories):
                unseen[name] = Categories(np.where(values[place] == position, column.codes, -1), column.names)
        for name, column in self._new_columns(rows):
            found.append((("new_columns", name, ""), is_present(column)))
            unseen[name] = identifiers(column)
        return found, unseen

    def count_outside(self, extremes: Array, candidates: Mapping[str, Histogram]) -> dict[Finding, int]:
        """For rows that were inspected elsewhere: of the values outside the first range, those still so."""
        self._note_extremes(extremes)
        counts = {}
        for name, histogram in candidates.items():
            low, high = (bound[self._names.index(name)] for bound in self._bounds())
            values, [rows] = histogram.occupied()
            if count := int(rows[(values < low) | (values > high)].sum()):
                counts["ranges", name, FAR_OUTSIDE] = count
        return counts

    def end_window(self) -> None:
        """A range follows values that creep, as dates and counters do; only a jump leaves it."""
        learned = self._learned
        if learned.window_extremes is not None and learned.extremes is not None:
            seen = np.where(self._is_outside(learned.window_extremes), np.nan, learned.window_extremes)
            learned.extremes = _widest(learned.extremes, seen)
        learned.window_extremes = None

    def _note_extremes(self, extremes: Array) -> None:
        before = self._learned.window_extremes
        self._learned.window_extremes = extremes if before is None else _widest(before, extremes)

    def _bounds(self) -> tuple[Array, Array]:
        assert self._learned.extremes is not None
        least, most = self._learned.extremes
        return least - self._margin, most + self._margin

    def _is_outside(self, extremes: Array) -> Array:
        low, high = self._bounds()
        outside: Array = (extremes[0] < low) | (extremes[1] > high)
        return outside

    def _out_of_range(self, values: Array, extremes: Array) -> Marked:
        self._note_extremes(extremes)
        for place in self._is_outside(extremes).nonzero()[0].tolist():
            low, high = self._bounds()
            outside = (values[place] < low[place]) | (values[place] > high[place])
            yield ("ranges", self._names[place], FAR_OUTSIDE), outside

    def _missing(self, values: Array) -> Marked:
        if "vanished_columns" not in self._skip:
            missing = np.isnan(values)
            for place in np.flatnonzero(missing.any(axis=1)).tolist():
                if name := self._missing_in.get(self._names[place]):
                    yield ("vanished_columns", name, ""), missing[place]

    def _wrong_kinds(self, rows: WindowRows) -> Marked:
        """Outputs are left out: the task has already read them."""
        if "types" in self._skip:
            return
        for name, raw in pick(rows.frame.features, self._features, len(rows.frame)).items():
            right = self.profile.columns[name].kinds
            if raw.dtype == object or NUMBER not in right:
                right = right + self._learned.kinds.get(name, [])
                numeric = self.profile.columns[name].variety is None
                for kind, mask in _kinds(raw, right, rows.invalid.get(name), numeric=numeric).items():
                    yield ("types", name, kind), mask

    def _new_columns(self, rows: WindowRows) -> Iterator[tuple[str, Array]]:
        """As hashes or marks. A row has the value itself only if it was queued while learning."""
        if "new_columns" in self._skip:
            return
        frame = rows.frame
        found: dict[str, Array] = {}
        for key in sorted(frame.columns.keys() - self._frame_names):
            if key.startswith((FEATURE, UNWATCHED)) and self.is_new(name := key[len(FEATURE) :]):
                column = identifier_hashes(frame[key]) if key.startswith(FEATURE) else frame[key]
                found[name] = np.where(is_present(column), column, found[name]) if name in found else column
        yield from sorted(found.items())

    def is_new(self, name: str) -> bool:
        return (folded := fold_name(name)) not in self._expected and folded not in self._learned.known


def extremes_of(values: Array) -> Array:
    """The least of each row of `values`, then the most."""
    return np.array([np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)])


def names_among(values: Categories) -> list[str]:
    """Those that some row has."""
    return [values.names[code] for code in set(values.codes.tolist()) - {-1}]


def _kinds(raw: Array, right: list[str], invalid: Array | None, *, numeric: bool) -> Mapping[str, Array]:
    """A mask for each kind of value in a column, but for those that are plainly right."""
    if raw.dtype != object:
        return {} if NUMBER in right else {NUMBER: np.isfinite(raw)}
    values = raw.tolist()
    if not numeric and TEXT in right and set(map(type, values)) <= _TEXT_TYPES:
        return {}
    kinds = np.array([_KINDS.get(type(value), NESTED) for value in values], object)
    kinds[~is_present(raw)] = ""
    if numeric:
        kinds[(kinds == TEXT) if invalid is None else (kinds == TEXT) & ~invalid] = NUMERIC_TEXT
    # Text in a numeric column is always counted, since only a share of it may be usual.
    wrong = set(kinds.tolist()) - {"", *right} | ({TEXT} if numeric else set())
    return {kind: kinds == kind for kind in sorted(wrong)}


def identifiers(hashes: Array) -> Categories:
    """Those of `identifier_hashes` that stand for a text or a whole number."""
    return to_categories(np.where(hashes % 1 == 0, hashes, np.nan))[0]


def _mismatches(raw: Array, pattern: Any) -> Array:
    texts = Categories.of(value if type(value) is str else canonical_text(value) for value in raw.tolist())
    # Lists and objects have no text, so they take the last verdict.
    verdicts = np.array([*(pattern.fullmatch(text) is None for text in texts.names), True])
    mismatches: Array = verdicts[texts.codes] & is_present(raw)
    return mismatches


def _widest(one: Array, other: Array) -> Array:
    return np.array([np.fmin(one[0], other[0]), np.fmax(one[1], other[1])])


def _outside(bounds: Range) -> str:
    ends = (("below", bounds.min), ("above", bounds.max))
    return "are " + " or ".join(f"{side} {end:,.15g}" for side, end in ends if end is not None)
