"""Search, recommenders, and the retrieval step of a RAG system."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias, cast

import numpy as np
from pydantic import BeforeValidator, Field
from xxhash import xxh3_64_intdigest

from detectors.column import Array
from detectors.ranking.measures import Measures, Scores
from detectors.ranking.summary import METRICS, RankingSummary
from monitor.common.settings import fold_case
from monitor.common.values import MAX_MAGNITUDE, canonical_text
from monitor.tasks.fields import count_invalid, table_fields, to_texts
from monitor.tasks.interface import Abilities, Errors, Fields, Outcome, Outputs, Quality, Task
from monitor.tasks.keys import TaskKeys
from monitor.tasks.sample import Match, Sample, Suggestion

Shown: TypeAlias = list[str] | None
"""The ids of the first k items."""
MAX_JUDGED_ITEMS = 10_000
MAX_ITEM_LENGTH = 1_024
RANKING_QUALITIES = {
    "ndcg": "nDCG", "precision": "precision", "recall": "recall", "hit_rate": "hit rate",
    "mrr": "reciprocal rank", "map": "average precision",
}  # fmt: skip
# Outcomes merge key by key, so each item has a key of its own. The mark keeps it apart from `label`.
_ITEM = "#"


class RankingKeys(TaskKeys):
    k: int = Field(10, ge=1, le=1_000)
    """Ranking: how many items of a list are scored. The join keeps only these."""
    gain: Annotated[Literal["linear", "exponential"], BeforeValidator(fold_case)] = "linear"
    """Ranking: an item's gain in nDCG is its grade, or with `exponential`, 2^grade - 1."""
    min_grade: float = Field(1.0, gt=0)
    """Ranking: the lowest grade that counts as relevant. nDCG does not use it."""


