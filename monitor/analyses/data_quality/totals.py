"""The data-quality figures of some windows, in a form that merges."""

from collections.abc import Mapping

import msgspec

from detectors.data_quality.distinct import estimate, merged
from monitor.common.merging import merge_by_key
from sinks.analyses.data_quality import SHARES, QualityView


class QualityTotals(msgspec.Struct, omit_defaults=True):
    rows: int = 0
    duplicates: int | None = None
    """None where they are not checked."""
    bad: dict[tuple[str, str], int] = {}
    """Rows by check and column."""
    sketches: dict[str, bytes] = {}
    """Of the distinct values of each categorical column."""
    volume: tuple[int, float] = (0, 0.0)
    """The rows of the time for which a usual number is known, and that number."""
    new_columns: tuple[str, ...] = ()
    high_cardinality_columns: tuple[str, ...] = ()
    vanished_columns: tuple[str, ...] = ()

    @staticmethod
    def merge(parts: list["QualityTotals"]) -> "QualityTotals":
        duplicates = [part.duplicates for part in parts if part.duplicates is not None]
        return QualityTotals(
            sum(part.rows for part in parts),
            sum(duplicates) if duplicates else None,
            merge_by_key([part.bad for part in parts], sum),
            merge_by_key([part.sketches for part in parts], lambda sketches: merged(*sketches)),
            (sum(part.volume[0] for part in parts), sum(part.volume[1] for part in parts)),
            tuple(sorted({name for part in parts for name in part.new_columns})),
            tuple(sorted({name for part in parts for name in part.high_cardinality_columns})),
            tuple(sorted({name for part in parts for name in part.vanished_columns})),
        )

    def view(self, distinct: Mapping[str, int] | None = None) -> QualityView:
        """`distinct` stands in for the estimates of the sketches."""
        if distinct is None:
            distinct = {name: estimate(sketch) for name, sketch in self.sketches.items()}
        columns: dict[str, dict[str, float]] = {}
        if self.rows:
            for (check, column), rows in sorted(self.bad.items()):
                columns.setdefault(column, {})[SHARES[check]] = rows / self.rows
            for column, count in distinct.items():
                columns.setdefault(column, {})["distinct"] = count
        (recent, usual), duplicates = self.volume, self.duplicates
        return QualityView(
            count=self.rows,
            columns=columns,
            duplicate_share=None if duplicates is None else duplicates / max(1, self.rows + duplicates),
            volume_ratio=recent / usual if usual else None,
            new_columns=self.new_columns,
            high_cardinality_columns=self.high_cardinality_columns,
            vanished_columns=self.vanished_columns,
        )
