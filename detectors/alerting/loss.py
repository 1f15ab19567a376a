"""The rule for a model's loss on each event: an error flag, an absolute error, a negated score."""

from typing import Self

import msgspec
import numpy as np

from detectors.alerting.band import Band, Margins
from detectors.alerting.cause import Cause, Sensitivity, number, percent
from detectors.alerting.cusum import Evidence, FiringShare, ShareCusum, threshold_for
from detectors.alerting.timeline import Timeline
from detectors.column import Array

_MARGINS = Margins(points=0.01, deviations=0.0, days=2.0)
_HOURLY_CAP = 1000.0


class LossEvidence(Evidence):
    """What a `LossRule` remembers between cohorts."""


class LossRule(msgspec.Struct, frozen=True):
    """Fires when the share of errors, or of losses above a reference decile, stays above its band."""

    name: str
    binary: bool
    cuts: Array
    watch: ShareCusum

    @classmethod
    def fit(
        cls,
        losses: Array,
        times: Array | None,
        weights: Array | None,
        binary: bool,
        name: str,
        timezone: str = "UTC",
    ) -> Self:
        timeline = Timeline(len(losses), times, weights, timezone)
        deciles = np.arange(1, 10) / 10
        cuts = np.array([0.5]) if binary else np.unique(timeline.quantiles(losses.astype(float), deciles))
        k = np.hstack([timeline.sum(losses > cut) for cut in cuts])
        band = Band.fit(k, np.broadcast_to(timeline.sum(), k.shape), timeline, _MARGINS)
        return cls(
            name, binary, cuts, ShareCusum(band, len(cuts), threshold_for(len(cuts)), _HOURLY_CAP, timezone)
        )

    def start(self) -> LossEvidence:
        return LossEvidence.empty(self.watch.shares)

    def update(
        self,
        evidence: LossEvidence,
        losses: Array,
        counts: Array,
        expected: float,
        start: int,
        end: int,
        sensitivity: Sensitivity,
    ) -> tuple[Cause, ...]:
        """Take one mature cohort, as distinct losses with counts, out of `expected` labels in the end."""
        seen = np.full((2, len(self.cuts)), counts.sum(), np.float32)
        seen[0] = (losses > self.cuts[:, None]) @ counts
        # Bad news may travel first, so the labels still to come are taken to be good.
        shares = seen.copy()
        shares[1] = max(expected, seen[1, 0])
        return self.watch.update(evidence, shares, start, end, sensitivity, self._describe, seen)

    def _describe(self, reading: FiringShare) -> Cause:
        now = percent(reading.share)
        what = now if self.binary else f"above {number(self.cuts[reading.position])} for {now} of predictions"
        summary = f"loss: {self.name} is {what}, normally {percent(reading.normal)}"
        return Cause("loss", summary, reading.since, False, reading.strength)
