"""Printing what a check finds."""

from collections.abc import Iterable, Sequence
from typing import Any

import click
import numpy as np

from monitor.common.units import SECOND
from monitor.events.errors import shown
from monitor.events.records import Records
from sinks.text import printable

_NAMES_SHOWN = 20
_CHARACTERS_SHOWN = 400


class CheckOutput:
    def __init__(self) -> None:
        self.errors: list[str] = []
        self.warnings = 0
        self._subject = ""

    def heading(self, text: str) -> None:
        click.echo("\n" * bool(self._subject) + printable(text))
        self._subject = text

    def fact(self, label: str, text: str) -> None:
        click.echo(f"  {label:<12} {printable(text)}")

    def warning(self, text: str) -> None:
        self.warnings += 1
        self.fact("warning", text)

    def error(self, text: str) -> None:
        self.errors.append(f"{self._subject}: {text}")
        self.fact("error", text)

    def fault(self, text: str, bad: int, total: int) -> None:
        """A few bad messages are a fact of life; mostly bad ones mean a wrong mapping."""
        if bad:
            (self.error if 2 * bad > total else self.warning)(text)


def as_seen(records: Records, record: int) -> str:
    if record < 0:
        return "in a message whose other half never came"
    value = records.values[record] or b""
    text = value[:_CHARACTERS_SHOWN].decode(errors="backslashreplace") + "..." * (
        len(value) > _CHARACTERS_SHOWN
    )
    return f"partition {records.partitions[record]}, offset {records.envelopes[record].offset()}: {text}"


def as_pairs(values: dict[str, Any]) -> str:
    return as_list(f"{name}={shown(value)}" for name, value in values.items())


def as_list(names: Iterable[str]) -> str:
    listed: Sequence[str] = [name[:_CHARACTERS_SHOWN] for name in names]
    more = len(listed) - _NAMES_SHOWN
    return ", ".join(listed[:_NAMES_SHOWN]) + f" and {more:,} more" * (more > 0)


def as_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def as_time(micros: int) -> str:
    return f"{np.datetime64(int(micros) // SECOND, 's')}Z"


def as_size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 0.1):,.1f} MB"
