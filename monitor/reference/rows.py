"""Predictions as a frame. Its columns are typed by their values alone, so they need no reference."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from detectors.column import Array
from monitor.common.limits import MAX_COLUMN_NAME_LENGTH, MAX_COLUMNS
from monitor.common.values import fold_name
from monitor.events.uniform import UniformFeatures
from monitor.state.frame import Frame, FrameColumn, boxed

# Prefixes keep users' column names apart from `key`, `id` and `version`.
FEATURE = "f:"
OUTPUT = "o:"
UNWATCHED = "u:"
"""Of a field that is no feature of the model, rows keep only a mark of whether they had it."""
__all__ = ["fold_name"]
_NUMBER_TYPES = {float, int, type(None)}
_EXACT_INTEGERS = 2.0**53
_MAX_UNEXPECTED_COLUMNS = 100


class PredictionFrame(Frame):
    """The columns by which a prediction is sampled and named."""

    key = FrameColumn()
    """A uniform hash of the id and version. A sample keeps the rows with the lowest keys."""
    id = FrameColumn()
    version = FrameColumn()


class RowFrame(PredictionFrame):
    """Predictions with their features and outputs, as they came."""

    @property
    def features(self) -> dict[str, Array]:
        return _with_prefix(self, FEATURE)

    @property
    def unwatched(self) -> dict[str, Array]:
        return _with_prefix(self, UNWATCHED)

    @property
    def outputs(self) -> dict[str, Array]:
        return _with_prefix(self, OUTPUT)


def _with_prefix(frame: Frame, prefix: str) -> dict[str, Array]:
    return {name[len(prefix) :]: column for name, column in frame.columns.items() if name.startswith(prefix)}


def sample_keys(digests: Sequence[bytes], versions: Sequence[str]) -> Array:
    """A uniform number for each prediction, by which samples choose their rows."""
    keys = np.frombuffer(b"".join(digests), "<u8")[::2].copy()
    if any(versions):
        salts = {version: xxh3_64_intdigest(version.encode()) if version else 0 for version in set(versions)}
        keys ^= np.fromiter(map(salts.__getitem__, versions), np.uint64, len(versions))
    return keys


class FeatureColumns:
    """Turns rows of features into columns. The expected ones always pass, and a bounded number of others."""

    def __init__(self) -> None:
        self._expected: Collection[str] | None = None
        self._admitted: set[str] = set()

    def expect(self, names: Iterable[str] | None) -> None:
        """None while the columns are still being learned."""
        self._expected = None if names is None else {fold_name(name) for name in names}
        self._admitted.clear()

    def never_seen(self, names: Iterable[str]) -> list[str]:
        """Those of the names that no row has had since `expect`."""
        seen = set(map(fold_name, self._admitted))
        return [name for name in names if fold_name(name) not in seen]

    def read(self, rows: Sequence[dict[str, Any]]) -> dict[str, Array]:
        if isinstance(rows, UniformFeatures):
            columns = rows.columns()
            known = self._admitted.issuperset(rows.names)
            admitted = rows.names if known else self._admit(dict.fromkeys(rows.names, len(rows)), len(rows))
            return {FEATURE + name: columns[name] for name in admitted}
        names = list(rows[0])
        if self._admitted.issuperset(names) and sum(map(len, rows)) == len(names) * len(rows):
            try:
                return _transposed(rows, names)
            except KeyError:
                pass
        names = self._admit(Counter(chain.from_iterable(rows)), len(rows))
        blank = dict.fromkeys(names)
        return _transposed([blank | row for row in rows], names)

    def _admit(self, counts: Mapping[str, int], rows: int) -> list[str]:
        expected = self._expected or ()
        new = [name for name in counts if name not in self._admitted and len(name) <= MAX_COLUMN_NAME_LENGTH]
        wanted = [name for name in new if fold_name(name) in expected]
        self._admitted.update(wanted[: 2 * MAX_COLUMNS - len(self._admitted)])
        limit = MAX_COLUMNS if self._expected is None else len(expected) + _MAX_UNEXPECTED_COLUMNS
        others = [name for name in new if name not in self._admitted]
        if len(self._admitted) + len(others) > limit:
            # Names that are really ids must not keep out a real column, so the rare ones make way.
            common = {name for name, count in counts.items() if count >= max(2, rows / 100)}
            self._admitted = {
                name for name in self._admitted if name in common or fold_name(name) in expected
            }
            others = [name for name in others if name in common]
        self._admitted.update(others[: max(0, limit - len(self._admitted))])
        return [name for name in counts if name in self._admitted]


def _transposed(rows: Sequence[dict[str, Any]], names: list[str]) -> dict[str, Array]:
    if len(names) < 2:
        return {FEATURE + name: _typed([row[name] for row in rows]) for name in names}
    columns = zip(*map(itemgetter(*names), rows), strict=True)
    return {FEATURE + name: _typed(values) for name, values in zip(names, columns, strict=True)}


def _typed(values: Sequence[Any]) -> Array:
    types = set(map(type, values))
    if types <= _NUMBER_TYPES:
        numbers = np.fromiter(values, float, len(values))
        if int not in types or not (np.abs(numbers) >= _EXACT_INTEGERS).any():
            return numbers
    return boxed(values)
