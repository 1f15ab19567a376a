"""The quality of a classifier that may give each case several labels, or none."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import fmean
from typing import Self

import msgspec
import numpy as np

from detectors.column import Array, Categories, Column
from detectors.performance.class_scores import ClassScores
from detectors.performance.curves import Curves
from detectors.performance.histogram import MAX_CELLS, Histogram, ProbabilityHistogram
from detectors.performance.multiclass import MAX_CLASSES, OTHER, first_classes
from detectors.performance.ratios import class_figures, defined, f_score, label_counts, ratio
from detectors.performance.report import Report
from detectors.performance.trials import Part, Trials

MAX_LABELS = MAX_CLASSES
NO_LABEL = "(none)"
_CELLS_FOR_ALL_LABELS = 128 * MAX_LABELS


@dataclass(frozen=True, slots=True)
class Decisions:
    """An entry for each label that a pair's prediction scored or its outcome listed. No score is 0."""

    scores: ClassScores
    predicted: Array
    true: Array

    @classmethod
    def of(
        cls,
        scores: Sequence[Mapping[str, float]],
        labels: Sequence[Sequence[str]],
        threshold_of: Callable[[str], float],
    ) -> Self:
        """A pair's `labels` are distinct."""
        both = [*scores, *labels]
        rows = np.tile(np.arange(len(scores)), 2).repeat(np.fromiter(map(len, both), np.intp, len(both)))
        names = Categories.of(chain.from_iterable(both))
        values = np.fromiter(chain.from_iterable(row.values() for row in scores), float)
        scored, listed = np.split(rows * len(names.names) + names.codes, [len(values)])
        true = np.isin(scored, listed)
        unscored = len(values) + np.flatnonzero(~np.isin(listed, scored[true]))
        kept, extra = np.append(np.arange(len(values)), unscored), (0, len(unscored))
        predicted = values >= np.array(list(map(threshold_of, names.names)))[names.codes[: len(values)]]
        return cls(
            ClassScores(len(scores), rows[kept], names[kept], np.pad(values, extra)),
            np.pad(predicted, extra),
            np.pad(true, extra, constant_values=True),
        )

    def per_pair(self, entries: Array) -> Array:
        """How many of each pair's entries a mask holds."""
        return np.bincount(self.scores.rows[entries], minlength=self.scores.count).astype(float)

    def losses(self) -> Array:
        """The labels that were predicted wrongly, plus those that were missed."""
        return self.per_pair(self.predicted != self.true)

    def trials(self) -> Trials:
        """A true label is a trial of its recall, and a predicted one of its precision."""
        entries = np.append(np.flatnonzero(self.true), np.flatnonzero(self.predicted))
        labels = self.scores.classes
        is_precision = np.arange(len(entries)) >= self.true.sum()
        return Trials(
            _parts(labels.names),
            2 * labels.codes[entries] + is_precision,
            np.ones(len(entries)),
            1.0 * (self.predicted != self.true)[entries],
            rows=self.scores.rows[entries],
        )


