"""MAUVE: how close two samples of embeddings are (Pillutla et al., NeurIPS 2021), from 0 to 1."""

import warnings

import numpy as np
from scipy.special import rel_entr

from detectors.column import Array

_SCALING = 5.0
_MIXTURES = np.linspace(1e-6, 1 - 1e-6, 25)[:, None]
_EXPLAINED_VARIANCE = 0.9
_POINTS_IN_BUCKET = 10


def mauve(first: Array, second: Array) -> float:
    """The samples are rows of unit length. Both are quantised together, with the paper's defaults."""
    both = np.vstack([first, second]).astype(float)
    _, spreads, axes = np.linalg.svd(both - both.mean(0), full_matrices=False)
    variance = np.cumsum(spreads**2)
    kept = np.searchsorted(variance, _EXPLAINED_VARIANCE * variance[-1]) + 1
    count = max(2, round(min(len(first), len(second)) / _POINTS_IN_BUCKET))
    # Rounded, so that copies of a text cannot be told apart by rounding error.
    _, buckets = cluster((both @ axes[:kept].T).round(9), count, tries=5)
    p, q = (np.bincount(part, minlength=count) / len(part) for part in np.split(buckets, [len(first)]))
    return frontier_area(p, q)


def frontier_area(p: Array, q: Array) -> float:
    """The area under the divergence curve of two histograms.

    >>> round(frontier_area(np.array([0.5, 0.5]), np.array([0.5, 0.5])), 6)
    1.0
    """
    mixtures = _MIXTURES * p + (1 - _MIXTURES) * q
    x, y = (np.exp(-_SCALING * rel_entr(each, mixtures).sum(1)) for each in (q, p))
    return float(np.trapezoid([1, *y[::-1], 0], [0, *x[::-1], 1]))


def cluster(points: Array, count: int, tries: int) -> tuple[Array, Array]:
    """Seeded k-means: the centres, and each point's."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        # Repeated texts may leave fewer distinct points than clusters, which does no harm.
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = KMeans(count, init="random", n_init=tries, random_state=0).fit(points)
    return fitted.cluster_centers_, fitted.labels_
