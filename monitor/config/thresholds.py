"""Limits that users set on a drift score or a performance metric."""

from typing import Literal, Self

from pydantic import model_validator

from monitor.common.settings import Settings, Text
from sinks.snapshot import Severity

DriftScore = Literal[
    "psi", "kl", "js", "ks", "ks_p", "wasserstein", "wasserstein_scaled", "chi2", "chi2_p",
    "missing_share", "unseen_share",
]  # fmt: skip


class Threshold(Settings):
    score: DriftScore | None = None
    """The drift score to limit. Give either this or `metric`."""
    columns: tuple[Text, ...] | None = None
    """The columns whose `score` is limited. By default, all but those in `never_alert_on`."""
    metric: str | None = None
    """The performance metric to limit."""
    above: float | None = None
    """The alert fires while the figure is above this."""
    below: float | None = None
    """The alert fires while the figure is below this."""
    severity: Severity = "warning"
    """The severity of the alert."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.score is None) == (self.metric is None):
            raise ValueError("give either score (for drift) or metric (for performance)")
        if self.above is None and self.below is None:
            raise ValueError("give above, below or both")
        if self.metric is not None and self.columns is not None:
            raise ValueError("columns goes with score, not with metric")
        return self

    def breach(self, value: float | None) -> str | None:
        """How the value crosses the limit, if it does."""
        if value is not None and self.above is not None and value > self.above:
            return f"{self.score or self.metric} is {value:.4g}, above {self.above:g}"
        if value is not None and self.below is not None and value < self.below:
            return f"{self.score or self.metric} is {value:.4g}, below {self.below:g}"
        return None
