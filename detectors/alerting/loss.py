"""Whether a model is worse, judged by its loss on each row: an error flag, an absolute error, a low score.

Three tests share the work. A share of bad rows that stays above its band shows a modest rise quickly,
where the reference is calm and traffic is heavy. `GrossRule` shows a large rise on any traffic. Both
page. `TrendRule` shows a small rise that lasts for days, and only warns.
"""

from typing import NamedTuple, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from detectors.alerting.band import Band, Margins, raised
from detectors.alerting.cause import Cause, Sensitivity, number
from detectors.alerting.cusum import Evidence, FiringShare, ShareCusum, threshold_for
from detectors.alerting.excess import Rise
from detectors.alerting.gross import GrossEvidence, GrossRule
from detectors.alerting.losses import Losses, LossWording
from detectors.alerting.timeline import Timeline
from detectors.alerting.trend import TrendEvidence, TrendRule
from detectors.column import Array

_ERROR_MARGINS = Margins(points=0.01, deviations=0.055, days=2.0)
# Nine shares have nine chances to stray, and a graded loss follows the mix of traffic more closely.
_GRADED_MARGINS = Margins(points=0.01, deviations=0.125, days=2.0)
# The margins above leave small rises to the trend, so that the band can do with less evidence.
_EVIDENCE_FACTOR = 0.8
_HOURLY_CAP = 1000.0
_TREND_MARGIN = 0.15


class LossEvidence(Evidence):
    """What a `LossRule` remembers between cohorts. The inherited fields are the band's."""

    gross: GrossEvidence = msgspec.field(default_factory=GrossEvidence)
    trend: TrendEvidence = msgspec.field(default_factory=TrendEvidence)


class Occasion(NamedTuple):
    """The cohort that is being judged, apart from its losses."""

    start: int
    end: int
    sensitivity: Sensitivity = "normal"
    coverage: float = 1.0
    """The share of its labels that have come. Bad news may travel first, so the rest count as good."""
    weight: float = 1.0
    """How much it counts towards a page."""


class MeanLoss(msgspec.Struct, frozen=True):
    """The trend of the mean loss. Extreme losses are clipped, so that a few rows cannot decide it."""

    best: float
    worst: float
    unclipped: float
    """The reference's plain mean, which is the one that users know."""
    rule: TrendRule

    @classmethod
    def fit(cls, losses: Array, timeline: Timeline) -> Self:
        low, median, high = timeline.quantiles(losses, np.array([0.01, 0.5, 0.99])).tolist()
        best = max(2 * low - median, losses.min()) if low < median else losses.min()
        # A reference without a single error says nothing of how large one is.
        worst = 2 * high - median if high > median else losses.max() if np.ptp(losses) else np.inf
        clipped = np.clip(losses, best, worst)
        mean = np.average(clipped, weights=timeline.weights)
        variance = np.average((clipped - mean) ** 2, weights=timeline.weights)
        # For errors this is the mean loss. The other two serve scores that have no natural zero, and
        # losses that are mostly at their worst, as with rare clicks.
        scale = min(mean - best, np.sqrt(variance), clipped.max() - mean)
        margin = max(_TREND_MARGIN * scale, 3 / len(losses) * (np.ptp(clipped) or abs(mean) or 1))
        totals, rows = timeline.sum(clipped), timeline.sum()
        rule = TrendRule.fit(totals, rows, np.array([variance]), np.array([margin]), timeline)
        return cls(float(best), float(worst), float(np.average(losses, weights=timeline.weights)), rule)


