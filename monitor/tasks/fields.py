"""Reading that the tasks share."""

import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

import msgspec
import numpy as np

from detectors.column import Array
from monitor.common.values import to_categories, to_numbers
from monitor.tasks.interface import Outcome

P = TypeVar("P")


def to_probabilities(values: Sequence[Any]) -> tuple[Array, Array]:
    """As `to_numbers`, with values outside [0, 1] invalid too."""
    numbers, invalid = to_numbers(values)
    outside = (numbers < 0) | (numbers > 1)
    numbers[outside] = np.nan
    return numbers, invalid | outside


def to_texts(values: Sequence[Any]) -> tuple[Array, Array]:
    """As `to_categories`, as an object array of text and None."""
    categories, invalid = to_categories(values)
    return np.array([*categories.names, None], object)[categories.codes], invalid


def from_json_text(value: Any) -> Any:
    """A list or an object that came as text, as from a database's column. Any other value stays as it is."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            return msgspec.json.decode(value)
    return value


def was_sent(values: Sequence[Any]) -> bool:
    return values.count(None) < len(values)


def with_none(column: Array) -> list[Any]:
    """Plain values, with None in place of NaN."""
    listed: list[Any] = column.tolist()
    for row in np.flatnonzero(column != column).tolist():
        listed[row] = None
    return listed


def count_invalid(**masks: Array) -> dict[str, int]:
    return {field: int(mask.sum()) for field, mask in masks.items() if mask.any()}


def label_outcomes(labels: Sequence[Any], sent: Sequence[Any], expected: str) -> list[Outcome | str]:
    """An outcome for each label, and for each None what is wrong with the value that was sent."""
    return [
        {"label": label} if label is not None else _problem(value, expected)
        for label, value in zip(labels, sent, strict=True)
    ]


def table_fields(table: Mapping[str, Array], names: Sequence[str]) -> tuple[dict[str, list[Any]], set[str]]:
    """These columns as fields, with all None for an absent one, and the names that were there."""
    count = len(next(iter(table.values()), ()))
    fields = {name: with_none(table[name]) if name in table else [None] * count for name in names}
    return fields, table.keys() & names


def usable_pairs(
    payloads: Sequence[P | None], outcomes: Sequence[Outcome], weights: Array
) -> tuple[Sequence[P], list[Any], Array]:
    """Payloads, labels and weights, without the pairs whose prediction had no usable output."""
    labels = [outcome["label"] for outcome in outcomes]
    if None not in payloads:
        return cast(Sequence[P], payloads), labels, weights
    rows = [row for row, payload in enumerate(payloads) if payload is not None]
    return [each for each in payloads if each is not None], [labels[row] for row in rows], weights[rows]


def _problem(value: Any, expected: str) -> str:
    return "label is missing" if value is None else f"label {reprlib.repr(value)} is not {expected}"
