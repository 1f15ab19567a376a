from typing import Self

from pydantic import model_validator

from monitor.common.settings import Settings, Text


class ComparisonKeys(Settings):
    champion: Text | None = None
    challenger: Text | None = None

    @model_validator(mode="after")
    def _two_versions(self) -> Self:
        if self.champion is not None and self.champion == self.challenger:
            raise ValueError(f"champion and challenger are both {self.champion!r}; name two versions")
        return self
