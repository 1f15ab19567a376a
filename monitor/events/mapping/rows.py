"""Rows that have not yet been checked as events. Their fields are fetched a column at a time."""

from collections.abc import Sequence
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from detectors.column import Array
from monitor.common.values import to_categories

T = TypeVar("T")
IDENTITY = ("id", "model", "timestamp", "version")


class MessageRows(Protocol):
    records: Array
    """For each row, the index of its message."""

    def take(self, rows: Array) -> Self: ...

    def column(self, field: str) -> list[Any]:
        """None where the field is null or absent."""

    def explain(self, field: str, row: int) -> str:
        """Describe what was found at the field's path, for an error message."""

    def lacks(self, fields: Sequence[str], row: int) -> bool:
        """Whether all these fields are absent, as opposed to null. Always false for the default layout."""


def pick(items: list[T], rows: Array) -> list[T]:
    """`rows` are distinct and ascending."""
    return items if len(rows) == len(items) else [items[row] for row in rows.tolist()]


def group_rows(values: list[Any]) -> dict[str | None, Array]:
    """The ascending rows of each canonical value; None has those that are missing."""
    if values and isinstance(values[0], str | None) and values.count(values[0]) == len(values):
        names = to_categories(values[:1])[0].names
        return {names[0] if names else None: np.arange(len(values))}
    categories, _ = to_categories(values)
    ends = np.bincount(categories.codes + 1, minlength=len(categories.names) + 1).cumsum().tolist()
    order = np.argsort(categories.codes, kind="stable")
    spans = zip((None, *categories.names), [0, *ends], ends, strict=False)
    return {name: order[start:end] for name, start, end in spans}
