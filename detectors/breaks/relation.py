"""What each output should be, given the features: a small stand-in for the model, fitted on the reference.

It adds up an effect for each feature's bin, and one for the bins of each of a few pairs of features.
"""

from itertools import combinations
from typing import Self

import msgspec
import numpy as np

from detectors.column import Array

_CUTS = 24
_BINS = _CUTS + 2  # The last one is for missing values.
_MOST_FEATURES, _MOST_PAIRED, _MOST_PAIRS, _MOST_TARGETS = 40, 8, 4, 8
_LEAST_ROWS, _MOST_ROWS = 200, 6_000
_RIDGE = 1.0
_MOST_UNEXPLAINED, _MOST_SKEW = 0.5, 2.5


class Relation(msgspec.Struct, frozen=True):
    features: Array
    targets: Array
    cuts: Array
    pairs: Array
    """Places in `features`, of shape (2, pairs)."""
    effects: Array
    """Of shape (cells, targets), in standard deviations of each target."""
    means: Array
    deviations: Array

    @classmethod
    def fit(cls, values: Array, numeric: Array, outputs: Array) -> Self | None:
        """None unless the features explain most of some output, on rows that were held out."""
        features = np.flatnonzero(~outputs)[:_MOST_FEATURES]
        targets = np.flatnonzero(outputs & numeric & (np.isnan(values).mean(0) < 0.5))[:_MOST_TARGETS]
        values = values[~np.isnan(values[:, targets]).any(1)]
        if not len(features) or not len(targets) or len(values) < _LEAST_ROWS:
            return None
        values = values[np.linspace(0, len(values) - 1, min(len(values), _MOST_ROWS)).astype(int)]
        cuts = np.array([_cuts(values[:, feature]) for feature in features], np.float32)
        bins, wanted = _bins(values[:, features], cuts), values[:, targets].astype(float)
        means, deviations = wanted.mean(0), wanted.std(0)
        wanted = (wanted - means) / np.maximum(deviations, 1e-30)

        held_out = np.arange(len(values)) * 24 // len(values) % 5 == 2
        pairs, effects = _fit(bins[~held_out], wanted[~held_out])
        errors = wanted[held_out] - effects[_cells(bins[held_out], pairs)].sum(1)
        kept = (errors.var(0) < _MOST_UNEXPLAINED) & (deviations > 0)
        # The stand-in cannot follow an output that is tiny except in a storm, as for a rare class.
        kept &= np.abs((wanted**3).mean(0)) < _MOST_SKEW
        if not kept.any():
            return None
        pairs, effects = _fit(bins, wanted[:, kept])
        return cls(
            features, targets[kept], cuts, pairs, effects.astype(np.float32), means[kept], deviations[kept]
        )

    def compare(self, values: Array) -> Array:
        """The values and the expected ones, in standard deviations from the mean; NaN in other columns."""
        both = np.full((2, *values.shape), np.nan, np.float32)
        cells = _cells(_bins(values[:, self.features], self.cuts), self.pairs)
        both[0][:, self.targets] = np.clip(
            (values[:, self.targets] - self.means) / self.deviations, -1e6, 1e6
        )
        both[1][:, self.targets] = self.effects[cells].sum(1, float)
        return both


def _cuts(values: Array) -> Array:
    present = np.sort(values[~np.isnan(values)])
    cuts = np.unique(present)[1:]
    if len(cuts) > _CUTS:
        count = min(_CUTS, len(present) // 80)
        cuts = np.unique(present[len(present) * np.arange(1, count + 1) // (count + 1)])
    return np.pad(cuts, (0, _CUTS - len(cuts)), constant_values=np.inf)


def _bins(values: Array, cuts: Array) -> Array:
    bins = np.array([own.searchsorted(column, "right") for own, column in zip(cuts, values.T, strict=True)])
    return np.where(np.isnan(values), _BINS - 1, bins.T)


def _cells(bins: Array, pairs: Array) -> Array:
    """Each row's places in `effects`: one for each feature, then one for each pair."""
    features = bins.shape[1]
    paired = bins[:, pairs[0]] * _BINS + bins[:, pairs[1]] + np.arange(pairs.shape[1]) * _BINS**2
    return np.concatenate([bins + np.arange(features) * _BINS, paired + features * _BINS], 1)


def _fit(bins: Array, wanted: Array) -> tuple[Array, Array]:
    """Ridge regression on the features' bins; then, one at a time, the pair that best mends its errors."""
    design = np.zeros((len(bins), bins.shape[1] * _BINS), np.float32)
    np.put_along_axis(design, _cells(bins, np.zeros((2, 0), int)), 1, axis=1)
    gram = (design.T @ design).astype(float) + _RIDGE * np.eye(design.shape[1])
    tables = [np.linalg.solve(gram, design.T @ wanted.astype(np.float32))]
    errors = wanted - design @ tables[0].astype(np.float32)
    weight = (design.sum(0) * (tables[0] ** 2).sum(1)).reshape(-1, _BINS).sum(1)
    candidates = list(combinations(np.argsort(-weight)[:_MOST_PAIRED].tolist(), 2))
    pairs: list[tuple[int, int]] = []
    while candidates and len(pairs) < _MOST_PAIRS:
        fits = [_cell_means(bins[:, one] * _BINS + bins[:, other], errors) for one, other in candidates]
        best = min(range(len(fits)), key=lambda place: fits[place][0])
        if fits[best][0] > 0.95 * (errors**2).sum():
            break
        pairs.append(pair := candidates.pop(best))
        tables.append(fits[best][1])
        errors = errors - tables[-1][bins[:, pair[0]] * _BINS + bins[:, pair[1]]]
    return np.array(pairs, int).reshape(-1, 2).T, np.concatenate(tables)


def _cell_means(cells: Array, errors: Array) -> tuple[float, Array]:
    """The squared error that is left when each row is held out in turn, and the means, shrunk towards 0."""
    sizes = np.bincount(cells, minlength=_BINS**2)[:, None] + _RIDGE
    sums = np.stack([np.bincount(cells, column, _BINS**2) for column in errors.T], 1)
    left = errors - (sums[cells] - errors) / (sizes[cells] - 1)
    return float((left**2).sum()), sums / sizes
