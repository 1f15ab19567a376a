"""The rule for a part of a model that fails: one label's recall or precision, or an interval's coverage.

A mean over a thousand labels hardly moves when one of them is never predicted again, so each part has a
share of misses of its own. A share that stays above its band shows a large fall within hours. Where the
model promises a rate, as an interval does, a trend also shows a small fall that lasts for days.
"""

from functools import cached_property
from typing import Self

import msgspec
import numpy as np
from msgspec.structs import replace

from detectors.alerting.band import ALL_DAY, Band, Margins, raised
from detectors.alerting.cause import Cause, Sensitivity, percent
from detectors.alerting.cusum import Evidence, FiringShare, ShareCusum, threshold_for
from detectors.alerting.excess import Rise
from detectors.alerting.loss import Occasion
from detectors.alerting.timeline import Timeline
from detectors.alerting.trend import TrendEvidence, TrendRule
from detectors.column import Array
from detectors.performance.trials import Part, Trials

_MOST_PARTS = 2_000
_MOST_CELLS = 2_000_000  # hours times parts, while fitting
_LEAST_TRIALS = 30
_MOST_CAUSES = 10
_HOURLY_CAP = 1000.0
_PROMISE_MARGINS = Margins(points=0.02, deviations=0.1, days=4.0)
# A label's precision follows how common the label is, which may change for good reasons.
_LABEL_MARGINS = Margins(points=0.02, deviations=0.35, days=4.0)
# However the reference's days differ, the band stops this far along the way from normal to all misses.
_FURTHEST_EDGE = 0.85
_TREND_MARGIN = 0.12  # in standard deviations of one row: 4.8 points for an interval of 80%
_ONE_OF_MANY = 2.0


class PartEvidence(Evidence):
    """What a `PartRule` remembers between cohorts. The inherited fields are the band's."""

    trend: TrendEvidence = msgspec.field(default_factory=TrendEvidence)


