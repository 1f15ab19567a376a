"""Figures for each segment and version."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sinks.prometheus.declaration import Metric, Rank, declare

_SEGMENT = "model segment_column segment"
LABELLED = declare("segment_labelled", _SEGMENT, "A segment's pairs in the quality window.", Rank.SCORE)
MEAN_LOSS = declare(
    "segment_mean_loss", _SEGMENT, "A segment's error rate, or mean loss, in the quality window.", Rank.SCORE
)
PERFORMANCE = declare(
    "segment_performance", f"{_SEGMENT} metric", "A segment's metrics in the quality window.", Rank.DETAIL
)
WORST = declare("segment_worst", _SEGMENT, "1 for a column's segment of highest mean loss.", Rank.HEADLINE)
GAP = declare(
    "segment_gap",
    "model segment_column metric",
    "The range of selection_rate, tpr or fpr across a column's segments.",
    Rank.HEADLINE,
)
PSI = declare(
    "segment_psi", f"{_SEGMENT} column", "The PSI of a column in a segment's latest drift result.", Rank.CELL
)
COUNTS = ("tp", "fp", "fn", "tn")


@dataclass(frozen=True, slots=True)
class Performance:
    labelled: int
    mean_loss: float
    metrics: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class SegmentGap:
    gap: float
    highest: str
    lowest: str


@dataclass(frozen=True, slots=True)
class Breakdown:
    """One column's segments, side by side."""

    values: Mapping[str, Performance]
    worst: str | None
    gaps: Mapping[str, SegmentGap]


@dataclass(frozen=True, slots=True)
class Drift:
    count: int
    psi: Mapping[str, float]
    own_reference: bool

    @property
    def furthest(self) -> str | None:
        return max(self.psi, key=self.psi.__getitem__, default=None)


@dataclass(frozen=True, slots=True)
class SegmentView:
    column: str
    value: str
    drift: Drift | None
    performance: Performance | None
    reference_metrics: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class SegmentsView:
    segments: tuple[SegmentView, ...]
    breakdowns: Mapping[str, Breakdown]
    loss_name: str

    def series(self, model: str) -> Iterator[tuple[Metric, tuple[str, ...], float]]:
        for column, breakdown in self.breakdowns.items():
            if breakdown.worst is not None:
                yield WORST, (model, column, breakdown.worst), 1
            yield from ((GAP, (model, column, rate), each.gap) for rate, each in breakdown.gaps.items())
        for segment in self.segments:
            labels = (model, segment.column, segment.value)
            if performance := segment.performance:
                yield LABELLED, labels, performance.labelled
                yield MEAN_LOSS, labels, performance.mean_loss
                for name, value in performance.metrics.items():
                    if name not in COUNTS:
                        yield PERFORMANCE, (*labels, name), value
            if segment.drift:
                yield from ((PSI, (*labels, column), psi) for column, psi in segment.drift.psi.items())
