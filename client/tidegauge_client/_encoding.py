"""An event as one line of JSON. numpy and pandas values are recognised without importing either."""

import json
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

_MISSING_TYPES = ("NAType", "NaTType")
_NUMPY_KINDS: dict[str, type] = {"f": float, "i": int, "u": int, "b": bool}
_numpy_scalars: dict[type, type] = {}
"""The Python type for each of numpy's that has been met, since an event may hold hundreds of them."""


def encode(event: dict[str, Any]) -> str:
    """The text is ASCII, so its length is its size in bytes. NaN stays, and is read as missing."""
    try:
        return _encode(event)
    except TypeError:
        # The encoder converts values but not keys, and a classifier's classes are often numpy integers.
        return _encode(_with_plain_keys(event))


def _plain(value: Any) -> Any:
    if convert := _numpy_scalars.get(type(value)):
        return convert(value)
    if (dtype := getattr(value, "dtype", None)) is not None and not hasattr(value, "to_dict"):
        kind = getattr(dtype, "kind", "")
        if kind in _NUMPY_KINDS and type(value) is dtype.type:
            return _numpy_scalars.setdefault(type(value), _NUMPY_KINDS[kind])(value)
        # As a number, a date would have no unit.
        return value.astype(str).tolist() if kind == "M" else value.tolist()
    if type(value).__name__ in _MISSING_TYPES:
        return None
    if hasattr(value, "columns") and hasattr(value, "iloc") and len(value) == 1:
        return value.to_dict("records")[0]
    for method in ("to_dict", "model_dump", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return list(value)
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value.value if isinstance(value, Enum) else str(value)


def _with_plain_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {_key(key): _with_plain_keys(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_plain_keys, value))
    return value if _is_scalar(value) else _with_plain_keys(_plain(value))


def _key(key: Any) -> Any:
    plain = key if _is_scalar(key) else _plain(key)
    return plain if _is_scalar(plain) else str(key)


def _is_scalar(value: Any) -> bool:
    return value is None or isinstance(value, str | int | float)


_encode = json.JSONEncoder(separators=(",", ":"), default=_plain).encode
