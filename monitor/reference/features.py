"""A batch's features as columns, holding only what may be stored."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any, overload

import numpy as np
import structlog
from xxhash import xxh3_64_intdigest

from detectors.column import Array
from monitor.common.limits import MAX_COLUMN_NAME_LENGTH, MAX_COLUMNS
from monitor.common.values import fold_name, to_categories
from monitor.common.vectors import length_of, pack, parse, too_long, unpack
from monitor.config.model import ModelSettings
from monitor.events.uniform import UniformFeatures
from monitor.reference.rows import FEATURE, UNWATCHED, RowFrame
from monitor.state.frame import boxed

log = structlog.get_logger()
MAX_VALUE_LENGTH = 512
MAX_LENGTH_FOR_A_FORMAT = 16_384
# Stands for a value that is not kept. A fraction is a measurement, so it is not counted as distinct.
_PRESENT = 0.5
_NUMBER_TYPES = {float, int, type(None)}
_EXACT_INTEGERS = 2.0**53
_MAX_UNWATCHED_COLUMNS = 100


class FeatureTable(Sequence[dict[str, Any]]):
    """Also reads as one dict for each row, which holds the watched features that have a value."""

    def __init__(self, rows: int, watched: dict[str, Array], unwatched: dict[str, Array]) -> None:
        self._rows = rows
        self.watched = watched
        self.unwatched = unwatched
        """Fields that are not the model's features. Their values must never be stored."""
        self.as_sent: Sequence[dict[str, Any]] | None = None
        """The rows that it was read from. None once it has been stored, which loses the unwatched values."""

    def null_fields(self, row: int) -> list[str]:
        """Those that a row sent as null, as opposed to leaving them out."""
        return [name for name, value in self.as_sent[row].items() if value is None] if self.as_sent else []

    def stored_columns(self, *, with_hashes: bool = False) -> dict[str, Array]:
        """For a frame of rows. Of an unwatched field, only whether each row had it is kept.

        `with_hashes` is for rows whose distinct values are counted later, and which are then dropped.
        """
        columns = {FEATURE + name: column for name, column in self.watched.items()}
        for name, column in self.unwatched.items():
            columns[UNWATCHED + name] = identifier_hashes(column) if with_hashes else _marks(column)
        return columns

    def without_unwatched_values(self) -> "FeatureTable":
        return FeatureTable(
            self._rows, self.watched, {name: _marks(each) for name, each in self.unwatched.items()}
        )

    def __len__(self) -> int:
        return self._rows

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._row, range(self._rows))

    @overload
    def __getitem__(self, row: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, row: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, row: int | slice) -> dict[str, Any] | list[dict[str, Any]]:
        return list(map(self._row, range(self._rows)[row])) if isinstance(row, slice) else self._row(row)

    def _row(self, row: int) -> dict[str, Any]:
        values = ((name, column.item(row)) for name, column in self.watched.items())
        return {
            name: int(value) if type(value) is float and _is_exact_integer(value) else unpack(value)
            for name, value in values
            if value is not None and value == value
        }


