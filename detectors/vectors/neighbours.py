"""How far a vector lies from a reference: the mean cosine distance to its nearest neighbours there.

The method is that of Sun et al., "Out-of-distribution detection with deep nearest neighbors" (ICML 2022),
on a bounded sample of the reference, whose members are called anchors.
"""

import numpy as np

from detectors.column import Array

NEIGHBOURS = 5
_COPY = 0.01


def directions(vectors: Array) -> tuple[Array, Array]:
    """In double precision: the rows scaled to a norm of 1, and their norms. Zeros stay zeros."""
    scaled = vectors.astype(float)
    norms = np.sqrt(np.einsum("ij,ij->i", scaled, scaled))
    scaled /= np.where(norms > 0, norms, 1)[:, None]
    return scaled, norms


def distances(cosines: Array) -> Array:
    """From each row's cosines with the anchors. An anchor that is a copy of the row is passed over.

    So a vector is as far from the reference whether or not it happens to be one of the anchors.

    >>> distances(np.array([[0.9] * 5 + [0.1] * 2, [1.0] + [0.9] * 5 + [0.1]])).round(6).tolist()
    [0.1, 0.1]
    """
    count = min(NEIGHBOURS + 1, cosines.shape[1])
    nearest = np.sort(1 - np.partition(cosines, -count, axis=1)[:, -count:], axis=1).clip(0, 2)
    if count == 1:
        return nearest[:, 0]
    is_copy = nearest[:, 0] <= _COPY * nearest[:, 1]
    means: Array = np.where(is_copy, nearest[:, 1:].mean(1), nearest[:, :-1].mean(1))
    return means
