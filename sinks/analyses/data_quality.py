"""The data-quality figures of the rolling window."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sinks.prometheus.declaration import Metric, Rank, declare

SHARES = {
    "required": "missing_share",
    "types": "wrong_type_share",
    "formats": "bad_format_share",
    "ranges": "out_of_range_share",
}
"""For each check that finds bad values, the name of their share among a column's figures."""

BAD_VALUES = declare(
    "bad_values_ratio",
    "model column check",
    "Share of the window's predictions that fail a check: required, types, formats or ranges.",
    Rank.SCORE,
)
DISTINCT = declare(
    "distinct_values",
    "model column",
    "Distinct values of a categorical column in the last whole window.",
    Rank.DETAIL,
)
DUPLICATES = declare(
    "duplicate_ratio", "model", "Share of repeated predictions in the window.", Rank.HEADLINE
)
VOLUME = declare("volume_ratio", "model", "The window's predictions over the usual number.", Rank.HEADLINE)
DAYS_OFF = declare(
    "closure_timestamp_seconds",
    "model edge",
    "The start and the end of the days on which low volume is expected, if under way or within a week.",
    Rank.HEADLINE,
)
NEW_COLUMNS = declare("new_columns", "model", "Columns that began to arrive in the last day.", Rank.HEADLINE)
HIGH_CARDINALITY = declare(
    "new_high_cardinality_columns", "model", "New columns with very many distinct values.", Rank.HEADLINE
)
VANISHED_COLUMNS = declare(
    "vanished_columns", "model", "Columns of the reference that no longer have values.", Rank.HEADLINE
)


@dataclass(frozen=True)
class QualityView:
    """Its fields are also those of a `quality` line."""

    count: int
    columns: Mapping[str, Mapping[str, float]]
    """For each column, `distinct` and the `SHARES` that are declared or above zero."""
    duplicate_share: float | None = None
    volume_ratio: float | None = None
    new_columns: tuple[str, ...] = ()
    high_cardinality_columns: tuple[str, ...] = ()
    vanished_columns: tuple[str, ...] = ()
    days_off: tuple[int, int] | None = None
    """The current or next run of them, in microseconds. A `quality` line leaves it out."""

    def worst_first(self) -> list[tuple[str, Mapping[str, float]]]:
        return sorted(
            self.columns.items(), key=lambda item: -max(item[1].get(share, 0) for share in SHARES.values())
        )

    def series(self, model: str) -> Iterator[tuple[Metric, tuple[str, ...], float | None]]:
        yield DUPLICATES, (model,), self.duplicate_share
        yield VOLUME, (model,), self.volume_ratio
        for edge, time in zip(("start", "end"), self.days_off or (), strict=False):
            yield DAYS_OFF, (model, edge), time / 1e6
        yield NEW_COLUMNS, (model,), len(self.new_columns)
        yield HIGH_CARDINALITY, (model,), len(self.high_cardinality_columns)
        yield VANISHED_COLUMNS, (model,), len(self.vanished_columns)
        for column, figures in self.worst_first():
            for check, share in SHARES.items():
                if share in figures:
                    yield BAD_VALUES, (model, column, check), figures[share]
            yield DISTINCT, (model, column), figures.get("distinct")
