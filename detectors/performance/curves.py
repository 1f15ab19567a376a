"""How well scores rank positives above negatives."""

from typing import TypeAlias

import numpy as np

from detectors.column import Array

Points: TypeAlias = tuple[tuple[float, float], ...]
MAX_POINTS = 101


class Curves:
    """From the count of pairs and of positives at each distinct score, in ascending order of score."""

    def __init__(self, counts: Array, hits: Array) -> None:
        self._hits = hits[::-1].astype(float)
        self._misses = counts[::-1] - self._hits
        self._true = self._hits.cumsum()
        self._false = self._misses.cumsum()
        self._positives = float(self._hits.sum())
        self._negatives = float(self._misses.sum())

    def roc_auc(self) -> float | None:
        if min(self._positives, self._negatives) <= 0:
            return None
        ordered_pairs = (self._misses * (self._true - self._hits / 2)).sum()
        return float(ordered_pairs / (self._positives * self._negatives))

    def average_precision(self) -> float | None:
        if self._positives <= 0:
            return None
        return float((self._hits * self._precision()).sum() / self._positives)

    def roc(self) -> Points:
        if min(self._positives, self._negatives) <= 0:
            return ()
        return _thinned(
            np.append(0, self._false / self._negatives), np.append(0, self._true / self._positives)
        )

    def precision_recall(self) -> Points:
        if self._positives <= 0:
            return ()
        return _thinned(self._true / self._positives, self._precision())

    def _precision(self) -> Array:
        precision: Array = self._true / (self._true + self._false)
        return precision


def _thinned(x: Array, y: Array) -> Points:
    """Points evenly spread along the curve, with both of its ends."""
    if len(x) > MAX_POINTS:
        travelled = np.append(0, np.hypot(np.diff(x), np.diff(y)).cumsum())
        chosen = travelled.searchsorted(np.linspace(0, travelled[-1], MAX_POINTS)[:-1])
        kept = np.union1d(chosen, len(x) - 1)
        x, y = x[kept], y[kept]
    return tuple(zip(x.tolist(), y.tolist(), strict=True))
