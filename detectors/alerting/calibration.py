"""The rule for the gap between a model's confidence and how often it is borne out."""

from typing import Self

import msgspec
import numpy as np
from msgspec.structs import replace

from detectors.alerting.band import ALL_DAY, Band, Margins
from detectors.alerting.cause import Cause, number, percent
from detectors.alerting.cusum import Evidence, FiringShare, ShareCusum, threshold_for
from detectors.alerting.excess import Rise
from detectors.alerting.expectation import ExpectationRule, Observed
from detectors.alerting.loss import Occasion
from detectors.alerting.timeline import Timeline
from detectors.alerting.trend import TrendEvidence, TrendRule
from detectors.column import Array

_MARGINS = Margins(points=0.02, deviations=0.0, days=4.0)
_HOURLY_CAP = 1000.0
LEAST_VARIANCE = 0.02
_TREND_MARGIN = 0.12  # in standard deviations of one row: 6 points at a score of 0.5, and 3.6 at 0.1
Scores = tuple[Array, Array, Array]
"""Distinct confidences, their counts and their hits."""


class CalibrationEvidence(Evidence):
    """What a `CalibrationRule` remembers between cohorts. The inherited fields are the band's."""

    trend: TrendEvidence = msgspec.field(default_factory=TrendEvidence)


class CalibrationRule(ExpectationRule, frozen=True):
    """Watches the hits in each fifth of the reference's confidences, against what those promise."""

    usual: Array = msgspec.field(name="usual_confidence")
    cuts: Array
    trend: TrendRule | None = None
    """Missing from a rule that an earlier release stored, until it is `completed`."""

    @classmethod
    def fit(cls, confidences: Array, hits: Array, timeline: Timeline, timezone: str = "UTC") -> Self:
        cuts = np.unique(timeline.quantiles(confidences, np.arange(1, 5) / 5))
        hourly = _hourly(cuts, confidences, hits, timeline)
        usual = hourly.usual()
        k, n = hourly.shares(usual)
        shares = k.shape[1]
        band = Band.fit(k, n, timeline, _MARGINS)
        watch = ShareCusum(band, shares, threshold_for(shares), _HOURLY_CAP, timezone)
        return cls(usual, watch, cuts).completed(confidences, hits, timeline)

    def completed(self, confidences: Array, hits: Array, timeline: Timeline) -> Self:
        """With a rule for the trend, fitted on the reference's rows."""
        if not len(confidences):
            return self
        k, n = _hourly(self.cuts, confidences, hits, timeline).shares(self.usual)
        rate = self.watch.band.centre[ALL_DAY].astype(float)
        variance = np.maximum(rate * (1 - rate), 0.005)
        # A fifth that the reference left empty has no norm, and so no trend.
        margin = np.where(n.sum(0) > 0, _TREND_MARGIN * np.sqrt(variance), 2)
        trend = TrendRule.fit(k, n, variance, margin, timeline)
        # A gap of the reference's that closes is good news, so the margin starts at the promise.
        promised = np.concatenate([self.usual, 1 - self.usual])
        trend = replace(trend, margin=np.maximum(trend.margin, promised - trend.normal + margin))
        return replace(self, trend=trend)

    def stricter(self, factor: float) -> Self:
        """For one of many segments. The band is made stricter by `one_of_many`."""
        return replace(self, trend=self.trend and self.trend.stricter(factor))

    def start(self) -> CalibrationEvidence:
        return CalibrationEvidence.empty(self.watch.shares)

    def update(self, evidence: CalibrationEvidence, scores: Scores, when: Occasion) -> tuple[Cause, ...]:
        """Take one mature cohort, and return the cause that pages, if there is one."""

        def describe(firing: FiringShare) -> Cause:
            which, now, too_few = self._reading(firing.position, firing.share)
            summary = f"score: {which} come true {now} of the time, {firing.normally(complement=too_few)}"
            return Cause("score", summary, firing.since, False, firing.strength)

        observed, counts, seen = self._count(scores, when.coverage)
        counts = (counts * self.discount(observed, LEAST_VARIANCE) * when.weight).astype(np.float32)
        return self.watch.update(evidence, counts, when.start, when.end, when.sensitivity, describe, seen)

    def update_trend(
        self, evidence: CalibrationEvidence, scores: Scores, when: Occasion
    ) -> tuple[Cause, ...]:
        """Take one mature cohort, and return the cause that warns, if there is one."""
        if (trend := self.trend) is None:
            return ()

        def describe(position: int, rise: Rise) -> Cause:
            which, now, _ = self._reading(position, rise.mean)
            _, normal, _ = self._reading(position, trend.normal[position])
            sentence = f"{which} have come true {now} of the time for days, against {normal} in the reference"
            return Cause("score", f"score: {sentence}", rise.since, False, 0.0)

        _, counts, seen = self._count(scores, when.coverage)
        return trend.update(evidence.trend, counts, seen, when.start, when.end, when.sensitivity, describe)

    def _count(self, scores: Scores, coverage: float) -> tuple[Observed, Array, Array]:
        """The sums for each fifth, then the shares' counts with and without the labels still to come."""
        confidences, counts, hits = scores
        bins = np.searchsorted(self.cuts, confidences)
        parts = counts, hits, counts * confidences
        observed = Observed(*(np.bincount(bins, part, len(self.usual)) for part in parts))
        seen = observed.shares(self.usual)
        if coverage >= 1:
            return observed, seen, seen
        # Either class may be labelled first, so each side takes the labels to come to be against it.
        against = np.array([observed.rows - observed.expected, observed.expected])
        against /= np.maximum(against.sum(1, keepdims=True), 1e-9)
        with_awaited = seen.copy()
        with_awaited[1] += counts.sum() * (1 / coverage - 1) * against.ravel()
        return observed, with_awaited, seen

    def _reading(self, position: int, share: float) -> tuple[str, str, bool]:
        """Which scores a share is about, their rate of hits, and whether the share counts their misses."""
        too_few, fifth = divmod(position, len(self.usual))
        which = f"scores near {number(round(self.usual[fifth], 3))}"
        return which, percent(1 - share if too_few else share), bool(too_few)


def _hourly(cuts: Array, confidences: Array, hits: Array, timeline: Timeline) -> Observed:
    bins = np.searchsorted(cuts, confidences)
    return Observed(*(timeline.sum(part, bins, len(cuts) + 1) for part in (None, hits, confidences)))
