"""The quality of a classifier with any number of classes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

import msgspec
import numpy as np

from detectors.column import Array, Column
from detectors.performance.class_scores import ClassScores
from detectors.performance.curves import Curves
from detectors.performance.histogram import MAX_CELLS, ProbabilityHistogram
from detectors.performance.probabilities import Probabilities
from detectors.performance.ratios import class_figures, defined, f_score, label_counts, loss_counts, ratio
from detectors.performance.report import Report

MAX_CLASSES = 1000
OTHER = "(other)"
_CELLS_FOR_ALL_CLASSES = 128 * MAX_CLASSES


class MulticlassSummary(msgspec.Struct, frozen=True):
    """Matched pairs by class name: at most 3 MB of scores, and the occupied cells of the confusion matrix.

    Past `MAX_CLASSES`, the classes with the longest names are pooled as `OTHER`, a choice that does not
    depend on order. Accuracy, log loss, Brier score and calibration stay exact.

    >>> scores = [{"cat": 0.7, "dog": 0.3}, {"cat": 0.6, "dog": 0.4}, {}]
    >>> summary = MulticlassSummary.of(scores, ["cat", "cat", "dog"], ["cat", "dog", "dog"], np.ones(3, int))
    >>> summary.report(beta=1, naive_error=None, curves=True).confusion
    {'cat': {'cat': 1}, 'dog': {'cat': 1, 'dog': 1}}
    """

    right: int
    confusion: list[tuple[str, str, int]]
    """Label, predicted class and count."""
    scored: Probabilities
    """The top class's score, and whether that class was the label."""
    scored_labels: dict[str, int]
    """The labels of the pairs that have scores."""
    class_scores: dict[str, ProbabilityHistogram]
    """Pairs and hits by the score given to each class. Other pairs with scores gave it 0."""

    @classmethod
    def of(
        cls,
        scores: Sequence[Mapping[str, float]],
        predicted: Sequence[str],
        labels: Sequence[str],
        weights: Array,
    ) -> "MulticlassSummary":
        """A row's scores are empty where only a class was predicted."""
        confusion: defaultdict[tuple[str, str], int] = defaultdict(int)
        scored_labels: defaultdict[str, int] = defaultdict(int)
        for row, label, guess, weight in zip(
            scores, labels, predicted, map(int, weights.tolist()), strict=True
        ):
            confusion[label, guess] += weight
            if row:
                scored_labels[label] += weight

        table = ClassScores.of(scores)
        truth = np.array(labels, object)
        hits = np.array(table.classes.names, object)[table.classes.codes] == truth[table.rows]
        likelihoods = np.bincount(table.rows, table.values * hits, table.count)
        # A label without a score has probability 0, so its whole weight is error.
        unscored = 1 - np.bincount(table.rows, hits, table.count)
        squared_errors = np.bincount(table.rows, (table.values - hits) ** 2, table.count) + unscored
        top, confidences = table.top()
        known = ~np.isnan(confidences)
        scored = Probabilities.of(
            confidences[known],
            (top == truth)[known],
            squared_errors[known],
            likelihoods[known],
            weights[known],
        )
        counts = np.array([weights[table.rows], weights[table.rows] * hits])
        class_scores = {
            name: [ProbabilityHistogram.of(table.values[entries], list(counts[:, entries]))]
            for name, entries in table.by_class()
        }
        right = sum(count for (label, guess), count in confusion.items() if label == guess)
        cells = [(label, guess, count) for (label, guess), count in confusion.items()]
        return _bounded(right, cells, scored, list(scored_labels.items()), class_scores)

    def merged(self, others: Sequence["MulticlassSummary"]) -> "MulticlassSummary":
        parts = [self, *others]
        class_scores = defaultdict(list)
        for part in parts:
            for name, histogram in part.class_scores.items():
                class_scores[name].append(histogram)
        return _bounded(
            sum(part.right for part in parts),
            [cell for part in parts for cell in part.confusion],
            Probabilities.merge([part.scored for part in parts]),
            [item for part in parts for item in part.scored_labels.items()],
            class_scores,
        )

    def report(self, beta: float, naive_error: float | None, curves: bool) -> Report:
        support, guessed, right = self._margins()
        count = support.total()
        if count <= 0:
            return Report()
        names = sorted(name for name in support | guessed if name != OTHER)
        tallies = {
            name: (right[name], guessed[name] - right[name], support[name] - right[name]) for name in names
        }
        classes = {name: class_figures(*tallies[name], self._roc_auc(name)) for name in names}
        weighted_f1 = sum(support[name] * figures.get("f1", 0) for name, figures in classes.items())
        metrics = defined(
            {
                "accuracy": self.right / count,
                "f1_macro": _mean(figures.get("f1", 0) for figures in classes.values()),
                "f1_weighted": ratio(weighted_f1, count - support[OTHER]),
                "f1_micro": self.right / count,
                "f_beta": _mean(f_score(*tally, beta) or 0 for tally in tallies.values()),
                "precision_macro": _mean(figures.get("precision", 0) for figures in classes.values()),
                "recall_macro": _mean(figures.get("recall", 0) for figures in classes.values()),
                "roc_auc": _mean(figures["roc_auc"] for figures in classes.values() if "roc_auc" in figures),
                **self.scored.metrics(),
            }
        )
        if not curves:
            return Report(metrics)
        confusion: dict[str, dict[str, int]] = {}
        for label, guess, pairs in sorted(self.confusion):
            if pairs > 0:
                confusion.setdefault(label, {})[guess] = pairs
        return Report(metrics, classes, confusion, self.scored.reliability())

    def labels(self) -> tuple[Column, Array]:
        return label_counts(self._margins()[0])

    def losses(self) -> tuple[Array, Array]:
        return loss_counts(self.right, sum(count for _, _, count in self.confusion) - self.right)

    def calibration(self) -> tuple[Array, Array, Array]:
        return self.scored.calibration()

    def _margins(self) -> tuple[Counter[str], Counter[str], Counter[str]]:
        """How often each class was the label, was predicted, and was both."""
        support, guessed, right = Counter[str](), Counter[str](), Counter[str]()
        for label, guess, count in self.confusion:
            support[label] += count
            guessed[guess] += count
            if label == guess:
                right[label] += count
        return support, guessed, right

    def _roc_auc(self, name: str) -> float | None:
        return Curves(*self.score_counts(name)).roc_auc()

    def score_counts(self, name: str) -> Array:
        """The pairs and the hits at each score that a class was given, from 0 up."""
        counts = np.empty((2, 0), np.int64)
        if name in self.class_scores:
            values, counts = self.class_scores[name].occupied()
            counts = counts[:, values > 0]
        at_zero = np.array([self.scored.count, self.scored_labels.get(name, 0)]) - counts.sum(axis=1)
        # Sums of weights that should be equal may differ in their last bits.
        at_zero[np.abs(at_zero) < 1e-13 * self.scored.count] = 0
        return np.column_stack([at_zero, counts])