class MultilabelSummary(msgspec.Struct, frozen=True):
    """Matched pairs in at most 50 kB for each label, and 3 MB for all of them.

    Past `MAX_LABELS`, the labels with the longest names are pooled as `OTHER`, a choice that does not depend
    on order. The micro averages and the subset accuracy stay exact.

    >>> decisions = Decisions.of([{"cat": 0.9, "dog": 0.6}, {"cat": 0.1}], [["cat"], []], lambda _: 0.5)
    >>> summary = MultilabelSummary.of(decisions, np.ones(2, int))
    >>> summary.report(beta=1, naive_error=None, curves=False).metrics["hamming_loss"]
    0.25
    """

    count: int
    right: int
    """The pairs without a wrong label."""
    without_labels: int
    names: list[str]
    tallies: Array
    """For each of `names`: true positives, false positives, false negatives, and pairs that name it."""
    label_scores: dict[str, ProbabilityHistogram]
    """Pairs and hits by the score given to each label. The other pairs gave it 0."""
    loss_histogram: Histogram

    @classmethod
    def of(cls, decisions: Decisions, weights: Array) -> "MultilabelSummary":
        table, predicted, true = decisions.scores, decisions.predicted, decisions.true
        own, labels, losses = weights[table.rows], table.classes, decisions.losses()
        kinds = (predicted & true, predicted & ~true, ~predicted & true, 1)
        tallies = np.array([np.bincount(labels.codes, own * kind, len(labels.names)) for kind in kinds])
        label_scores = {
            name: [
                ProbabilityHistogram.of(table.values[entries], [own[entries], own[entries] * true[entries]])
            ]
            for name, entries in table.by_class()
        }
        return cls(
            int(weights.sum()),
            int(weights[losses == 0].sum()),
            int(weights[decisions.per_pair(true) == 0].sum()),
            *_bounded(labels.names, tallies.T.astype(np.int64), label_scores),
            Histogram.of(losses, [weights]),
        )

    def merged(self, others: Sequence["MultilabelSummary"]) -> "MultilabelSummary":
        parts = [self, *others]
        label_scores = defaultdict(list)
        for part in parts:
            for name, histogram in part.label_scores.items():
                label_scores[name].append(histogram)
        names = [name for part in parts for name in part.names]
        return MultilabelSummary(
            sum(part.count for part in parts),
            sum(part.right for part in parts),
            sum(part.without_labels for part in parts),
            *_bounded(names, np.concatenate([part.tallies for part in parts]), label_scores),
            Histogram.merge([part.loss_histogram for part in parts]),
        )

    def report(self, beta: float, naive_error: float | None, curves: bool) -> Report:
        if self.count <= 0:
            return Report()
        tallies = self._tallies()
        labels = {name: class_figures(*own, self._roc_auc(name, own)) for name, own in tallies.items()}
        named = [figures for name, figures in labels.items() if name != OTHER]
        areas = [figures["roc_auc"] for figures in named if "roc_auc" in figures]
        tp, fp, fn, _ = self.tallies.sum(axis=0).tolist()
        metrics = defined(
            {
                "f1_micro": f_score(tp, fp, fn),
                "f1_macro": fmean(figures.get("f1", 0) for figures in named) if named else None,
                "precision_micro": ratio(tp, tp + fp),
                "recall_micro": ratio(tp, tp + fn),
                "hamming_loss": ratio(fp + fn, self.count * len(named)),
                "subset_accuracy": self.right / self.count,
                "roc_auc": fmean(areas) if areas else None,
            }
        )
        return Report(metrics, labels if curves else {})

    def labels(self) -> tuple[Column, Array]:
        support = {name: tp + fn for name, (tp, _, fn) in self._tallies().items()}
        return label_counts(support | {NO_LABEL: self.without_labels})

    def losses(self) -> tuple[Array, Array]:
        values, (counts,) = self.loss_histogram.occupied()
        return values, counts

    def calibration(self) -> None:
        return None

    def trials(self) -> Trials:
        misses = self.tallies[:, [2, 1]]
        counts = misses + self.tallies[:, :1]
        return Trials(_parts(self.names), np.arange(misses.size), counts.ravel(), misses.ravel())

    def _tallies(self) -> dict[str, tuple[int, int, int]]:
        """Commonest first, and without the labels that only corrected outcomes had."""
        rows = zip(self.names, self.tallies.tolist(), strict=True)
        ordered = sorted(rows, key=lambda row: (-row[1][0] - row[1][2], row[0]))
        return {name: (tp, fp, fn) for name, (tp, fp, fn, named) in ordered if named > 0}

    def _roc_auc(self, name: str, tally: tuple[int, int, int]) -> float | None:
        support = tally[0] + tally[2]
        # Sums of weights that should be equal may differ in their last bits.
        if name not in self.label_scores or not 0 < support < self.count * (1 - 1e-13):
            return None
        values, counts = self.label_scores[name].occupied()
        counts = counts[:, values > 0]
        at_zero = np.array([self.count, support]) - counts.sum(axis=1)
        return Curves(*np.column_stack([at_zero, counts])).roc_auc()


def _parts(labels: Sequence[str]) -> list[Part]:
    return [(f"label={name}", measure) for name in labels for measure in ("recall", "precision")]


def _bounded(
    names: Sequence[str], tallies: Array, label_scores: Mapping[str, Sequence[ProbabilityHistogram]]
) -> tuple[list[str], Array, dict[str, ProbabilityHistogram]]:
    """Add up repeated names, and pool the labels past the limit."""
    kept = set(first_classes(set(names) - {OTHER}))
    pooled = Categories.of(name if name in kept else OTHER for name in names)
    totals = np.zeros((len(pooled.names), tallies.shape[1]), tallies.dtype)
    np.add.at(totals, pooled.codes, tallies)
    capacity = min(MAX_CELLS, _CELLS_FOR_ALL_LABELS // max(len(kept), 1))
    histograms = {
        name: ProbabilityHistogram.merge(parts, capacity)
        for name, parts in label_scores.items()
        if name in kept
    }
    return pooled.names, totals, histograms
