"""Sampled rows as CSV, JSON or Parquet."""

import csv
import io
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import msgspec

from sinks.figures import SampledRows
from sinks.figures_json import rows_as_json

if TYPE_CHECKING:
    import pyarrow as pa

RowFormat: TypeAlias = Literal["csv", "json", "parquet"]
MEDIA_TYPES: dict[RowFormat, str] = {
    "csv": "text/csv; charset=utf-8",
    "json": "application/json",
    "parquet": "application/vnd.apache.parquet",
}
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def encode_rows(rows: SampledRows, form: RowFormat) -> bytes:
    if form == "json":
        return msgspec.json.encode(rows_as_json(rows))
    if form == "parquet":
        import pyarrow.parquet as pq

        pq.write_table(as_table(rows), file := io.BytesIO())
        return file.getvalue()
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, rows.columns))
    writer.writerows(zip(*(map(_cell, column) for column in rows.columns.values()), strict=True))
    return text.getvalue().encode(errors="replace")


def as_table(rows: SampledRows) -> "pa.Table":
    import pyarrow as pa

    columns = {name: _array(values) for name, values in rows.columns.items()}
    return pa.table(columns | {"timestamp": columns["timestamp"].cast(pa.timestamp("us", "UTC"))})


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula. An apostrophe before it keeps it text."""
    if isinstance(value, list | dict):
        return _text(value)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _array(values: list[Any]) -> "pa.Array":
    """A column of mixed kinds, as after a break, is written as text."""
    import pyarrow as pa

    kinds = {type(value) for value in values} - {type(None)}
    exact = all(abs(value) <= 2**53 for value in values if type(value) is int)
    if kinds == {bool} or (kinds and kinds <= {int, float} and exact):
        return pa.array(values)
    if kinds == {list} and all(type(each[0]) is float for each in values if each) and any(values):
        with suppress(pa.ArrowException):
            return pa.array(values, pa.list_(pa.float64()))
    return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
