"""What the rules for a loss take, and how they speak of it."""

from typing import NamedTuple

from detectors.alerting.cause import number, percent
from detectors.column import Array


class Losses(NamedTuple):
    """The labelled rows of a cohort or of a reference. Higher is worse."""

    values: Array
    counts: Array
    scores: tuple[Array, Array, Array] | None = None
    """A classifier's confidences, their counts and their hits."""
    pairs: Array | None = None
    """A regression's predictions and labels, of shape (2, rows), in order of time. It may be a sample."""


class LossWording(NamedTuple):
    """
    >>> LossWording("nDCG", best=1).share_above(0.75, 0.48)
    'nDCG is below 0.25 for 48% of predictions'
    >>> LossWording("error rate", binary=True).share_above(0.5, 0.48)
    'error rate is 48%'
    """

    name: str
    binary: bool = False
    best: float | None = None
    """Set where `name` is a score that should be high. The loss is then `best` less the score."""
    column: str = "loss"

    def share_above(self, cut: float, share: float) -> str:
        if self.binary:
            return f"{self.name} is {percent(share)}"
        if self.best is None:
            bound = f"above {number(cut)}"
        else:
            # A task's score is never negative, so a cut a hair above 0 separates the zeros.
            zeros = self.best > 0 and abs(self.best - cut) < 1e-12
            bound = "0" if zeros else f"below {number(self.best - cut)}"
        return f"{self.name} is {bound} for {percent(share)} of predictions"

    def mean(self, loss: float) -> str:
        if self.binary:
            return percent(loss)
        return number(loss if self.best is None else self.best - loss)
