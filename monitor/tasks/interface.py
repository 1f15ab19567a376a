"""What the engine needs to know about a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, Self, TypeAlias

import msgspec
from typing_extensions import TypeVar

from detectors.column import Array, Column
from detectors.performance.report import Report
from detectors.performance.trials import Trials
from monitor.tasks.keys import TaskKeys
from monitor.tasks.sample import Match, Sample, Suggestion

Fields: TypeAlias = Mapping[str, Sequence[Any]]
"""Event fields as they were sent, each with one value for each event."""
Payload: TypeAlias = "float | str | Sequence[Payload] | Mapping[str, Payload] | None"
"""What the join keeps of a prediction: small, and unchanged by a trip through MessagePack.

Only its own task looks inside one. None stands for a prediction without a usable output.
"""
Outcome: TypeAlias = dict[str, float | str | list[str] | None]
"""An outcome's canonical fields. Several outcomes of one id merge key by key."""
ReadColumn: TypeAlias = Callable[[Path, str], list[Any]]
"""Reads the values of one named column of a file, or raises `InputError`."""

P = TypeVar("P", default=Payload)


@dataclass(frozen=True, slots=True)
class Abilities:
    """What can be done with a task's models. Other code asks these, and never the task's name."""

    has_confidence: bool = False
    """It predicts one class with a probability, so it can be calibrated and its accuracy estimated."""
    has_threshold: bool = False
    """It gives one `score`, which `threshold` turns into a decision."""
    predicts_number: bool = False
    """`prediction` and `label` are amounts, and a second model can estimate the absolute error."""
    predicts_quantiles: bool = False
    """`label` is an amount, and the model promises how often its interval will hold it."""
    predicts_labels: bool = False
    """A case may have several labels, and each label has figures of its own."""
    has_intervals: bool = False
    """Its summary gives confidence intervals for its metrics."""
    reports_serving: bool = False
    """A column named `latency` is likely to measure its server, rather than to be a feature."""
    spark_obstacle: str | None = "it has not been made to work on summaries"
    """Why the Spark job refuses it, or None if it works there."""

    @property
    def has_numeric_label(self) -> bool:
        return self.predicts_number or self.predicts_quantiles


@dataclass(frozen=True, slots=True)
class Outputs(Generic[P]):
    columns: dict[str, Array]
    """The model's output as drift columns: float64 with NaN, or an object array of text and None."""
    payloads: list[P]
    """None where a prediction has no usable output."""
    invalid: dict[str, int]
    """How many values of each field were unusable."""
    invalid_rows: Mapping[str, Array] = field(default_factory=dict)
    """Masks of those values, for the fields that are no columns themselves."""
    conflicts: Array | None = None
    """A mask of the rows whose logged decision is not the one that their score and the threshold give."""


@dataclass(frozen=True, slots=True)
class Errors:
    """One value for each pair; NaN where the payload cannot say."""

    losses: Array
    """Higher is worse: 0 or 1 for a classifier, the absolute error for regression."""
    confidences: Array | None = None
    """The probability that the model gave to the event whose calibration is watched."""
    hits: Array | None = None
    """1 where that event happened, else 0."""


class Quality(msgspec.Struct, frozen=True):
    """A score for which higher is better. The loss is `best` less the score."""

    name: str
    best: float

    @property
    def loss_name(self) -> str:
        return f"shortfall of {self.name} from {self.best:g}"


class CohortSummary(Protocol):
    """Matched pairs in bounded space. It needs no reference, and is a `msgspec.Struct`."""

    def merged(self, others: Sequence[Self]) -> Self:
        """A new summary of all the pairs, whatever their order."""

    def report(self, beta: float, naive_error: float | None, curves: bool) -> Report:
        """`naive_error` is MASE's denominator. Without `curves`, only `metrics` is filled in."""

    def labels(self) -> tuple[Column, Array]:
        """Distinct labels and their counts."""

    def losses(self) -> tuple[Array, Array]:
        """Distinct losses and their counts."""

    def calibration(self) -> tuple[Array, Array, Array] | None:
        """Distinct confidences, their counts and their hits."""


