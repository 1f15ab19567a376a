"""Classifiers that may give each case several labels, or none."""

import reprlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self, TypeAlias, cast

import numpy as np
from pydantic import Field

from detectors.column import Array
from detectors.performance.multiclass import first_classes
from detectors.performance.multilabel import MAX_LABELS, NO_LABEL, Decisions, MultilabelSummary
from detectors.performance.trials import Trials
from monitor.common.settings import Text
from monitor.common.values import category_name
from monitor.tasks.fields import count_invalid, from_json_text, table_fields
from monitor.tasks.interface import Abilities, Errors, Fields, Outcome, Outputs, Task
from monitor.tasks.keys import TaskKeys
from monitor.tasks.multiclass import SCORE_PREFIX, read_scores, table_scores
from monitor.tasks.sample import Match, Sample, Suggestion

LabelScores: TypeAlias = dict[str, float] | None
MOST_WATCHED = 50
"""A prediction with more scores than this has no column for each, unless `watched_labels` asks."""


class MultilabelKeys(TaskKeys):
    label_thresholds: dict[Text, Annotated[float, Field(ge=0, le=1)]] = Field({}, max_length=MAX_LABELS)
    """Multi-label: the labels that have a threshold of their own, in place of `threshold`."""
    watched_labels: Annotated[tuple[Text, ...], Field(max_length=MAX_LABELS)] | None = None
    """Multi-label: the labels whose scores are each watched for drift. By default all are, if a prediction
    has at most 50 scores. Every label has its performance figures either way."""


