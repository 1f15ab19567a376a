"""How a task recognises its own kind of table, and drafts its part of a config."""

from collections import Counter
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

from detectors.column import Array

MOST_NUMBERED_CLASSES = 20
_TRUTH_VALUES = {"0", "1", "0.0", "1.0", "true", "false"}


class Sample(Protocol):
    """A user's table, by the names of event fields. A field that it lacks has only missing values."""

    def has(self, field: str) -> bool: ...

    def texts(self, field: str) -> Array:
        """Canonical text, with None for what is missing."""

    def numbers(self, field: str) -> Array | None:
        """Float64 with NaN for what is missing, or None if the column does not hold numbers."""

    def holds_lists(self, field: str) -> bool: ...

    def class_scores(self) -> dict[str, Array]:
        """The columns of probabilities, by class."""


class Match(IntEnum):
    """How strongly a table points to a task. The strongest wins, and of equals the first registered."""

    NONE = 0
    BY_VALUES = 1
    """Only the values of `prediction`, a field that many tasks have."""
    CLASS_SCORES = 2
    SCORE = 3
    OWN_FIELD = 4
    """A field that no other task has, with values of the right shape."""


class Suggestion(NamedTuple):
    """One line of a drafted config."""

    key: str
    value: Any
    remark: str = ""
    enabled: bool = True
    """If not, the line is written as a comment."""


def commonest(texts: Array) -> list[str]:
    return [text for text, _ in Counter(filter(None, texts.tolist())).most_common()]


def classes_in(sample: Sample) -> list[str] | None:
    """The predicted and true classes, or None if `prediction` holds amounts."""
    classes = commonest(np.concatenate([sample.texts("prediction"), sample.texts("label")]))
    numbers = sample.numbers("prediction")
    if numbers is not None and ((numbers % 1 > 0).any() or len(classes) > MOST_NUMBERED_CLASSES):
        return None
    return classes


def has_two_classes(texts: Array) -> bool:
    """Nearly so, since a few stray values such as "unknown" do not make a third class."""
    counts = Counter(filter(None, texts.tolist()))
    return sum(count for _, count in counts.most_common(2)) >= 0.95 * counts.total()


def guess_positive_label(sample: Sample) -> str | None:
    """Of the two usual labels, the one that scores higher, or else the rarer. None if they are 0 and 1."""
    labels = sample.texts("label")
    classes = (commonest(labels) or commonest(sample.texts("prediction")))[:2]
    if set(classes) <= _TRUTH_VALUES or len(commonest(labels)) > MOST_NUMBERED_CLASSES:
        return None
    if (numbers := sample.numbers("score")) is None or not sample.has("label"):
        return classes[-1]
    scores = np.ma.masked_invalid(numbers)
    return max(classes, key=lambda name: float(np.ma.filled(scores[labels == name].mean(), 0)))
