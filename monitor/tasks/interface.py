"""What the engine needs to know about a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, TypeAlias

import msgspec

from detectors.column import Array, Column
from detectors.performance.report import Report

Fields: TypeAlias = Mapping[str, Sequence[Any]]
Payload: TypeAlias = Any
"""What the join keeps of a prediction: small, and unchanged by a trip through MessagePack."""
Outcome: TypeAlias = dict[str, Any]
"""An outcome's canonical fields. Several outcomes of one id merge key by key."""


@dataclass(frozen=True, slots=True)
class Outputs:
    columns: dict[str, Array]
    """The model's output as drift columns: float64 with NaN, or an object array of text and None."""
    payloads: list[Payload]
    """None where a prediction has no usable output."""
    invalid: dict[str, int]
    """How many values of each field were unusable."""
    invalid_rows: Mapping[str, Array] = field(default_factory=dict)
    """Masks of those values, for the fields that are no columns themselves."""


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


class Task(ABC):
    prediction_fields: tuple[str, ...]
    outcome_fields: tuple[str, ...]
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
    """Whether a cohort with 90% of its outcomes waits up to one more window for the rest.

    The alert takes absent outcomes to be good, and a tenth of them would hide a fall of several points.
    """
    most_reference_pairs: int | None = None
    """Where pairs are condensed, how many of a reference file's are."""
    averaged_columns: tuple[str, ...] = ()
    """The output columns whose means are figures in their own right, such as the rate of refusals."""
    reads_traffic = False
    """Whether it has `traffic_columns`."""
    traffic_memory: type[Any] = dict

    def prepare(self) -> None:  # noqa: B027
        """Raises `InputError` if something that scoring outcomes needs is missing."""

    def traffic_columns(
        self, ids: Sequence[str | None], times: Array, fields: Fields, memory: Any
    ) -> dict[str, Array]:
        """Output columns that need more than an event's own fields. `memory` survives restarts."""
        return {}

    def condense(
        self, payloads: Sequence[Payload], outcomes: Sequence[Outcome]
    ) -> tuple[Sequence[Payload], Sequence[Outcome]]:
        """Pairs as they are kept past the join: costly scores are worked out, and texts are dropped.

        It may be applied twice, and `summarise` and `errors` take either form.
        """
        return payloads, outcomes

    @abstractmethod
    def read_predictions(self, fields: Fields) -> Outputs:
        """Never raises on bad values: each costs that value alone."""

    @abstractmethod
    def read_outcomes(self, fields: Fields) -> list[Outcome | str]:
        """Text in place of an outcome says why it is unusable."""

    @abstractmethod
    def read_table(self, table: Mapping[str, Array]) -> tuple[Fields, set[str]]:
        """The fields of both sides from a flat table, and the names of the columns that they came from."""

    @abstractmethod
    def summarise(self, payloads: Sequence[Payload], outcomes: Sequence[Outcome], weights: Array) -> Any:
        """A `CohortSummary`. Weights are whole and signed: -1 takes a pair back."""

    @abstractmethod
    def errors(self, payloads: Sequence[Payload], outcomes: Sequence[Outcome]) -> Errors: ...
