"""Figures made of counts, which are undefined where they would divide by zero."""

import math
from collections.abc import Mapping

import numpy as np

from detectors.column import Array, Categories


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 else None


def f_score(tp: int, fp: int, fn: int, beta: float = 1.0) -> float | None:
    return ratio((1 + beta**2) * tp, (1 + beta**2) * tp + beta**2 * fn + fp)


def defined(figures: Mapping[str, float | None]) -> dict[str, float]:
    return {name: figure for name, figure in figures.items() if figure is not None and math.isfinite(figure)}


def class_figures(tp: int, fp: int, fn: int, roc_auc: float | None) -> dict[str, float]:
    return defined(
        {
            "support": tp + fn,
            "precision": ratio(tp, tp + fp),
            "recall": ratio(tp, tp + fn),
            "f1": f_score(tp, fp, fn),
            "roc_auc": roc_auc,
        }
    )


def label_counts(support: Mapping[str, int]) -> tuple[Categories, Array]:
    names = sorted(name for name, count in support.items() if count > 0)
    return Categories.of(names), np.array([support[name] for name in names])


def loss_counts(right: int, wrong: int) -> tuple[Array, Array]:
    counts = np.array([right, wrong])
    return np.array([0.0, 1.0])[counts > 0], counts[counts > 0]
