"""Reads a column's cells as numbers or as text."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.common.values import MAX_MAGNITUDE, canonical_text
from monitor.config.files import FileSettings
from monitor.events.mapping.paths import opened
from monitor.files.names import STRUCTURED
from monitor.files.table import Table
from monitor.state.frame import boxed

_MISSING = ("null", "NULL", "nan", "NaN", "<NA>", "NaT", "#N/A", r"\N")
# These may be real categories (NA is North America, or Namibia), so they are kept, with a warning.
_MAYBE_MISSING = ("NA", "N/A", "n/a", "None")
_NO_NUMBER = r"(?i)^(na|n/a|none|null|nat|<na>|#n/a|\\N|[-.?]|[+-]?(nan|inf|infinity))$"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}([{group} '’]\d{{3}})+([{mark}]\d*)?"  # noqa: RUF001
_LOCALIZED_NUMBER = "^({}|{}|{})$".format(
    _GROUPED.format(group=",", mark="."),
    _GROUPED.format(group=".", mark=","),
    r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?",
)
_AMOUNT = r"^(-?\p{Sc} ?-?\d[\d., ]*|-?\d[\d., ]*(%|\p{Sc}))$"
_PADDED = r"\.\d\d0$"
_SET_DECIMAL = 'set files.decimal to the file\'s decimal mark, "," or "."'
_INSTANT = pa.timestamp("us", "UTC")
_YEAR_2100 = 4_102_444_800_000_000
_PADDING = " \t\r\n\0\xa0\u3000"


class Cells:
    """One column of a table, read as a model's settings say."""

    def __init__(self, table: Table, name: str, settings: FileSettings) -> None:
        self._table, self._name, self._settings = table, name, settings
        self._untyped = name in table.untyped
        self.column = table.columns[name]
        if self._untyped:
            self.column = _without(_trimmed(self.column), ["", *(settings.missing or ())])

    @property
    def is_text(self) -> bool:
        return bool(self.column.type == pa.string())

    @property
    def is_nested(self) -> bool:
        return bool(pa.types.is_nested(self.column.type))

    @property
    def holds_json(self) -> bool:
        """Whether it is text that spells lists or objects."""
        first = self.column.drop_null()[:1].to_pylist() if self._untyped else []
        return bool(first) and isinstance(opened(first[0]), list | dict)

    @property
    def present(self) -> int:
        return int(len(self.column) - self.column.null_count)

    def has_values(self) -> Array:
        """A mask of the rows that are not missing."""
        return _mask((self._without_missing(self.column) if self._untyped else self.column).is_valid()) & ~(
            np.isnan(_floats(self.column)) if _is_numeric(self.column) else np.False_
        )

    def holds_amounts(self) -> bool:
        """Whether some values are like $5 or 12%."""
        return self.is_text and bool(_matches(self.column.unique(), _AMOUNT).any())

    def holds_numbers(self) -> bool:
        if self._name in self._table.categorical:
            return False
        if not self._untyped:
            return _is_numeric(self.column)
        return self.looks_numeric()

    def looks_numeric(self) -> bool:
        """Whether most values are numbers, in any country's notation. One stray word does not decide it."""
        if not self.is_text:
            return False
        some = self.column.drop_null()[:: max(1, self.present // 100_000)]
        with suppress(pa.ArrowInvalid):
            # Arrow is slow to fail on a whole column of words, so the first values are tried alone.
            _floats(some[:10])
            if 2 * np.isfinite(_floats(some)).sum() > len(some):
                return True
        counts = pc.value_counts(some)
        text, count = pc.utf8_normalize(counts.field(0), "NFKC"), counts.field(1).to_numpy()
        numbers = count[_matches(text, f"{_NUMBER}|{_LOCALIZED_NUMBER}|{_AMOUNT}")].sum()
        return bool(2 * numbers > count[~_matches(text, _NO_NUMBER)].sum())

    def share_of_words(self) -> float:
        """Of the values that are present, the share that are a number in no notation."""
        if not self.is_text or not self.present:
            return 0.0
        text = pc.utf8_normalize(self.column.drop_null()[:: max(1, self.present // 100_000)], "NFKC")
        known = _matches(text, f"{_NUMBER}|{_LOCALIZED_NUMBER}|{_AMOUNT}") | _matches(text, _NO_NUMBER)
        return float(1 - known.mean())

    def numbers(self) -> tuple[Array, Array]:
        """Float64 with NaN for what is missing, and a mask of the cells that are not numbers."""
        bad = np.zeros(len(self.column), bool)
        if self.is_text:
            values, bad = self._parse()
        elif _is_numeric(self.column) or self.column.type in (pa.bool_(), pa.null()):
            values = _floats(self.column)
        else:
            values, bad = np.full(len(bad), np.nan), _mask(self.column.is_valid())
        values[np.isinf(values)] = np.nan
        huge = np.abs(values) > MAX_MAGNITUDE
        values[huge] = np.nan
        return values, bad | huge

    def _parse(self) -> tuple[Array, Array]:
        mark = self._settings.decimal if self._untyped else None
        if mark != ",":
            try:
                return _floats(self.column), np.zeros(len(self.column), bool)
            except pa.ArrowInvalid:
                pass
        text = self.column
        if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
            text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-")
        if mark:
            group = "." if mark == "," else ","
            grouped = pc.match_substring_regex(text, f"^{_GROUPED.format(group=group, mark=mark)}$")
            text = pc.if_else(grouped, pc.replace_substring_regex(text, rf"[^\d{mark}-]", ""), text)
        if mark == ",":
            text = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
        valid = _matches(text, _NUMBER)
        bad = ~valid & _mask(text.is_valid()) & ~_matches(text, _NO_NUMBER)
        return _floats(pc.if_else(valid, text, None)), bad

    def checked_numbers(self) -> Array:
        values, bad = self.numbers()
        if self.is_text and bad.any():
            self._refuse_formatted_numbers(np.flatnonzero(bad))
        if self._untyped and self._settings.decimal is None:
            self._refuse_points_between_thousands(values)
        present = int((bad | ~np.isnan(values)).sum())
        self._table.report_bad_values(self._name, bad, present, "which is not a number")
        return values

    def _refuse_formatted_numbers(self, rows: Array) -> None:
        """Refuse values such as 1,5 or $3. Dropping only those would bias the rest."""
        text = pc.utf8_normalize(self.column.take(rows), "NFKC")
        for pattern, fix in (
            (_LOCALIZED_NUMBER, _SET_DECIMAL),
            (_AMOUNT, "save it as a plain number, or declare the column categorical"),
        ):
            found = rows[_matches(text, pattern)]
            if len(found) > max(1, self.present // 1000):
                raise InputError(f"{self._table.cell(self._name, int(found[0]))}; {fix}")

    def _refuse_points_between_thousands(self, values: Array) -> None:
        """Refuse a column that holds both 529 and 1.400, where the point probably separates thousands.

        A program that pads 1.4 to 1.400 would also have written 529.000.
        """
        if (np.abs(values) >= 1000).any():
            return
        if not _matches(self.column.filter(pc.ends_with(self.column, "0")), _PADDED).any():
            return
        padded = _matches(self.column, _PADDED)
        whole = _matches(self.column, r"^-?[1-9]\d{0,2}$")
        grouped = _matches(self.column, r"^(0|-?[1-9]\d{0,2}\.\d{3})$")
        if whole.any() and (whole | grouped | np.isnan(values)).all():
            raise InputError(f"{self._table.cell(self._name, int(padded.argmax()))}; {_SET_DECIMAL}")

    def instants(self) -> Array | None:
        """Microseconds since 1970, quickly, if every cell is ISO 8601 with an offset. Otherwise None."""
        if not self.is_text or self.column.null_count:
            return None
        try:
            self.column[:10].cast(_INSTANT)
            micros: Array = np.array(self.column.cast(_INSTANT).cast(pa.int64()))
        except pa.ArrowInvalid:
            return None
        return micros if ((micros >= 0) & (micros < _YEAR_2100)).all() else None

    def is_whole_floats(self) -> bool:
        """Every value is like 3.0, as pandas writes a column of integers that has a gap."""
        if not self._untyped:
            return False
        distinct = self._without_missing(self._distinct).drop_null()
        return len(distinct) > 0 and bool(_matches(distinct, r"^-?(0|[1-9]\d*)[.,]0$").all())

    def has_leading_zeros(self) -> bool:
        """Whether a value is like the postal code 01234. Two digits, as in 07, may be an hour or a month."""
        return self._untyped and bool(_matches(self.column, r"^0\d{2,}$").any())

    def possible_missing_words(self) -> list[str]:
        if not self._untyped or self._settings.missing is not None:
            return []
        found = pc.is_in(pa.array(_MAYBE_MISSING), self._distinct).to_pylist()
        return list(compress(_MAYBE_MISSING, found))

    def texts(self, whole_floats: bool = False) -> Array:
        """Canonical text, with None for what is missing. `whole_floats` reads 3.0 as 3."""
        if not self._untyped:
            return self.mapped(self.column, lambda value: canonical_text(value) or None)

        def canonical_value(text: str) -> str | None:
            if text in _MISSING and self._settings.missing is None:
                return None
            text = re.sub(r"^(-?\d+)[.,]0$", r"\1", text) if whole_floats else text
            return canonical_text(unicodedata.normalize("NFC", text))

        return self.mapped(self.column, canonical_value)

    def verbatim(self, field: str) -> Array:
        """One of the `VERBATIM` fields. An empty cell is an empty `text`, and otherwise no value."""
        column = self._table.columns[self._name]
        values = column.to_pylist(maps_as_pydicts="lossy" if self.is_nested else None)
        if self._untyped and field != "text":
            values = [value or None for value in values]
        if self._untyped and field in STRUCTURED:
            values = [_parse_structured(value, objects=field == "relevance") for value in values]
        return boxed(values)

    def json_numbers(self, keep_codes: bool) -> Array:
        """Python numbers. A cell that is not a number stays text, and with `keep_codes` so does 007."""
        numbers, bad = self.numbers()
        values = numbers.astype(object)
        whole = (numbers == np.rint(numbers)) & (np.abs(numbers) < 2**53)
        values[whole] = numbers[whole].astype(np.int64)
        values[np.isnan(numbers)] = None
        if keep_codes:
            bad |= _matches(self.column, r"^(0\d+|-?\d{16,})$")
        values[bad] = self.column.filter(bad).to_numpy(zero_copy_only=False)
        return values

    @cached_property
    def _distinct(self) -> Any:
        return self.column.unique()

    def _without_missing(self, column: Any) -> Any:
        return _without(column, _MISSING) if self._settings.missing is None else column

    @staticmethod
    def mapped(column: Any, function: Callable[[Any], Any]) -> Array:
        """Apply `function` to a column, calling it only once for each distinct value."""
        if pa.types.is_nested(column.type) or column.null_count == len(column):
            return np.full(len(column), None)
        encoded = column.dictionary_encode()
        distinct = np.array([*map(function, encoded.dictionary.to_pylist()), None], object)
        result: Array = distinct[encoded.indices.fill_null(-1).to_numpy()]
        return result


def _parse_structured(text: str | None, objects: bool) -> Any:
    """Parse a cell that holds a JSON list. An object needs `objects`, since a reference text may be one."""
    return opened(text) if text and text.lstrip().startswith(("[", "{") if objects else "[") else text


def _without(column: Any, words: Sequence[str]) -> Any:
    found = pc.is_in(column, pa.array(words, pa.string()))
    return pc.if_else(found, None, column) if found.true_count else column


def _trimmed(column: Any) -> Any:
    data = column.buffers()[-1]
    # As signed bytes, all padding is a space or below. Most columns hold none, which is quick to see.
    is_bare = data is not None and np.frombuffer(data, np.int8).min(initial=127) > ord(" ")
    return column if is_bare and column.type == pa.string() else pc.utf8_trim(column, _PADDING)


def _is_numeric(column: Any) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def _floats(column: Any) -> Array:
    return np.array(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _mask(flags: Any) -> Array:
    return np.array(flags.fill_null(False).to_numpy(zero_copy_only=False))


def _matches(text: Any, pattern: str) -> Array:
    return _mask(pc.match_substring_regex(text, pattern))
