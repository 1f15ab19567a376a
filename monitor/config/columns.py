"""The `columns` section of a model's config: which column of a table holds each field."""

from collections.abc import Collection, Mapping
from typing import TypeAlias

from monitor.common.settings import Text
from monitor.tasks.levels import parse_level

Columns: TypeAlias = dict[str, Text | dict[Text, Text] | None]
"""By field: a column's name, or None if the table has none. `scores` may name one for each class."""
GROUPED_FIELDS = ("quantiles", "labels")
"""Like `scores`, these may have a column for each level or label."""
COMMON_FIELDS = ("id", "timestamp", "label_timestamp", "model", "version", "weight")


def check_columns(columns: Columns, task_fields: Collection[str]) -> None:
    """Raises `ValueError` for an unknown field, or for a column that is given two jobs."""
    known = (*COMMON_FIELDS, *task_fields)
    taken: dict[str, str] = {}
    for field, place in columns.items():
        if field not in known and place is not None:
            raise ValueError(f"columns: {field} is not one of {', '.join(dict.fromkeys(known))}")
        if isinstance(place, dict) and field not in ("scores", *GROUPED_FIELDS):
            raise ValueError(f"columns.{field} must be the name of one column")
        for level in place if isinstance(place, dict) and field == "quantiles" else ():
            if parse_level(level) is None:
                raise ValueError(f"columns.quantiles: {level} is not a level between 0 and 1, such as 0.9")
        for name in named_columns({field: place}):
            other = taken.setdefault(name, field)
            if other != field and {other, field} != {"timestamp", "label_timestamp"}:
                raise ValueError(f"columns: {name} is given as both {other} and {field}")


def named_columns(columns: Mapping[str, str | dict[str, str] | None]) -> list[str]:
    places = [place for place in columns.values() if place is not None]
    return [name for place in places for name in (place.values() if isinstance(place, dict) else [place])]
