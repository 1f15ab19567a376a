"""What the monitor knows at one moment. Nothing changes a snapshot once it is published.

Times are seconds since the epoch. A figure that is undefined is None or left out, never NaN.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from detectors.performance.report import Report

if TYPE_CHECKING:
    from sinks.figures import PeriodFigures
    from sinks.incidents import FiringIncident, Incident, IncidentHeading, Mute, Note

Severity: TypeAlias = Literal["warning", "critical"]


@dataclass(frozen=True, slots=True)
class Counts:
    """Totals since the state was created."""

    predictions: int = 0
    outcomes: int = 0
    matched: int = 0
    duplicates: int = 0
    late: int = 0
    orphaned: int = 0
    rejected: Mapping[str, int] = field(default_factory=dict)
    """By reason; every known reason is present."""
    invalid_values: Mapping[str, int] = field(default_factory=dict)
    """By column."""
    changes: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """Signals of sequential detectors, by detector and level."""
    carried: int = 0
    without_weight: int = 0


@dataclass(frozen=True, slots=True)
class Distribution:
    """The reference beside the present, as shares of the same labelled bins."""

    bins: tuple[str, ...]
    reference: tuple[float, ...]
    current: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class ColumnView:
    role: Literal["feature", "output", "label"]
    scores: Mapping[str, float]
    """`missing_share`, and the drift scores where there were enough values."""
    distribution: Distribution


@dataclass(frozen=True, slots=True)
class DriftView:
    """The rolling window."""

    start: float
    end: float
    count: int
    columns: Mapping[str, ColumnView]
    effective: float | None = None
    """For a weighted model, the effective number of rows."""


@dataclass(frozen=True, slots=True)
class PerformanceView:
    """The mature cohorts of the quality window."""

    start: float
    end: float
    predictions: int
    labelled: int
    report: Report
    label_drift: ColumnView | None
    effective: float | None = None
    """For a weighted model, the effective number of labelled rows."""


@dataclass(frozen=True, slots=True)
class AlertCause:
    column: str
    summary: str
    since: float


@dataclass(frozen=True, slots=True)
class AlertView:
    """One kind of alert. It is firing while it has causes."""

    name: str
    severity: Severity
    causes: tuple[AlertCause, ...] = ()
    since: float | None = None
    evidence: Mapping[str, float] = field(default_factory=dict)
    """By column: 0 when calm, and 1 where the alert fires."""
    blind_spots: Mapping[str, str] = field(default_factory=dict)
    """By column: why the alert cannot fire on it."""


@dataclass(frozen=True, slots=True)
class AlertEvent:
    time: float
    name: str
    state: Literal["firing", "resolved"]
    severity: Severity
    summary: str


@dataclass(frozen=True, slots=True)
class DriftPoint:
    start: float
    count: int
    psi: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class PerformancePoint:
    start: float
    predictions: int
    labelled: int
    mature: bool
    metrics: Mapping[str, float]
    """A few headline metrics, the main one first; empty until the cohort is mature."""


@dataclass(frozen=True, slots=True)
class ReferenceView:
    version: int
    source: str
    rows: int
    metrics: Mapping[str, float]


class AnalysisView(Protocol):
    """Its section of the page is `templates/analyses/NAME.html`, or the Jinja text in its `template`."""

    def series(self, model: str) -> Iterable[tuple[Any, tuple[str, ...], float | None]]:
        """As `sinks.prometheus.collector.Series`."""


@dataclass(frozen=True, slots=True)
class SparkView:
    """The job that summarises a model, as of its last batch."""

    last_batch: float
    """0 until there has been one."""
    lag: int | None


@dataclass(frozen=True, slots=True)
class ModelSnapshot:
    name: str
    task: str
    status: Literal["learning", "monitoring", "disabled"]
    window_seconds: float
    labels: Mapping[str, str] = field(default_factory=dict)
    has_outcomes: bool = True
    label_title: str = "Labels"
    """What the task calls its labels."""
    unweighted: tuple[str, ...] = ()
    """Empty unless the model is weighted: the checks and analyses that still count each row once."""
    counts: Counts = Counts()
    watermarks: Mapping[str, float] = field(default_factory=dict)
    """By side: `predictions` and `outcomes`."""
    pending: int = 0
    """Predictions within the horizon that have no outcome yet."""
    label_coverage: float | None = None
    label_delay_seconds: Mapping[int, float] = field(default_factory=dict)
    """By percentile: 50, 90 and 99."""
    reference: ReferenceView | None = None
    drift: DriftView | None = None
    performance: PerformanceView | None = None
    analyses: Mapping[str, AnalysisView] = field(default_factory=dict)
    """By the name of the analysis."""
    alerts: tuple[AlertView, ...] = ()
    """Every kind that the model can raise, firing or not."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """Why figures are absent or need care, by subject: `reference`, `drift` or `performance`."""
    drift_history: tuple[DriftPoint, ...] = ()
    performance_history: tuple[PerformancePoint, ...] = ()
    """Both histories hold non-empty windows, oldest first, at most 2,400."""
    alert_history: tuple[AlertEvent, ...] = ()
    spark: SparkView | None = None
    silent_seconds: float = 0
    """For how long no prediction has arrived, on the wall clock."""
    busy_seconds: float = 0
    """For how long one piece of work has held the model up, if that is long. The rest is then that old."""
    period: "PeriodFigures | None" = None
    """Set where the figures above are those of a period, rather than the latest: see `shown_in`."""
    incidents: "tuple[IncidentHeading, ...]" = ()
    """Oldest first."""
    firing_incidents: "tuple[FiringIncident, ...]" = ()
    explained_incidents: "tuple[Incident, ...]" = ()
    """The same with their evidence, in a backtest's report alone."""
    mutes: "tuple[Mute, ...]" = ()
    """Those in force."""
    period_notes: "tuple[Note, ...]" = ()
    """In order of start."""


@dataclass(frozen=True, slots=True)
class DaemonView:
    """The health of the process; a replay has none."""

    uses_kafka: bool = True
    connected: bool = False
    lag: Mapping[tuple[str, int], int] = field(default_factory=dict)
    """By topic and partition."""
    missing_topics: tuple[str, ...] = ()
    data_losses: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """Times that input was lost, by topic and reason; every known pair is present."""
    lost_offsets: Mapping[str, int] = field(default_factory=dict)
    """By topic."""
    last_commit: float | None = None
    commit_seconds: float = 0.0
    last_read: float | None = None
    longest_pause_seconds: float = 0.0
    state_bytes: int = 0
    state_created: float | None = None
    output_backlog: int = 0
    output_dropped: int = 0
    config_reload_ok: bool = True
    paused_topics: Mapping[str, str] = field(default_factory=dict)
    """The topics that wait for the schema registry, each with the cause."""
    writes: Mapping[int, int] = field(default_factory=dict)
    """Requests to write since the process started, by status; empty unless it accepts events."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    version: str
    taken: float
    models: tuple[ModelSnapshot, ...] = ()
    ignored: Mapping[str, int] = field(default_factory=dict)
    """By topic."""
    unattributed_rejects: Mapping[str, int] = field(default_factory=dict)
    """By reason: rejects whose model is unknown."""
    daemon: DaemonView | None = None
    public_url: str | None = None
    starting: tuple[str, ...] = ()
    """The models that are still being loaded, and so are not in `models`."""
