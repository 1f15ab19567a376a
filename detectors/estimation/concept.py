"""The rule for a lasting gap between what was estimated and what the labels then showed."""

from collections.abc import Callable
from typing import NamedTuple, Self

import msgspec
import numpy as np

from detectors.alerting.band import Band, Margins
from detectors.alerting.cause import Cause, Sensitivity
from detectors.alerting.cusum import Evidence, FiringShare, ShareCusum, threshold_for
from detectors.alerting.timeline import Timeline
from detectors.column import Array

_HOURLY_CAP = 250.0
# The evidence needed is as for this many times the shares, which leaves most of the false pages to others.
_THRIFT = 20


class ObservedAndExpected(NamedTuple):
    """Labelled rows and, for each event that is watched, how often it happened and was expected to."""

    rows: float
    happened: Array
    expected: Array
    doubt: Array
    """How far off `expected` may be through the estimator's own error."""


class ConceptRule(msgspec.Struct, frozen=True):
    """Fires when an event stays more or less frequent than expected. Expectations follow the inputs."""

    usual: Array
    watch: ShareCusum

    @classmethod
    def fit(cls, happened: Array, expected: Array, timeline: Timeline, margins: Margins, zone: str) -> Self:
        """Both arrays have a row for each event, and a column for each of the reference's rows."""
        n = np.repeat(timeline.sum(), len(happened), 1)
        got, promised = (np.hstack([timeline.sum(row) for row in part]) for part in (happened, expected))
        usual = promised.sum(0) / n.sum(0)
        k = got - promised + n * usual
        band = Band.fit(np.hstack([k, n - k]), np.hstack([n, n]), timeline, margins)
        shares = 2 * len(usual)
        return cls(usual, ShareCusum(band, shares, threshold_for(_THRIFT * shares), _HOURLY_CAP, zone))

    def start(self) -> Evidence:
        return Evidence.empty(self.watch.shares)

    def update(
        self,
        evidence: Evidence,
        comparison: ObservedAndExpected,
        coverage: float,
        period: tuple[int, int],
        sensitivity: Sensitivity,
        describe: Callable[[int, int], str],
    ) -> tuple[Cause, ...]:
        """Take a mature cohort that has `coverage` of its labels. `describe` words an event from an onset."""
        n, happened, expected, doubt = comparison
        k, mean = happened - expected + n * self.usual, expected / n
        # Inputs that have moved towards even odds make labels noisier than the band allows for.
        trust = np.minimum(1, (self.usual * (1 - self.usual) + 0.005) / (mean * (1 - mean) + 0.005))
        counts = np.empty((2, 2, len(k)), np.float32)
        counts[0] = k - doubt, n - k - doubt
        # Either kind of label may come first, so each side takes those still to come to be against it.
        counts[1] = n / min(coverage, 1)
        counts *= trust

        def cause(reading: FiringShare) -> Cause:
            sentence = describe(reading.position % len(k), reading.since)
            return Cause("label", f"label: {sentence}", reading.since, False, reading.strength)

        return self.watch.update(evidence, counts.reshape(2, -1), *period, sensitivity, cause)
