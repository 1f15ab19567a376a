"""Whatever a parser gave, as JSON-like values that MessagePack can hold."""

from base64 import b64encode
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from typing import Any

import numpy as np

from monitor.events.errors import Refusal
from monitor.events.limits import MAX_NESTING


def too_deep() -> Refusal:
    return Refusal("too_deep", f"the message is nested more than {MAX_NESTING} deep")


def to_plain(value: Any, depth: int = 0, on_float: Callable[[float], float] = float) -> Any:
    kind = type(value)
    if kind is float:
        return on_float(value)
    if kind is str:
        return (
            value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        )
    if kind is int:
        # As text it is still the same id, category or number.
        return value if -(2**63) <= value < 2**64 else str(value)
    if value is None or kind is bool:
        return value
    if kind is dict or kind is list:
        if depth >= MAX_NESTING:
            raise too_deep()
        if kind is list:
            return [to_plain(item, depth + 1, on_float) for item in value]
        return {
            key if key.isascii() else to_plain(key): to_plain(item, depth + 1, on_float)
            for key, item in value.items()
        }
    if isinstance(value, date | time):
        return value.isoformat()
    if kind is bytes:
        return b64encode(value).decode()
    return float(value) if kind is Decimal else str(value)


def as_written(number: float) -> float:
    """The decimal that a 32-bit float stands for: 0.1, as in a reference, and not 0.10000000149."""
    if number.is_integer() or not abs(number) < 2**24:
        return number
    single = np.float32(number)
    return float(str(single)) if float(single) == number else number


def to_decimal(unscaled: bytes, scale: int) -> float | None:
    """A big-endian two's complement integer over a power of ten; None if no float could hold it."""
    if len(unscaled) > 128:
        return None
    return float(f"{int.from_bytes(unscaled, signed=True)}e{-scale}")
