"""Direct loss estimation: a second model predicts how far off a regression model will be.

The expected absolute error is a product of factors, one for the bin of each column, fitted by backfitting
with empirical Bayes shrinkage. It fits in milliseconds, so the stream need not wait for it.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from detectors.binning import Binning, SpecialBins, category_counts
from detectors.column import Array, Categories, Column
from detectors.estimation.estimate import Estimate, shared_variance
from detectors.intervals import Z

_TAILS = np.array([0.001, 0.003, 0.01, 0.025, 0.05])
_LEVELS = np.concatenate([_TAILS, np.arange(1, 10) / 10, 1 - _TAILS])
_ROWS_IN_TAIL = 30
_BINS = 64
_SPECIAL = SpecialBins(rare=_BINS - 3, unseen=_BINS - 1, missing=_BINS - 2)
_MOST_CATEGORIES = 10_000
_PASSES = 4
_SUMS = 6


def _fit_binning(column: Column) -> Binning:
    """Deciles and finer tails. Numbers beyond the reference's range have a bin at each end."""
    if isinstance(column, Categories):
        counts = category_counts(column)
        ranked = sorted(counts, key=lambda name: (counts[name], name), reverse=True)
        return Binning.of_categories(ranked[:_MOST_CATEGORIES], _SPECIAL)
    present = column[~np.isnan(column)]
    if not len(present):
        return Binning(np.empty(0))
    tail = min(_ROWS_IN_TAIL / len(present), 0.1)
    levels = np.append(_LEVELS.clip(tail, 1 - tail), 1)
    edges = np.unique(np.quantile(present, levels, method="inverted_cdf"))
    return Binning(np.append(np.nextafter(present.min(), -np.inf), edges))


class LossEstimator(msgspec.Struct, frozen=True, dict=True):
    """Rows are reduced to a tally, an array that can be added to others.

    A tally holds `_SUMS` sums of the expected errors, and then the weight of rows in each column's bins.
    """

    binnings: dict[str, Binning]
    factors: Array
    """Of shape (columns, bins), like the next two."""
    factor_variances: Array = msgspec.field(name="doubts")
    """The relative variance of each factor."""
    shares: Array
    """The share of the reference's rows in each bin."""
    stable: Array = msgspec.field(name="settled")
    """Which columns are expected to stay within the reference's values."""
    scale: float
    """Losses are in this unit, so that their fourth powers stay finite."""
    square_ratio: float = msgspec.field(name="squaring")
    """The mean squared error over the mean square of the expected absolute error."""
    noise: tuple[float, float]
    """The relative variance of one row's absolute error, and of its square."""
    window_variance: float = msgspec.field(name="clumping")
    """The relative variance of the absolute error from one window to another."""
    rows: float

    @classmethod
    def fit(cls, columns: Mapping[str, Column], losses: Array, weights: Array, windows: Array) -> Self:
        binnings = {name: _fit_binning(column) for name, column in columns.items()}
        bins = np.array([binnings[name].bins(column, _SPECIAL) for name, column in columns.items()])
        weights = weights * weights.sum() / (weights @ weights)
        rows = float(weights.sum())
        mean = float(weights @ losses) / rows
        # If the reference has no error, the scale is 0 and the factors do not matter.
        losses = losses / mean if mean else np.ones(len(losses))
        counts = np.array([np.bincount(own, weights, _BINS) for own in bins])
        factors, variances, fitted = np.ones(counts.shape), np.zeros(counts.shape), np.ones(len(losses))
        for _ in range(_PASSES):
            for place, own in enumerate(bins):
                fitted /= factors[place, own]
                factors[place], variances[place] = _shrunk(losses / fitted, own, weights, counts[place])
                fitted *= factors[place, own]
        for place, binning in enumerate(binnings.values()):
            if len(binning.edges):
                _extend(factors[place], variances[place], len(binning.edges))
        late = windows > np.quantile(windows, 0.8)
        level = rows / float(weights @ fitted)
        factors[0] *= level
        fitted *= level
        square_ratio = float(weights @ losses**2 / (weights @ fitted**2))
        noise = _relative_noise(losses, fitted, weights)
        return cls(
            binnings,
            factors,
            variances,
            counts / rows,
            np.array([_is_stable(column, late) for column in columns.values()]),
            mean,
            square_ratio,
            (noise, _relative_noise(losses**2, square_ratio * fitted**2, weights)),
            shared_variance(losses - fitted, (losses - fitted) ** 2, fitted, windows),
            rows,
        )

    def locate(self, columns: Mapping[str, Column]) -> Array:
        """Each row's place in the flattened `factors`, for each column."""
        bins = np.array([binning.bins(columns[name], _SPECIAL) for name, binning in self.binnings.items()])
        places: Array = bins + self._offsets
        return places

    def expected(self, places: Array) -> Array:
        """Each row's expected absolute error."""
        return self.scale * self._relative(places)

    def familiar(self, places: Array) -> Array:
        """The rows that are within what the reference saw."""
        seen = self.shares.take(places[self.stable]) > 0
        return np.asarray(seen.all(0))

    def tally(self, places: Array, weight: float = 1.0) -> Array:
        """Each row stands for `weight` predictions, of which the rows are a random sample."""
        expected = self._relative(places)
        rows, squares = len(expected), expected**2
        first, second, fourth = float(expected.sum()), float(squares.sum()), float(squares @ squares)
        # The error of taking a sample's sums for the whole's.
        sampling = weight * (weight - 1) * rows / max(rows - 1, 1)
        sums = [
            *(weight * each for each in (rows, first, second, fourth)),
            sampling * max(second - first**2 / max(rows, 1), 0),
            sampling * max(fourth - second**2 / max(rows, 1), 0),
        ]
        return np.append(sums, weight * np.bincount(places.ravel(), minlength=self.factors.size))

    def estimate(self, tally: Array) -> dict[str, Estimate]:
        count, first, second, fourth, first_sampling, second_sampling = tally[:_SUMS].tolist()
        if not count:
            return {}
        moved = tally[_SUMS:] / count - self.shares.ravel()
        # Relative variances. The factors' errors cancel while the inputs are as in the reference.
        shared = float(moved**2 @ self.factor_variances.ravel()) + self.window_variance
        absolute = (self.noise[0] * second + first_sampling) / first**2 + self.noise[0] / self.rows
        squared = (self.noise[1] * fourth + second_sampling) / second**2 + self.noise[1] / self.rows
        return {
            "mae": _around(self.scale * first / count, absolute + shared),
            "rmse": _around(self.scale * math.sqrt(self.square_ratio * second / count), squared / 4 + shared),
        }

    def _relative(self, places: Array) -> Array:
        expected: Array = self.factors.take(places).prod(0).clip(1e-30, 1e30)
        return expected

    @cached_property
    def _offsets(self) -> Array:
        return np.arange(len(self.factors))[:, None] * _BINS