class PartRule(msgspec.Struct, frozen=True, dict=True):
    parts: list[Part]
    """The most tried first. Where there is a promise, the first is the whole model."""
    normal: Array
    """Each part's share of misses in the reference."""
    watch: ShareCusum
    left_out: int
    """How many of the reference's columns had too few trials, or were past the limit."""
    allowed: Array | None = None
    """The share of misses that the reference's predictions promised."""
    trend: TrendRule | None = None

    @classmethod
    def fit(cls, trials: Trials, timeline: Timeline, timezone: str = "UTC") -> Self:
        """`trials` are single ones, and `timeline` has a row for each."""
        sizes = np.bincount(trials.part, minlength=len(trials.parts))
        tried = sorted(np.flatnonzero(sizes).tolist(), key=lambda at: (-sizes[at], trials.parts[at]))
        most = min(_MOST_PARTS, _MOST_CELLS // len(timeline.hours))
        chosen = [at for at in tried if sizes[at] >= _LEAST_TRIALS][:most]
        parts = [trials.parts[at] for at in chosen]
        left_out = len({trials.parts[at][0] for at in tried} - {column for column, _ in parts})
        places = np.full(len(sizes), len(chosen))
        places[chosen] = np.arange(len(chosen))

        def hourly(values: Array) -> Array:
            return timeline.sum(values, places[trials.part], len(chosen) + 1)[:, :-1]

        n, k = hourly(trials.counts), hourly(trials.misses)
        totals = np.maximum(n.sum(0), 1e-300)
        normal, allowed, trend = k.sum(0) / totals, None, None
        if trials.allowed is None:
            band = _narrowed(Band.fit(k, n, timeline, _LABEL_MARGINS), _LABEL_MARGINS)
        else:
            expected = hourly(trials.allowed)
            allowed = expected.sum(0) / totals
            k = k - expected + n * allowed
            band = _past_promise(Band.fit(k, n, timeline, _PROMISE_MARGINS), allowed)
            trend = _fit_trend(k, n, normal, allowed, timeline)
        watch = ShareCusum(band, 1, threshold_for(len(parts)), _HOURLY_CAP, timezone)
        return cls(parts, normal, watch, left_out, allowed, trend)

    def start(self) -> PartEvidence:
        return PartEvidence.empty(len(self.parts))

    def update(self, evidence: PartEvidence, trials: Trials, when: Occasion) -> tuple[Cause, ...]:
        """Take one mature cohort, and return the causes that now page."""

        def describe(firing: FiringShare) -> Cause:
            return self._cause(firing.position, False, firing.share, firing.since, firing.strength)

        counts, seen = self._count(trials, when)
        counts = (counts * when.weight).astype(np.float32)
        self.watch.update(evidence, counts, when.start, when.end, when.sensitivity, describe, seen)
        return self._causes(evidence)

    def update_trend(self, evidence: PartEvidence, trials: Trials, when: Occasion) -> tuple[Cause, ...]:
        """Likewise, for a cohort that has waited for its last labels."""

        def describe(position: int, rise: Rise) -> Cause:
            return self._cause(position, True, rise.mean, rise.since, 0.0)

        if self.trend:
            counts, seen = self._count(trials, when)
            self.trend.update(evidence.trend, counts, seen, when.start, when.end, when.sensitivity, describe)
        return self._causes(evidence)

    def ratios(self, evidence: PartEvidence, sensitivity: Sensitivity) -> dict[str, float]:
        """How near a page is, for the few columns that are nearest and for the whole model's promise."""
        ratios = self.watch.ratios(evidence, sensitivity) if self.parts else []
        for position, rise in evidence.trend.rises.items():
            ratios[position] = max(ratios[position], 1.0 if rise.cause else rise.evidence)
        nearest = sorted(range(len(ratios)), key=ratios.__getitem__)[-_MOST_CAUSES:]
        whole = {self.parts[0][0]: ratios[0]} if self.parts and self.allowed is not None else {}
        return whole | {self.parts[at][0]: ratios[at] for at in nearest if ratios[at] > 0}

    def blind_spots(self, sensitivity: Sensitivity) -> dict[str, str]:
        if self.allowed is None:
            able = self.watch.can_fire(sensitivity).tolist()
            watched = {column for (column, _), can in zip(self.parts, able, strict=True) if can}
            known = len({column for column, _ in self.parts}) + self.left_out
            why = "are too rare in the reference, or too seldom right, to be watched one by one"
            blind = known - len(watched)
            return {"labels": f"{blind:,} of {known:,} labels {why}"} if blind else {}
        if not self.parts or not self.trend:
            return {"coverage": f"the reference has fewer than {_LEAST_TRIALS} intervals with a label"}
        spots = {}
        if self.normal[0] - self.allowed[0] > self.trend.margin[0]:
            spots["coverage"] = (
                f"the reference's intervals promise {percent(1 - self.allowed[0])} but cover only "
                f"{percent(1 - self.normal[0])}, so only a further fall alerts"
            )
        if self.left_out:
            spots["horizon"] = f"{self.left_out:,} horizons are too rare in the reference to be watched alone"
        return spots

    @cached_property
    def _places(self) -> dict[Part, int]:
        return {part: place for place, part in enumerate(self.parts)}

    def _count(self, trials: Trials, when: Occasion) -> tuple[Array, Array]:
        """The misses and trials of each part, with and without the labels to come, which count as hits."""
        size = len(self.parts)
        places = np.array([self._places.get(part, size) for part in trials.parts], np.intp)[trials.part]

        def totals(values: Array) -> Array:
            return np.bincount(places, values, size + 1)[:-1].astype(float)

        k, n = totals(trials.misses), totals(trials.counts)
        if self.allowed is not None and trials.allowed is not None:
            # A forecast that now promises less may miss more.
            k += n * self.allowed - totals(trials.allowed)
        return np.array([k, n / when.coverage]), np.array([k, n])

    def _cause(self, position: int, lasting: bool, share: float, since: int, strength: float) -> Cause:
        column, measure = self.parts[position]
        now, normal = percent(1 - share), percent(1 - self.normal[position])
        if self.allowed is None:
            summary = f"{column}: {measure} is {now}, against {normal} in the reference"
        else:
            held = f"have held {now} of the labels for days" if lasting else f"hold {now} of the labels"
            promise = f"promise {percent(1 - self.allowed[position])}, and held {normal} in the reference"
            summary = f"{column}: the intervals {held}; they {promise}"
        return Cause(column, summary, since, False, strength)

    def _causes(self, evidence: PartEvidence) -> tuple[Cause, ...]:
        causes: dict[str, Cause] = {}
        for cause in (*evidence.causes.values(), *evidence.trend.causes):
            causes.setdefault(cause.column, cause)
        # When the whole promise is broken, naming each horizon would add nothing.
        if self.allowed is not None and causes and (whole := causes.get(self.parts[0][0])):
            return (whole,)
        return tuple(causes.values())[:_MOST_CAUSES]


def _narrowed(band: Band, margins: Margins) -> Band:
    """So that a label which stops working is seen, even where a small reference leaves a wide band."""
    centre = band.centre[ALL_DAY]
    furthest = np.maximum(centre + _FURTHEST_EDGE * (1 - centre), raised(band.centre, margins.deviations))
    return replace(band, edge=np.minimum(band.edge, furthest).astype(np.float32))


def _past_promise(band: Band, allowed: Array) -> Band:
    """Intervals that covered more than they promised may come down to the promise."""
    least = raised(allowed, _PROMISE_MARGINS.deviations) + _PROMISE_MARGINS.points
    centre, edge = np.maximum(band.centre, allowed), np.clip(least, band.edge, 1)
    return replace(band, centre=centre.astype(np.float32), edge=edge.astype(np.float32))


def _fit_trend(k: Array, n: Array, normal: Array, allowed: Array, timeline: Timeline) -> TrendRule:
    rate = np.maximum(normal, allowed)
    variance = np.maximum(rate * (1 - rate), 0.005)
    trend = TrendRule.fit(k, n, variance, _TREND_MARGIN * np.sqrt(variance), timeline)
    margin = trend.margin * np.where(np.arange(len(rate)) == 0, 1, _ONE_OF_MANY)
    return replace(trend, margin=rate - normal + margin)
