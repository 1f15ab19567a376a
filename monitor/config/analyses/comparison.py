from typing import Self

from pydantic import model_validator

from monitor.common.settings import Settings, Text
from monitor.config.analyses.declaration import Declaration


class ComparisonKeys(Settings):
    champion: Text | None = None
    challenger: Text | None = None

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
