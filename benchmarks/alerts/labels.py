"""The loss and calibration rules on simulated traffic, in cohorts of an hour."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from benchmarks.alerts.traffic import SCORES, Reference, Traffic, reference_extent, times_and_weights
from detectors.alerting.calibration import CalibrationRule
from detectors.alerting.cause import Sensitivity
from detectors.alerting.loss import LossRule
from detectors.alerting.timeline import HOUR
from detectors.column import Array

_LOSSES = np.array([0.0, 1.0])
DOUBLING_FLIPS = 0.125  # flipping this share of the labels turns 10% errors into 20%


def errors(negatives: Array, positives: Array) -> Array:
    wrong: Array = np.where(SCORES >= 0.5, negatives, positives).sum(-1)
    return wrong


class LabelRules:
    def __init__(self, scores: Array, labels: Array, times: Array | None, weights: Array | None) -> None:
        self.loss = LossRule.fit(1.0 * ((scores >= 0.5) != labels), times, weights, True, "error rate")
        self.calibration = CalibrationRule.fit(scores, labels, times, weights)

    @classmethod
    def simulated(cls, run: Traffic, rate: int, reference: Reference = "full") -> Self:
        rows, first_hour, hours = reference_extent(rate, reference)
        cells = np.hstack(run.cohorts(rows, first_hour, hours))
        hour, cell = np.divmod(np.repeat(np.arange(cells.size), cells.ravel()), cells.shape[1])
        labels, level = np.divmod(cell, len(SCORES))
        return cls(
            SCORES[level], labels, *times_and_weights((first_hour + hour) * HOUR, rate / rows, reference)
        )

    def verdicts(
        self, cohorts: tuple[Array, Array], first_hour: int, sensitivity: Sensitivity, arrived: float = 1.0
    ) -> Iterator[tuple[bool, bool]]:
        """Whether each rule fires after each cohort, of which a share has arrived, positives first."""
        negatives, positives = cohorts
        expected = (negatives + positives).sum(1)
        kept = 1 - (1 - arrived) * expected / negatives.sum(1)
        negatives = np.random.default_rng(first_hour).binomial(negatives, np.clip(kept, 0, 1)[:, None])
        rows, wrong = negatives + positives, errors(negatives, positives)
        by_loss = np.column_stack([rows.sum(1) - wrong, wrong])
        loss, calibration = self.loss.start(), self.calibration.start()
        for index, labels in enumerate(expected.tolist()):
            when = labels, (first_hour + index) * HOUR, (first_hour + index + 1) * HOUR, sensitivity
            yield (
                bool(self.loss.update(loss, _LOSSES, by_loss[index], *when)),
                bool(self.calibration.update(calibration, SCORES, rows[index], positives[index], *when)),
            )