class LossRule(msgspec.Struct, frozen=True):
    cuts: Array
    """The band is for the shares of losses above these: the reference's deciles."""
    watch: ShareCusum
    gross: GrossRule | None = None
    mean: MeanLoss | None = None
    """Both are missing from a rule that an earlier release stored, until it is `completed`."""

    @classmethod
    def fit(cls, reference: Losses, timeline: Timeline, timezone: str = "UTC", threshold: float = 0) -> Self:
        """`reference` has an entry for each row of `timeline`. A binary model gives its `threshold`."""
        losses = reference.values
        cuts = np.unique(timeline.quantiles(losses, np.arange(1, 10) / 10))
        if len(losses) and cuts[-1] == losses.max() > losses.min():
            # Nothing is above the worst loss, such as an error or a list without a click.
            cuts = cuts[:-1] if len(cuts) > 1 else np.nextafter(cuts, -np.inf)
        k = np.hstack([timeline.sum(losses > cut) for cut in cuts])
        margins, factor = _GRADED_MARGINS if len(cuts) > 1 else _ERROR_MARGINS, _EVIDENCE_FACTOR
        if timeline.short:  # Its band is widened already, for cycles that the reference cannot show.
            margins, factor = margins._replace(deviations=0.0), 1.0
        band = _adapted(Band.fit(k, np.broadcast_to(timeline.sum(), k.shape), timeline, margins), margins)
        watch = ShareCusum(band, len(cuts), factor * threshold_for(len(cuts)), _HOURLY_CAP, timezone)
        if not len(losses):
            return cls(cuts, watch)
        return cls(cuts, watch, GrossRule.fit(reference, timeline, threshold), MeanLoss.fit(losses, timeline))

    def completed(self, refitted: "LossRule") -> Self:
        """With the tests that it lacks. Its band stays, so that stored evidence keeps its meaning."""
        return replace(self, gross=refitted.gross, mean=refitted.mean)

    def stricter(self, factor: float) -> Self:
        """For one of many segments. The band is made stricter by `one_of_many`."""
        mean = self.mean and replace(self.mean, rule=self.mean.rule.stricter(factor))
        return replace(self, gross=self.gross and self.gross.stricter(factor), mean=mean)

    def start(self) -> LossEvidence:
        return LossEvidence.empty(self.watch.shares)

    def update(
        self, evidence: LossEvidence, losses: Losses, when: Occasion, wording: LossWording
    ) -> tuple[Cause, ...]:
        """Take one mature cohort, and return the cause that pages, if there is one."""

        def describe(firing: FiringShare) -> Cause:
            sentence = f"{wording.share_above(self.cuts[firing.position], firing.share)}, {firing.normally()}"
            return Cause(
                wording.column, f"{wording.column}: {sentence}", firing.since, False, firing.strength
            )

        seen = np.full((2, len(self.cuts)), losses.counts.sum(), np.float32)
        seen[0] = (losses.values > self.cuts[:, None]) @ losses.counts
        counts = seen * np.array([[when.weight], [when.weight / when.coverage]], np.float32)
        period = when.start, when.end, when.sensitivity
        causes = self.watch.update(evidence, counts, *period, describe, seen)
        if self.gross:
            if not evidence.gross.causes:
                evidence.gross.decayed = bool(evidence.trend.causes)
            causes += self.gross.update(evidence.gross, losses, when.coverage, *period, wording, when.weight)
        return causes[:1]

    def update_trend(
        self, evidence: LossEvidence, losses: Losses, when: Occasion, wording: LossWording
    ) -> tuple[Cause, ...]:
        """Take one mature cohort, and return the cause that warns, if there is one."""
        if (mean := self.mean) is None:
            return ()

        def describe(_position: int, rise: Rise) -> Cause:
            now, normal = wording.mean(rise.mean), wording.mean(mean.unclipped)
            sentence = f"{wording.name} has averaged {now} for days, against {normal} in the reference"
            if wording.best is None and mean.best >= 0 < mean.unclipped:
                sentence += f" ({number(round(rise.mean / mean.unclipped, 2))} times)"
            return Cause(wording.column, f"{wording.column}: {sentence}", rise.since, False, 0.0)

        rows = float(losses.counts.sum())
        expected = rows / when.coverage
        total = losses.values.clip(mean.best, mean.worst) @ losses.counts + (expected - rows) * mean.best
        counts, seen = np.array([[[total], [expected]], [[losses.values @ losses.counts], [rows]]])
        return mean.rule.update(
            evidence.trend, counts, seen, when.start, when.end, when.sensitivity, describe
        )

    def ratio(self, evidence: LossEvidence, sensitivity: Sensitivity) -> float:
        """How near a page is: 0 when calm, and 1 while one fires."""
        return max(*self.watch.ratios(evidence, sensitivity), evidence.gross.ratio)

    def can_page(self, wording: LossWording, sensitivity: Sensitivity) -> bool:
        if wording.binary and self.mean and self.mean.best == 1:  # The reference is wrong on every row.
            return False
        return bool((self.gross and self.gross.can_fire) or self.watch.can_fire(sensitivity).any())

    def can_warn(self, wording: LossWording, sensitivity: Sensitivity) -> bool:
        if self.mean is None:
            return False
        worst = min(self.mean.worst, 1 if wording.binary else np.inf)
        return bool(self.mean.rule.limit(sensitivity).item() < worst)


def _adapted(band: Band, margins: Margins) -> Band:
    """Adapt a band to its own width, which says how much the reference's days differ.

    The constants were tuned on simulated cycles for narrow bands, and on real streams for wide ones.
    """
    width = 2 * (np.arcsin(np.sqrt(band.edge)) - np.arcsin(np.sqrt(band.centre))) - margins.deviations
    # A band that is wide already needs no fixed margin on top.
    margin = margins.deviations * np.clip(2 - 4 * width, 0, 1)
    edge = np.where(band.edge >= 1, 1, raised(band.centre, width + margin))
    # Where days differ much, bad hours come in runs, so that each one counts for less.
    overdispersion = np.maximum(band.hourly_overdispersion, 0.09 * width**2 + 0.7 * width**4)
    return Band(band.centre, edge, overdispersion)
