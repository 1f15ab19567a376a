"""Confidence-based estimation: a calibrated score is the chance of a label, so metrics have expected values.

It assumes that what a score means is as it was in the reference. Intervals are by the delta method.
ROC AUC has none: it moves with how well the scores rank, which only labels can show.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import add
from typing import NamedTuple, Self

import msgspec
import numpy as np

from detectors.column import Array
from detectors.estimation.estimate import Estimate, shared_variance
from detectors.estimation.isotonic import isotonic_steps
from detectors.performance.curves import Curves

_TINY = 1e-300


class Calibrator(msgspec.Struct, frozen=True):
    """How often one class is the label, in each cell of its scores.

    A cell is one step of an isotonic regression, split in two by whether the class was predicted.
    """

    edges: Array
    rates: Array
    """Of shape (2, steps); the second row is for rows predicted to be of the class."""
    support: Array
    """The effective number of reference rows behind each rate."""
    span: tuple[float, float]
    """The reference's least and greatest score."""
    optimism: float
    """How much too high the fit's ROC AUC is on the reference, because it was fitted to those labels."""
    window_variance: float = msgspec.field(name="clumping")
    """The variance of the log odds from one window to another."""

    @classmethod
    def fit(cls, scores: Array, flagged: Array, hits: Array, weights: Array, windows: Array) -> Self:
        distinct, places = np.unique(scores, return_inverse=True)
        counts, got = np.bincount(places, weights), np.bincount(places, weights * hits)
        starts, fitted = isotonic_steps(got, counts)
        # Rounding must not put an edge on the score below it.
        below = distinct[starts[1:] - 1]
        edges = np.maximum((below + distinct[starts[1:]]) / 2, np.nextafter(below, 2))
        cells = _cells(edges, scores, flagged, len(starts))
        n, k, squares = (
            np.bincount(cells, part, 2 * len(starts)).reshape(2, -1)
            for part in (weights, weights * hits, weights**2)
        )
        rates = np.where(n > 0, k / np.maximum(n, _TINY), fitted)
        optimism = (Curves(n.sum(0), k.sum(0)).roc_auc() or 0) - (Curves(counts, got).roc_auc() or 0)
        chances = rates.ravel()[cells]
        noise = chances * (1 - chances)
        return cls(
            edges,
            rates,
            n**2 / np.maximum(squares, _TINY),
            (float(distinct[0]), float(distinct[-1])),
            optimism,
            shared_variance(hits - chances, noise, noise, windows),
        )

    def cells(self, scores: Array, flagged: Array) -> Array:
        """Places in the flattened `rates`."""
        return _cells(self.edges, scores, flagged, self.rates.shape[1])

    def noise(self) -> Array:
        """The variance of one label in each cell. Jeffreys' prior keeps it above 0 if all agree."""
        rates = (self.rates * self.support + 0.5) / (self.support + 1)
        noise: Array = rates * (1 - rates)
        return noise


