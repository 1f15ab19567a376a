"""Windows added up. Rows can be merged only on the grid of one reference, so each version has a part."""

from collections.abc import Sequence
from typing import Self

import msgspec

from detectors.drift.extremes import Extremes
from detectors.drift.summary import Summary
from monitor.common.merging import merge_by_key


class GridPart(msgspec.Struct):
    summary: Summary
    extremes: Extremes | None
    """None if any of the rows were stored by a release that kept none."""
    last: int
    """The start of its latest window."""

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        extremes = [part.extremes for part in parts if part.extremes is not None]
        return cls(
            Summary.merge([part.summary for part in parts]),
            Extremes.merge(extremes) if len(extremes) == len(parts) else None,
            max(part.last for part in parts),
        )


class RowTotals(msgspec.Struct):
    count: int = 0
    parts: dict[int, GridPart] = {}
    """By the version of the reference. Rows that came while there was none are only in `count`."""
    apart: int = 0
    """Of `count`, the rows of model versions that have references of their own."""

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        parts = merge_by_key([each.parts for each in totals], GridPart.merge)
        return cls(sum(each.count for each in totals), parts, apart=sum(each.apart for each in totals))
