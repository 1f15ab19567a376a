"""The topics of a reference: a few clusters of its vectors, whose shares show the mix of the traffic."""

from typing import Self

import msgspec
import numpy as np

from detectors.column import Array
from detectors.vectors.plane import principal_axes

_MOST_TOPICS = 8
_ROWS_IN_TOPIC = 20
_AXES = 16


class Clusters(msgspec.Struct, frozen=True):
    """k-means in the leading principal components. Topics are numbered from the largest.

    >>> vectors = np.repeat([[1.0, 0], [0, 1.0]], [50, 30], axis=0)
    >>> Clusters.fit(vectors).of(np.array([[0.1, 0.9], [0.8, 0.2]])).tolist()
    [1, 0]
    """

    weights: Array
    offsets: Array
    """The nearest centre is the one for which a vector's product with its weights, plus this, is largest."""

    @classmethod
    def fit(cls, vectors: Array) -> Self:
        from sklearn.cluster import KMeans

        mean = vectors.mean(0)
        axes = principal_axes(vectors - mean, _AXES)
        points = ((vectors - mean) @ axes.T).round(9)
        count = min(_MOST_TOPICS, len(points) // _ROWS_IN_TOPIC, len(np.unique(points, axis=0)))
        if count < 2:
            return cls(np.zeros((1, len(mean))), np.zeros(1))
        fitted = KMeans(count, n_init=3, random_state=0).fit(points)
        by_size = np.argsort(-np.bincount(fitted.labels_, minlength=count), kind="stable")
        centres = fitted.cluster_centers_[by_size]
        weights = centres @ axes
        return cls(weights, -weights @ mean - (centres**2).sum(1) / 2)

    def of(self, vectors: Array) -> Array:
        topics: Array = (vectors @ self.weights.T + self.offsets).argmax(1)
        return topics
