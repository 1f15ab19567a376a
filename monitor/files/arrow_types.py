"""Arrow's many types as the few that JSON has, so that a table gives the same figures in every format."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.common.values import canonical_text

_SPARK_VECTOR = ["type", "size", "indices", "values"]
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_SECONDS_IN_DAY = 86_400


def to_json_type(column: Any) -> tuple[Any, bool]:
    """The column as numbers, booleans, text or nested values, and whether it is untyped text.

    Untyped text is read as a CSV cell is. It holds the whole numbers that would lose digits as floats.
    """
    column = _unpacked(column)
    kind = column.type
    if kind == pa.uint64() and (pc.max(column).as_py() or 0) >= 2**63:
        return column.cast(pa.string()), True
    if pa.types.is_decimal(kind):
        return _from_decimals(column)
    return _converted(column), False


def _unpacked(column: Any) -> Any:
    """Without the encodings that only save space."""
    if pa.types.is_run_end_encoded(column.type):
        column = pc.run_end_decode(column)
    if pa.types.is_dictionary(column.type):
        column = _converted(column.dictionary).take(column.indices)
    return column


def _converted(column: Any) -> Any:
    kind, types = column.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return _from_extension(column)
    if types.is_integer(kind) or kind in (pa.bool_(), pa.null(), pa.string(), pa.float64()):
        return column
    if types.is_floating(kind):
        # Through its shortest spelling, as in a CSV file: a float32 0.7 is 0.7, and not 0.699999988.
        text = column.cast(pa.string()) if kind == pa.float32() else _half_floats_as_text(column)
        return text.cast(pa.float64())
    if types.is_timestamp(kind):
        text = column.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        return pc.binary_join_element_wise(text, "Z", "") if kind.tz else text
    if types.is_time(kind):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
    if types.is_duration(kind):
        return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), _PER_SECOND[kind.unit])
    if types.is_interval(kind):
        return pa.array(map(_interval_seconds, column.to_pylist()), pa.float64())
    if types.is_struct(kind) and [field.name for field in kind] == _SPARK_VECTOR:
        return pa.array(map(_dense_vector, column.to_pylist()), pa.list_(pa.float64()))
    if types.is_nested(kind) and not types.is_union(kind):
        return column
    if types.is_date(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return column.cast(pa.string())
    return as_text(column.to_pylist())


def as_text(values: Any) -> Any:
    return pa.array(map(_to_text, values), pa.string())


def _to_text(value: Any) -> str | None:
    if isinstance(value, bytes):
        # Bytes are text in old Parquet files, and otherwise most often a hash or a UUID.
        text = value.decode(errors="replace")
        return text if text.isprintable() and "\N{REPLACEMENT CHARACTER}" not in text else value.hex()
    if value is None or isinstance(value, str | int | float | list | dict):
        return canonical_text(value)
    return canonical_text(str(value))


def _half_floats_as_text(column: Any) -> Any:
    values = column.to_numpy(zero_copy_only=False).astype(np.float16)
    return pa.array(values.astype(str), mask=np.isnan(values))


def _from_decimals(column: Any) -> tuple[Any, bool]:
    """Warehouses keep ids and counts as decimals, often with a scale, as in 42.0000000000."""
    values = column.to_pylist()
    if any(value is not None and value != int(value) for value in values):
        return pa.array([None if value is None else float(value) for value in values], pa.float64()), False
    whole = [None if value is None else int(value) for value in values]
    if all(value is None or abs(value) < 2**63 for value in whole):
        return pa.array(whole, pa.int64()), False
    return as_text(whole), True


def _from_extension(column: Any) -> Any:
    name = column.type.extension_name
    if name == "arrow.uuid":
        return as_text(column.to_pylist())
    if name == "arrow.bool8":
        return column.storage.cast(pa.bool_())
    if name.startswith("pandas."):
        # Periods and intervals. Only pandas defines these types, so it is installed.
        values = column.type.to_pandas_dtype().__from_arrow__(column)
        if name == "pandas.period":
            return _converted(pa.array(values.to_timestamp()))
        return pa.array(list(map(str, values)), pa.string(), mask=np.array(values.isna()))
    return to_json_type(column.storage)[0]


def _interval_seconds(interval: Any) -> float | None:
    if interval is None:
        return None
    return float((30 * interval.months + interval.days) * _SECONDS_IN_DAY + interval.nanoseconds / 1e9)


def _dense_vector(vector: dict[str, Any] | None) -> list[float] | None:
    if vector is None:
        return None
    if vector["indices"] is None:
        return list(vector["values"])
    given = dict(zip(vector["indices"], vector["values"], strict=True))
    return [given.get(place, 0.0) for place in range(vector["size"])]


def categorical_columns(schema: Any) -> set[str]:
    """The columns that their writer marked as categories. Parquet keeps that mark only for text, so pandas'
    own notes are read too."""
    names = {field.name for field in schema if pa.types.is_dictionary(field.type)}
    described = json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("columns", ())
    return names | {each["field_name"] for each in described if each.get("pandas_type") == "categorical"}