class Task(ABC, Generic[P]):
    """A kind of model: how its events are read, and how its predictions are scored against outcomes.

    The class attributes declare it, and `monitor.tasks.registry` lists it. `P` is the type of its payloads.
    """

    name: ClassVar[str]
    """As `task` gives it in a config."""
    abilities: ClassVar[Abilities] = Abilities()
    keys: ClassVar[type[TaskKeys]] = TaskKeys
    """Declares the config keys that are its alone."""
    shared_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that it takes among those which only some tasks take, such as `positive_label`."""
    scoring_keys: ClassVar[Mapping[str, bool | set[str]]] = {}
    """The keys, or parts of a section, that give its scores their meaning. A change resets the model."""
    measuring_keys: ClassVar[Mapping[str, bool | set[str]]] = {}
    """Those that decide its output columns. After a change, the reference is fitted again."""
    label_title: ClassVar[str] = "Labels"
    """The title of the page's chart of its labels."""

    prediction_fields: ClassVar[tuple[str, ...]]
    context_fields: ClassVar[tuple[str, ...]] = ()
    """Those of `prediction_fields` that say what was asked of the model, and are not its answer."""
    outcome_fields: ClassVar[tuple[str, ...]]
    summary_type: type[Any]
    loss_name: str
    """How an alert calls the loss, such as "error rate" or "absolute error"."""
    loss_is_binary: bool
    metric_names: tuple[str, ...]
    """Every key that a report's `metrics` can hold."""
    headline_metrics: tuple[str, ...] = (
        "accuracy",
        "mae",
        "roc_auc",
        "rmse",
        "f1",
        "f1_macro",
        "ece",
        "bias",
    )
    """Those that are kept for each window, to be charted."""
    quality: Quality | None = None
    negative_outcome: Outcome = {"label": 0}  # noqa: RUF012
    """What `missing_outcome: negative` assumes."""
    awaits_stragglers = False
    """Whether a cohort that has 90% of its outcomes waits up to one more window for the rest.

    The alert counts an absent outcome as good, so lacking a tenth could hide a fall of several points.
    """
    most_reference_pairs: int | None = None
    """For a task that overrides `condense`: the most labelled rows of a reference that are scored."""
    averaged_columns: tuple[str, ...] = ()
    """The output columns whose means are figures in their own right, such as the rate of refusals."""
    reads_traffic = False
    """Whether it overrides `traffic_columns`."""
    traffic_memory: type[Any] = dict
    """The type of what `traffic_columns` remembers between calls."""

    @classmethod
    def from_settings(cls, settings: Any, has_outcomes: bool) -> Self:
        """`settings` is an instance of `keys`. Raises `ValueError` if they do not fit together."""
        return cls()

    @classmethod
    def recognise(cls, sample: Sample) -> Match:
        """How strongly a table looks like the output of such a model."""
        return Match.NONE

    @classmethod
    def suggest(cls, sample: Sample, chosen: Mapping[str, Any]) -> Iterator[Suggestion]:
        """Its keys in a config that is drafted from a table. The keys in `chosen`, the user's, win."""
        return iter(())

    @property
    def output_fields(self) -> tuple[str, ...]:
        return tuple(name for name in self.prediction_fields if name not in self.context_fields)

    def prepare(self) -> None:
        """Raises `InputError` if a library that scoring outcomes needs is missing."""

    def load_files(self, read_column: ReadColumn) -> None:
        """Reads the files that its settings name. Call it before scoring any outcome."""

    def traffic_columns(
        self, ids: Sequence[str | None], times: Array, fields: Fields, memory: Any
    ) -> dict[str, Array]:
        """Output columns that need more than an event's own fields. `memory` survives restarts."""
        return {}

    def condense(
        self, payloads: Sequence[P], outcomes: Sequence[Outcome]
    ) -> tuple[Sequence[P], Sequence[Outcome]]:
        """Pairs as they are kept past the join: costly scores are worked out, and texts are dropped.

        It may be applied twice, and `summarise` and `errors` take either form.
        """
        return payloads, outcomes

    def label_values(self, outcomes: Sequence[Outcome]) -> list[Any]:
        """What the summary of these outcomes would count as its `labels`."""
        return [outcome.get("label") for outcome in outcomes]

    def trials(self, payloads: Sequence[P], outcomes: Sequence[Outcome]) -> Trials | None:
        """Where its labels or horizons can each fail alone: their hits and misses. No payload is None."""
        return None

    def summarised_trials(self, summary: Any) -> Trials | None:
        """The same trials, added up for each part."""
        return None

    @abstractmethod
    def read_predictions(self, fields: Fields) -> Outputs[P]:
        """Never raises on bad values: each costs that value alone."""

    @abstractmethod
    def read_outcomes(self, fields: Fields) -> list[Outcome | str]:
        """Text in place of an outcome says why it is unusable."""

    @abstractmethod
    def read_table(self, table: Mapping[str, Array]) -> tuple[Fields, set[str]]:
        """The fields of both sides from a flat table, and the names of the columns that they came from."""

    @abstractmethod
    def summarise(self, payloads: Sequence[P], outcomes: Sequence[Outcome], weights: Array) -> Any:
        """A `CohortSummary`. Weights are whole and signed: -1 takes a pair back."""

    @abstractmethod
    def errors(self, payloads: Sequence[P], outcomes: Sequence[Outcome]) -> Errors:
        """Each pair's loss, for the performance alert."""
