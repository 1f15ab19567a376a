"""The versions of a model that are judged against references of their own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from sinks.prometheus.declaration import Metric, Rank, declare

STATUS = declare(
    "version_status",
    "model version status",
    "1 for each version with a reference of its own; `status` is `learning`, `monitoring` or `disabled`.",
)
PREDICTIONS = declare("version_predictions_total", "model version", "Its predictions since it was set apart.")
PSI = declare(
    "version_psi", "model version column", "PSI in the last window, against its own reference.", Rank.SCORE
)
PERFORMANCE = declare(
    "version_performance",
    "model version metric",
    "Its metrics over the quality window, at its own threshold.",
    Rank.SCORE,
)
REFERENCE_PERFORMANCE = declare(
    "version_reference_performance", "model version metric", "The same in its own reference.", Rank.DETAIL
)


@dataclass(frozen=True, slots=True)
class VersionView:
    version: str
    status: Literal["learning", "monitoring", "disabled"]
    declared: bool
    difference: str | None
    """How an undeclared version's columns differ from the model's."""
    since: float | None
    reference: str | None
    reference_rows: int | None
    threshold: float | None
    predictions: int
    labelled: int
    columns: Mapping[str, Mapping[str, float]]
    """The drift scores of each column."""
    metrics: Mapping[str, float]
    reference_metrics: Mapping[str, float]
    note: str | None

    @property
    def psi(self) -> dict[str, float]:
        """Highest first."""
        scored = [(name, scores["psi"]) for name, scores in self.columns.items() if "psi" in scores]
        return dict(sorted(scored, key=lambda each: -each[1]))


@dataclass(frozen=True, slots=True)
class VersionsView:
    versions: tuple[VersionView, ...]

    def series(self, model: str) -> Iterator[tuple[Metric, tuple[str, ...], float]]:
        for each in self.versions:
            yield STATUS, (model, each.version, each.status), 1
            yield PREDICTIONS, (model, each.version), each.predictions
            for metric, values in (
                (PSI, each.psi),
                (PERFORMANCE, each.metrics),
                (REFERENCE_PERFORMANCE, each.reference_metrics),
            ):
                yield from ((metric, (model, each.version, name), value) for name, value in values.items())
