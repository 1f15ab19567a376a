"""CSV, JSON Lines and Parquet as a series of small tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.common.errors import InputError
from monitor.common.values import canonical_text
from monitor.events.errors import Refusal, shown
from monitor.events.formats.json import parse_json
from monitor.events.limits import MAX_FEATURES
from monitor.files.delimited import BadRow, DelimitedFile
from monitor.files.names import STRUCTURED, normalize_name
from monitor.files.source import Source, json_lines
from monitor.files.table import Table, as_text

_ROWS = 5_000
_CELLS = 1_000_000
_CHARACTERS = 16 << 20
_OBJECTS = ("features", "scores")


def read_tables(source: Source, encoding: str | None, flatten: bool = True) -> Iterator[Table]:
    """`flatten` spreads the objects `features` and `scores` into columns such as `features.age`."""
    if source.format == "csv":
        return _csv_tables(source, encoding)
    return _json_tables(source) if source.format == "json" else _parquet_tables(source, flatten)


def _rows_at_once(source: Source, width: int) -> int:
    if width > MAX_FEATURES:
        raise InputError(f"{source.path} has {width:,} columns; the limit is {MAX_FEATURES:,}")
    return min(_ROWS, _CELLS // max(width, 1))


def _csv_tables(source: Source, encoding: str | None) -> Iterator[Table]:
    file = DelimitedFile(source, encoding)
    rows, width = file.rows(), len(file.names)
    limit = _rows_at_once(source, width)
    while True:
        lines: list[int] = []
        cells: list[str] = []
        bad_rows: list[BadRow] = []
        end = file.characters + _CHARACTERS
        for line, row in rows:
            if isinstance(row, BadRow):
                bad_rows.append(row)
            else:
                lines.append(line)
                cells += row
            if len(lines) + len(bad_rows) == limit or file.characters > end:
                break
        if not lines and not bad_rows:
            return
        flat = pa.array(cells, pa.string())
        columns = {name: flat.take(np.arange(at, len(cells), width)) for at, name in enumerate(file.names)}
        yield Table(source.path, np.array(lines, np.int64), columns, set(columns), bad_rows)


def _json_tables(source: Source) -> Iterator[Table]:
    for numbers, lines in json_lines(source):
        rows, kept, bad_rows = [], [], []
        for number, line in zip(numbers.tolist(), lines, strict=True):
            try:
                row = parse_json(line)
            except Refusal as refusal:
                bad_rows.append(BadRow(number, refusal.detail))
                continue
            if isinstance(row, dict):
                rows.append(row)
                kept.append(number)
            else:
                bad_rows.append(BadRow(number, f"{shown(row)} is not a JSON object"))
        table = Table(source.path, np.array(kept, np.int64), {}, set(), bad_rows)
        _add_objects(source, table, rows)
        yield table


def _add_objects(source: Source, table: Table, rows: Sequence[dict[str, Any]], prefix: str = "") -> None:
    names = dict.fromkeys(chain.from_iterable(rows))
    _rows_at_once(source, len(names))
    for key in names:
        values = list(map(dict.get, rows, repeat(key)))
        types = set(map(type, values)) - {type(None)}
        name = f"{prefix}{key}"
        if name in _OBJECTS and dict in types:
            _add_objects(source, table, [each if type(each) is dict else {} for each in values], f"{name}.")
            continue
        if normalize_name(name) in STRUCTURED and types & {list, dict}:
            values = [
                msgspec.json.encode(each).decode() if type(each) in (list, dict) else each for each in values
            ]
        try:
            if types <= {int, float} or types in ({str}, {bool}):
                table.columns[name] = pa.array(values)
                continue
        except (pa.ArrowInvalid, OverflowError):  # integers past 64 bits
            pass
        table.columns[name] = as_text(values)
        table.untyped.add(name)


def _parquet_tables(source: Source, flatten: bool) -> Iterator[Table]:
    import pyarrow.parquet as pq

    if source.stream is not source.stored or not source.stored.seekable():
        raise InputError(f"{source.path}: Parquet cannot be read from gzip or a pipe; give the plain file")
    try:
        file = pq.ParquetFile(source.stored, buffer_size=1 << 20, pre_buffer=False)
        for name, count in Counter(file.schema_arrow.names).items():
            if count > 1:
                raise InputError(f"{source.path}: {count} columns are named {shown(name)}")
        first = 1
        for batch in file.iter_batches(_rows_at_once(source, len(file.schema)), use_threads=False):
            table = Table(source.path, np.arange(first, first + len(batch)), {}, set(), unit="row")
            first += len(batch)
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                _add_column(source, table, name, column, spread=flatten and name in _OBJECTS)
            yield table
    except (pa.ArrowException, OSError) as error:
        cause = shown(str(error))
        raise InputError(f"{source.path}: the Parquet data is cut short or damaged: {cause}") from None


def _add_column(source: Source, table: Table, name: str, column: Any, spread: bool) -> None:
    if spread and pa.types.is_struct(column.type):
        for field, part in zip(column.type, column.flatten(), strict=True):
            table.columns[f"{name}.{field.name}"] = _to_json_types(part)
    elif spread and pa.types.is_map(column.type):
        _add_objects(source, table, [dict(row or ()) for row in column.to_pylist()], f"{name}.")
    else:
        table.columns[name] = _to_json_types(column)


def _to_json_types(column: Any) -> Any:
    """Convert dates, decimals and other types that JSON lacks to text or numbers."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_nested(kind) or kind in (pa.bool_(), pa.null(), pa.string()):
        return column
    if pa.types.is_floating(kind):
        return column.cast(pa.float64())
    if pa.types.is_decimal(kind):
        exact = pa.int64() if kind.scale == 0 and _fits_int64(column) else pa.float64()
        return column.cast(pa.string()).cast(exact)
    if pa.types.is_timestamp(kind):
        text = column.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        return pc.binary_join_element_wise(text, "Z", "") if kind.tz else text
    if not isinstance(kind, pa.BaseExtensionType):
        try:
            return column.cast(pa.string())
        except pa.ArrowException:
            pass
    return pa.array(map(_to_text, column.to_pylist()), pa.string())


def _fits_int64(column: Any) -> bool:
    return bool((pc.max(pc.abs(column)).as_py() or 0) < 2**63)


def _to_text(value: Any) -> str | None:
    return None if value is None else value.hex() if isinstance(value, bytes) else canonical_text(str(value))
