"""The quality of many texts."""

from collections.abc import Sequence

import msgspec
import numpy as np

from detectors.column import Array, Column
from detectors.performance.histogram import Histogram
from detectors.performance.ratios import defined
from detectors.performance.report import Report
from detectors.performance.sums import Sums
from detectors.text.figures import COMPUTED, LABEL_MEAN, TRUNCATED, Statistics, figure

METRICS = (*COMPUTED, LABEL_MEAN, TRUNCATED)


class TextSummary(msgspec.Struct, frozen=True):
    """It holds no text. Each metric counts the pairs whose outcome had what that metric needs."""

    sums: dict[str, Sums]
    """For each metric, the number of pairs and then their statistics."""
    label_histogram: Histogram
    loss_histogram: Histogram

    @classmethod
    def of(cls, statistics: Sequence[Statistics], losses: Array, weights: Array) -> "TextSummary":
        sums = {}
        for metric in METRICS:
            if rows := [row for row, own in enumerate(statistics) if metric in own]:
                terms = np.array([[1, *statistics[row][metric]] for row in rows], float).T
                sums[metric] = Sums.of(terms, weights[rows])
        labels = np.array([own.get(LABEL_MEAN, [np.nan])[0] for own in statistics], float)
        return cls(sums, _histogram(labels, weights), _histogram(losses, weights))

    def merged(self, others: Sequence["TextSummary"]) -> "TextSummary":
        parts = [self, *others]
        sums = {metric: [part.sums[metric] for part in parts if metric in part.sums] for metric in METRICS}
        return TextSummary(
            {metric: Sums.merge(own) for metric, own in sums.items() if own},
            Histogram.merge([part.label_histogram for part in parts]),
            Histogram.merge([part.loss_histogram for part in parts]),
        )

    def report(self, beta: float, naive_error: float | None, curves: bool) -> Report:
        totals = {metric: sums.rounded() for metric, sums in self.sums.items()}
        return Report(
            defined({metric: figure(metric, own[1:]) for metric, own in totals.items() if own[0] > 0})
        )

    def labels(self) -> tuple[Column, Array]:
        values, (counts,) = self.label_histogram.occupied()
        return values, counts

    def losses(self) -> tuple[Array, Array]:
        values, (counts,) = self.loss_histogram.occupied()
        return values, counts

    def calibration(self) -> None:
        return None


def _histogram(values: Array, weights: Array) -> Histogram:
    known = ~np.isnan(values)
    return Histogram.of(values[known], [weights[known]])
