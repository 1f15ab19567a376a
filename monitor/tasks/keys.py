"""Config keys that more than one task takes, or that the engine reads too."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field

from monitor.common.settings import Settings, Text, fold_case


class TaskKeys(Settings):
    """A task with keys of its own subclasses this, and a model's settings inherit from every such class."""

    threshold: float = Field(0.5, ge=0, le=1)
    """A score from here up predicts the positive class."""
    positive_label: Text | None = None
    """The label that counts as positive, where labels are not 0 and 1 or true and false."""
    quality: Annotated[str | None, BeforeValidator(fold_case)] = None
    """The score that the performance alert watches. By default it is the task's first."""

    def chosen_quality(self, choices: Sequence[str]) -> str:
        if self.quality not in (None, *choices):
            raise ValueError(f"quality: {self.quality} is not one of {', '.join(choices)}")
        return self.quality or choices[0]
