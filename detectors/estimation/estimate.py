"""What the estimators share."""

import math
from typing import NamedTuple

import numpy as np

from detectors.column import Array
from detectors.intervals import Z


class Estimate(NamedTuple):
    """A metric's expected value, and the range that should hold its realised value 95 times in 100."""

    value: float
    low: float | None = None
    high: float | None = None
    """Both are None for a metric that has no such range."""

    @classmethod
    def of_share(cls, value: float, variance: float) -> "Estimate":
        value, reach = min(max(value, 0.0), 1.0), Z * math.sqrt(variance)
        return cls(value, max(value - reach, 0.0), min(value + reach, 1.0))


def shared_variance(residuals: Array, variances: Array, slopes: Array, windows: Array) -> float:
    """The variance of a disturbance that a window's rows share, such as weather, by the method of moments.

    Each row has a residual, its variance if rows were independent, and its response to the disturbance.
    """
    residual, noise, slope = (np.bincount(windows, part) for part in (residuals, variances, slopes))
    scale = float(slope @ slope)
    return max(float(residual @ residual - noise.sum()) / scale, 0.0) if scale else 0.0
