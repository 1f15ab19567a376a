from typing import Self

from pydantic import model_validator

from monitor.common.settings import Settings, Text
from monitor.config.analyses.declaration import Declaration


class ComparisonKeys(Settings):
    champion: Text | None = None
    """The version that others are compared with. By default it is the busiest of the last window, or at first
    the earliest."""
    challenger: Text | None = None
    """The only version to compare with the champion. By default all are, four at a time."""

    @model_validator(mode="after")
    def _two_versions(self) -> Self:
        if self.champion is not None and self.champion == self.challenger:
            raise ValueError(f"champion and challenger are both {self.champion!r}; name two versions")
        return self


ANALYSIS = Declaration(
    name="comparison",
    keys=ComparisonKeys,
    factory="monitor.analyses.comparison.analysis:Comparison",
    # On Spark it stays off, unless naming a version asks for it.
    enabled=lambda model: model.has_outcomes and (not model.spark or model.champion or model.challenger),
)
