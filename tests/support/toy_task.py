"""A whole task in one file (see docs/contributing/tasks.md): a model that predicts a compass bearing."""

import msgspec
import numpy as np
from pydantic import Field

from detectors.performance.regression import RegressionSummary
from detectors.performance.report import Report
from monitor.common.values import to_numbers
from monitor.tasks.fields import count_invalid, label_outcomes, table_fields, usable_pairs, with_none
from monitor.tasks.interface import Errors, Outputs, Task
from monitor.tasks.keys import TaskKeys
from monitor.tasks.sample import Match, Suggestion


class BearingKeys(TaskKeys):
    full_circle: float = Field(360, gt=0)
    """The value of one full turn."""


class BearingSummary(msgspec.Struct, frozen=True):
    angles: RegressionSummary

    def merged(self, others):
        return BearingSummary(self.angles.merged([other.angles for other in others]))

    def report(self, beta, naive_error, curves):
        metrics = self.angles.report(beta, None, False).metrics
        return Report({"mean_angle": metrics["mae"]} if metrics else {})

    def labels(self):
        return self.angles.labels()

    def losses(self):
        return self.angles.losses()

    def calibration(self):
        return None


class BearingTask(Task):
    name = "bearing"
    keys = BearingKeys
    scoring_keys = {"full_circle": True}  # noqa: RUF012
    prediction_fields = ("bearing",)
    outcome_fields = ("true_bearing",)
    summary_type = BearingSummary
    loss_name = "angle"
    loss_is_binary = False
    metric_names = headline_metrics = ("mean_angle",)

    def __init__(self, full_circle):
        self._circle = full_circle

    @classmethod
    def from_settings(cls, settings, has_outcomes):
        return cls(settings.full_circle)

    @classmethod
    def recognise(cls, sample):
        return Match.OWN_FIELD if sample.has("bearing") else Match.NONE

    @classmethod
    def suggest(cls, sample, chosen):
        yield Suggestion("full_circle", 400 if np.nanmax(sample.numbers("bearing")) > 360 else 360)

    def read_predictions(self, fields):
        bearings, invalid = to_numbers(fields["bearing"])
        return Outputs({"bearing": bearings}, with_none(bearings), count_invalid(bearing=invalid))

    def read_outcomes(self, fields):
        sent = fields["true_bearing"]
        return label_outcomes(with_none(to_numbers(sent)[0]), sent, "a number")

    def read_table(self, table):
        return table_fields(table, self.prediction_fields + self.outcome_fields)

    def summarise(self, payloads, outcomes, weights):
        payloads, labels, weights = usable_pairs(payloads, outcomes, weights)
        truths = np.array(labels, float)
        return BearingSummary(RegressionSummary.of(truths + self._angles(payloads, truths), truths, weights))

    def errors(self, payloads, outcomes):
        return Errors(self._angles(payloads, np.array([each["label"] for each in outcomes], float)))

    def _angles(self, payloads, truths):
        turns = (np.array(payloads, float) - truths) % self._circle
        return np.minimum(turns, self._circle - turns)
