"""The part of a classifier's summary that needs scores: calibration, Brier score and log loss."""

from collections.abc import Sequence

import msgspec
import numpy as np

from detectors.column import Array
from detectors.performance.histogram import ProbabilityHistogram
from detectors.performance.report import ReliabilityBin
from detectors.performance.sums import Sums

BINS = 10
_INNER_EDGES = np.arange(1, BINS) / BINS
_BIN_NUMBERS = np.arange(BINS)[:, None]
_EPSILON = float(np.finfo(float).eps)


class Probabilities(msgspec.Struct, frozen=True):
    histogram: ProbabilityHistogram
    """Pairs and hits by confidence."""
    bins: Array
    """Pairs and hits in each reliability bin."""
    sums: Sums
    """Confidence in each reliability bin, then squared error, then log loss."""

    @classmethod
    def of(
        cls, confidences: Array, hits: Array, squared_errors: Array, likelihoods: Array, weights: Array
    ) -> "Probabilities":
        """`likelihoods` are the probabilities that the model gave to the labels."""
        bins = _INNER_EDGES.searchsorted(confidences, "right")
        counts = [weights, weights * hits]
        terms = np.empty((BINS + 2, len(bins)))
        np.multiply(bins == _BIN_NUMBERS, confidences, out=terms[:BINS])
        terms[BINS] = squared_errors
        terms[BINS + 1] = -np.log(likelihoods.clip(_EPSILON, 1 - _EPSILON))
        return cls(
            ProbabilityHistogram.of(confidences, counts),
            np.array([np.bincount(bins, row, BINS) for row in counts], np.int64),
            Sums.of(terms, weights),
        )

    @classmethod
    def merge(cls, parts: Sequence["Probabilities"]) -> "Probabilities":
        return cls(
            ProbabilityHistogram.merge([part.histogram for part in parts]),
            np.add.reduce([part.bins for part in parts]),
            Sums.merge([part.sums for part in parts]),
        )

    @property
    def count(self) -> float:
        count: float = self.bins[0].sum().item()
        return count

    def metrics(self) -> dict[str, float]:
        count = self.count
        if count <= 0:
            return {}
        *confidences, squared_error, log_loss = self.sums.rounded()
        gaps = (abs(hits - total) for hits, total in zip(self.bins[1].tolist(), confidences, strict=True))
        return {"brier": squared_error / count, "log_loss": log_loss / count, "ece": sum(gaps) / count}

    def reliability(self) -> tuple[ReliabilityBin, ...]:
        """The bins that are not empty."""
        confidences = self.sums.rounded()
        return tuple(
            ReliabilityBin(index / BINS, (index + 1) / BINS, count, confidences[index] / count, hits / count)
            for index, (count, hits) in enumerate(self.bins.T.tolist())
            if count > 0
        )

    def calibration(self) -> tuple[Array, Array, Array]:
        confidences, (counts, hits) = self.histogram.occupied()
        return confidences, counts, hits
