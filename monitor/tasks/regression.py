"""Models that predict a number."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detectors.column import Array
from detectors.performance.regression import RegressionSummary
from monitor.common.values import to_numbers
from monitor.tasks.fields import count_invalid, label_outcomes, table_fields, usable_pairs, with_none
from monitor.tasks.interface import Abilities, Errors, Fields, Outcome, Outputs, Task
from monitor.tasks.sample import Match, Sample, classes_in


class RegressionTask(Task[float | None]):
    """A payload is the predicted number."""

    name = "regression"
    abilities = Abilities(predicts_number=True, has_intervals=True, spark_obstacle=None)
    prediction_fields = ("prediction",)
    outcome_fields = ("label",)
    summary_type: type[Any] = RegressionSummary
    loss_name = "absolute error"
    loss_is_binary = False
    awaits_stragglers = True
    metric_names: tuple[str, ...] = ("mae", "mse", "rmse", "mape", "wmape", "r2", "bias", "mase")

    @classmethod
    def recognise(cls, sample: Sample) -> Match:
        return Match.BY_VALUES if sample.has("prediction") and classes_in(sample) is None else Match.NONE

    def read_predictions(self, fields: Fields) -> Outputs[float | None]:
        predictions, invalid = to_numbers(fields["prediction"])
        return Outputs({"prediction": predictions}, with_none(predictions), count_invalid(prediction=invalid))

    def read_outcomes(self, fields: Fields) -> list[Outcome | str]:
        labels, _ = to_numbers(fields["label"])
        return label_outcomes(with_none(labels), fields["label"], "a number between -1e100 and 1e100")

    def read_table(self, table: Mapping[str, Array]) -> tuple[Fields, set[str]]:
        return table_fields(table, self.prediction_fields + self.outcome_fields)

    def summarise(
        self, payloads: Sequence[float | None], outcomes: Sequence[Outcome], weights: Array
    ) -> RegressionSummary:
        payloads, labels, weights = usable_pairs(payloads, outcomes, weights)
        return RegressionSummary.of(np.array(payloads, float), np.array(labels, float), weights)

    def errors(self, payloads: Sequence[float | None], outcomes: Sequence[Outcome]) -> Errors:
        labels = np.array([outcome["label"] for outcome in outcomes], float)
        return Errors(np.abs(np.array(payloads, float) - labels))
