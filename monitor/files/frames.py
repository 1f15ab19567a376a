"""Tables that are already in memory: pandas, Polars, Arrow, and whatever else offers Arrow's stream."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from monitor.common.errors import InputError
from monitor.files.arrow_types import as_text
from monitor.files.formats import UNTYPED, arrow_tables
from monitor.files.loading import join_parts, load_table
from monitor.files.table import Table


def to_table(data: Any, name: str, encoding: str | None = None) -> Table:
    """`data` is a table or a file's path. `name` is what messages call a table that has no path."""
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        return load_table(Path(data).expanduser(), encoding)
    library = library_of(data)
    if library == "polars" and hasattr(data, "collect"):
        data = data.collect()
    if library == "pandas" and hasattr(data, "columns"):
        arrow = _from_pandas(data)
    elif library == "polars" and hasattr(data, "columns"):
        arrow = _from_columns(data.columns, [_from_polars(series) for series in data])
    elif hasattr(data, "toArrow"):
        arrow = data.toArrow()
    else:
        try:
            arrow = pa.table(data)
        except (TypeError, ValueError, pa.ArrowException) as error:
            kinds = "a pandas, Polars or Arrow table, or a file's path"
            raise InputError(f"{name} must be {kinds}, and is a {type(data).__name__}: {error}") from None
    return join_parts(arrow_tables(Path(name), arrow.schema, arrow.to_batches(100_000)), Path(name))


def library_of(data: Any) -> str:
    """Told by the names of its classes, so that no library is imported to ask."""
    modules = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
    return next((name for name in ("pandas", "polars") if name in modules), "arrow")


def _from_pandas(frame: Any) -> Any:
    """An index that has a name, or holds times, is a column like the others."""
    columns = [(str(name), series) for name, series in frame.items()]
    for level, name in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        if name is None and hasattr(index, "dayofweek"):
            name = "timestamp"
        if name is not None and name not in frame.columns:
            columns.append((str(name), index.to_series()))
    return _from_columns([name for name, _ in columns], [_from_series(series) for _, series in columns])


def _from_series(series: Any) -> tuple[Any, bool]:
    if hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    try:
        return pa.array(series, from_pandas=True), False
    except (pa.ArrowException, OverflowError, TypeError):
        # Mixed objects, such as numbers with a stray word, are read as a CSV file's cells would be.
        return as_text(series.astype(object).where(series.notna(), None).tolist()), True


def _from_polars(series: Any) -> tuple[Any, bool]:
    # Arrow has no type for these.
    if str(series.dtype) in ("Object", "Int128", "UInt128"):
        return as_text(series.to_list()), True
    return series.to_arrow(), False


def _from_columns(names: list[str], columns: list[tuple[Any, bool]]) -> Any:
    fields = [
        pa.field(name, column.type, metadata={UNTYPED: b"true"} if untyped else None)
        for name, (column, untyped) in zip(names, columns, strict=True)
    ]
    return pa.table([column for column, _ in columns], schema=pa.schema(fields))
