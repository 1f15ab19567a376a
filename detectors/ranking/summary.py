"""The quality of many rankings."""

from collections.abc import Sequence

import msgspec
import numpy as np

from detectors.column import Array, Column
from detectors.performance.histogram import Histogram
from detectors.performance.ratios import label_counts
from detectors.performance.report import Report
from detectors.performance.sums import Sums
from detectors.ranking.measures import Scores

METRICS = tuple(f"{name}_at_k" for name in Scores._fields)


class RankingSummary(msgspec.Struct, frozen=True):
    """A query's label is 1 if any item is relevant to it, shown or not."""

    count: int
    positives: int
    sums: Sums
    loss_histogram: Histogram

    @classmethod
    def of(cls, scores: Sequence[Scores], losses: Array, labels: Array, weights: Array) -> "RankingSummary":
        terms = np.array(scores, float).reshape(len(scores), len(METRICS)).T
        return cls(
            int(weights.sum()),
            int(weights[labels].sum()),
            Sums.of(terms, weights),
            Histogram.of(losses, [weights]),
        )

    def merged(self, others: Sequence["RankingSummary"]) -> "RankingSummary":
        parts = [self, *others]
        return RankingSummary(
            sum(part.count for part in parts),
            sum(part.positives for part in parts),
            Sums.merge([part.sums for part in parts]),
            Histogram.merge([part.loss_histogram for part in parts]),
        )

    def report(self, beta: float, naive_error: float | None, curves: bool) -> Report:
        if self.count <= 0:
            return Report()
        return Report(
            {name: total / self.count for name, total in zip(METRICS, self.sums.rounded(), strict=True)}
        )

    def labels(self) -> tuple[Column, Array]:
        return label_counts({"0": self.count - self.positives, "1": self.positives})

    def losses(self) -> tuple[Array, Array]:
        values, (counts,) = self.loss_histogram.occupied()
        return values, counts

    def calibration(self) -> None:
        return None