class ConfidenceEstimator(msgspec.Struct, frozen=True, dict=True):
    """A calibrator for each class, or one alone for a binary model's positive class.

    Rows are reduced to tallies, which add up: their weights and squared weights in each class's cells.
    """

    calibrators: list[Calibrator]

    def tally(self, classes: Iterable[tuple[Array, Array]], weight: float = 1.0) -> Array:
        """From each class's scores and whether it was predicted. Each row stands for `weight` predictions."""
        shape = self._tables.shape[1:]
        counts = [
            np.bincount(_cells(calibrator.edges, *rows, shape[2]), minlength=2 * shape[2])
            for calibrator, rows in zip(self.calibrators, classes, strict=True)
        ]
        return np.multiply.outer((weight, weight**2), counts).reshape(2, *shape)

    def estimate(self, tally: Array) -> dict[str, Estimate]:
        counts, squares = tally
        sizes = counts[:, :1] + counts[:, 1:]
        ranks = sizes.cumsum(2)
        if not ranks.item(-1):
            return {}
        ranks -= sizes / 2
        # In the order of `_Sums`, each for the rows not predicted to be of a class and for those that are.
        terms = np.empty((5, *counts.shape))
        terms[0] = counts
        np.multiply(counts, self._tables, out=terms[1:4])
        terms[3] *= counts
        terms[3] += squares * self._tables[1]
        np.multiply(terms[1], ranks, out=terms[4])
        sums = terms.sum(3).transpose(1, 2, 0).tolist()
        binary = len(sums) == 1
        classes = [
            dict(_parts(_Sums(*passed), _Sums(*flagged), calibrator, binary))
            for (passed, flagged), calibrator in zip(sums, self.calibrators, strict=True)
        ]
        estimates = {}
        for name in ("accuracy", "precision", "recall", "f1", "roc_auc"):
            parts = [each[name] for each in classes if name in each]
            if whole := sum(part.weight for part in parts):
                whole = 1 if name == "accuracy" else whole
                value = sum(part.weight * part.value for part in parts) / whole
                # A rare class may or may not occur, which adds to the variance of a macro average.
                variance = sum(w * (w * spread + (1 - w) * (own - value) ** 2) for w, own, spread in parts)
                suffix = "" if binary or name in ("accuracy", "roc_auc") else "_macro"
                estimate = Estimate.of_share(value, max(variance, 0) / whole**2)
                estimates[name + suffix] = Estimate(estimate.value) if name == "roc_auc" else estimate
        return estimates

    @cached_property
    def _tables(self) -> Array:
        """Rates, the variance of a label and that of a rate, padded to (classes, 2, steps)."""
        steps = max(each.rates.shape[1] for each in self.calibrators)
        tables = np.zeros((3, len(self.calibrators), 2, steps))
        for place, each in enumerate(self.calibrators):
            noise = each.noise()
            tables[:, place, :, : noise.shape[1]] = each.rates, noise, noise / (each.support + 1)
        return tables


class _Sums(NamedTuple):
    rows: float
    hits: float
    response: float
    """How far the hits move with the log odds."""
    variance: float
    """Of the hits, from the labels' own noise and the calibrator's error."""
    ranked_hits: float
    """The hits, weighted by the rank of the score."""


class _Part(NamedTuple):
    """One class's part in a metric."""

    weight: float
    value: float
    variance: float


def _parts(
    passed: _Sums, flagged: _Sums, calibrator: Calibrator, binary: bool
) -> Iterator[tuple[str, _Part]]:
    both, window_variance = _Sums(*map(add, passed, flagged)), calibrator.window_variance
    positives, negatives = both.hits, both.rows - both.hits

    def part(weight: float, value: float, slope: float, flagged_slope: float) -> _Part:
        """The slopes are the metric's derivatives by the hits among unflagged rows, and among flagged."""
        shared = slope * passed.response + flagged_slope * flagged.response
        variance = slope**2 * passed.variance + flagged_slope**2 * flagged.variance
        return _Part(weight, value, variance + window_variance * shared**2)

    right = flagged.hits + binary * (passed.rows - passed.hits)
    yield "accuracy", part(1, right / both.rows, -binary / both.rows, 1 / both.rows)
    # The measured macro average includes a class only if it occurs. This is the chance that it does.
    labelled = -math.expm1(-positives)
    weight = 1 if flagged.rows else labelled
    if flagged.rows:
        yield "precision", part(weight, flagged.hits / flagged.rows, 0, 1 / flagged.rows)
    elif not binary:
        yield "precision", _Part(weight, 0, 0)
    if positives:
        recall = flagged.hits / positives
        yield "recall", part(weight, recall, -recall / positives, (1 - recall) / positives)
    elif not binary:
        yield "recall", _Part(weight, 0, 0)
    if size := flagged.rows + positives:
        f1 = 2 * flagged.hits / size
        yield "f1", part(weight, f1, -f1 / size, (2 - f1) / size)
    if (pairs := positives * negatives) > 1e-9:
        area = (both.ranked_hits - positives**2 / 2) / pairs
        yield "roc_auc", _Part(labelled, area - calibrator.optimism, 0)


def _cells(edges: Array, scores: Array, flagged: Array, steps: int) -> Array:
    cells: Array = edges.searchsorted(scores, "right") + steps * flagged
    return cells
