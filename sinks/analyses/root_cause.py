"""The latest explanation of each kind of alert."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from detectors.root_cause.onset import Shape
from sinks.prometheus.declaration import Metric, Rank, declare

COLUMN_SHARE = declare(
    "root_cause_column_ratio", "model alert column", "A column's share of the change.", Rank.SCORE
)
SEGMENT_SHARE = declare(
    "root_cause_segment_ratio",
    "model alert segment_column segment",
    "A segment's share of the change.",
    Rank.SCORE,
)
ONSET = declare(
    "root_cause_onset_timestamp_seconds", "model alert shape", "When the change began.", Rank.HEADLINE
)


class ColumnShare(msgspec.Struct, frozen=True):
    column: str
    share: float
    finding: str


class SegmentShare(msgspec.Struct, frozen=True):
    column: str
    value: str
    share: float
    traffic_share: float
    now: float
    normal: float


class Explanation(msgspec.Struct, frozen=True):
    """Times are in seconds since the epoch."""

    alert: str
    time: float
    summary: str
    column: str | None
    segment: tuple[str, str] | None
    onset: float
    shape: Shape
    columns: tuple[ColumnShare, ...]
    segments: tuple[SegmentShare, ...]
    changed_inputs: tuple[ColumnShare, ...]
    examples: tuple[str, ...]
    rows: int


@dataclass(frozen=True, slots=True)
class RootCauseView:
    standing: tuple[Explanation, ...]
    ended: tuple[Explanation, ...]
    awaited: tuple[str, ...]
    """Alerts that will be explained when the open window closes."""

    def series(self, model: str) -> Iterator[tuple[Metric, tuple[str, ...], float]]:
        for each in self.standing:
            yield ONSET, (model, each.alert, each.shape), each.onset
            for column in each.columns:
                yield COLUMN_SHARE, (model, each.alert, column.column), column.share
            for segment in each.segments:
                yield SEGMENT_SHARE, (model, each.alert, segment.column, segment.value), segment.share

    @staticmethod
    def by_cause(explanations: tuple[Explanation, ...]) -> list[list[Explanation]]:
        """One fault often raises several alerts. Each group has its latest explanation first."""
        groups: list[list[Explanation]] = []
        for each in sorted(explanations, key=lambda each: (-each.time, each.alert == "calibration")):
            for group in groups:
                same_place = (group[0].column, group[0].segment) == (each.column, each.segment)
                # The same alert twice means two faults.
                if same_place and each.alert not in {other.alert for other in group}:
                    group.append(each)
                    break
            else:
                groups.append([each])
        return groups
