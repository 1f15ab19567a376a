"""A two-dimensional map of vectors: their first two principal components."""

import numpy as np

from detectors.column import Array

_SPARE_AXES = 14
_ROUNDS = 5


def principal_axes(centred: Array, count: int) -> Array:
    """At most `count` axes, as rows, by seeded subspace iteration (Halko, Martinsson and Tropp, 2011).

    A full decomposition of a thousand long vectors would hold up their model for seconds.
    """
    width = min(count + _SPARE_AXES, *centred.shape)
    basis = centred @ np.random.default_rng(0).normal(size=(centred.shape[1], width))
    for _ in range(_ROUNDS):
        basis = centred @ (centred.T @ np.linalg.qr(basis).Q)
    axes: Array = np.linalg.svd(np.linalg.qr(basis).Q.T @ centred, full_matrices=False).Vh[:count]
    return axes


def to_plane(vectors: Array) -> tuple[Array, float]:
    """Each vector's place, within -1 and 1 on both axes, and the share of the variance that places show.

    >>> places, shown = to_plane(np.array([[0.0, 0, 0], [2, 0, 0], [4, 0, 0]]))
    >>> (places.round(6) + 0).tolist(), round(shown, 6)
    ([[-1.0, 0.0], [0.0, 0.0], [1.0, 0.0]], 1.0)
    """
    centred = vectors - vectors.mean(0)
    places, total = np.zeros((len(vectors), 2)), float((centred**2).sum())
    if total < 1e-20:
        return places, 1.0
    axes = principal_axes(centred, 2)
    # An axis has no direction of its own, so one is chosen, and the map does not flip at each refresh.
    axes *= np.where(axes.sum(1, keepdims=True) < 0, -1, 1)
    places[:, : len(axes)] = centred @ axes.T
    shown = float((places**2).sum()) / total
    places -= (places.max(0) + places.min(0)) / 2
    return places / np.abs(places).max(), shown
