"""CSV, JSON Lines and Parquet as a series of small tables."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from monitor.common.errors import InputError
from monitor.events.errors import Refusal, shown
from monitor.events.formats.json import parse_json
from monitor.events.limits import MAX_FEATURES
from monitor.files.arrow_start import start_arrow
from monitor.files.arrow_types import as_text, categorical_columns, to_json_type
from monitor.files.delimited import BadRow, DelimitedFile
from monitor.files.names import STRUCTURED, normalize_name
from monitor.files.source import Source, json_lines
from monitor.files.table import Table

_ROWS = 5_000
_CELLS = 1_000_000
_OBJECTS = ("features", "scores")
UNTYPED = b"tidegauge.untyped"
"""Marks an Arrow field of text that is to be read as a CSV column is."""


def read_tables(source: Source, encoding: str | None, flatten: bool = True) -> Iterator[Table]:
    """`flatten` spreads the objects `features` and `scores` into columns such as `features.age`."""
    start_arrow()
    if source.format == "csv":
        return _csv_tables(source, encoding)
    return _json_tables(source) if source.format == "json" else _parquet_tables(source, flatten)


def _rows_at_once(path: Path, width: int) -> int:
    if width > MAX_FEATURES:
        raise InputError(f"{path} has {width:,} columns; the limit is {MAX_FEATURES:,}")
    return min(_ROWS, _CELLS // max(width, 1))


def _csv_tables(source: Source, encoding: str | None) -> Iterator[Table]:
    file = DelimitedFile(source, encoding)
    for lines, cells, bad_rows in file.blocks(_rows_at_once(source.path, len(file.names))):
        columns = dict(zip(file.names, cells, strict=True))
        yield Table(source.path, lines, columns, set(columns), bad_rows)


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
        _add_objects(table, rows)
        yield table


def _add_objects(table: Table, rows: Sequence[dict[str, Any]], prefix: str = "") -> None:
    names = dict.fromkeys(chain.from_iterable(rows))
    _rows_at_once(table.path, len(names))
    for key in names:
        values = list(map(dict.get, rows, repeat(key)))
        types = set(map(type, values)) - {type(None)}
        name = f"{prefix}{key}"
        if name in _OBJECTS and dict in types:
            _add_objects(table, [each if type(each) is dict else {} for each in values], f"{name}.")
            continue
        if types & {list, dict} and (normalize_name(name) in STRUCTURED or types <= {list, dict}):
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
        # Nanoseconds, the default for Spark's INT96 times, end in the year 2262.
        file = pq.ParquetFile(
            source.stored, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        batches = file.iter_batches(_rows_at_once(source.path, len(file.schema)), use_threads=False)
        schema = _with_spark_times(file)
        yield from arrow_tables(source.path, schema, batches, flatten)
    except (pa.ArrowException, OSError) as error:
        cause = shown(str(error))
        raise InputError(f"{source.path}: the Parquet data is cut short or damaged: {cause}") from None


def _with_spark_times(file: Any) -> Any:
    """Spark writes instants as INT96, in UTC, and that type has no way to say so."""
    schema = file.schema_arrow
    if b"org.apache.spark.version" in (schema.metadata or {}):
        for name in {each.path for each in file.schema if each.physical_type == "INT96"} & set(schema.names):
            schema = schema.set(schema.get_field_index(name), pa.field(name, pa.timestamp("us", "UTC")))
    return schema


def arrow_tables(path: Path, schema: Any, batches: Iterable[Any], flatten: bool = True) -> Iterator[Table]:
    """A table for each record batch."""
    _rows_at_once(path, len(schema))
    for name, count in Counter(schema.names).items():
        if count > 1:
            raise InputError(f"{path}: {count} columns are named {shown(name)}")
    first, categorical = 1, categorical_columns(schema)
    untyped = {field.name for field in schema if UNTYPED in (field.metadata or {})}
    for batch in batches:
        rows = np.arange(first, first + len(batch))
        table = Table(path, rows, {}, set(untyped), unit="row", categorical=categorical)
        first += len(batch)
        for field, column in zip(schema, batch.columns, strict=True):
            typed = column if column.type == field.type else column.cast(field.type)
            _add_column(table, field.name, typed, spread=flatten and field.name in _OBJECTS)
        yield table


def _add_column(table: Table, name: str, column: Any, spread: bool) -> None:
    if spread and pa.types.is_map(column.type):
        _add_objects(table, [dict(row or ()) for row in column.to_pylist()], f"{name}.")
        return
    column, untyped = to_json_type(column)
    if spread and pa.types.is_struct(column.type):
        for field, part in zip(column.type, column.flatten(), strict=True):
            _add_column(table, f"{name}.{field.name}", part, spread=False)
    else:
        table.columns[name] = column
        table.untyped.update([name] if untyped else [])


def write_parquet(table: Table, path: Path) -> None:
    """Reading the file gives the same table again."""
    import pyarrow.parquet as pq

    fields = [
        pa.field(name, column.type, metadata={UNTYPED: b"true"} if name in table.untyped else None)
        for name, column in table.columns.items()
    ]
    pq.write_table(pa.table(list(table.columns.values()), schema=pa.schema(fields)), path)
