"""Structured logs on stderr: JSON lines for the daemon, and plain lines for a person."""

import logging
import sys
from collections.abc import MutableMapping
from typing import Any

import structlog

from sinks.text import printable


def configure_logs(*, as_json: bool, level: int = logging.INFO) -> None:
    shared: list[Any] = [structlog.processors.add_log_level, structlog.processors.format_exc_info]
    for_machines = [structlog.processors.TimeStamper("iso", key="time"), structlog.processors.JSONRenderer()]
    structlog.configure(
        processors=shared + (for_machines if as_json else [_plain_line]),
        wrapper_class=structlog.make_filtering_bound_logger(level),
        # Looked up for each line, since a progress bar swaps the stream while it is drawn.
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )


def _plain_line(_logger: Any, _method: str, fields: MutableMapping[str, Any]) -> str:
    level, event = fields.pop("level"), fields.pop("event")
    details = ", ".join(f"{name}: {value}" for name, value in fields.items())
    return printable(("" if level == "info" else f"{level}: ") + event + (f" ({details})" if details else ""))
