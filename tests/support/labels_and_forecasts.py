"""Simulated multi-label and forecast traffic, and scikit-learn's figures for it."""

import numpy as np
from scipy.special import expit, ndtri
from sklearn import metrics

LEVELS = (0.1, 0.5, 0.9)


def label_scores(random, rows, labels=4):
    """Calibrated scores, and the truth, each of shape (rows, labels)."""
    scores = expit(random.normal(-1, 2, (rows, labels))).round(3)
    return scores, random.random(scores.shape) < scores


def as_events(names, scores, truth):
    """Each row's `scores` and `labels`."""
    listed = [[name for name, is_true in zip(names, row, strict=True) if is_true] for row in truth.tolist()]
    return [dict(zip(names, row, strict=True)) for row in scores.tolist()], listed


def multilabel_metrics(scores, truth, threshold=0.5, weights=None):
    both, predicted = truth.any(axis=0) & ~truth.all(axis=0), scores >= threshold
    weighted = {"sample_weight": weights}
    return {
        "f1_micro": metrics.f1_score(truth, predicted, average="micro", **weighted),
        "f1_macro": metrics.f1_score(truth, predicted, average="macro", zero_division=0, **weighted),
        "precision_micro": metrics.precision_score(truth, predicted, average="micro", **weighted),
        "recall_micro": metrics.recall_score(truth, predicted, average="micro", **weighted),
        "hamming_loss": metrics.hamming_loss(truth, predicted, **weighted),
        "subset_accuracy": metrics.accuracy_score(truth, predicted, **weighted),
        "roc_auc": metrics.roc_auc_score(truth[:, both], scores[:, both], **weighted),
    }


def forecasts(random, rows):
    """Calibrated quantiles of shape (rows, levels), their labels, and horizons from 1 to 3."""
    horizons, centres = random.integers(1, 4, rows), random.normal(100, 20, rows)
    quantiles = centres[:, None] + 5 * horizons[:, None] * ndtri(LEVELS)
    return quantiles.round(2), random.normal(centres, 5 * horizons).round(2), horizons


def by_level(quantiles, levels=LEVELS):
    return [dict(zip(map(str, levels), row, strict=True)) for row in quantiles.tolist()]


def forecast_metrics(quantiles, labels, levels=LEVELS, weights=None):
    low, median, high = quantiles[:, 0], quantiles[:, levels.index(0.5)], quantiles[:, -1]
    weighted = {"sample_weight": weights}
    losses = [
        metrics.mean_pinball_loss(labels, values, alpha=level, **weighted)
        for level, values in zip(levels, quantiles.T, strict=True)
    ]
    return {
        "pinball": float(np.mean(losses)),
        "coverage": np.average((low <= labels) & (labels <= high), weights=weights),
        "promised_coverage": levels[-1] - levels[0],
        "interval_width": np.average(high - low, weights=weights),
        "crossing_share": np.average((np.diff(quantiles) < 0).any(axis=1), weights=weights),
        "mae": metrics.mean_absolute_error(labels, median, **weighted),
        "mse": metrics.mean_squared_error(labels, median, **weighted),
        "rmse": metrics.root_mean_squared_error(labels, median, **weighted),
        "mape": metrics.mean_absolute_percentage_error(labels, median, **weighted),
        "r2": metrics.r2_score(labels, median, **weighted),
        "bias": np.average(median - labels, weights=weights),
    }


def assert_figures(found, expected, tolerance=1e-9):
    for name, value in expected.items():
        assert abs(found[name] - value) <= tolerance * max(1, abs(value)), (name, found[name], value)
