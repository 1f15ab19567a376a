"""A gross rise in loss, which pages within hours however wild the reference and however thin the traffic.

The rule counts the bad predictions beyond a limit that is far above normal, and fires at a handful.
An hour counts for at most ten rows, so that one odd hour of heavy traffic is not enough.

Real traffic has bad days. The rule therefore also watches kinds of error that those leave alone. A storm
makes flights late against the model's word, but causes no false positives. A holiday makes a forecast of
traffic too high all day, but does not make its errors jump about from one row to the next.
"""

import math
from typing import ClassVar, NamedTuple, Self

import msgspec
import numpy as np

from detectors.alerting.band import ALL_DAY, Band, Margins, raised
from detectors.alerting.cause import Cause, Sensitivity, percent
from detectors.alerting.cusum import SENSITIVITY
from detectors.alerting.excess import Excess, Rise
from detectors.alerting.losses import Losses, LossWording
from detectors.alerting.timeline import HOUR, Timeline
from detectors.column import Array

_ROWS_AN_HOUR = 10
_MARGINS = Margins(points=0.0, deviations=0.0, days=3.5)
_FURTHEST_LIMIT = 0.78  # as a part of the way from normal to 100%
_LARGE_LEVELS = np.array([0.95, 0.99])
_LEAST_PAIRS = 100
# While a share fires, its limit is this part of the way up from normal, and its evidence moves this much
# faster. A model that had already decayed stays near its limit, and would page again and again.
_WHILE_FIRING, _WHILE_FIRING_DECAYED = (0.5, 3.0), (0.2, 1.0)


class Allowance(NamedTuple):
    """How far above normal a limit lies, in standard deviations of one row: 0.9 takes 10% to 49%.

    Between `least` and `most`, it grows with the differences between the reference's days.
    """

    least: float
    most: float
    rows: float
    """How many bad rows beyond the limit make the rule fire."""


class LargeLosses(msgspec.Struct, frozen=True, tag="large"):
    allowance: ClassVar = Allowance(0.9, 1.7, 5)
    cut: float

    def count(self, losses: Losses) -> tuple[Array, Array] | None:
        return losses.counts * (losses.values > self.cut), losses.counts

    def phrase(self, share: float, wording: LossWording) -> str:
        return wording.share_above(self.cut, share)


class FalsePositives(msgspec.Struct, frozen=True, tag="false_positives"):
    allowance: ClassVar = Allowance(0.9, 1.2, 5)
    threshold: float

    def count(self, losses: Losses) -> tuple[Array, Array] | None:
        if losses.scores is None:
            return None
        confidences, counts, hits = losses.scores
        return (counts - hits) * (confidences >= self.threshold), counts

    def phrase(self, share: float, wording: LossWording) -> str:
        return f"{percent(share)} of predictions are false positives"


class ConfidentErrors(msgspec.Struct, frozen=True, tag="confident"):
    """Errors among the predictions that are as sure as the surer half of the reference's."""

    allowance: ClassVar = Allowance(1.0, 1.0, 5)
    threshold: float
    least: float

    @classmethod
    def fit(cls, confidences: Array, threshold: float, timeline: Timeline) -> Self:
        return cls(threshold, timeline.quantiles(_sureness(confidences, threshold), np.array([0.5])).item())

    def count(self, losses: Losses) -> tuple[Array, Array] | None:
        if losses.scores is None:
            return None
        confidences, counts, hits = losses.scores
        sure = _sureness(confidences, self.threshold) >= self.least
        return np.where(confidences >= self.threshold, counts - hits, hits) * sure, counts * sure

    def phrase(self, share: float, wording: LossWording) -> str:
        return f"{percent(share)} of the model's confident predictions are wrong"


class ErraticErrors(msgspec.Struct, frozen=True, tag="erratic"):
    """Errors far from that of the row before, as when labels are joined to the wrong predictions.

    They are measured in ranks among the reference's labels, so large values do not dominate.
    """

    allowance: ClassVar = Allowance(0.68, 0.68, 7)
    percentiles: Array
    cut: float

    @classmethod
    def fit(cls, pairs: Array) -> Self:
        percentiles = np.quantile(pairs[1], np.linspace(0, 1, 201))
        errors = _rank_errors(pairs, percentiles)
        # A cohort's sample may part rows that are neighbours in the reference, so strangers set a floor.
        strangers = np.abs(errors - np.random.default_rng(0).permutation(errors))
        cut = max(np.quantile(np.abs(np.diff(errors)), 0.9), np.quantile(strangers, 0.85), 0.02)
        return cls(percentiles, float(cut))

    def count(self, losses: Losses) -> tuple[Array, Array] | None:
        """The first pair serves only as the one before the second."""
        if losses.pairs is None or not losses.pairs.size:
            return None
        errors = _rank_errors(losses.pairs, self.percentiles)
        return np.abs(errors[1:] - errors[:-1]) > self.cut, np.ones(len(errors) - 1)

    def phrase(self, share: float, wording: LossWording) -> str:
        return f"labels do not follow the predictions: the error jumps at {percent(share)} of rows"


ErrorKind = LargeLosses | FalsePositives | ConfidentErrors | ErraticErrors


