"""Outputs that a table holds as a list or an object, as `predict_proba` and Spark ML give them."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import pyarrow as pa

from monitor.config.columns import Columns
from monitor.events.mapping.paths import opened
from monitor.files.arrow_types import to_json_type
from monitor.files.names import Roles
from monitor.files.printed import parse_printed
from monitor.files.table import Table


def find_roles(
    table: Table, fields: Collection[str], declared: Collection[str], mapping: Columns
) -> tuple[Table, Roles]:
    """What each column is for, and the table with one plain column for each output."""
    roles = Roles.of(table.columns, fields, declared, mapping)
    for field, longest in (("score", 2), ("prediction", 1), ("label", 1)):
        if (name := roles.fields.get(field)) and 0 < len(parts := split_column(table, name)) <= longest:
            # Of two probabilities, the second is that of the positive class.
            table = table.with_columns({name: [*parts.values()][-1]})
    if (name := roles.fields.get("scores")) and (parts := split_column(table, name, parse_printed)):
        table = table.with_columns({f"{name}.{key}": part for key, part in parts.items()})
        classes = {key: f"{name}.{key}" for key in parts}
        others = {field: column for field, column in roles.fields.items() if field != "scores"}
        roles = replace(roles, fields=others, classes=classes)
    return table, roles


def split_column(table: Table, name: str, parse: Callable[[Any], Any] = opened) -> dict[str, Any]:
    """A column for each position of a list or key of an object. It is empty for a plain column."""
    column = table.columns[name]
    if column.type == pa.string():
        first = column.drop_null()[:1].to_pylist()
        if not (first and first[0].startswith(("[", "{"))):
            return {}
        rows = list(map(parse, column.to_pylist()))
    elif pa.types.is_nested(column.type):
        rows = column.to_pylist(maps_as_pydicts="lossy")
    else:
        return {}
    keyed = [dict(enumerate(row)) if isinstance(row, list) else row for row in rows]
    keyed = [row if isinstance(row, dict) else {} for row in keyed]
    single = pa.float32() if getattr(column.type, "value_type", None) == pa.float32() else None
    try:
        return {
            str(key): to_json_type(pa.array([row.get(key) for row in keyed], single))[0]
            for key in dict.fromkeys(key for row in keyed for key in row)
        }
    except (pa.ArrowException, OverflowError):
        return {}
