"""Finding the table in a CSV file, and reading its rows with their line numbers."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import structlog

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.events.errors import shown
from monitor.events.limits import MAX_MESSAGE_BYTES
from monitor.files.names import is_reserved, is_unnamed
from monitor.files.plain_csv import plain_columns
from monitor.files.source import Source

_SEPARATORS = ",;\t|"
_HEAD_LINES = 100
_BLOCK_CHARACTERS = 16 << 20
# Ranges with no kind of space in them. Unicode's own classes are slow to compile.
_NO_SPACE = r"[!-~\x{a1}-\x{167f}\x{3001}-\x{10ffff}]"
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)
log = structlog.get_logger()


class BadRow(NamedTuple):
    line: int
    problem: str


class Block(NamedTuple):
    lines: Array
    columns: list[Any]
    """Arrow text, in the order of the names."""
    bad_rows: list[BadRow]


_Record: TypeAlias = tuple[int, list[str] | BadRow]


class _CsvReader(Protocol):
    @property
    def line_num(self) -> int: ...

    def __iter__(self) -> Iterator[list[str]]: ...

    def __next__(self) -> list[str]: ...


class _HeaderCandidate(NamedTuple):
    # Candidates are compared by their first three fields, in this order, to choose the separator.
    reserved_names: int
    regular_rows: int
    width: int
    separator: str
    row: int


class DelimitedFile:
    def __init__(self, source: Source, encoding: str | None) -> None:
        self._path = source.path
        self._lines = self._text_lines(source, encoding)
        head = list(islice(self._lines, _HEAD_LINES))
        found = [header for separator in _SEPARATORS if (header := _find_header(head, separator))]
        if not found:
            raise InputError(f"{self._path} holds no table: it is empty, or has no row of column names")
        header = max(found, key=lambda header: header[:3])
        if any(line.strip(f"{header.separator} \r\n") for line in head[: header.row]):
            log.warning("skipped the lines above the column names", file=str(self._path), lines=header.row)
        self._skipped = header.row
        """The lines that `_reader` has not counted."""
        self._separator, self._ahead = header.separator, deque(head[header.row :])
        self._reader = _reader(self._remaining_lines(), header.separator, strict=True)
        try:
            self._header = next(self._reader)
        except csv.Error as error:
            raise InputError(f"{self._path}, line {header.row + 1}: not valid CSV: {error}") from None
        self.names = [name.strip() for name in self._header]
        while not self.names[-1]:
            self.names.pop()
        self._check_names(header)

    def _text_lines(self, source: Source, encoding: str | None) -> Iterator[str]:
        text = io.TextIOWrapper(source.stream, encoding or "utf-8", newline="")
        count = 0
        try:
            while line := text.readline(MAX_MESSAGE_BYTES):
                count += 1
                if len(line) == MAX_MESSAGE_BYTES:
                    raise InputError(
                        f"{source.path}, line {count}: over the limit of {MAX_MESSAGE_BYTES >> 20} MiB"
                    )
                yield line.removeprefix("\ufeff")
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                count += error.object.count(b"\n", 0, error.start)
            raise InputError(
                f"{source.path}, line {count + 1}: not {encoding or 'UTF-8'} text; "
                "save it as UTF-8, or set files.encoding (such as cp1252 or utf-16)"
            ) from None
        finally:
            # Left attached, the wrapper would close a stream that is not its own.
            if not text.closed:
                text.detach()

    def _check_names(self, header: _HeaderCandidate) -> None:
        where = f"{self._path}, line {header.row + 1}"
        if not header.reserved_names and any(re.fullmatch(r"-?\d+[.,]\d+", name) for name in self.names):
            raise InputError(f"{where}: this row holds numbers; add a row of column names above it")
        for name, count in Counter(self.names).items():
            if count > 1 and not is_unnamed(name):
                raise InputError(f"{where}: {count} columns are named {shown(name)}; rename or remove one")

    def blocks(self, size: int) -> Iterator[Block]:
        """Of `size` rows at most. Empty rows, repeats of the header and closing totals are left out."""
        total: list[_Record] = []
        while self._read_ahead(size - len(total)):
            if not total and (block := self._plain_block()):
                yield block
                continue
            records = [*total, *self._records()]
            # A row that looks like totals is held back until another row follows it.
            total = [records.pop()] if records and _is_total(records[-1][1]) else []
            if records:
                yield self._block(records)
        if total:
            log.warning("skipped a row of totals", file=str(self._path), line=total[0][0])

    def _read_ahead(self, lines: int) -> bool:
        characters = 0
        for line in islice(self._lines, max(1, lines - len(self._ahead))):
            self._ahead.append(line)
            if (characters := characters + len(line)) > _BLOCK_CHARACTERS:
                break
        return bool(self._ahead)

    def _remaining_lines(self) -> Iterator[str]:
        """A row whose quotes hold line breaks may go on past the lines that were read ahead."""
        while self._ahead or self._read_ahead(1):
            yield self._ahead.popleft()

    def _plain_block(self) -> Block | None:
        """The lines that were read ahead, if each is an ordinary row."""
        lines, width = list(self._ahead), len(self.names)
        if width != len(self._header) or max(map(len, lines)) > csv.field_size_limit():
            return None
        if (columns := plain_columns(lines, self._separator, width)) is None:
            return None
        is_header = is_blank = True
        for name, column in zip(self._header, columns, strict=True):
            is_header = pc.and_(is_header, pc.equal(column, name))
            is_blank = pc.and_(is_blank, pc.invert(pc.match_substring_regex(column, _NO_SPACE)))
            if not pc.any(pc.or_(is_header, is_blank)).as_py():
                break
        else:
            return None
        if _TOTAL.fullmatch(columns[0][-1].as_py()):
            return None
        first = self._skipped + self._reader.line_num + 1
        self._skipped += len(lines)
        self._ahead.clear()
        return Block(np.arange(first, first + len(lines)), columns, [])

    def _block(self, records: list[_Record]) -> Block:
        rows, width = [(line, row) for line, row in records if isinstance(row, list)], len(self.names)
        cells = pa.array([cell for _, row in rows for cell in row], pa.string())
        return Block(
            np.array([line for line, _ in rows], np.int64),
            [cells.take(np.arange(at, len(cells), width)) for at in range(width)],
            [row for _, row in records if isinstance(row, BadRow)],
        )

    def _records(self) -> Iterator[_Record]:
        """Of the lines that were read ahead."""
        reader, width = self._reader, len(self.names)
        while self._ahead:
            line = self._skipped + reader.line_num + 1
            try:
                row = next(reader)
            except csv.Error as error:
                yield line, self._bad_row(line, f"not valid CSV: {error}")
                continue
            if row == self._header or not any(map(str.strip, row)):
                continue
            if len(row) == width:
                yield line, row
            elif width < len(row) <= max(width + 1, len(self._header)) and not any(row[width:]):
                yield line, row[:width]
            else:
                yield line, self._bad_row(line, f"the header has {width} cells and this row {len(row)}")

    def _bad_row(self, line: int, problem: str) -> BadRow:
        if self._skipped + self._reader.line_num > line:
            # An unclosed quote makes the following lines part of one cell, so those rows would be lost.
            raise InputError(f"{self._path}, line {line}: a quote opens here and does not close; mend it")
        return BadRow(line, problem)


def _is_total(row: list[str] | BadRow) -> bool:
    return isinstance(row, list) and bool(_TOTAL.fullmatch(row[0])) and not all(row)


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> _CsvReader:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _find_header(head: list[str], separator: str) -> _HeaderCandidate | None:
    """The likeliest row of column names: the first with the most reserved names, such as `id` and `score`.

    A row that is at most half full is not considered, because it is probably a title.
    """
    rows: dict[int, list[str]] = {}
    reader = _reader(head, separator)
    start = 0
    with suppress(csv.Error):
        for row in reader:
            if filled := [cell for cell in row if cell.strip()]:
                rows[start] = row if len(filled) > 1 else filled
            start = reader.line_num
    if not rows:
        return None
    regular, width = max((count, width) for width, count in Counter(map(len, rows.values())).items())
    filled_cells = {start: sum(bool(cell.strip()) for cell in row) for start, row in rows.items()}
    fullest = min(width, max(filled_cells.values()))
    reserved = {
        start: sum(map(is_reserved, row)) for start, row in rows.items() if 2 * filled_cells[start] > fullest
    }
    start = max(reserved, key=reserved.__getitem__)
    return _HeaderCandidate(reserved[start], regular if width > 1 else 0, width, separator, start)
