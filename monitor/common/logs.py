"""Structured logs on stderr: JSON lines for the daemon, and plain lines for a person."""

import logging
import sys
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any, NoReturn

import structlog

from sinks.text import printable

_WARNINGS_SHOWN = 30


def configure_logs(*, as_json: bool, level: int = logging.INFO) -> None:
    shared: list[Any] = [structlog.processors.add_log_level, structlog.processors.format_exc_info]
    for_machines = [structlog.processors.TimeStamper("iso", key="time"), structlog.processors.JSONRenderer()]
    structlog.configure(
        processors=shared + (for_machines if as_json else [_plain_line]),
        wrapper_class=structlog.make_filtering_bound_logger(level),
        # Looked up for each line, since a progress bar swaps the stream while it is drawn.
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )


@contextmanager
def collect_warnings(show: Callable[[str], None]) -> Iterator[None]:
    """Within the block, each distinct warning goes to `show` as a plain line, up to a limit."""
    seen: set[str] = set()

    def collect(_logger: Any, _method: str, fields: MutableMapping[str, Any]) -> NoReturn:
        line = _plain_line(None, "", {**fields, "level": "info"})
        if line not in seen and len(seen) <= _WARNINGS_SHOWN:
            seen.add(line)
            show(line if len(seen) <= _WARNINGS_SHOWN else "further warnings are not shown")
        raise structlog.DropEvent

    before = structlog.get_config()
    structlog.configure([collect], structlog.make_filtering_bound_logger(logging.WARNING))
    try:
        yield
    finally:
        structlog.configure(**before)


def _plain_line(_logger: Any, _method: str, fields: MutableMapping[str, Any]) -> str:
    level, event = fields.pop("level"), fields.pop("event")
    details = ", ".join(f"{name}: {value}" for name, value in fields.items())
    return printable(("" if level == "info" else f"{level}: ") + event + (f" ({details})" if details else ""))
