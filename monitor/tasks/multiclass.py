"""Classifiers with any number of classes."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from detectors.column import Array
from detectors.performance.class_scores import ClassScores
from detectors.performance.multiclass import MAX_CLASSES, MulticlassSummary, first_classes
from monitor.common.values import to_categories
from monitor.tasks.fields import (
    count_invalid,
    label_outcomes,
    table_fields,
    to_probabilities,
    to_texts,
    usable_pairs,
    with_none,
)
from monitor.tasks.interface import Abilities, Errors, Fields, Outcome, Outputs, Task
from monitor.tasks.sample import Match, Sample, classes_in

Choice: TypeAlias = list[Any] | None
"""[class, {class: score}], as MessagePack has no tuples. The class is the one sent, or the likeliest."""
SCORE_PREFIX = "score_"


def class_scores(payload: Choice) -> dict[str, float]:
    return payload[1] if payload else {}


class MulticlassTask(Task[Choice]):
    name = "multiclass"
    abilities = Abilities(has_confidence=True, has_intervals=True, spark_obstacle=None)
    prediction_fields = ("scores", "prediction")
    outcome_fields = ("label",)
    summary_type: type[Any] = MulticlassSummary
    loss_name = "error rate"
    loss_is_binary = True
    metric_names: tuple[str, ...] = (
        "accuracy", "f1_macro", "f1_weighted", "f1_micro", "f_beta", "precision_macro",
        "recall_macro", "roc_auc", "log_loss", "brier", "ece",
    )  # fmt: skip

    @classmethod
    def recognise(cls, sample: Sample) -> Match:
        scores = list(sample.class_scores().values())
        if len(scores) > 1 and np.mean(np.abs(np.nansum(scores, axis=0) - 1) < 0.05) > 0.5:
            return Match.CLASS_SCORES
        classes = classes_in(sample) if sample.has("prediction") else None
        return Match.BY_VALUES if classes is not None and len(classes) > 2 else Match.NONE

    def read_predictions(self, fields: Fields) -> Outputs[Choice]:
        table, scores, bad_scores = read_scores(fields["scores"])
        sent, bad_classes = to_texts(fields["prediction"])
        predicted = np.where(sent.astype(bool), sent, table.top()[0])
        columns = {}
        kept = set(first_classes(table.classes.names))
        for name, entries in sorted(item for item in table.by_class() if item[0] in kept):
            columns[SCORE_PREFIX + name] = column = np.full(table.count, np.nan)
            column[table.rows[entries]] = table.values[entries]
        columns["prediction"] = predicted
        payloads: list[Choice] = [
            None if guess is None else [guess, row]
            for guess, row in zip(predicted.tolist(), scores, strict=True)
        ]
        return Outputs(columns, payloads, count_invalid(scores=bad_scores, prediction=bad_classes))

    def read_outcomes(self, fields: Fields) -> list[Outcome | str]:
        return label_outcomes(to_texts(fields["label"])[0].tolist(), fields["label"], "a class")

    def read_table(self, table: Mapping[str, Array]) -> tuple[Fields, set[str]]:
        fields, used = table_fields(table, self.prediction_fields + self.outcome_fields)
        scores, columns = table_scores(table)
        return fields | scores, used | columns

    def summarise(
        self, payloads: Sequence[Choice], outcomes: Sequence[Outcome], weights: Array
    ) -> MulticlassSummary:
        usable, labels, weights = usable_pairs(payloads, outcomes, weights)
        return MulticlassSummary.of(
            [row for _, row in usable], [guess for guess, _ in usable], labels, weights
        )

    def errors(self, payloads: Sequence[Choice], outcomes: Sequence[Outcome]) -> Errors:
        labels = np.array([outcome["label"] for outcome in outcomes], object)
        losses = [
            np.nan if payload is None else payload[0] != label
            for payload, label in zip(payloads, labels.tolist(), strict=True)
        ]
        top, confidences = ClassScores.of(list(map(class_scores, payloads))).top()
        return Errors(
            np.array(losses, float), confidences, np.where(np.isnan(confidences), np.nan, top == labels)
        )


def table_scores(table: Mapping[str, Array]) -> tuple[dict[str, list[Any]], set[str]]:
    """The field `scores`, if the table has a column for each class, and the names of those columns."""
    columns = [name for name in table if name.startswith(SCORE_PREFIX)]
    classes = [name.removeprefix(SCORE_PREFIX) for name in columns]
    rows = zip(*(with_none(table[name]) for name in columns), strict=True)
    return {"scores": [dict(zip(classes, row, strict=True)) for row in rows]} if columns else {}, set(columns)


def read_scores(sent: Sequence[Any]) -> tuple[ClassScores, list[dict[str, float]], Array]:
    """The usable scores as a table and row by row, and a mask with one True for each invalid value."""
    given = [row if isinstance(row, dict) and len(row) <= MAX_CLASSES else None for row in sent]
    bad_rows = np.array([row is not original for row, original in zip(given, sent, strict=True)], bool)
    scores = [row or {} for row in given]
    names = list(chain.from_iterable(scores))
    raw = list(chain.from_iterable(map(dict.values, scores)))
    classes, _ = to_categories(names)
    values, bad_values = to_probabilities(raw)
    rows = np.arange(len(scores)).repeat(np.fromiter(map(len, scores), np.intp, len(scores)))
    usable = ~np.isnan(values) & (classes.codes >= 0)
    invalid = np.concatenate([bad_rows, bad_values | (classes.codes < 0)])
    if usable.all() and set(map(type, raw)) <= {float, int} and set(names) == set(classes.names):
        return ClassScores(len(scores), rows, classes, values), scores, invalid
    scores = [{} for _ in scores]
    for row, code, value in zip(
        rows[usable].tolist(), classes.codes[usable].tolist(), values[usable].tolist(), strict=True
    ):
        scores[row][classes.names[code]] = value
    return ClassScores.of(scores), scores, invalid
