"""Maps from scores to probabilities: fitting them, and validating them on later data."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self, TypeAlias, get_args

import msgspec
import numpy as np
from scipy.special import expit, logit, softmax

from detectors.column import Array
from detectors.performance.probabilities import BINS

Method: TypeAlias = Literal["none", "temperature", "platt", "isotonic"]
METHODS: tuple[Method, ...] = get_args(Method)
"""Simplest first."""
CLIP = 1e-12
_TEMPERATURES = (0.05, 100.0)


class Scored(NamedTuple):
    """Weighted rows. `scores` and `hits` have a column for each class, or one for a binary model."""

    scores: Array
    hits: Array
    weights: Array

    @classmethod
    def join(cls, parts: Sequence["Scored"]) -> "Scored":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def labels(self) -> int:
        return round(float(self.weights.sum()))


class Map(msgspec.Struct, frozen=True, omit_defaults=True):
    """A fitted map from scores to probabilities. Its lists have an item for each column of scores."""

    method: Method
    temperature: float | None = None
    slopes: list[float] = []
    intercepts: list[float] = []
    x: list[list[float]] = []
    y: list[list[float]] = []

    @classmethod
    def fit(cls, method: Method, rows: Scored) -> Self:
        columns = zip(rows.scores.clip(CLIP, 1 - CLIP).T, rows.hits.T, strict=True)
        if method == "platt":
            slopes, intercepts = zip(*(_platt(*column, rows.weights) for column in columns), strict=True)
            return cls(method, slopes=list(slopes), intercepts=list(intercepts))
        if method == "isotonic":
            x, y = zip(*(_isotonic(*column, rows.weights) for column in columns), strict=True)
            return cls(method, x=list(x), y=list(y))
        return cls(method, _temperature(rows) if method == "temperature" else None)

    def apply(self, scores: Array) -> Array:
        mapped: Array = scores.clip(CLIP, 1 - CLIP)
        binary = scores.shape[1] == 1
        if self.temperature is not None:
            temperature = self.temperature
            mapped = (
                expit(logit(mapped) / temperature) if binary else softmax(np.log(mapped) / temperature, 1)
            )
        elif self.slopes:
            mapped = expit(logit(mapped) * self.slopes + self.intercepts)
        elif self.x:
            mapped = np.column_stack(list(map(np.interp, mapped.T, self.x, self.y)))
        return mapped if binary else mapped / mapped.sum(1, keepdims=True)

    def metrics(self, rows: Scored) -> dict[str, float]:
        mapped, shares = self.apply(rows.scores), rows.weights / rows.weights.sum()
        top = mapped.argmax(1)[:, None]
        confidences, right = (np.take_along_axis(part, top, 1)[:, 0] for part in (mapped, rows.hits))
        likelihoods = np.where(rows.hits.any(1), (mapped * rows.hits).sum(1), 1 - confidences)
        bins = (np.arange(1, BINS) / BINS).searchsorted(confidences, "right")
        return {
            "log_loss": float(shares @ -np.log(likelihoods.clip(CLIP))),
            "brier": float(shares @ ((mapped - rows.hits) ** 2).sum(1)),
            "ece": float(np.abs(np.bincount(bins, shares * (right - confidences))).sum()),
        }


class MethodComparison(NamedTuple):
    """Every method, fitted on some slices of time and measured on later ones."""

    train: range
    test: range
    metrics: dict[Method, dict[str, float]]

    @classmethod
    def run(cls, slices: Sequence[Scored], train: range, test: range) -> "MethodComparison":
        earlier, later = (Scored.join(slices[part.start : part.stop]) for part in (train, test))
        return cls(train, test, {method: Map.fit(method, earlier).metrics(later) for method in METHODS})


def validate(slices: Sequence[Scored], folds: int) -> list[MethodComparison]:
    """Each fold is fitted on all that came before it."""
    from sklearn.model_selection import TimeSeriesSplit

    splits = TimeSeriesSplit(folds).split(np.arange(len(slices)))
    return [MethodComparison.run(slices, range(test[0]), range(test[0], test[-1] + 1)) for _, test in splits]


def learning_curve(slices: Sequence[Scored], last: MethodComparison) -> list[MethodComparison]:
    """The last fold again, fitted on only the latest 1, 2, 4, ... slices before it, and then on all."""
    stop = last.train.stop
    sizes = (1 << power for power in range((stop - 1).bit_length()))
    return [*(MethodComparison.run(slices, range(stop - size, stop), last.test) for size in sizes), last]


def choose(trials: Sequence[MethodComparison]) -> Method:
    """The method of least mean log loss, if it beats none by over two standard errors between folds."""
    losses = {method: np.array([each.metrics[method]["log_loss"] for each in trials]) for method in METHODS}
    best = min(METHODS, key=lambda method: losses[method].mean())
    gains = losses["none"] - losses[best]
    return best if gains.mean() > 2 * gains.std(ddof=1) / np.sqrt(len(gains)) else "none"


def _platt(scores: Array, hits: Array, weights: Array) -> tuple[float, float]:
    from sklearn.linear_model import LogisticRegression

    # Platt's softened targets keep the fit finite where the classes are separable, or one is absent.
    positives, negatives = weights @ hits, weights @ ~hits
    targets = np.where(hits, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    fit = LogisticRegression(C=1e6, tol=1e-8, max_iter=1000).fit(
        np.tile(logit(scores), 2)[:, None],
        np.repeat([1, 0], len(scores)),
        sample_weight=np.append(weights * targets, weights * (1 - targets)),
    )
    return float(fit.coef_[0, 0]), float(fit.intercept_[0])


def _isotonic(scores: Array, hits: Array, weights: Array) -> tuple[list[float], list[float]]:
    from sklearn.isotonic import IsotonicRegression

    # No finite sample shows that a label is impossible.
    floor = 0.5 / (weights.sum() + 1)
    fit = IsotonicRegression(y_min=floor, y_max=1 - floor).fit(scores, hits.astype(float), weights)
    return fit.X_thresholds_.tolist(), fit.y_thresholds_.tolist()


def _temperature(rows: Scored) -> float:
    """Fitted here, since scikit-learn's temperature scaling needs an estimator, not bare scores."""
    from scipy.optimize import minimize_scalar

    def loss(log_temperature: float) -> float:
        return Map("temperature", float(np.exp(log_temperature))).metrics(rows)["log_loss"]

    return float(np.exp(minimize_scalar(loss, bounds=np.log(_TEMPERATURES), method="bounded").x))
