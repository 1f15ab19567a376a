"""The kinds of break."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from detectors.column import Array
from monitor.common.values import to_numbers

Part = Literal["numeric", "categorical", "vector", "feature", "output", "label"]


@dataclass(frozen=True, slots=True)
class Target:
    """A column or field, and the rows of it to break."""

    name: str
    whole: Array
    """All of its values: floats for a numeric feature, otherwise as they came."""
    rows: Array
    is_amount: bool
    """For an output or a label: whether it is an amount, rather than a probability or a class."""
    random: np.random.Generator

    @property
    def values(self) -> Array:
        values: Array = self.whole[self.rows]
        return values

    @property
    def numbers(self) -> Array:
        """With every quantile of a forecast."""
        values = self.whole.tolist()
        if any(isinstance(value, dict | list) for value in values):
            return np.array([number for value in values for number in amounts_in(value)], float)
        return to_numbers(self.whole)[0]

    def filled(self, value: Any) -> list[Any]:
        return [value] * len(self.rows)

    def each(self, change: Callable[[Any], Any]) -> list[Any]:
        return [None if value is None else change(value) for value in self.values.tolist()]


@dataclass(frozen=True, slots=True)
class Kind:
    name: str
    title: str
    part: Part
    apply: Callable[[Target], Any] | None
    """Gives the broken values. None for a swap, which takes a second column."""


def _noisy(target: Target) -> Array:
    count = len(target.rows)
    noise = target.random.normal(0, 5 * np.nanstd(target.whole), count)
    noisy: Array = target.values + noise * (target.random.random(count) < 0.2)
    return noisy


def _recased(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return value.lower() if value.isupper() else value.upper()


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def amounts_in(value: Any) -> list[float]:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return list(filter(_is_number, items))


def with_amounts(value: Any, change: Callable[[float], float]) -> Any:
    """A number changed, or each number of a list or an object."""
    if isinstance(value, dict):
        return {name: with_amounts(each, change) for name, each in value.items()}
    if isinstance(value, list):
        return [with_amounts(each, change) for each in value]
    return change(value) if _is_number(value) else value


def _inverted(target: Target) -> list[Any]:
    pivot = 2 * float(np.nanmean(target.numbers)) if target.is_amount else 1

    def invert(value: Any) -> Any:
        if isinstance(value, dict) and all(map(_is_number, value.values())):
            ranked = sorted(value, key=value.__getitem__)
            value = {name: value[other] for name, other in zip(ranked, reversed(ranked), strict=True)}
        elif isinstance(value, list):
            value = value[::-1]
        if target.is_amount or _is_number(value):
            return with_amounts(value, lambda amount: like(pivot - amount, amount))
        return value

    return target.each(invert)


def _shifted(target: Target) -> list[Any]:
    deviation = float(np.nanstd(target.numbers)) if target.is_amount else 0

    def shift(value: Any) -> Any:
        if target.is_amount:
            return with_amounts(value, lambda amount: like(amount + deviation, amount))
        if isinstance(value, dict) and value and all(map(_is_number, value.values())):
            favoured = min(value)
            return {name: like(0.55 * (name == favoured) + 0.45 * p, p) for name, p in value.items()}
        return like(0.55 + 0.45 * value, value) if isinstance(value, float) else value

    return target.each(shift)


def like(value: float, original: float) -> float:
    """With as many decimal places as the original, so that those alone do not give the break away."""
    text = repr(original)
    return value if "e" in text else round(value, max(len(text.partition(".")[2]), 2))


def _wrong_labels(target: Target) -> list[Any]:
    """Another class, where there are classes; otherwise the label of a prediction picked at random."""
    random, labels = target.random, [label for label in target.whole.tolist() if label is not None]
    is_class = not target.is_amount and all(isinstance(label, str | int) for label in labels)
    classes = list(dict.fromkeys(labels)) if is_class else []

    def wrong(label: Any) -> Any:
        choices = [each for each in classes if each != label] or labels
        return choices[random.integers(len(choices))] if random.random() < 0.9 else label

    return target.each(wrong)


KINDS = (
    Kind("null", "all null", "feature", lambda t: t.filled(None)),
    Kind("zero", "filled with 0", "numeric", lambda t: t.filled(0)),
    Kind("minus_one", "filled with -1", "numeric", lambda t: t.filled(-1)),
    Kind("mean", "filled with the mean", "numeric", lambda t: t.filled(np.nanmean(t.whole))),
    Kind("stuck", "stuck at its last value", "numeric", lambda t: t.filled(t.whole[t.rows[0] - 1])),
    Kind("times_1.6", "times 1.6", "numeric", lambda t: t.values * 1.6),
    Kind("times_100", "times 100", "numeric", lambda t: t.values * 100),
    Kind("swap", "two columns swapped", "numeric", None),
    Kind("case", "letter case changed", "categorical", lambda t: t.each(_recased)),
    Kind("round", "rounded to integers", "numeric", lambda t: t.values.round()),
    Kind("sign", "sign flipped", "numeric", lambda t: -t.values),
    Kind("noise", "noise of 5 sigma on a fifth of the rows", "numeric", _noisy),
    Kind("constant", "output constant", "output", lambda t: t.filled(t.whole[t.rows[0] - 1])),
    Kind("inverted", "output inverted", "output", _inverted),
    Kind("shifted", "output shifted", "output", _shifted),
    Kind("labels", "labels 90% wrong", "label", _wrong_labels),
)
