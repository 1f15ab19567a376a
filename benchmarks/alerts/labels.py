"""The rules that need labels, on simulated traffic in cohorts of an hour."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, ndtr, ndtri

from benchmarks.alerts.traffic import SCORES, Reference, Traffic, reference_extent
from detectors.alerting.calibration import CalibrationRule
from detectors.alerting.cause import Sensitivity
from detectors.alerting.loss import LossRule, Occasion
from detectors.alerting.losses import Losses, LossWording
from detectors.alerting.timeline import HOUR, Timeline
from detectors.column import Array

DOUBLING_FLIPS = 0.125  # flipping this share of the labels turns 10% errors into 20%
WORDING = LossWording("loss")
_ERROR_FLAGS = np.array([0.0, 1.0])


def classified(scores: Array, labels: Array) -> Losses:
    """A binary model's rows, one entry each."""
    ones = np.ones(len(scores))
    return Losses(1.0 * ((scores >= 0.5) != labels), ones, (scores, ones, labels))


def errors(negatives: Array, positives: Array) -> Array:
    wrong: Array = np.where(SCORES >= 0.5, negatives, positives).sum(-1)
    return wrong


def summed(rows: Array, positives: Array) -> Losses:
    """From the counts at each of `SCORES`, for one cohort or for a row of cohorts."""
    wrong = errors(rows - positives, positives)
    return Losses(_ERROR_FLAGS, np.stack([rows.sum(-1) - wrong, wrong], -1), (SCORES, rows, positives))


class LabelRules:
    """Those of a binary model."""

    def __init__(self, scores: Array, labels: Array, timeline: Timeline) -> None:
        self.loss = LossRule.fit(classified(scores, labels), timeline, threshold=0.5)
        self.calibration = CalibrationRule.fit(scores, labels, timeline)

    @classmethod
    def simulated(cls, run: Traffic, rate: int, reference: Reference = "full") -> Self:
        rows, first_hour, hours = reference_extent(rate, reference)
        counts = np.hstack(run.cohorts(rows, first_hour, hours))
        cell, timeline = _as_reference(counts, first_hour, rate / rows, timed=reference != "untimed")
        labels, level = np.divmod(cell, len(SCORES))
        return cls(SCORES[level], labels, timeline)

    def verdicts(
        self, cohorts: tuple[Array, Array], first_hour: int, sensitivity: Sensitivity, arrived: float = 1.0
    ) -> Iterator[tuple[bool, bool, bool]]:
        """Whether `performance`, `calibration` and `performance_trend` fire after each cohort.

        A share of each cohort's labels has arrived, positives first.
        """
        negatives, positives = cohorts
        expected = (negatives + positives).sum(1)
        kept = 1 - (1 - arrived) * expected / np.maximum(negatives.sum(1), 1)
        negatives = np.random.default_rng(first_hour).binomial(negatives, np.clip(kept, 0, 1)[:, None])
        rows = negatives + positives

        loss, calibration = self.loss.start(), self.calibration.start()
        for index, hour in enumerate(range(first_hour, first_hour + len(rows))):
            losses, scores = summed(rows[index], positives[index]), (SCORES, rows[index], positives[index])
            coverage = max(rows[index].sum(), 1) / max(expected[index], 1)
            when = Occasion(hour * HOUR, (hour + 1) * HOUR, sensitivity, coverage)
            worse = self.loss.update(loss, losses, when, WORDING)
            miscalibrated = self.calibration.update(calibration, scores, when)
            trends = self.loss.update_trend(loss, losses, when, WORDING)
            trends += self.calibration.update_trend(calibration, scores, when)
            yield bool(worse), bool(miscalibrated), bool(trends)


class Quality(NamedTuple):
    """A score of each prediction, such as nDCG. It falls through `levels` as a normal value passes `cuts`."""

    cuts: Array
    levels: Array

    def counts(self, run: Traffic, rate: int, first_hour: int, hours: int, shift: float = 0.0) -> Array:
        """Each hour's rows at each level. `shift` makes the model worse, in standard deviations."""
        means = run.means[first_hour : first_hour + hours, :1] + shift
        chances = np.diff(ndtr(self.cuts - means), prepend=0, append=1)
        return run.rng.multinomial(run.rng.poisson(rate, hours), chances)

    def rule(self, run: Traffic, rate: int) -> LossRule:
        rows, first_hour, hours = reference_extent(rate, "full")
        counts = self.counts(run, rows, first_hour, hours)
        level, timeline = _as_reference(counts, first_hour, rate / rows, timed=True)
        return LossRule.fit(Losses(1 - self.levels[level], np.ones(len(level))), timeline)

    def verdicts(self, rule: LossRule, counts: Array, first_hour: int) -> Iterator[tuple[bool, bool]]:
        """Whether `performance` and `performance_trend` fire after each cohort."""
        evidence = rule.start()
        for hour, rows in enumerate(counts, first_hour):
            about = evidence, Losses(1 - self.levels, rows), Occasion(hour * HOUR, (hour + 1) * HOUR), WORDING
            yield bool(rule.update(*about)), bool(rule.update_trend(*about))


QUALITIES = {
    # One relevant item for each query: first in 30% of the lists, and missing from 25%.
    "ranking (nDCG)": Quality(
        ndtri([0.3, 0.44, 0.53, 0.59, 0.64, 0.67, 0.7, 0.72, 0.74, 0.75]),
        np.append(1 / np.log2(np.arange(2, 12)), 0),
    ),
    "text (chrF)": Quality(np.linspace(-3.5, 3.5, 39), expit(0.3 - 0.7 * np.linspace(-3.6, 3.6, 40))),
}


def _as_reference(counts: Array, first_hour: int, weight: float, *, timed: bool) -> tuple[Array, Timeline]:
    """One entry for each occupied cell of hourly counts, which fits as its rows would and is far quicker."""
    hour, cell = counts.nonzero()
    times = (first_hour + hour) * HOUR if timed else None
    timeline = Timeline(len(hour), times, weight * counts[hour, cell], "UTC")
    timeline.row_weight[:] = weight
    return cell, timeline
