"""A whole table in memory, within limits."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from monitor.common.errors import InputError
from monitor.files.source import open_source

if TYPE_CHECKING:
    from monitor.files.table import Table

MAX_TABLE_ROWS = 10_000_000
MAX_TABLE_BYTES = 2 << 30
log = structlog.get_logger()


def load_table(path: Path, encoding: str | None) -> "Table":
    from monitor.files.formats import read_tables

    with open_source(path) as source:
        advice = "; quote the values that hold the separator" if source.format == "csv" else ""
        return join_parts(read_tables(source, encoding), path, advice)


def join_parts(tables: Iterable["Table"], path: Path, advice: str = "") -> "Table":
    """A few bad rows are left out with a warning. With many, the error ends with `advice`."""
    from monitor.files.table import Table

    parts, rows, size = [], 0, 0
    for part in tables:
        parts.append(part)
        rows += len(part) + len(part.bad_rows)
        size += sum(column.nbytes for column in part.columns.values())
        if rows > MAX_TABLE_ROWS or size > MAX_TABLE_BYTES:
            raise InputError(
                f"{path} is over the limit of {MAX_TABLE_ROWS:,} rows or {MAX_TABLE_BYTES >> 30} GiB of "
                "values for a table that is held in memory; use a random sample of its rows"
            )
    if not rows:
        raise InputError(f"{path} has no rows")
    table = Table.concatenate(parts)
    if table.bad_rows:
        line, problem = table.bad_rows[0]
        message = f"{path}, line {line}: {problem} ({len(table.bad_rows):,} of {rows:,} rows)"
        # Many bad rows share a cause, such as a comma in one category, so dropping them biases the rest.
        if len(table.bad_rows) > max(2, rows // 20) or not len(table):
            raise InputError(message + advice)
        log.warning("left out bad rows", first=message)
    return table
