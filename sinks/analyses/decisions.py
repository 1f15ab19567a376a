"""Intervals on the quality window's metrics, and its costs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from detectors.intervals import Interval
from sinks.prometheus.declaration import Metric, Rank, declare

BOUND = declare(
    "performance_bound",
    "model metric bound",
    "The lower and upper end of a metric's 95% interval.",
    Rank.DETAIL,
)
GAP = declare("performance_gap", "model metric", "A metric less its value on the reference.", Rank.SCORE)
GAP_BOUND = declare(
    "performance_gap_bound",
    "model metric bound",
    "The lower and upper end of the 95% interval of performance_gap.",
    Rank.DETAIL,
)
COST = declare("realised_cost", "model", "Cost of the mistakes in the quality window.", Rank.HEADLINE)
MEAN_COST = declare(
    "realised_mean_cost",
    "model",
    "Cost of the mistakes in the quality window, for each labelled prediction.",
    Rank.HEADLINE,
)
THRESHOLD = declare(
    "decision_threshold",
    "model choice",
    "The configured, best and calibrated thresholds on the score.",
    Rank.HEADLINE,
)
SAVING = declare(
    "threshold_saving",
    "model choice",
    "What the best or the calibrated threshold would have saved.",
    Rank.HEADLINE,
)
CAPACITY = declare(
    "capacity_performance", "model metric", "Precision and recall at the review capacity.", Rank.HEADLINE
)
_BOUNDS = ("lower", "upper")


@dataclass(frozen=True, slots=True)
class Figure:
    value: float
    interval: Interval
    gap: float | None = None
    """The value less the reference's."""
    gap_interval: Interval | None = None


@dataclass(frozen=True, slots=True)
class DecisionsView:
    figures: Mapping[str, Figure]
    threshold: float
    costs: Mapping[str, float] = field(default_factory=dict)
    capacity: Mapping[str, float] = field(default_factory=dict)

    def series(self, model: str) -> Iterator[tuple[Metric, tuple[str, ...], float | None]]:
        for name, figure in self.figures.items():
            yield GAP, (model, name), figure.gap
            for metric, ends in ((BOUND, figure.interval), (GAP_BOUND, figure.gap_interval or ())):
                for bound, end in zip(_BOUNDS, ends, strict=False):
                    yield metric, (model, name, bound), end
        if self.costs:
            yield COST, (model,), self.costs["cost"]
            yield MEAN_COST, (model,), self.costs.get("mean_cost")
            yield THRESHOLD, (model, "configured"), self.threshold
            for choice in ("best", "calibrated"):
                yield THRESHOLD, (model, choice), self.costs.get(f"{choice}_threshold")
                yield SAVING, (model, choice), self.costs.get(f"{choice}_saving")
        for name in ("precision", "recall"):
            yield CAPACITY, (model, name), self.capacity.get(name)
