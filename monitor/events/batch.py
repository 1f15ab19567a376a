"""What decoding yields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from detectors.column import Array
from monitor.common.values import Side


@dataclass(slots=True)
class Events:
    """One model's events of one side, as parallel columns in the order of their records."""

    ids: list[str | None]
    """Canonical text, so 7 and "7" are equal. None only for a model without outcomes."""
    times: Array
    """int64 microseconds since the epoch."""
    records: Array
    """For each event, the index of its message in the `Records`."""
    versions: list[str]
    """Canonical text; empty where the event names none."""
    features: Sequence[dict[str, Any]]
    """JSON values as they came; an empty dict for an outcome."""
    fields: Mapping[str, list[Any]]
    """Each field that the task asked for, as it came; None where absent."""
    aliases: list[str | None] | None = None
    """For each prediction, a second id by which an outcome may name it. Only OpenTelemetry has these."""

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: list[int]) -> "Events":
        def some(values: Sequence[Any]) -> list[Any]:
            return [values[row] for row in rows]

        fields = {name: some(values) for name, values in self.fields.items()}
        return Events(
            some(self.ids),
            self.times[rows],
            self.records[rows],
            some(self.versions),
            some(self.features),
            fields,
            self.aliases and some(self.aliases),
        )


@dataclass(frozen=True, slots=True)
class Reject:
    model: str
    """Empty where the origin is unknown and the topic carries several models."""
    reason: str
    """One of a small fixed set, since it becomes a metric label."""
    detail: str
    record: int
    """The index of the message in the `Records`."""


@dataclass(slots=True)
class Decoded:
    events: dict[tuple[str, Side], Events] = field(default_factory=dict)
    rejects: list[Reject] = field(default_factory=list)
    ignored: int = 0
    """Events of models that are not configured, and messages that a filter left out."""
