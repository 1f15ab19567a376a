"""What the parts of one model's monitor share."""

from dataclasses import dataclass

import msgspec

from monitor.common.limits import MAX_COLUMNS
from monitor.common.reasons import REASONS
from monitor.config.model import ModelSettings
from monitor.model.dispatcher import Dispatcher
from monitor.model.results import Reporter
from monitor.model.versions.alerts import ModelAlerts
from monitor.reference.versions import References
from monitor.tasks.interface import Task
from sinks.snapshot import Counts

MAX_POINTS = 2_400


class EventCounts(msgspec.Struct):
    predictions: int = 0
    outcomes: int = 0
    matched: int = 0
    duplicates: int = 0
    late: int = 0
    orphaned: int = 0
    rejected: dict[str, int] = {}
    invalid_values: dict[str, int] = {}
    changes: dict[str, dict[str, int]] = {}
    """By detector, then level."""
    carried: int = 0
    without_output: int = 0
    conflicts: dict[float, int] = {}
    """Logged decisions that the threshold does not give, under the latest threshold that had any."""
    without_weight: int = 0

    def add(self, other: "EventCounts") -> None:
        self.without_output += other.without_output
        for name in ("predictions", "outcomes", "matched", "duplicates", "late", "orphaned", "carried"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for reason, count in other.rejected.items():
            self.rejected[reason] = self.rejected.get(reason, 0) + count
        for column, count in other.invalid_values.items():
            self.count_invalid(column, count)

    def view(self, settings: ModelSettings) -> Counts:
        """Every known reason and detector is there from the start, so that Prometheus sees each one rise."""
        return Counts(
            self.predictions,
            self.outcomes,
            self.matched,
            self.duplicates,
            self.late,
            self.orphaned,
            dict.fromkeys(REASONS, 0) | self.rejected,
            dict(self.invalid_values),
            {
                (name, level): self.changes.get(name, {}).get(level, 0)
                for name in (settings.detectors if settings.has_outcomes else ())
                for level in ("warning", "drift")
            },
        )

    def count_invalid(self, column: str, count: int) -> None:
        if column in self.invalid_values or len(self.invalid_values) < MAX_COLUMNS:
            self.invalid_values[column] = self.invalid_values.get(column, 0) + count


@dataclass(frozen=True, slots=True)
class Context:
    name: str
    settings: ModelSettings
    task: Task
    counts: EventCounts
    reporter: Reporter
    alerts: ModelAlerts
    references: References
    backtest: bool
    """A backtest keeps the whole run for its report and totals, and stops at a bad reference."""
    analyses: Dispatcher
