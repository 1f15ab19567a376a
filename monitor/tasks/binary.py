"""Classifiers with two classes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from detectors.column import Array
from detectors.costs import implied_threshold
from detectors.performance.binary import BinarySummary
from monitor.common.values import canonical_text, to_categories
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
from monitor.tasks.sample import Match, Sample, Suggestion, classes_in, guess_positive_label, has_two_classes

Score: TypeAlias = float | bool | list[float] | None
"""The score; a boolean where only a class was predicted; or, with `decision: logged`, a list of both."""
_UNKNOWN = -1
_SPELLINGS = {"0": 0, "0.0": 0, "false": 0, "1": 1, "1.0": 1, "true": 1}
_TEXTS = np.array(["0", "1", None], object)
_LABELS = np.array([0, 1, None], object)


def explain_conflicts(count: int, threshold: float) -> str:
    return (
        f"{count:,} logged decisions are not those that threshold: {threshold:g} gives. The figures use the "
        "threshold; set it to the model's own, or set decision: logged"
    )


class BinaryTask(Task[Score]):
    """A label is 0 or 1."""

    name = "binary"
    abilities = Abilities(has_confidence=True, has_threshold=True, has_intervals=True, spark_obstacle=None)
    shared_keys = ("threshold", "decision", "positive_label", "missing_outcome", "costs", "review_capacity")
    scoring_keys: ClassVar = {"decision": True}
    prediction_fields = ("score", "prediction")
    outcome_fields = ("label",)
    summary_type: type[Any] = BinarySummary
    loss_name = "error rate"
    loss_is_binary = True
    metric_names: tuple[str, ...] = (
        "tp", "fp", "fn", "tn", "accuracy", "precision", "recall", "specificity", "fpr",
        "f1", "f_beta", "roc_auc", "average_precision", "brier", "log_loss", "ece",
    )  # fmt: skip

    def __init__(
        self, threshold: float = 0.5, positive_label: str | None = None, logged: bool = False
    ) -> None:
        self.logged = logged
        self.threshold = threshold
        self.positive_label = positive_label

    @classmethod
    def from_settings(cls, settings: TaskKeys, has_outcomes: bool) -> Self:
        return cls(settings.threshold, settings.positive_label, settings.decision == "logged")

    @classmethod
    def recognise(cls, sample: Sample) -> Match:
        # Beside other predictions, a probability is only the confidence in them, or a feature.
        if sample.has("score") and has_two_classes(sample.texts("prediction")):
            return Match.SCORE
        classes = classes_in(sample) if sample.has("prediction") else None
        return Match.BY_VALUES if classes is not None and len(classes) <= 2 else Match.NONE

    @classmethod
    def suggest(cls, sample: Sample, chosen: Mapping[str, Any]) -> Iterator[Suggestion]:
        positive = canonical_text(chosen.get("positive_label"))
        if positive is None and (positive := guess_positive_label(sample)):
            yield Suggestion("positive_label", positive, "a guess: the class that the model looks for")
        if (scores := sample.numbers("score")) is None or "threshold" in chosen:
            return
        classes, _ = cls(positive_label=positive)._classes(sample.texts("prediction").tolist())
        both = (classes != _UNKNOWN) & (scores >= 0) & (scores <= 1)
        if not both.any():
            yield Suggestion("threshold", 0.5, "a score from here up predicts the positive class")
            return
        threshold, conflicts = implied_threshold(scores[both], classes[both] == 1)
        if conflicts:
            yield Suggestion(
                "threshold", threshold, f"the nearest; {conflicts:,} logged decisions differ from it"
            )
            yield Suggestion("decision", "logged", "the figures use the logged decisions")
        else:
            yield Suggestion("threshold", threshold, "it gives exactly the logged decisions")

    def read_predictions(self, fields: Fields) -> Outputs[Score]:
        scores, bad_scores = to_probabilities(fields["score"])
        columns = {"score": scores} if was_sent(fields["score"]) else {}
        payloads = with_none(scores)
        invalid = count_invalid(score=bad_scores)
        conflicts = None
        if was_sent(fields["prediction"]):
            classes, bad_classes = self._classes(fields["prediction"])
            columns["prediction"] = _TEXTS[classes]
            invalid |= count_invalid(prediction=bad_classes)
            for row in np.flatnonzero(np.isnan(scores) & (classes != _UNKNOWN)).tolist():
                payloads[row] = bool(classes[row])
            both = ~np.isnan(scores) & (classes != _UNKNOWN)
            if self.logged:
                for row in np.flatnonzero(both).tolist():
                    payloads[row] = [payloads[row], int(classes[row])]
            else:
                conflicts = both & ((scores >= self.threshold) != classes)
        return Outputs(columns, payloads, invalid, conflicts=conflicts)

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
        if list in set(map(type, payloads)):
            scores, predicted = self._unpack(
                [each[0] if isinstance(each, list) else each for each in payloads]
            )
            logged = np.array([each[1] if isinstance(each, list) else np.nan for each in payloads])
            return scores, np.where(np.isnan(logged), predicted, logged)
        scores = np.array(payloads, float)
        predicted = np.where(np.isnan(scores), np.nan, scores >= self.threshold)
        if bool in set(map(type, payloads)):
            unscored = np.array([isinstance(payload, bool) for payload in payloads])
            predicted[unscored] = scores[unscored]
            scores[unscored] = np.nan
        return scores, predicted