class MultilabelTask(Task[LabelScores]):
    """An outcome lists the true labels in order of name, and a later one replaces the whole list."""

    name = "multilabel"
    abilities = Abilities(predicts_labels=True, spark_obstacle=None)
    keys = MultilabelKeys
    shared_keys = ("threshold",)
    scoring_keys: ClassVar = {"label_thresholds": True}
    measuring_keys: ClassVar = {"watched_labels": True}
    prediction_fields = ("scores",)
    outcome_fields = ("labels",)
    summary_type: type[Any] = MultilabelSummary
    loss_name = "number of wrong labels"
    loss_is_binary = False
    awaits_stragglers = True
    metric_names: tuple[str, ...] = (
        "f1_micro", "f1_macro", "precision_micro", "recall_micro", "hamming_loss",
        "subset_accuracy", "roc_auc",
    )  # fmt: skip
    headline_metrics = ("f1_micro", "f1_macro", "roc_auc", "hamming_loss")

    def __init__(
        self,
        threshold: float = 0.5,
        thresholds: Mapping[str, float] | None = None,
        watched: Collection[str] | None = None,
    ) -> None:
        self._threshold = threshold
        self._thresholds = {category_name(name): own for name, own in (thresholds or {}).items()}
        self._watched = None if watched is None else set(map(category_name, watched))

    @classmethod
    def from_settings(cls, settings: MultilabelKeys, has_outcomes: bool) -> Self:
        return cls(settings.threshold, settings.label_thresholds, settings.watched_labels)

    @classmethod
    def recognise(cls, sample: Sample) -> Match:
        scores = np.array(list(sample.class_scores().values()))
        if len(scores) and sample.has("labels"):
            return Match.OWN_FIELD
        # Probabilities that add up to 1 are those of classes, which is the stronger match.
        alone = len(scores) > 1 and not any(map(sample.has, ("score", "prediction", "label")))
        return Match.BY_VALUES if alone and not ((scores < 0) | (scores > 1)).any() else Match.NONE

    @classmethod
    def suggest(cls, sample: Sample, chosen: Mapping[str, Any]) -> Iterator[Suggestion]:
        yield Suggestion(
            "threshold", 0.5, "a score from here up predicts its label; see also label_thresholds"
        )
        if len(scores := sample.class_scores()) > MOST_WATCHED:
            likeliest = sorted(scores, key=lambda name: -np.nansum(scores[name]))[: MOST_WATCHED // 2]
            yield Suggestion("watched_labels", likeliest, "the likeliest; their scores are watched for drift")

    def read_predictions(self, fields: Fields) -> Outputs[LabelScores]:
        sent = fields["scores"]
        table, scores, invalid = read_scores(sent)
        # An empty object predicts no label, as from a model that logs only its high scores.
        payloads = [row if row or raw == {} else None for row, raw in zip(scores, sent, strict=True)]
        usable = np.array([payload is not None for payload in payloads], bool)
        columns = {}
        few = np.bincount(table.rows, minlength=table.count) <= MOST_WATCHED
        kept = set(first_classes(table.classes.names)) if self._watched is None else self._watched
        for name, entries in sorted(item for item in table.by_class() if item[0] in kept):
            if len(own := entries[few[table.rows[entries]]] if self._watched is None else entries):
                columns[SCORE_PREFIX + name] = column = np.full(table.count, np.nan)
                column[table.rows[own]] = table.values[own]
        # Rounded, since a sum's last bits depend on the order of the labels.
        expected = np.bincount(table.rows, table.values, table.count).round(9)
        columns |= {"top_label": table.top()[0], "expected_labels": np.where(usable, expected, np.nan)}
        return Outputs(columns, payloads, count_invalid(scores=invalid))

    def read_outcomes(self, fields: Fields) -> list[Outcome | str]:
        return [_true_labels(from_json_text(sent)) for sent in fields["labels"]]

    def read_table(self, table: Mapping[str, Array]) -> tuple[Fields, set[str]]:
        fields, used = table_fields(table, self.prediction_fields + self.outcome_fields)
        scores, columns = table_scores(table)
        return fields | scores, used | columns

    def summarise(
        self, payloads: Sequence[LabelScores], outcomes: Sequence[Outcome], weights: Array
    ) -> MultilabelSummary:
        decisions, rows = self._decisions(payloads, outcomes)
        return MultilabelSummary.of(decisions, weights[rows])

    def errors(self, payloads: Sequence[LabelScores], outcomes: Sequence[Outcome]) -> Errors:
        decisions, rows = self._decisions(payloads, outcomes)
        losses = np.full(len(payloads), np.nan)
        losses[rows] = decisions.losses()
        return Errors(losses)

    def label_values(self, outcomes: Sequence[Outcome]) -> list[Any]:
        return [name for outcome in outcomes for name in _listed(outcome) or [NO_LABEL]]

    def trials(self, payloads: Sequence[LabelScores], outcomes: Sequence[Outcome]) -> Trials:
        return self._decisions(payloads, outcomes)[0].trials()

    def summarised_trials(self, summary: MultilabelSummary) -> Trials:
        return summary.trials()

    def _decisions(
        self, payloads: Sequence[LabelScores], outcomes: Sequence[Outcome]
    ) -> tuple[Decisions, list[int]]:
        """Those of the pairs that have scores, and their places."""
        rows = [row for row, payload in enumerate(payloads) if payload is not None]
        scores = [payload for payload in payloads if payload is not None]
        labels = [_listed(outcomes[row]) for row in rows]
        return Decisions.of(scores, labels, lambda name: self._thresholds.get(name, self._threshold)), rows


def _listed(outcome: Outcome) -> list[str]:
    return cast(list[str], outcome["labels"])


def _true_labels(sent: Any) -> Outcome | str:
    """A list of labels; or one label; or an object that gives 0 or 1 for each."""
    if sent is None:
        return "labels is missing; where no label applies, send []"
    if isinstance(sent, dict):
        if odd := [value for value in sent.values() if value not in (0, 1)]:
            return f"labels holds {reprlib.repr(odd[0])}, which is not 0, 1, true or false"
        sent = [name for name, value in sent.items() if value]
    listed = sent if isinstance(sent, list) else [sent]
    if len(listed) > MAX_LABELS:
        return f"labels has {len(listed):,} items; the limit is {MAX_LABELS:,}"
    names = set(map(category_name, listed))
    if None in names:
        return f"labels {reprlib.repr(sent)} has an item that is neither a text nor a number"
    return {"labels": sorted(filter(None, names))}
