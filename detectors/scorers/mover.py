"""MoverScore (Zhao et al., EMNLP 2019): how far one text's words must move to become another's."""

import ot
from scipy.spatial.distance import cdist

from detectors.column import Array
from detectors.scorers.topics import unit

LOWEST = -1.0
"""Unit vectors are at most 2 apart."""
# POT's own limit of 100,000 could stop two long texts short of the optimum, with only a warning.
_MOST_PIVOTS = 10_000_000


def mover_score(candidate: Array, reference: Array) -> float:
    """One less the earth mover's distance between two texts' word vectors, each scaled to length 1.

    Every word has the same weight, since a stream has no fixed corpus from which to take idf weights.

    >>> import numpy as np
    >>> mover_score(np.array([[1.0, 0], [0, 1]]), np.array([[0, 2.0], [3, 0]]))
    1.0
    """
    if not len(candidate) or not len(reference):
        return LOWEST
    distances = cdist(unit(candidate.astype(float)), unit(reference.astype(float)))
    return 1 - float(ot.emd2(ot.unif(len(candidate)), ot.unif(len(reference)), distances, _MOST_PIVOTS))
