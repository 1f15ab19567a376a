"""Incidents, mutes and notes, as the page, the routes and the commands show them.

Times are seconds since the epoch, in event time unless a field says otherwise. Every text is plain text,
except a step's, in which `backticks` mark code.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from sinks.figures import SampledRows, Spread
from sinks.snapshot import Distribution, Severity


@dataclass(frozen=True, slots=True)
class IncidentHeading:
    """An incident in a list."""

    id: int
    """Counts from 1 for each model."""
    start: float
    """When its first alert fired."""
    end: float | None
    """When its last alert ended; None while it is open."""
    severity: Severity
    """The worst that it reached."""
    alerts: tuple[str, ...]
    columns: tuple[str, ...]
    summary: str
    """What happened, in a sentence or two."""


@dataclass(frozen=True, slots=True)
class FiringIncident:
    """What a notification says of the incident that a firing alert belongs to."""

    alert: str
    id: int
    cause: str
    """Empty until the root cause has been searched for."""


@dataclass(frozen=True, slots=True)
class IncidentAlert:
    """One cause of one alert, for as long as it fired."""

    name: str
    column: str
    severity: Severity
    summary: str
    since: float
    """When its evidence began to gather."""
    start: float
    end: float | None = None
    muted: bool = False
    """Whether it ended because someone muted its column."""


@dataclass(frozen=True, slots=True)
class Onset:
    time: float
    shape: Literal["sudden", "gradual", "unknown"]
    summary: str


@dataclass(frozen=True, slots=True)
class NextSteps:
    """The runbook's entry for one alert."""

    alert: str
    anchor: str
    """The entry is at `/runbook#ANCHOR`."""
    steps: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ColumnEvidence:
    """One column before and during the incident. In `distribution`, `reference` stands for before."""

    name: str
    before: tuple[float, float] | None
    """The period before; None where there was none, and the model's reference takes its place."""
    during: tuple[float, float]
    count: int
    """The predictions of `during`."""
    distribution: Distribution
    spread: Spread | None = None
    spread_before: Spread | None = None
    new_categories: Mapping[str, int] = field(default_factory=dict)
    note: str | None = None


@dataclass(frozen=True, slots=True)
class Harm:
    """Performance during the incident. It is brought up to date until no more outcomes can come."""

    summary: str
    start: float
    end: float
    predictions: int
    labelled: int
    metrics: Mapping[str, float] = field(default_factory=dict)
    """A few headline metrics, the main one first."""
    labelled_before: int = 0
    """0 where `metrics_before` are the reference's."""
    metrics_before: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Note:
    """A deploy or a known event. One that marks a moment ends where it starts."""

    id: int
    start: float
    end: float
    text: str
    exclude: bool
    """Whether the period is kept out of every baseline."""
    who: str
    created: float
    """On the wall clock."""


@dataclass(frozen=True, slots=True)
class Mute:
    """No alert names the column until the mute ends. Its times are on the wall clock."""

    column: str
    who: str
    why: str
    since: float
    until: float


@dataclass(frozen=True, slots=True)
class Incident:
    """An incident with its evidence. Show `heading.summary` and `next_steps` first."""

    heading: IncidentHeading
    next_steps: tuple[NextSteps, ...]
    alerts: tuple[IncidentAlert, ...]
    onset: Onset
    cause: tuple[str, ...] = ()
    """The root-cause analysis's findings, as sentences."""
    segments: tuple[str, ...] = ()
    """The affected segments, such as `carrier=F9`."""
    distributions: tuple[ColumnEvidence, ...] = ()
    harm: Harm | None = None
    """None for a model without outcomes, and for an incident that has no predictions."""
    rows: SampledRows | None = None
    """Example rows, those with values outside the reference first."""
    notes: tuple[Note, ...] = ()
    """Those that overlap it, or came shortly before its onset."""
