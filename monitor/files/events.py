"""A file of predictions or outcomes, as the messages that a topic would hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.common.values import Side
from monitor.config.schema import Config
from monitor.events.records import Records
from monitor.files.source import Source, json_lines, open_source

if TYPE_CHECKING:
    from monitor.files.table import Table

_TABLE_ROWS = 5_000


@dataclass(slots=True)
class Line:
    """The envelope of a file's message. It has a line number, and no key or headers."""

    number: int
    millis: int = -1
    """A time for the message if it has none of its own, as a Kafka record gives one."""

    def key(self) -> None:
        return None

    def headers(self) -> None:
        return None

    def offset(self) -> int:
        return self.number

    def timestamp(self) -> tuple[int, int]:
        return int(self.millis >= 0), self.millis


class EventFile:
    """`size` and `position` are in bytes as stored; both stay 0 for a pipe."""

    def __init__(self, path: Path, side: Side, config: Config) -> None:
        self.path = path
        self.side = side
        self._config = config
        self.position = 0
        try:
            self.size = path.stat().st_size
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None

    def chunks(self, rows: int) -> Iterator[Records]:
        """At most `rows` at a time. Raises `InputError` where the file as a whole cannot be read."""
        with open_source(self.path) as source:
            for numbers, messages in self._blocks(source):
                self.position = source.position
                yield from _to_records(self.side, numbers, messages, rows)
        self.position = self.size

    def _blocks(self, source: Source) -> Iterator[tuple[Array, list[bytes]]]:
        if source.format == "json":
            layouts = [getattr(settings, self.side) for settings in self._config.models.values()]
            return json_lines(source, arrays=any(layout.rows or layout.places() for layout in layouts))
        from monitor.files.messages import table_messages

        return table_messages(source, self.side, self._config)


class EventTable(EventFile):
    """A table in memory, read as its file would be. `size` and `position` are in rows."""

    def __init__(self, table: "Table", side: Side, config: Config) -> None:
        self.path, self.side, self._config, self._table = table.path, side, config, table
        self.position, self.size = 0, len(table)

    def chunks(self, rows: int) -> Iterator[Records]:
        from monitor.files.messages import to_messages

        starts = range(0, self.size, _TABLE_ROWS)
        parts = (self._table.take(np.arange(start, min(start + _TABLE_ROWS, self.size))) for start in starts)
        for numbers, messages in to_messages(parts, self.side, self._config):
            self.position = min(self.position + _TABLE_ROWS, self.size)
            yield from _to_records(self.side, numbers, messages, rows)


def _to_records(side: Side, numbers: Array, messages: list[bytes], rows: int) -> Iterator[Records]:
    for start in range(0, len(messages), rows):
        lines = list(map(Line, numbers[start : start + rows].tolist()))
        yield Records(side, messages[start : start + rows], np.zeros(len(lines), np.int32), lines)
