"""Classifiers with two classes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from detectors.column import Array
from detectors.performance.binary import BinarySummary
from monitor.common.values import to_categories
from monitor.tasks.fields import (
    count_invalid,
    label_outcomes,
    table_fields,
    to_probabilities,
    usable_pairs,
    was_sent,
    with_none,
)
from monitor.tasks.interface import Abilities, Errors, Fields, Outcome, Outputs, Task
from monitor.tasks.keys import TaskKeys
from monitor.tasks.sample import Match, Sample, Suggestion, classes_in, guess_positive_label

Score: TypeAlias = float | bool | None
"""The score, or a boolean where only a class was predicted."""
_UNKNOWN = -1
_SPELLINGS = {"0": 0, "0.0": 0, "false": 0, "1": 1, "1.0": 1, "true": 1}
_TEXTS = np.array(["0", "1", None], object)
_LABELS = np.array([0, 1, None], object)


class BinaryTask(Task[Score]):
    """A label is 0 or 1."""

    name = "binary"
    abilities = Abilities(has_confidence=True, has_threshold=True, has_intervals=True, spark_obstacle=None)
    shared_keys = ("threshold", "positive_label", "missing_outcome", "costs", "review_capacity")
    prediction_fields = ("score", "prediction")
    outcome_fields = ("label",)
    summary_type: type[Any] = BinarySummary
    loss_name = "error rate"
    loss_is_binary = True
    metric_names: tuple[str, ...] = (
        "tp", "fp", "fn", "tn", "accuracy", "precision", "recall", "specificity", "fpr",
        "f1", "f_beta", "roc_auc", "average_precision", "brier", "log_loss", "ece",
    )  # fmt: skip

    def __init__(self, threshold: float = 0.5, positive_label: str | None = None) -> None:
        self.threshold = threshold
        self.positive_label = positive_label

    @classmethod
    def from_settings(cls, settings: TaskKeys, has_outcomes: bool) -> Self:
        return cls(settings.threshold, settings.positive_label)

    @classmethod
    def recognise(cls, sample: Sample) -> Match:
        if sample.has("score"):
            return Match.SCORE
        classes = classes_in(sample) if sample.has("prediction") else None
        return Match.BY_VALUES if classes is not None and len(classes) <= 2 else Match.NONE

    @classmethod
    def suggest(cls, sample: Sample) -> Iterator[Suggestion]:
        if positive := guess_positive_label(sample):
            yield Suggestion("positive_label", positive, "a guess: the class that the model looks for")
        if sample.has("score"):
            yield Suggestion("threshold", 0.5, "a score from here up predicts the positive class")

    def read_predictions(self, fields: Fields) -> Outputs[Score]:
        scores, bad_scores = to_probabilities(fields["score"])
        columns = {"score": scores} if was_sent(fields["score"]) else {}
        payloads = with_none(scores)
        invalid = count_invalid(score=bad_scores)
        if was_sent(fields["prediction"]):
            classes, bad_classes = self._classes(fields["prediction"])
            columns["prediction"] = _TEXTS[classes]
            invalid |= count_invalid(prediction=bad_classes)
            for row in np.flatnonzero(np.isnan(scores) & (classes != _UNKNOWN)).tolist():
                payloads[row] = bool(classes[row])
        return Outputs(columns, payloads, invalid)

    def read_outcomes(self, fields: Fields) -> list[Outcome | str]:
        classes, _ = self._classes(fields["label"])
        expected = "0, 1, true or false; set positive_label" if self.positive_label is None else "a class"
        return label_outcomes(_LABELS[classes].tolist(), fields["label"], expected)

    def read_table(self, table: Mapping[str, Array]) -> tuple[Fields, set[str]]:
        return table_fields(table, self.prediction_fields + self.outcome_fields)

    def summarise(
        self, payloads: Sequence[Score], outcomes: Sequence[Outcome], weights: Array
    ) -> BinarySummary:
        payloads, labels, weights = usable_pairs(payloads, outcomes, weights)
        scores, predicted = self._unpack(payloads)
        return BinarySummary.of(scores, predicted == 1, np.array(labels, bool), weights)

    def errors(self, payloads: Sequence[Score], outcomes: Sequence[Outcome]) -> Errors:
        scores, predicted = self._unpack(payloads)
        labels = np.array([outcome["label"] for outcome in outcomes], float)
        return Errors(np.abs(predicted - labels), scores, np.where(np.isnan(scores), np.nan, labels))

    def _classes(self, values: Sequence[Any]) -> tuple[Array, Array]:
        """0, 1 or `_UNKNOWN` for each value, and a mask of the invalid ones."""
        categories, invalid = to_categories(values)
        if self.positive_label is None:
            known = [_SPELLINGS.get(name, _UNKNOWN) for name in categories.names]
        else:
            known = [int(name == self.positive_label) for name in categories.names]
        classes = np.array([*known, _UNKNOWN])[categories.codes]
        return classes, invalid | ((classes == _UNKNOWN) & (categories.codes >= 0))

    def _unpack(self, payloads: Sequence[Score]) -> tuple[Array, Array]:
        """Scores, and predicted classes as 0 or 1; NaN where a payload does not say."""
        scores = np.array(payloads, float)
        predicted = np.where(np.isnan(scores), np.nan, scores >= self.threshold)
        if bool in set(map(type, payloads)):
            unscored = np.array([isinstance(payload, bool) for payload in payloads])
            predicted[unscored] = scores[unscored]
            scores[unscored] = np.nan
        return scores, predicted
