"""What one model wants from a topic or file."""

from dataclasses import dataclass

from monitor.common.values import Side
from monitor.config.layout import Layout


@dataclass(frozen=True)
class Subscription:
    model: str
    side: Side
    fields: tuple[str, ...]
    """The task's fields for this side."""
    layout: Layout
    needs_id: bool
    timezone: str
    timestamp_format: str | None
    max_future: int
    """Microseconds."""

    @property
    def content(self) -> tuple[str, ...]:
        """What an event carries beside its identity."""
        return ("features", *self.fields) if self.side == "predictions" else self.fields