class RankingTask(Task[Shown]):
    """An outcome has a grade for each judged item."""

    name = "ranking"
    abilities = Abilities(reports_serving=True, spark_obstacle=None)
    keys = RankingKeys
    shared_keys = ("missing_outcome", "quality")
    scoring_keys: ClassVar = {"k": True, "gain": True, "min_grade": True, "quality": True}
    label_title = "Queries with a relevant item"
    prediction_fields = ("ranking",)
    outcome_fields = ("relevance",)
    summary_type = RankingSummary
    loss_is_binary = False
    metric_names = METRICS
    averaged_columns = ("ranking_length",)
    awaits_stragglers = True
    most_reference_pairs = 200_000
    reads_traffic = True

    def __init__(self, measures: Measures, quality: str = "ndcg") -> None:
        self._measures = measures
        self._watched = Scores._fields.index(quality)
        self.quality = Quality(f"{RANKING_QUALITIES[quality]} at {measures.k}", 1.0)
        self.loss_name = self.quality.loss_name
        self.headline_metrics = tuple(dict.fromkeys((METRICS[self._watched], *METRICS)))

    @classmethod
    def from_settings(cls, settings: RankingKeys, has_outcomes: bool) -> Self:
        measures = Measures(settings.k, settings.gain, settings.min_grade)
        return cls(measures, settings.chosen_quality(list(RANKING_QUALITIES)))

    @classmethod
    def recognise(cls, sample: Sample) -> Match:
        return Match.OWN_FIELD if sample.holds_lists("ranking") else Match.NONE

    @classmethod
    def suggest(cls, sample: Sample, chosen: Mapping[str, Any]) -> Iterator[Suggestion]:
        yield Suggestion("k", 10, "how many items of each list are scored")
        yield Suggestion("min_grade", 1, "the lowest grade that is relevant")
        yield Suggestion("missing_outcome", "negative", "for clicks: a list that gets none scores 0", False)

    def read_predictions(self, fields: Fields) -> Outputs[Shown]:
        sent = fields["ranking"]
        payloads = [self._shown(ranking) for ranking in sent]
        invalid = np.array([one is None and raw is not None for one, raw in zip(payloads, sent, strict=True)])
        lengths = [np.nan if one is None else len(raw) for one, raw in zip(payloads, sent, strict=True)]
        columns = {
            "top_item": to_texts([shown[0] if shown else None for shown in payloads])[0],
            "ranking_length": np.array(lengths, float),
        }
        return Outputs(columns, payloads, count_invalid(ranking=invalid), {"ranking": invalid})

    def traffic_columns(
        self, ids: Sequence[str | None], times: Array, fields: Fields, memory: Any
    ) -> dict[str, Array]:
        """One item of each list, picked by a hash of its id. The alert rule needs independent values."""
        drawn = [
            shown[xxh3_64_intdigest((name or str(time)).encode()) % len(shown)] if shown else None
            for name, time, shown in zip(
                ids, times.tolist(), map(self._shown, fields["ranking"]), strict=True
            )
        ]
        return {"shown_item": to_texts(drawn)[0]}

    def read_outcomes(self, fields: Fields) -> list[Outcome | str]:
        return [_judgments(relevance) for relevance in fields["relevance"]]

    def read_table(self, table: Mapping[str, Array]) -> tuple[Fields, set[str]]:
        return table_fields(table, self.prediction_fields + self.outcome_fields)

    def condense(
        self, payloads: Sequence[Shown], outcomes: Sequence[Outcome]
    ) -> tuple[Sequence[Shown], Sequence[Outcome]]:
        """Most judgments are zeros, which matter only until the outcomes have merged."""
        gains = list(map(_gains, outcomes))
        least = self._measures.min_grade
        return payloads, [{**each, "label": int(max(each.values(), default=0) >= least)} for each in gains]

    def summarise(
        self, payloads: Sequence[Shown], outcomes: Sequence[Outcome], weights: Array
    ) -> RankingSummary:
        _, outcomes = self.condense(payloads, outcomes)
        found = list(map(self._score, payloads, outcomes))
        rows = [row for row, each in enumerate(found) if each]
        scores = list(filter(None, found))
        losses = np.array([1 - each[self._watched] for each in scores], float)
        labels = np.array([outcomes[row]["label"] for row in rows], bool)
        return RankingSummary.of(scores, losses, labels, weights[rows])

    def errors(self, payloads: Sequence[Shown], outcomes: Sequence[Outcome]) -> Errors:
        losses = [
            1 - each[self._watched] if each else np.nan for each in map(self._score, payloads, outcomes)
        ]
        return Errors(np.array(losses, float))

    def _shown(self, ranking: Any) -> list[str] | None:
        if not isinstance(ranking, list):
            return None
        items = [name for item in ranking[: self._measures.k] if (name := _item(item))]
        return items if len(items) == min(len(ranking), self._measures.k) else None

    def _score(self, shown: list[str] | None, outcome: Outcome) -> Scores | None:
        """If no item is relevant, every list scores 0, so the list itself need not be known."""
        grades = {key[1:]: grade for key, grade in _gains(outcome).items()}
        return None if shown is None and grades else self._measures.score(shown or (), grades)


def _gains(outcome: Outcome) -> dict[str, float]:
    """The items whose grade is above zero, by their keys."""
    grades = cast(dict[str, float], outcome)
    return {key: grade for key, grade in grades.items() if key[0] == _ITEM and grade > 0}


def _item(value: Any) -> str | None:
    name = canonical_text(value.get("id") if isinstance(value, dict) else value)
    return name if name and len(name) <= MAX_ITEM_LENGTH else None


def _judgments(relevance: Any) -> Outcome | str:
    """Grades by item; or a list of items, or one item, such as were clicked."""
    if relevance is None:
        return "relevance is missing"
    if not isinstance(relevance, dict | list):
        relevance = [relevance]
    if len(relevance) > MAX_JUDGED_ITEMS:
        return f"relevance has {len(relevance):,} items; the limit is {MAX_JUDGED_ITEMS:,}"
    outcome: Outcome = {}
    for item, grade in (
        relevance.items() if isinstance(relevance, dict) else ((each, 1) for each in relevance)
    ):
        if (name := _item(item)) is None:
            return f"an item's id is not a number or a text of 1 to {MAX_ITEM_LENGTH:,} characters"
        if grade is not None:
            if not isinstance(grade, int | float) or not abs(grade) <= MAX_MAGNITUDE:
                return f"the grade of item {name[:60]!r} is not a number"
            outcome[_ITEM + name] = grade + 0
    return outcome
