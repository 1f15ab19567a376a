"""The quality of a binary classifier."""

from collections.abc import Sequence

import msgspec
import numpy as np

from detectors.column import Array, Column
from detectors.performance.curves import Curves
from detectors.performance.probabilities import Probabilities
from detectors.performance.ratios import class_figures, defined, f_score, label_counts, loss_counts, ratio
from detectors.performance.report import Report


class BinarySummary(msgspec.Struct, frozen=True):
    """Matched pairs in about 50 kB at most.

    >>> scores, labels = np.array([0.1, 0.4, 0.35, 0.8]), np.array([False, False, True, True])
    >>> summary = BinarySummary.of(scores, scores >= 0.5, labels, np.ones(4, int))
    >>> summary.report(beta=1, naive_error=None, curves=False).metrics["roc_auc"]
    0.75
    """

    tn: int
    fp: int
    fn: int
    tp: int
    scored: Probabilities

    @classmethod
    def of(cls, scores: Array, predicted: Array, labels: Array, weights: Array) -> "BinarySummary":
        """`scores` has NaN where only a class was predicted. `predicted` and `labels` are boolean."""
        tn, fp, fn, tp = map(int, np.bincount(2 * labels + predicted, weights, 4).tolist())
        known = ~np.isnan(scores)
        scores, labels = scores[known], labels[known]
        likelihoods = np.where(labels, scores, 1 - scores)
        scored = Probabilities.of(scores, labels, (scores - labels) ** 2, likelihoods, weights[known])
        return cls(tn, fp, fn, tp, scored)

    def merged(self, others: Sequence["BinarySummary"]) -> "BinarySummary":
        parts = [self, *others]
        tn, fp, fn, tp = map(sum, zip(*((p.tn, p.fp, p.fn, p.tp) for p in parts), strict=True))
        return BinarySummary(tn, fp, fn, tp, Probabilities.merge([part.scored for part in parts]))

    def report(self, beta: float, naive_error: float | None, curves: bool) -> Report:
        tn, fp, fn, tp = self.tn, self.fp, self.fn, self.tp
        if tn + fp + fn + tp <= 0:
            return Report()
        ranking = Curves(*self.scored.calibration()[1:])
        roc_auc = ranking.roc_auc()
        metrics = defined(
            {
                "tp": tp,
                "fp": fp,
                "fn": fn,
                "tn": tn,
                "accuracy": ratio(tp + tn, tn + fp + fn + tp),
                "precision": ratio(tp, tp + fp),
                "recall": ratio(tp, tp + fn),
                "specificity": ratio(tn, tn + fp),
                "fpr": ratio(fp, tn + fp),
                "f1": f_score(tp, fp, fn),
                "f_beta": f_score(tp, fp, fn, beta),
                "roc_auc": roc_auc,
                "average_precision": ranking.average_precision(),
                **self.scored.metrics(),
            }
        )
        if not curves:
            return Report(metrics)
        return Report(
            metrics,
            classes={"0": class_figures(tn, fn, fp, roc_auc), "1": class_figures(tp, fp, fn, roc_auc)},
            confusion={"0": {"0": tn, "1": fp}, "1": {"0": fn, "1": tp}},
            reliability=self.scored.reliability(),
            roc=ranking.roc(),
            precision_recall=ranking.precision_recall(),
        )

    def labels(self) -> tuple[Column, Array]:
        return label_counts({"0": self.tn + self.fp, "1": self.fn + self.tp})

    def losses(self) -> tuple[Array, Array]:
        return loss_counts(self.tn + self.tp, self.fp + self.fn)

    def calibration(self) -> tuple[Array, Array, Array]:
        return self.scored.calibration()
