"""Embeddings as columns that the drift scores and the alert rule can read."""

from typing import Self

import msgspec
import numpy as np

from detectors.column import Array, Categories
from detectors.scorers.mauve import cluster, mauve

_MOST_TOPICS = 8
_POINTS_IN_TOPIC = 25
SAMPLE_SIZE = 500


def unit(vectors: Array) -> Array:
    """Along the last axis; zeros stay zeros."""
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)
    return scaled


class Topics(msgspec.Struct, frozen=True):
    """Clusters of a reference's unit vectors. A new subject is far from all; a new mix moves the shares."""

    centres: Array
    centroid: Array
    sample: Array

    @classmethod
    def fit(cls, vectors: Array) -> Self:
        """The vectors come in random order."""
        count = int(np.clip(len(vectors) // _POINTS_IN_TOPIC, 1, _MOST_TOPICS))
        centres, _ = cluster(vectors.astype(float), count, tries=3)
        return cls(unit(centres), unit(vectors.mean(0, dtype=float)), vectors[:SAMPLE_SIZE])

    def locate(self, vectors: Array) -> tuple[Array, Categories]:
        """Each vector's cosine distance to the nearest centre, and which that is."""
        cosines = vectors @ self.centres.T
        names = [f"topic {number + 1}" for number in range(len(self.centres))]
        return 1 - cosines.max(1), Categories(cosines.argmax(1).astype(np.int32), names)

    def compare(self, vectors: Array) -> dict[str, float]:
        """Figures for a whole window, whose vectors come in random order."""
        size = min(len(vectors), len(self.sample))
        return {
            "centroid_distance": float(1 - self.centroid @ unit(vectors.mean(0, dtype=float))),
            "mauve": mauve(self.sample[:size], vectors[:size]),
        }
