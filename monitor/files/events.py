"""A file of predictions or outcomes, as the messages that a topic would hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.common.values import Side
from monitor.config.schema import Config
from monitor.events.records import Records
from monitor.files.source import Source, json_lines, open_source


@dataclass(slots=True)
class _Line:
    """The envelope of a file's message. It has a line number, and no key, headers or time."""

    number: int

    def key(self) -> None:
        return None

    def headers(self) -> None:
        return None

    def offset(self) -> int:
        return self.number

    def timestamp(self) -> tuple[int, int]:
        return 0, -1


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
                for start in range(0, len(messages), rows):
                    lines = list(map(_Line, numbers[start : start + rows].tolist()))
                    yield Records(
                        self.side, messages[start : start + rows], np.zeros(len(lines), np.int32), lines
                    )
        self.position = self.size

    def _blocks(self, source: Source) -> Iterator[tuple[Array, list[bytes]]]:
        if source.format == "json":
            layouts = [getattr(settings, self.side) for settings in self._config.models.values()]
            return json_lines(source, arrays=any(layout.rows or layout.places() for layout in layouts))
        from monitor.files.messages import table_messages

        return table_messages(source, self.side, self._config)
