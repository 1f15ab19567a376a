"""Reads a table's column as vectors, whether its cells are lists or text that spells them."""

from typing import Any

import numpy as np
import pyarrow as pa

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.common.vectors import (
    LEAST_DIMENSIONS,
    MAX_DIMENSIONS,
    lengths,
    looks_like_vectors,
    pack,
    parse,
    too_long,
    usual_length,
)
from monitor.config.files import FileSettings
from monitor.files.cells import Cells
from monitor.files.table import Table
from monitor.state.frame import boxed

_ROWS_EXAMINED = 50
_ROWS_AT_ONCE = 1_000


def holds_vectors(cells: Cells) -> bool:
    """Whether a column that nobody has declared is a vector feature, of any length."""
    if not cells.is_nested and not (cells.is_text and _first_text(cells).startswith(("[", "{", "("))):
        return False
    rows = np.flatnonzero(cells.column.is_valid())
    values = _packed(cells.column.take(rows[:: max(1, len(rows) // _ROWS_EXAMINED)]), MAX_DIMENSIONS)
    return looks_like_vectors([each for each in values if each is not None])


def is_abbreviated(cells: Cells) -> bool:
    """NumPy prints only the ends of an array of over 1,000 numbers, and pandas writes that to CSV."""
    return cells.is_text and (text := _first_text(cells)).startswith("[") and " ... " in text


def length_in(cells: Cells) -> int:
    """The commonest length among a column's first vectors."""
    rows = np.flatnonzero(cells.column.is_valid())[:_ROWS_EXAMINED]
    return usual_length(boxed(_packed(cells.column.take(rows), MAX_DIMENSIONS)))


def read_vectors(table: Table, name: str, settings: FileSettings, most: int = MAX_DIMENSIONS) -> Array:
    """Packed, with None for what is missing. A few bad cells are left out, and many raise `InputError`."""
    cells = Cells(table, name, settings)
    if is_abbreviated(cells):
        raise InputError(f"{table.cell(name, int(cells.has_values().argmax()))}; {ABBREVIATED}")
    vectors = boxed(_packed(cells.column, most))
    given = cells.has_values() & np.fromiter((each is not None for each in vectors), bool, len(vectors))
    own, usual = lengths(vectors), usual_length(vectors)
    if usual > most:
        raise InputError(
            f"{table.where(int((own == usual).argmax()))}: column {name} holds {too_long(usual)}"
        )
    if not given.any():
        raise InputError(f"{table.path}: column {name} holds no vector")
    bad = given & (own < LEAST_DIMENSIONS)
    problem = f"which is not a list of {LEAST_DIMENSIONS} or more finite numbers"
    table.report_bad_values(name, bad, int(given.sum()), problem)
    odd = given & ~bad & (own != usual)
    if 10 * odd.sum() > given.sum():
        raise InputError(
            f"{table.where(int(odd.argmax()))}: column {name} holds vectors of {own[odd.argmax()]:,} "
            f"dimensions among those of {usual:,}; a reference must come from one embedding model"
        )
    table.report_bad_values(name, odd, int(given.sum()), f"which does not have {usual:,} dimensions")
    vectors[own != usual] = None
    return vectors


def as_lists(cells: Cells) -> Array:
    """Text cells as the lists that they spell, for messages. Any other text stays."""
    return boxed([text and parse(text) for text in cells.texts().tolist()])


ABBREVIATED = "NumPy has left out most of its numbers, so write the vectors with tolist(), or use Parquet"


def _first_text(cells: Cells) -> str:
    return str(cells.column[int(cells.has_values().argmax())].as_py() or "") if cells.present else ""


def _packed(column: Any, most: int) -> list[Any]:
    packed: list[Any] = []
    for start in range(0, len(column), _ROWS_AT_ONCE):
        packed += (pack(each, most) for each in _values(column[start : start + _ROWS_AT_ONCE]))
    return packed


def _values(column: Any) -> list[Any]:
    """Lists of numbers come as arrays, which saves making a Python float of each number."""
    items = getattr(column.type, "value_type", pa.null())
    if pa.types.is_floating(items) or pa.types.is_integer(items):
        return list(column.to_numpy(zero_copy_only=False))
    return [parse(each) if type(each) is str else each for each in column.to_pylist()]
