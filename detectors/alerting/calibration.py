"""The rule for the gap between a model's confidence and how often it is borne out."""

from typing import Self

import msgspec
import numpy as np

from detectors.alerting.band import Band, Margins
from detectors.alerting.cause import Cause, Sensitivity, number, percent
from detectors.alerting.cusum import Evidence, FiringShare, ShareCusum, threshold_for
from detectors.alerting.timeline import Timeline
from detectors.column import Array

_MARGINS = Margins(points=0.02, deviations=0.0, days=4.0)
_HOURLY_CAP = 1000.0


class CalibrationEvidence(Evidence):
    """What a `CalibrationRule` remembers between cohorts."""


class CalibrationRule(msgspec.Struct, frozen=True):
    """Fires when hits, in a fifth of the confidences, stay above or below what the confidences promise.

    Hits are adjusted to the reference's mean confidence in their bin. So scores that move and stay
    true do not fire, and neither does a gap that the reference already had.
    """

    cuts: Array
    usual_confidence: Array
    watch: ShareCusum

    @classmethod
    def fit(
        cls,
        confidences: Array,
        hits: Array,
        times: Array | None,
        weights: Array | None,
        timezone: str = "UTC",
    ) -> Self:
        timeline = Timeline(len(confidences), times, weights, timezone)
        cuts = np.unique(timeline.quantiles(confidences, np.arange(1, 5) / 5))
        bins = np.searchsorted(cuts, confidences)
        n, promised, got = (timeline.sum(part, bins, len(cuts) + 1) for part in (None, confidences, hits))
        usual = promised.sum(0) / np.maximum(n.sum(0), 1e-9)
        k = got - promised + n * usual
        band = Band.fit(np.hstack([k, n - k]), np.hstack([n, n]), timeline, _MARGINS)
        shares = 2 * len(usual)
        return cls(cuts, usual, ShareCusum(band, shares, threshold_for(shares), _HOURLY_CAP, timezone))

    def start(self) -> CalibrationEvidence:
        return CalibrationEvidence.empty(self.watch.shares)

    def update(
        self,
        evidence: CalibrationEvidence,
        confidences: Array,
        counts: Array,
        hits: Array,
        expected: float,
        start: int,
        end: int,
        sensitivity: Sensitivity,
    ) -> tuple[Cause, ...]:
        """Take one mature cohort, as distinct confidences with counts and hits, of `expected` labels."""
        bins, usual = np.searchsorted(self.cuts, confidences), self.usual_confidence
        parts = counts, counts * confidences, hits
        n, promised, got = (np.bincount(bins, part, len(usual)) for part in parts)
        k = got - promised + n * usual
        # Either class may be labelled first, so each side takes the labels to come to be against it.
        against = np.array([n - promised, promised])
        awaited = max(expected - n.sum(), 0) * against / np.maximum(against.sum(1, keepdims=True), 1e-9)
        # Confidences that have moved towards one half make hits noisier than the band allows for.
        mean = promised / np.maximum(n, 1e-9)
        trust = np.minimum(1, (usual * (1 - usual) + 0.02) / (np.abs(mean * (1 - mean)) + 0.02))
        shares = (np.array([[k, n - k], n + awaited]) * trust).reshape(2, -1).astype(np.float32)
        seen = np.concatenate([k, n - k, n, n]).reshape(2, -1)
        return self.watch.update(evidence, shares, start, end, sensitivity, self._describe, seen)

    def _describe(self, reading: FiringShare) -> Cause:
        too_few, index = divmod(reading.position, len(self.usual_confidence))
        now, normal = (1 - reading.share, 1 - reading.normal) if too_few else (reading.share, reading.normal)
        near = number(round(self.usual_confidence[index], 3))
        summary = (
            f"score: scores near {near} come true {percent(now)} of the time, normally {percent(normal)}"
        )
        return Cause("score", summary, reading.since, False, reading.strength)