def first_classes(names: Iterable[str]) -> list[str]:
    """The classes to keep when there are too many. Stray ids and sentences are longer than real names."""
    return sorted(names, key=lambda name: (len(name), name))[:MAX_CLASSES]


def _bounded(
    right: int,
    confusion: Sequence[tuple[str, str, int]],
    scored: Probabilities,
    scored_labels: Sequence[tuple[str, int]],
    class_scores: Mapping[str, Sequence[ProbabilityHistogram]],
) -> MulticlassSummary:
    """Add up repeated entries, and pool the classes past the limit."""
    names = {name for label, guess, _ in confusion for name in (label, guess)} | class_scores.keys()
    kept = set(first_classes(names - {OTHER}))
    cells: defaultdict[tuple[str, str], int] = defaultdict(int)
    for label, guess, count in confusion:
        cells[label if label in kept else OTHER, guess if guess in kept else OTHER] += count
    labels: defaultdict[str, int] = defaultdict(int)
    for label, count in scored_labels:
        if label in kept:
            labels[label] += count
    capacity = min(MAX_CELLS, _CELLS_FOR_ALL_CLASSES // max(len(kept), 1))
    return MulticlassSummary(
        right,
        [(label, guess, count) for (label, guess), count in cells.items()],
        scored,
        dict(labels),
        {
            name: ProbabilityHistogram.merge(parts, capacity)
            for name, parts in class_scores.items()
            if name in kept
        },
    )


def _mean(figures: Iterable[float]) -> float | None:
    listed = list(figures)
    return fmean(listed) if listed else None