def _is_stable(column: Column, late: Array) -> bool:
    """Whether the reference's last rows stay in the bins of its earlier ones. A counter or an id does not."""
    binning = _fit_binning(column[~late])
    seen = np.isin(binning.bins(column[late], _SPECIAL), binning.bins(column[~late], _SPECIAL))
    return bool(seen.sum() >= 0.8 * len(seen))


def _extend(factors: Array, variances: Array, last: int) -> None:
    """Fills in the two bins beyond the reference's range, which have no rows.

    Each takes its neighbour's factor. The more that differs from the median factor, the less sure it is.
    """
    logs = np.log(factors[1:last])
    for outer, inner in ((0, 1), (last, last - 1)):
        factors[outer] = factors[inner]
        variances[outer] = variances[inner] + (np.log(factors[inner]) - np.median(logs)) ** 2 / 4


def _shrunk(ratios: Array, bins: Array, weights: Array, counts: Array) -> tuple[Array, Array]:
    """Each bin's factor and its variance.

    The factor is the bin's mean ratio over that of all rows, shrunk towards 1 as far as chance explains it.
    """
    ratios = ratios * weights.sum() / (weights @ ratios)
    means = np.bincount(bins, weights * ratios, _BINS) / np.maximum(counts, 1e-300)
    rows, freedom = weights.sum(), np.count_nonzero(counts) - 1
    within = weights @ (ratios / np.maximum(means[bins], 0.05) - 1) ** 2 / max(rows - freedom - 1, 1)
    # Only differences over two standard deviations above chance count, so unrelated columns drop out.
    signal = max(counts @ (means - 1) ** 2 - within * (freedom + 2 * math.sqrt(2 * freedom)), 0) / rows
    trust = signal * counts / (signal * counts + within + 1e-300)
    factors = np.maximum(means, 0.01) ** trust
    return factors, np.log1p(signal) * (1 - trust)


def _relative_noise(losses: Array, fitted: Array, weights: Array) -> float:
    return float(weights @ (losses - fitted) ** 2 / (weights @ fitted**2))


def _around(value: float, relative_variance: float) -> Estimate:
    """On the cube root's scale, where a mean of skewed losses is close to normal (Wilson and Hilferty)."""
    centre, reach = 1 - min(relative_variance, 1) / 9, Z * math.sqrt(relative_variance) / 3
    return Estimate(value, value * max(centre - reach, 0) ** 3, value * (centre + reach) ** 3)