class WatchedShare(msgspec.Struct, frozen=True):
    kind: ErrorKind
    normal: float
    limit: float
    needed: float

    @classmethod
    def fit(cls, kind: ErrorKind, bad: Array, rows: Array, timeline: Timeline) -> Self:
        """From each row of the reference: whether it is such an error, and whether it could be."""
        band = Band.fit(timeline.sum(bad), timeline.sum(rows), timeline, _MARGINS)
        normal = band.centre[ALL_DAY].astype(float)
        least, most, needed = kind.allowance
        limit = np.clip(band.edge[ALL_DAY], raised(normal, least), raised(normal, most))
        return cls(kind, normal.item(), min(limit, normal + _FURTHEST_LIMIT * (1 - normal)).item(), needed)


class GrossEvidence(Excess):
    last_end: int = 0
    last_pair: Array | None = None
    decayed: bool = False
    """Whether the loss had been high for days when the rule fired. The caller sets it."""


class GrossRule(msgspec.Struct, frozen=True):
    shares: list[WatchedShare]

    @classmethod
    def fit(cls, reference: Losses, timeline: Timeline, threshold: float = 0.0) -> Self:
        """`reference` has an entry for each row of `timeline`. A binary model gives its `threshold`."""
        values = reference.values
        if not len(values):
            return cls([])
        # Where many rows have the worst loss, as errors do, the cut goes just below it.
        below_worst = np.nextafter(values.max(), -np.inf) if np.ptp(values) else np.inf
        cuts = np.unique(np.minimum(timeline.quantiles(values, _LARGE_LEVELS), below_worst))
        kinds: list[ErrorKind] = [LargeLosses(cut) for cut in cuts.tolist()]
        if reference.scores is not None:
            kinds += [FalsePositives(threshold)] if threshold else []
            kinds.append(ConfidentErrors.fit(reference.scores[0], threshold, timeline))
        if reference.pairs is not None and len(values) >= _LEAST_PAIRS:
            kinds.append(ErraticErrors.fit(reference.pairs))
            reference = reference._replace(pairs=np.hstack([reference.pairs[:, :1], reference.pairs]))
        counted = ((kind, kind.count(reference)) for kind in kinds)
        return cls([WatchedShare.fit(kind, *rows, timeline) for kind, rows in counted if rows])

    @property
    def needs_pairs(self) -> bool:
        return any(isinstance(share.kind, ErraticErrors) for share in self.shares)

    @property
    def can_fire(self) -> bool:
        """Whether a week of heavy traffic in which every row is bad would be enough."""
        return any((1 - share.limit) * _ROWS_AN_HOUR * 7 * 24 > share.needed for share in self.shares)

    def stricter(self, factor: float) -> Self:
        return type(self)([msgspec.structs.replace(s, needed=s.needed * factor) for s in self.shares])

    def update(
        self,
        evidence: GrossEvidence,
        losses: Losses,
        coverage: float,
        start: int,
        end: int,
        sensitivity: Sensitivity,
        wording: LossWording,
        weight: float = 1.0,
    ) -> tuple[Cause, ...]:
        """Take a mature cohort that has `coverage` of its labels. Those still to come count as good."""
        # Empty cohorts are never reported, so the time since the last one counts too, up to an hour.
        hours = max(end - start, min(end - evidence.last_end, HOUR)) / HOUR
        evidence.last_end = max(evidence.last_end, end)
        if (pairs := losses.pairs) is not None and pairs.size:
            if evidence.last_pair is not None:
                losses = losses._replace(pairs=np.hstack([evidence.last_pair, pairs]))
            evidence.last_pair = pairs[:, -1:].copy()
        gains, totals, counts = [], [], []
        for position, share in enumerate(self.shares):
            counted = share.kind.count(losses)
            bad, rows = (float(counted[0].sum()), float(counted[1].sum())) if counted else (0.0, 0.0)
            part, speed = _hysteresis(evidence, position)
            limit = share.normal + (share.limit - share.normal) * part
            expected = rows / coverage
            excess = (bad - limit * expected) / (1 + expected / (hours * _ROWS_AN_HOUR))
            gains.append(weight * speed * excess / (share.needed * SENSITIVITY[sensitivity][1]))
            totals.append(bad)
            counts.append(rows)

        def describe(position: int, rise: Rise) -> Cause:
            share = self.shares[position]
            sentence = f"{share.kind.phrase(rise.mean, wording)}, normally {percent(share.normal)}"
            strength = math.asin(math.sqrt(min(rise.mean, 1))) - math.asin(math.sqrt(share.normal))
            return Cause(wording.column, f"{wording.column}: {sentence}", rise.since, False, strength)

        evidence.add(gains, totals, counts, start, describe)
        return evidence.causes


def _hysteresis(evidence: GrossEvidence, position: int) -> tuple[float, float]:
    rise = evidence.rises.get(position)
    if rise is None or rise.cause is None:
        return 1.0, 1.0
    return _WHILE_FIRING_DECAYED if evidence.decayed else _WHILE_FIRING


def _sureness(confidences: Array, threshold: float) -> Array:
    """The chance that the model gives its own decision."""
    return np.where(confidences >= threshold, confidences, 1 - confidences)


def _rank_errors(pairs: Array, percentiles: Array) -> Array:
    # A value that many labels share takes the middle of their ranks.
    ranks = np.searchsorted(percentiles, pairs, "left") + np.searchsorted(percentiles, pairs, "right")
    errors: Array = (ranks[0] - ranks[1]) / (2 * len(percentiles))
    return errors