class FeatureReader:
    """Turns rows of features into a table: the expected columns, and a bounded number of others."""

    def __init__(self, settings: ModelSettings, of_reference: Sequence[str] | None = None) -> None:
        self._settings = settings
        self._with_format = set(
            map(fold_name, settings.data_quality.formats if settings.data_quality else ())
        )
        self._declared = {fold_name(name): kind for name, kind in (settings.features or {}).items()}
        self._too_long: set[str] = set()
        self._of_versions: set[str] = set()
        self.expect(of_reference)

    def expect(self, of_reference: Sequence[str] | None) -> None:
        """None while the reference is still being learned."""
        names = self._settings.watched_features(of_reference)
        self._expected: Collection[str] | None = None if names is None else set(map(fold_name, names))
        self._admitted: set[str] = set()

    def expects(self, name: str) -> bool:
        return self._expected is None or fold_name(name) in self._expected

    def expect_also(self, names: Iterable[str]) -> None:
        """The features of versions that have references of their own."""
        self._of_versions = set(map(fold_name, names))

    def keeps(self, name: str) -> bool:
        return self.expects(name) or fold_name(name) in self._of_versions

    def for_sample(self, rows: RowFrame) -> RowFrame:
        """Without the unwatched fields, whose values are there if the rows were queued while learning."""
        unwatched = [
            name
            for name in rows.columns
            if name.startswith(UNWATCHED)
            or (name.startswith(FEATURE) and not self.expects(name[len(FEATURE) :]))
        ]
        if not unwatched:
            return rows
        return RowFrame(
            rows.times, {name: each for name, each in rows.columns.items() if name not in unwatched}
        )

    def never_seen(self, names: Iterable[str]) -> list[str]:
        """Those of the names that no row has had since `expect`."""
        seen = set(map(fold_name, self._admitted))
        return [name for name in names if fold_name(name) not in seen]

    def read(self, rows: Sequence[dict[str, Any]]) -> FeatureTable:
        if isinstance(rows, FeatureTable):
            columns, unwatched = self._admitted_of(rows.watched, len(rows)), dict(rows.unwatched)
        else:
            columns, unwatched = (
                {name: self._shortened(name, each) for name, each in self._columns(rows).items()},
                {},
            )
        watched: dict[str, Array] = {}
        for name, column in columns.items():
            (watched if self.keeps(name) else unwatched)[name] = column
        table = FeatureTable(len(rows), watched, unwatched)
        table.as_sent = rows.as_sent if isinstance(rows, FeatureTable) else rows
        return table

    def _columns(self, rows: Sequence[dict[str, Any]]) -> dict[str, Array]:
        if isinstance(rows, UniformFeatures):
            return self._admitted_of(rows.columns(), len(rows))
        names = list(rows[0])
        if self._admitted.issuperset(names) and sum(map(len, rows)) == len(names) * len(rows):
            try:
                return _transposed(rows, names)
            except KeyError:
                pass
        names = self._admit(Counter(chain.from_iterable(rows)), len(rows))
        blank = dict.fromkeys(names)
        return _transposed([blank | row for row in rows], names)

    def _shortened(self, name: str, column: Array) -> Array:
        """Long text is cut. Vectors are packed. Other lists and objects are invalid, so they are emptied."""
        if column.dtype != object:
            return column
        values, kind = column.tolist(), self._declared.get(fold_name(name))
        if kind == "vector":
            return self._packed(
                name, [parse(each) if type(each) is str else each for each in values], MAX_VALUE_LENGTH
            )
        limit = MAX_LENGTH_FOR_A_FORMAT if fold_name(name) in self._with_format else MAX_VALUE_LENGTH
        with suppress(TypeError):
            if max(map(str.__len__, filter(None, set(values))), default=0) <= limit:
                return column
        if kind is None and self.keeps(name) and list in set(map(type, values)):
            return self._packed(name, values, limit)
        return boxed([_short_value(value, limit) for value in values])

    def _packed(self, name: str, values: list[Any], limit: int) -> Array:
        packed = [pack(each) if type(each) is list else _short_value(each, limit) for each in values]
        length = next((length_of(each) for each in packed if type(each) is dict), 0)
        if length and name not in self._too_long and len(self._too_long) < MAX_COLUMNS:
            self._too_long.add(name)
            log.error(f"a feature is refused, since it holds {too_long(length)}", column=name)
        return boxed(packed)

    def _admitted_of(self, columns: dict[str, Array], rows: int) -> dict[str, Array]:
        if self._admitted.issuperset(columns):
            return columns
        return {name: columns[name] for name in self._admit(dict.fromkeys(columns, rows), rows)}

    def _admit(self, counts: Mapping[str, int], rows: int) -> list[str]:
        expected, admitted = self._of_versions.union(self._expected or ()), set(self._admitted)
        new = [name for name in counts if name not in admitted and len(name) <= MAX_COLUMN_NAME_LENGTH]
        wanted = [name for name in new if fold_name(name) in expected]
        admitted.update(wanted[: 2 * MAX_COLUMNS - len(admitted)])
        limit = MAX_COLUMNS if self._expected is None else len(expected) + _MAX_UNWATCHED_COLUMNS
        others = [name for name in new if name not in admitted]
        if len(admitted) + len(others) > limit:
            # Names that are really ids must not keep out a real column, so the rare ones make way.
            common = {name for name, count in counts.items() if count >= max(2, rows / 100)}
            admitted = {name for name in admitted if name in common or fold_name(name) in expected}
            others = [name for name in others if name in common]
        admitted.update(others[: max(0, limit - len(admitted))])
        # Replaced whole, since the engine reads a batch while the model may be at work on another thread.
        self._admitted = admitted
        return [name for name in counts if name in admitted]


def is_present(column: Array) -> Array:
    if column.dtype != object:
        finite: Array = np.isfinite(column)
        return finite
    present = (np.isfinite(v) if type(v) is float else v is not None and v != "" for v in column.tolist())
    return np.fromiter(present, bool, len(column))


def identifier_hashes(column: Array) -> Array:
    """A whole number for each text or whole number, from which to count the distinct ones."""
    values = [None if type(value) is float and not value.is_integer() else value for value in column.tolist()]
    categories = to_categories(values)[0]
    hashes = [xxh3_64_intdigest(name.encode(errors="replace")) >> 32 for name in categories.names]
    return np.where(categories.codes < 0, _marks(column), np.array([*hashes, 0], float)[categories.codes])


def _marks(column: Array) -> Array:
    return np.where(is_present(column), _PRESENT, np.nan)


def _is_exact_integer(value: float) -> bool:
    return value.is_integer() and abs(value) < _EXACT_INTEGERS


def _transposed(rows: Sequence[dict[str, Any]], names: list[str]) -> dict[str, Array]:
    if len(names) < 2:
        return {name: _typed([row[name] for row in rows]) for name in names}
    columns = zip(*map(itemgetter(*names), rows), strict=True)
    return {name: _typed(values) for name, values in zip(names, columns, strict=True)}


def _typed(values: Sequence[Any]) -> Array:
    types = set(map(type, values))
    if types <= _NUMBER_TYPES:
        numbers = np.fromiter(values, float, len(values))
        if int not in types or not (np.abs(numbers) >= _EXACT_INTEGERS).any():
            return numbers
    return boxed(values)


def _short_value(value: Any, limit: int) -> Any:
    if isinstance(value, str):
        return value[:limit]
    return [] if isinstance(value, list | dict) else value
