from typing import Annotated, Self

from pydantic import Field, model_validator

from monitor.common.settings import Settings
from monitor.config.analyses.declaration import Declaration

Cost = Annotated[float, Field(gt=0, le=1e15)]


class Costs(Settings):
    false_positive: Cost
    """The cost of calling a negative case positive."""
    false_negative: Cost
    """The cost of missing a positive case."""


class Capacity(Settings):
    """How many of a window's predictions can be reviewed."""

    per_window: int | None = Field(None, ge=1, le=10**15)
    """The number of predictions reviewed in each window. Give either this or `share`."""
    share: float | None = Field(None, gt=0, le=1)
    """The share of each window's predictions that is reviewed."""

    @model_validator(mode="after")
    def _one_measure(self) -> Self:
        if (self.per_window is None) == (self.share is None):
            raise ValueError("give either per_window or share")
        return self

    def share_of(self, predictions: int) -> float:
        return self.share or (self.per_window or 0) / max(predictions, 1)


class DecisionKeys(Settings):
    intervals: bool = True
    """Whether the main metrics, and their gaps to the reference, get confidence intervals."""
    costs: Costs | None = None
    """Binary: what each kind of mistake costs, in any one unit."""
    review_capacity: Capacity | None = None
    """Binary: how many of each window's highest scores people can review."""


ANALYSIS = Declaration(
    name="decisions",
    keys=DecisionKeys,
    factory="monitor.analyses.decisions.analysis:Decisions",
    enabled=lambda model: (
        model.has_outcomes
        and model.abilities.has_intervals
        and (model.intervals or model.costs or model.review_capacity)
    ),
    works_on_spark=True,
    uses_weights=True,
)
