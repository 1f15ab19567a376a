"""The quality of a regression model."""

import math
from collections.abc import Sequence
from fractions import Fraction

import msgspec
import numpy as np

from detectors.column import Array, Column
from detectors.performance.histogram import Histogram
from detectors.performance.ratios import defined, ratio
from detectors.performance.report import Report
from detectors.performance.sums import Sums, exact_squares
from detectors.performance.weighted import scaled_parts

_EPSILON = float(np.finfo(float).eps)
_LABEL, _LABEL_SQUARED = slice(5, 6), slice(6, 9)


class RegressionSummary(msgspec.Struct, frozen=True):
    """Matched pairs in about 70 kB at most.

    >>> summary = RegressionSummary.of(np.array([2.0, 6.0]), np.array([1.0, 4.0]), np.ones(2, int))
    >>> summary.report(beta=1, naive_error=None, curves=False).metrics["mse"]
    2.5
    """

    count: int
    nonzero_labels: int
    sums: Sums
    """Error, its size, square and relative size; the label's size, itself and its square (3 rows)."""
    label_histogram: Histogram
    loss_histogram: Histogram

    @classmethod
    def of(cls, predictions: Array, labels: Array, weights: Array) -> "RegressionSummary":
        errors = predictions - labels
        losses, sizes, nonzero = np.abs(errors), np.abs(labels), labels != 0
        relative = losses / np.maximum(sizes, _EPSILON) * nonzero
        terms = np.array([errors, losses, errors**2, relative, sizes, labels, *exact_squares(labels)])
        return cls(
            int(weights.sum()),
            int(weights[nonzero].sum()),
            Sums.of(terms, weights),
            Histogram.of(labels, [weights]),
            Histogram.of(losses, [weights]),
        )

    def merged(self, others: Sequence["RegressionSummary"]) -> "RegressionSummary":
        parts = [self, *others]
        return RegressionSummary(
            sum(part.count for part in parts),
            sum(part.nonzero_labels for part in parts),
            Sums.merge([part.sums for part in parts]),
            Histogram.merge([part.label_histogram for part in parts]),
            Histogram.merge([part.loss_histogram for part in parts]),
        )

    def scaled(self, factor: float) -> "RegressionSummary":
        # The labels' spread is a small difference of large sums, so their total weight must not be rounded.
        summary: RegressionSummary = scaled_parts(self, factor)
        return msgspec.structs.replace(summary, count=self.count * Fraction(factor))

    def report(self, beta: float, naive_error: float | None, curves: bool) -> Report:
        count = self.count
        if count <= 0:
            return Report()
        error, loss, squared_error, relative, size, *_ = self.sums.rounded()
        spread = float(self.sums.exact(_LABEL_SQUARED) - self.sums.exact(_LABEL) ** 2 / count)
        metrics = {
            "mae": loss / count,
            "mse": squared_error / count,
            "rmse": math.sqrt(max(squared_error, 0) / count),
            "mape": ratio(relative, self.nonzero_labels),
            "wmape": ratio(loss, size),
            "r2": 1 - squared_error / spread if spread > 0 else None,
            "bias": error / count,
            "mase": ratio(loss / count, naive_error or 0),
        }
        return Report(defined(metrics))

    def labels(self) -> tuple[Column, Array]:
        values, (counts,) = self.label_histogram.occupied()
        return values, counts

    def losses(self) -> tuple[Array, Array]:
        values, (counts,) = self.loss_histogram.occupied()
        return values, counts

    def calibration(self) -> None:
        return None
