"""Agreement between two graders beyond chance (Cohen, 1960)."""

from detectors.column import Array


def cohens_kappa(counts: Array) -> float | None:
    """From a square table of cases by both grades. None if both graders only ever gave one and the same.

    >>> import numpy as np
    >>> cohens_kappa(np.array([[20, 5], [10, 15]]))
    0.4
    """
    cases = int(counts.sum())
    by_chance = int(counts.sum(0) @ counts.sum(1))
    if by_chance == cases**2:
        return None
    return (cases * int(counts.trace()) - by_chance) / (cases**2 - by_chance)
