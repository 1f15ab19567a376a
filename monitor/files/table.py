"""The rows of a file of any format, held as Arrow columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import structlog

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.events.errors import shown
from monitor.files.arrow_types import as_text
from monitor.files.delimited import BadRow

_WORTH_RELEASING_BYTES = 2 << 20
log = structlog.get_logger()


@dataclass
class Table:
    path: Path
    lines: Array
    """The line number of each row; in Parquet, its row number."""
    columns: dict[str, Any]
    """Arrow arrays."""
    untyped: set[str]
    """The text columns whose real type is unknown, as every column of a CSV file is."""
    bad_rows: list[BadRow] = field(default_factory=list)
    unit: str = "line"
    categorical: set[str] = field(default_factory=set)
    """The columns that their writer marked as categories, even if they hold numbers."""

    def __len__(self) -> int:
        return len(self.lines)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """A column that a part lacks is null there. One whose parts differ in type becomes untyped text.

        The parts are emptied on the way, so that a large table is not in memory twice.
        """
        columns, untyped = {}, set[str]().union(*(part.untyped for part in parts))
        for name in dict.fromkeys(name for part in parts for name in part.columns):
            pieces = [
                part.columns.pop(name) if name in part.columns else pa.nulls(len(part)) for part in parts
            ]
            types = {piece.type for piece in pieces} - {pa.null()} or {pa.null()}
            if types == {pa.int64(), pa.float64()}:
                types = {pa.float64()}
            if len(types) > 1:
                untyped.add(name)
                pieces, types = [as_text(piece.to_pylist()) for piece in pieces], {pa.string()}
            common = types.pop()
            columns[name] = pa.concat_arrays([piece.cast(common, safe=False) for piece in pieces])
            del pieces
            release_memory(columns[name].nbytes)
        lines = np.concatenate([part.lines for part in parts])
        bad_rows = [row for part in parts for row in part.bad_rows]
        return cls(parts[0].path, lines, columns, untyped, bad_rows, parts[0].unit, parts[0].categorical)

    def release(self, name: str) -> None:
        """Give up a column's values, which must not be read again. Its name stays, for messages."""
        size, self.columns[name] = self.columns[name].nbytes, None
        release_memory(size)

    def take(self, rows: Array) -> Self:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, lines=self.lines[rows], columns=columns, bad_rows=[])

    def with_columns(self, columns: dict[str, Any]) -> Self:
        """With these typed columns added, or put in place of those of the same names."""
        return replace(self, columns=self.columns | columns, untyped=self.untyped - columns.keys())

    def select(self, names: Iterable[str]) -> Self:
        kept = set(names)
        return replace(self, columns={name: column for name, column in self.columns.items() if name in kept})

    def where(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.lines[row]}"

    def cell(self, name: str, row: int) -> str:
        return f"{self.where(row)}: column {shown(name)} holds {shown(self.columns[name][row].as_py())}"

    def report_bad_values(self, name: str, bad: Array, present: int, problem: str) -> None:
        """Warn of a few bad values in a column, and refuse one that is mostly bad."""
        if count := int(bad.sum()):
            message = f"{self.cell(name, int(bad.argmax()))}, {problem} ({count:,} of {present:,} values)"
            if 2 * count > present:
                raise InputError(message)
            log.warning("left out bad values", first=message)


def release_memory(freed_bytes: int) -> None:
    """Arrow keeps freed memory for itself, where numpy cannot use it."""
    if freed_bytes > _WORTH_RELEASING_BYTES:
        pa.default_memory_pool().release_unused()
