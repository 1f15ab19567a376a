"""Closed-form 95% confidence intervals for performance metrics, taking the pairs to be independent."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from detectors.column import Array
from detectors.performance.binary import BinarySummary
from detectors.performance.multiclass import OTHER, MulticlassSummary
from detectors.performance.probabilities import Probabilities
from detectors.performance.regression import RegressionSummary
from detectors.performance.weighted import in_effective_rows

Interval: TypeAlias = tuple[float, float]
Z = 1.959963984540054
_EPSILON = float(np.finfo(float).eps)


def intervals(summary: object, metrics: Mapping[str, float]) -> dict[str, Interval]:
    """An interval for each of the summary's `metrics` that has a closed form."""
    found: dict[str, Interval] = {}
    summary = in_effective_rows(summary)
    if metrics and isinstance(summary, BinarySummary):
        found = _binary(summary, metrics)
    elif metrics and isinstance(summary, MulticlassSummary):
        found = _multiclass(summary, metrics)
    elif metrics and isinstance(summary, RegressionSummary):
        found = _regression(summary, metrics)
    return {
        name: (min(found[name][0], value), max(found[name][1], value))
        for name, value in metrics.items()
        if name in found
    }


def difference(value: float, interval: Interval, other: float, other_interval: Interval) -> Interval:
    """For the difference of two independent figures, by Newcombe's method (Statistics in Medicine 17, 1998).

    >>> [round(end, 4) for end in difference(0.8, wilson(56, 70), 0.6, wilson(48, 80))]
    [0.0524, 0.3339]
    """
    below = math.hypot(value - interval[0], other_interval[1] - other)
    above = math.hypot(interval[1] - value, other - other_interval[0])
    return value - other - below, value - other + above


def wilson(part: float, whole: float) -> Interval:
    centre = (part + Z**2 / 2) / (whole + Z**2)
    reach = Z * math.sqrt(max(part * (whole - part), 0) / whole + Z**2 / 4) / (whole + Z**2)
    return max(centre - reach, 0.0), min(centre + reach, 1.0)


def _binary(summary: BinarySummary, metrics: Mapping[str, float]) -> dict[str, Interval]:
    tn, fp, fn, tp = summary.tn, summary.fp, summary.fn, summary.tp
    shares = {
        "accuracy": (tp + tn, tp + tn + fp + fn),
        "precision": (tp, tp + fp),
        "recall": (tp, tp + fn),
        "specificity": (tn, tn + fp),
        "fpr": (fp, tn + fp),
        "f1": (tp, tp + fp + fn),
    }
    found = {name: wilson(*counts) for name, counts in shares.items() if name in metrics}
    if "f1" in found:
        # F1 is a rising function of the share above.
        low, high = found["f1"]
        found["f1"] = 2 * low / (1 + low), 2 * high / (1 + high)
    if "brier" not in metrics:
        return found
    scores, counts, hits = summary.calibration()
    likelihoods, weights = np.append(scores, 1 - scores), np.append(hits, counts - hits)
    low, high = _mean(metrics["brier"], (1 - likelihoods) ** 2, weights)
    found["brier"] = low, min(high, 1.0)
    found["log_loss"] = _mean(metrics["log_loss"], -np.log(likelihoods.clip(_EPSILON)), weights)
    found["ece"] = _calibration_error(metrics["ece"], summary.scored)
    if "roc_auc" in metrics:
        rarer = min(hits.sum(), (counts - hits).sum())
        found["roc_auc"] = _share(metrics["roc_auc"], _delong(counts, hits), float(rarer))
    return found


def _multiclass(summary: MulticlassSummary, metrics: Mapping[str, float]) -> dict[str, Interval]:
    cells = [cell for cell in sorted(summary.confusion) if cell[2] > 0]
    total = sum(count for _, _, count in cells)
    found = dict.fromkeys(("accuracy", "f1_micro"), wilson(summary.right, total))
    for name, variance in _macro_variances(cells).items():
        if name in metrics:
            found[name] = _share(metrics[name], variance, total)
    if "ece" in metrics:
        found["ece"] = _calibration_error(metrics["ece"], summary.scored)
    if "roc_auc" in metrics:
        deviations, scored = [], summary.scored.count
        for name, positives in sorted(summary.scored_labels.items()):
            if 0 < positives < scored:
                deviations.append(math.sqrt(_delong(*summary.score_counts(name))))
        # The classes' covariances are not kept, so this is the most that their mean could vary.
        found["roc_auc"] = _share(metrics["roc_auc"], float(np.mean(deviations)) ** 2, scored / 2)
    return found


