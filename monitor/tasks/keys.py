"""Config keys that more than one task takes, or that the engine reads too."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from monitor.common.settings import Settings, Text, fold_case


class TaskKeys(Settings):
    """A task with keys of its own subclasses this, and a model's settings inherit from every such class."""

    threshold: float = Field(0.5, ge=0, le=1)
    """Binary and multi-label: a prediction is positive when its score is at least this."""
    decision: Annotated[Literal["threshold", "logged"], BeforeValidator(fold_case)] = "threshold"
    """Binary: where a prediction has both a score and a class, whether the figures use the class that
    `threshold` gives, or the logged one. Choose `logged` if rules beside the score take part in deciding."""
    positive_label: Text | None = None
    """Binary and text: the label that counts as positive. It is needed unless labels are 0 and 1, or true and
    false."""
    quality: Annotated[str | None, BeforeValidator(fold_case)] = None
    """Ranking and text: the score of each prediction that the `performance` alert watches. By default it is
    `ndcg` or `chrf`."""

    def chosen_quality(self, choices: Sequence[str]) -> str:
        if self.quality not in (None, *choices):
            raise ValueError(f"quality: {self.quality} is not one of {', '.join(choices)}")
        return self.quality or choices[0]
