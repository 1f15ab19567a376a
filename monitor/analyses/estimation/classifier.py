"""Estimates for binary and multiclass models, from their scores."""

from collections.abc import Iterator
from typing import Any, Self

import msgspec
import numpy as np

from detectors.alerting.band import Margins
from detectors.alerting.cause import percent
from detectors.column import Array, Categories
from detectors.estimation.concept import ConceptRule, ObservedAndExpected
from detectors.estimation.confidence import Calibrator, ConfidenceEstimator
from detectors.performance.class_scores import ClassScores
from detectors.performance.multiclass import first_classes
from detectors.performance.weighted import unweighted
from monitor.analyses.estimation.reference import Reference
from monitor.model.performance.cohorts import CohortContents
from monitor.reference.rows import OUTPUT, RowFrame
from monitor.state.frame import Frame

_MARGINS = Margins(points=0.005, deviations=0.05, days=4.0)
_DOUBT_DEVIATIONS = 3


class Classifier(msgspec.Struct, frozen=True, tag="classifier"):
    estimator: ConfidenceEstimator
    classes: list[str]
    """Empty for a binary model."""
    threshold: float
    """A multiclass model's is 0, since it always goes by its top score."""
    confidence: Calibrator
    """Of the one score that a cohort's summary holds against its labels: the only one, or the top one."""
    rule: ConceptRule

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """None if too few rows have scores."""
        errors, settings = reference.errors(), reference.settings
        if errors.confidences is None or errors.hits is None:
            return None
        scored = ~np.isnan(errors.confidences)
        if scored.sum() < settings.min_count:
            return None
        reference, scores, hits = reference.take(scored), errors.confidences[scored], errors.hits[scored]
        binary = settings.abilities.has_threshold
        threshold = settings.threshold if binary else 0.0
        flagged, context = scores >= threshold, (reference.weights(), reference.windows())
        confidence = Calibrator.fit(scores, flagged, hits, *context)
        by_class = {
            name: Calibrator.fit(*own, *context) for name, own in ([] if binary else _split(reference))
        }
        if len(by_class) == 1:
            return None
        chances = confidence.rates.take(confidence.cells(scores, flagged))
        happened, expected = (_events(part, 1, flagged, binary) for part in (hits, chances))
        return cls(
            ConfidenceEstimator(list(by_class.values()) or [confidence]),
            list(by_class),
            threshold,
            confidence,
            ConceptRule.fit(happened, expected, reference.timeline(), _MARGINS, settings.timezone),
        )

    def summarise(self, rows: RowFrame, weight: float = 1.0) -> tuple[Array, None]:
        """Rows without a score are left out, and so are those predicted to be of an unknown class."""
        if not self.classes:
            scores = rows.column_or_missing(OUTPUT + "score")
            scores = scores[~np.isnan(scores)]
            return self.estimator.tally([(scores, scores >= self.threshold)], weight), None
        predicted = Categories.of(rows.column_or_missing(OUTPUT + "prediction").tolist())
        places = {name: place for place, name in enumerate(self.classes)}
        guesses = np.array([*(places.get(name, -1) for name in predicted.names), -1])[predicted.codes]
        table = np.array([rows.column_or_missing(f"{OUTPUT}score_{name}") for name in self.classes])
        missing = np.isnan(table)
        usable = (guesses >= 0) & ~missing.all(0)
        table[missing] = 0
        if not usable.all():
            table, guesses = table[:, usable], guesses[usable]
        return self.estimator.tally(((row, guesses == i) for i, row in enumerate(table)), weight), None

    def compare(
        self, contents: CohortContents[Any], _expected: Frame | None
    ) -> tuple[ObservedAndExpected, Array] | None:
        """Also returns the sums for `describe`. Scores beyond the reference's range are not judged."""
        if contents.summary is None:
            return None
        calibrator, binary = self.confidence, not self.classes
        scores, counts, hits = unweighted(contents.summary).calibration()
        known = (scores >= calibrator.span[0]) & (scores <= calibrator.span[1])
        cells = calibrator.cells(scores, scores >= self.threshold)
        n, got = (np.bincount(cells, part * known, calibrator.rates.size) for part in (counts, hits))
        if not (count := float(n.sum())):
            return None
        flagged = np.arange(len(n)) >= len(n) // 2
        happened, expected = (
            _events(part, n, flagged, binary).sum(1) for part in (got, n * calibrator.rates.ravel())
        )
        variance = n * (n - 1) @ (calibrator.noise() / (calibrator.support + 1)).ravel()
        comparison = ObservedAndExpected(count, happened, expected, _DOUBT_DEVIATIONS * np.sqrt(variance))
        return comparison, np.array([[count] * len(happened), happened, expected])

    def describe(self, event: int, sums: Array) -> str:
        happened, expected = map(percent, sums[1:, event] / sums[0, event])
        what = f"{happened} are positive" if event else f"the error rate is {happened}"
        return f"{what}, where the scores imply {expected}"

    def gap(self, sums: Array) -> tuple[str, float, float]:
        """The main metric, as estimated and as realised."""
        count, happened, expected = sums[:, 0].tolist()
        return "accuracy", 1 - expected / count, 1 - happened / count


def _events(hits: Array, counts: Array | int, flagged: Array, binary: bool) -> Array:
    """Errors; and positives, since more of them on both sides of a threshold can cancel in errors."""
    errors = np.where(flagged, counts - hits, hits)
    return np.array([errors, hits] if binary else [errors])


def _split(reference: Reference) -> Iterator[tuple[str, tuple[Array, Array, Array]]]:
    """Each class's scores, whether it was predicted, and whether it was the label."""
    payloads = reference.pairs.payloads.tolist()
    table = ClassScores.of([scores for _, scores in payloads])
    predicted = np.array([guess for guess, _ in payloads], object)
    labels = np.array([outcome["label"] for outcome in reference.pairs.outcomes.tolist()], object)
    entries = dict(table.by_class())
    for name in first_classes(entries):
        scores = np.zeros(table.count)
        scores[table.rows[entries[name]]] = table.values[entries[name]]
        yield name, (scores, predicted == name, labels == name)
