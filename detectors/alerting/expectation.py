"""Whether events happen as often as they were expected to, where each row has its own expectation.

Counts are adjusted to the reference's mean expectation. So expectations that move and stay true do not
fire, and neither does a gap that the reference already had. Each event gives two shares: the first half
of the shares rise when there are too many, and the second half when there are too few.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from detectors.alerting.cusum import ShareCusum
from detectors.column import Array


class Observed(NamedTuple):
    """The last axis of each array has a place for each event."""

    rows: Array
    happened: Array
    expected: Array

    def usual(self) -> Array:
        """The mean expectation of each event, from a reference's hourly sums."""
        usual: Array = self.expected.sum(0) / np.maximum(self.rows.sum(0), 1e-9)
        return usual

    def shares(self, usual: Array) -> Array:
        """The k, then the n, of every share."""
        k = self.happened - self.expected + self.rows * usual
        return np.array([np.hstack([k, self.rows - k]), np.hstack([self.rows, self.rows])])


class ExpectationRule(msgspec.Struct, frozen=True):
    usual: Array
    watch: ShareCusum

    def discount(self, observed: Observed, least_variance: float) -> Array:
        """A factor for each share's counts. Expectations near one half are noisier than the band allows."""
        mean, usual = observed.expected / np.maximum(observed.rows, 1e-9), self.usual
        ratio = (usual * (1 - usual) + least_variance) / (np.abs(mean * (1 - mean)) + least_variance)
        return np.tile(np.minimum(1, ratio), 2)
