"""Performance as estimated before labels arrive."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from detectors.estimation.estimate import Estimate
from sinks.prometheus.declaration import Metric, Rank, declare

ESTIMATE = declare(
    "estimated_performance", "model metric", "Quality expected of the latest predictions.", Rank.HEADLINE
)
BOUND = declare(
    "estimated_performance_bound",
    "model metric bound",
    "The lower and upper end of an estimate's 95% interval.",
    Rank.DETAIL,
)
GAP = declare(
    "estimate_gap",
    "model metric",
    "Realised less estimated accuracy or mae, on the same rows of the latest mature cohorts.",
    Rank.HEADLINE,
)


@dataclass(frozen=True, slots=True)
class EstimateGap:
    """The main metric on the same labelled rows."""

    metric: str
    estimated: float
    realised: float
    labelled: int


@dataclass(frozen=True, slots=True)
class EstimationView:
    """The closed windows of the last quality window, labelled or not."""

    start: float
    end: float
    count: int
    estimates: Mapping[str, Estimate]
    gap: EstimateGap | None

    def series(self, model: str) -> Iterator[tuple[Metric, tuple[str, ...], float | None]]:
        for name, (value, low, high) in self.estimates.items():
            yield ESTIMATE, (model, name), value
            yield BOUND, (model, name, "lower"), low
            yield BOUND, (model, name, "upper"), high
        if self.gap is not None:
            yield GAP, (model, self.gap.metric), self.gap.realised - self.gap.estimated
