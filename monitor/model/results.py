"""The lines that `replay --json` prints and the output topic carries."""

from collections.abc import Callable
from typing import Any

from xxhash import xxh3_128_hexdigest

from monitor.common.units import format_time
from sinks.results import Result


class Reporter:
    """Writes one model's results."""

    def __init__(self, model: str, sink: Callable[[Result], None]) -> None:
        self.model = model
        self._sink = sink

    def emit(self, kind: str, identity: tuple[Any, ...], **fields: Any) -> None:
        """`identity` tells the result from others of its kind, so that a redelivery has the same `id`."""
        stable_id = xxh3_128_hexdigest(repr((self.model, kind, *identity)).encode())
        self._sink({"kind": kind, "model": self.model, **fields, "id": stable_id})

    def emit_window(self, kind: str, start: int, end: int, **fields: Any) -> None:
        self.emit(kind, (start, end), start=format_time(start), end=format_time(end), **fields)
