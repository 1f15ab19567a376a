"""Isotonic regression of rates, by pooling adjacent violators (Ayer and others, 1955).

scipy has it too, but in `scipy.optimize`, whose import takes longer than fitting a whole reference.
"""

import numpy as np

from detectors.column import Array


def isotonic_steps(hits: Array, counts: Array) -> tuple[Array, Array]:
    """Where each step of the best rising fit to `hits / counts` starts, and its rate.

    >>> isotonic_steps(np.array([0.0, 1, 0, 1]), np.ones(4))
    (array([0, 1, 3]), array([0. , 0.5, 1. ]))
    """
    starts = np.arange(len(counts))
    while True:
        rates = hits / counts
        # Violators may be pooled in any order, so each pass pools every run that does not rise.
        kept = np.flatnonzero(np.append(True, rates[1:] > rates[:-1]))
        if len(kept) == len(starts):
            return starts, rates
        starts, hits, counts = starts[kept], np.add.reduceat(hits, kept), np.add.reduceat(counts, kept)
