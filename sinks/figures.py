"""The answers to questions about one model and one period.

Times are seconds since the epoch. A period includes its start and not its end, and is made of whole windows.
A figure that is undefined is None or left out, never NaN.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from detectors.estimation.estimate import Estimate
from sinks.snapshot import (
    AnalysisView,
    ColumnView,
    Distribution,
    DriftPoint,
    DriftView,
    ModelSnapshot,
    PerformancePoint,
    PerformanceView,
)


@dataclass(frozen=True, slots=True)
class Spread:
    """A numeric column's values. The ends are exact, and the median is close."""

    min: float
    median: float
    max: float


@dataclass(frozen=True, slots=True)
class Section:
    """One analysis's figures for the period."""

    view: AnalysisView
    count: int
    """The rows behind them."""
    unit: str = "prediction"
    """What such a row is: a `prediction`, a `labelled prediction`, a `sampled row`, a `score` or a `case`."""


@dataclass(frozen=True, slots=True)
class EstimatePoint:
    start: float
    count: int
    estimates: Mapping[str, Estimate]


@dataclass(frozen=True, slots=True)
class Timeline:
    """The period over time. A point pools windows that are too small to score, or too many to draw."""

    seconds: float
    """The length of every point: one window or more. Points without rows are left out."""
    drift: tuple[DriftPoint, ...] = ()
    performance: tuple[PerformancePoint, ...] = ()
    estimates: tuple[EstimatePoint, ...] = ()


@dataclass(frozen=True, slots=True)
class PeriodFigures:
    model: str
    start: float
    end: float
    predictions: int
    """Those in the period's windows, so without the late ones."""
    labelled: int
    kept: tuple[float, float] | None = None
    """The whole span that can be asked about; None until there is a window."""
    drift: DriftView | None = None
    """Against the reference, or against `compared`. Its `count` is the number of rows that were scored."""
    spreads: Mapping[str, Spread] = field(default_factory=dict)
    """By numeric column."""
    reference_spreads: Mapping[str, Spread] = field(default_factory=dict)
    """The same, of what `drift` is measured against."""
    performance: PerformanceView | None = None
    """Of every prediction in the period that has its outcome."""
    sections: Mapping[str, Section] = field(default_factory=dict)
    """By the name of the analysis."""
    timeline: Timeline | None = None
    notes: Mapping[str, str] = field(default_factory=dict)
    """Why figures are absent or need care, by subject: `period`, `drift` or `performance`."""
    compared: "PeriodFigures | None" = None
    """The other period's own figures, where one was asked for."""
    unweighted: tuple[str, ...] = ()
    """As in `ModelSnapshot`."""

    def shown_in(self, model: ModelSnapshot) -> ModelSnapshot:
        """The snapshot with this period's figures in place of the latest ones, for the page's templates."""
        notes = {subject: note for subject, note in model.notes.items() if subject not in _OF_A_PERIOD}
        timeline = self.timeline or Timeline(model.window_seconds)
        return replace(
            model,
            period=self,
            drift=self.drift,
            performance=self.performance,
            analyses={name: section.view for name, section in self.sections.items()},
            drift_history=timeline.drift,
            performance_history=timeline.performance,
            notes=notes | dict(self.notes),
        )


_OF_A_PERIOD = ("drift", "performance")


@dataclass(frozen=True, slots=True)
class SampledRows:
    """A uniform sample from each window, oldest first."""

    start: float
    end: float
    predictions: int
    """How many predictions the rows were drawn from."""
    columns: Mapping[str, list[Any]]
    """`id`, `timestamp` (RFC 3339), `version` if any row has one, the features, outputs and labels."""

    def __len__(self) -> int:
        return len(self.columns["id"])

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*self.columns.values(), strict=True)]


@dataclass(frozen=True, slots=True)
class ColumnPoint:
    start: float
    count: int
    psi: float | None
    missing_share: float
    min: float | None
    max: float | None


@dataclass(frozen=True, slots=True)
class MapPoint:
    """A sampled row. `x` and `y` lie between -1 and 1."""

    id: str | None
    x: float
    y: float
    distance: float
    topic: str


@dataclass(frozen=True, slots=True)
class MapLabel:
    name: str
    x: float
    y: float


@dataclass(frozen=True, slots=True)
class VectorMap:
    """Some vectors of the reference and of the period, on their first two principal components."""

    dimensions: int
    reference: tuple[tuple[float, float], ...]
    period: tuple[MapPoint, ...]
    topics: tuple[MapLabel, ...]
    variance_shown: float
    far: float
    """The distance beyond which 5% of the reference's vectors lie."""

    @property
    def height(self) -> float:
        """How far the points reach from the horizontal axis."""
        return max(0.3, *(abs(y) for _, y in self.reference), *(abs(point.y) for point in self.period))


@dataclass(frozen=True, slots=True)
class ColumnDetail:
    """One column in a period. "Reference" stands for the other period, where one was asked for."""

    name: str
    role: Literal["feature", "output"]
    kind: Literal["numeric", "categorical", "vector"]
    """The scores and the distribution of a vector are those of its distance from the reference."""
    start: float
    end: float
    count: int
    scores: Mapping[str, float]
    distribution: Distribution
    """Its bins reach the period's own values, and name its commonest new categories."""
    spread: Spread | None
    reference_spread: Spread | None
    new_categories: Mapping[str, int]
    """The rows of each category that the model's reference lacks, commonest first."""
    point_seconds: float
    history: tuple[ColumnPoint, ...]
    rows: SampledRows
    """A few rows, those with values outside the reference first."""
    note: str | None = None
    map: VectorMap | None = None
    parts: Mapping[str, ColumnView] | None = None
    """For a vector, the other columns that describe it."""
