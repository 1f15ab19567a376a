"""The rule for a lasting gap between what was estimated and what the labels then showed."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from detectors.alerting.band import Band, Margins
from detectors.alerting.cause import Cause, Sensitivity
from detectors.alerting.cusum import Evidence, FiringShare, ShareCusum, threshold_for
from detectors.alerting.expectation import ExpectationRule, Observed
from detectors.alerting.timeline import Timeline
from detectors.column import Array

_HOURLY_CAP = 250.0
_LEAST_VARIANCE = 0.005
# This rule may raise a twentieth as many false alerts as the others, so it needs more evidence.
_STRICTNESS = 20


class ObservedAndExpected(NamedTuple):
    """Labelled rows and, for each event that is watched, how often it happened and was expected to."""

    rows: float
    happened: Array
    expected: Array
    doubt: Array
    """How far off `expected` may be through the estimator's own error."""


class ConceptRule(ExpectationRule, frozen=True):
    """Fires when an event stays more or less frequent than expected. Expectations follow the inputs."""

    @classmethod
    def fit(cls, happened: Array, expected: Array, timeline: Timeline, margins: Margins, zone: str) -> Self:
        """Both arrays have a row for each event, and a column for each of the reference's rows."""
        sums = (np.hstack([timeline.sum(row) for row in part]) for part in (happened, expected))
        hourly = Observed(np.repeat(timeline.sum(), len(happened), 1), *sums)
        usual = hourly.usual()
        k, n = hourly.shares(usual)
        band, shares = Band.fit(k, n, timeline, margins), k.shape[1]
        return cls(usual, ShareCusum(band, shares, threshold_for(_STRICTNESS * shares), _HOURLY_CAP, zone))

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
        rows, happened, expected, doubt = comparison
        observed = Observed(np.full(len(happened), rows), happened, expected)
        counts = observed.shares(self.usual)
        counts[0] -= np.resize(doubt, counts.shape[1])
        # Either kind of label may come first, so each side takes those still to come to be against it.
        counts[1] /= min(coverage, 1)
        counts *= self.discount(observed, _LEAST_VARIANCE)

        def cause(firing: FiringShare) -> Cause:
            sentence = describe(firing.position % len(happened), firing.since)
            return Cause("label", f"label: {sentence}", firing.since, False, firing.strength)

        return self.watch.update(evidence, counts.astype(np.float32), *period, sensitivity, cause)
