"""A spell is one cause of one alert, for as long as it fired. An incident is a group of spells."""

import msgspec

from detectors.root_cause.onset import Shape
from monitor.common.units import END_OF_TIME

LABEL_ALERTS = frozenset(
    {
        "performance",
        "calibration",
        "performance_trend",
        "performance_threshold",
        "segment_performance",
        "concept_drift",
    }
)
"""They fire when outcomes come, which may be long after the predictions that they are about."""
SETUP_ALERTS = frozenset({"reference", "model_fault", "spark", "no_outcomes"})
"""They are about the monitor and not the traffic, and may be dated by the wall clock."""


class Finding(msgspec.Struct, frozen=True):
    """What the root-cause analysis found. It is copied here, since that analysis may lose its state."""

    summary: str
    column: str | None
    segment: str | None
    onset: int
    shape: Shape


class Spell(msgspec.Struct):
    serial: int
    """The key of its evidence. It depends on batching, so it is never shown."""
    alert: str
    column: str
    critical: bool
    summary: str
    since: int
    start: int
    rank: int
    """Its place among the alert's causes that began with it, strongest first."""
    end: int = END_OF_TIME
    muted: bool = False
    incident: int | None = None
    """Set once no spell can start before this one any more."""
    finding: Finding | None = None
    awaits_rows: bool = False
    awaits_harm: bool = False
    """Whether that part of its evidence is still read from the history, and has yet to be stored."""
    version: str = ""
    """That of its cause, whose own windows then give the evidence."""

    @property
    def order(self) -> tuple[int, bool, bool, str, int]:
        """Of spells that start together, the one nearest to the cause comes first."""
        return self.start, not self.critical, self.alert != "input_drift", self.alert, self.rank

    @property
    def is_open(self) -> bool:
        return self.end == END_OF_TIME


def leading(spells: list[Spell]) -> Spell:
    """The spell that an incident is chiefly about: its first critical one, or else its first."""
    return next((spell for spell in spells if spell.critical), spells[0])