def _macro_variances(cells: list[tuple[str, str, int]]) -> dict[str, float]:
    """The variances of the macro averages, by the delta method on the confusion matrix."""
    support, guessed, right = Counter[str](), Counter[str](), Counter[str]()
    for label, guess, count in cells:
        support[label] += count
        guessed[guess] += count
        right[label] += count * (label == guess)
    names = (support.keys() | guessed.keys()) - {OTHER}
    variances = {}
    # Each is a mean of hits over a mix of labels and predictions. Half a hit and half a miss are
    # added, or a rare class that was never found would count as certain.
    for metric, mix in (("recall_macro", 1.0), ("precision_macro", 0.0), ("f1_macro", 0.5)):
        sizes = {name: mix * support[name] + (1 - mix) * guessed[name] for name in sorted(names)}
        rates = {name: (right[name] + 0.5) / (size + 1) for name, size in sizes.items() if size}
        slopes = Counter({name: rate / sizes[name] for name, rate in rates.items()})
        total = sum(
            ((1 - rate) ** 2 + rate**2) / (2 * (sizes[name] + 1) ** 2) for name, rate in rates.items()
        )
        for label, guess, count in cells:
            gain = 1 / sizes[label] if label == guess and label in rates else 0
            total += count * (gain - mix * slopes[label] - (1 - mix) * slopes[guess]) ** 2
        variances[metric] = total / max(len(names), 1) ** 2
    return variances


def _regression(summary: RegressionSummary, metrics: Mapping[str, float]) -> dict[str, Interval]:
    from scipy.special import stdtrit

    if summary.count < 2:
        return {}
    losses, counts = summary.losses()
    low, high = _mean(metrics["mse"], losses**2, counts)
    bias, freedom = metrics["bias"], float(summary.count) - 1
    reach = float(stdtrit(freedom, 0.975)) * math.sqrt(max(metrics["mse"] - bias**2, 0) / freedom)
    return {
        "mae": _mean(metrics["mae"], losses, counts),
        "mse": (low, high),
        "rmse": (math.sqrt(low), math.sqrt(high)),
        "bias": (bias - reach, bias + reach),
    }


def _mean(mean: float, values: Array, counts: Array) -> Interval:
    """For the mean of skewed values that are not negative: Student's interval on its logarithm.

    The degrees of freedom follow the kurtosis, since a variance that rests on a few rows is itself unsure.
    """
    from scipy.special import stdtrit

    n = float(counts.sum())
    if n < 2 or mean <= 0:
        return 0.0, mean
    squares = (values / mean - 1) ** 2 * (counts > 0)
    second, fourth = float(counts @ squares) / n, float(counts @ squares**2) / n
    freedom = min(n - 1, 2 * n * second**2 / max(fourth - second**2, 1e-300)) if second else n - 1
    factor = math.exp(min(float(stdtrit(max(freedom, 1), 0.975)) * math.sqrt(second / (n - 1)), 20))
    return mean / factor, mean * factor


def _share(value: float, variance: float, fallback: float) -> Interval:
    """Wilson's interval for the sample size that would give this variance, or else for `fallback` rows."""
    spread = value * (1 - value)
    size = spread / variance if spread > 1e-12 and variance > 1e-18 else fallback
    return wilson(value * size, size)


def _delong(counts: Array, hits: Array) -> float:
    """The variance of ROC AUC (DeLong et al., Biometrics 44, 1988), from counts in order of score."""
    variance = 0.0
    for own, other in ((hits, counts - hits), (counts - hits, hits)):
        size, places = own.sum(), (other.cumsum() - other / 2) / other.sum()
        # 1/12 is the variance of one more row with a random rank. It keeps a few rows from giving 0.
        variance += (own @ (places - own @ places / size) ** 2 + 1 / 12) / size**2
    return float(variance)


def _calibration_error(value: float, scored: Probabilities) -> Interval:
    """Sampling noise inflates ECE even for a calibrated model, so the interval reaches further down."""
    counts, hits = scored.bins
    rates = (hits + 1) / (counts + 2)
    deviations = np.sqrt(counts * rates * (1 - rates)) / scored.count
    spread = math.sqrt(deviations @ deviations)
    added = math.sqrt(2 / math.pi) * float(deviations.sum()) + Z * math.sqrt(1 - 2 / math.pi) * spread
    return max(value - added, 0.0), min(value + Z * spread, 1.0)
