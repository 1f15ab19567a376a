"""The stored form of summaries and detector state: MessagePack, with numpy arrays as extension 1.

State is declared as `msgspec.Struct`s, whose field names are the format. A later release may add a
field that has a default, and may not rename one or change its meaning without a migration.
"""

from functools import cache
from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")
_ARRAY = 1


def _to_plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        items = value.tolist() if value.dtype == object else value.tobytes()
        return msgspec.msgpack.Ext(_ARRAY, encode((value.dtype.str, value.shape, items)))
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"cannot store a {type(value).__name__}")


def _to_array(code: int, data: memoryview) -> Any:
    dtype, shape, items = msgspec.msgpack.decode(data)
    if isinstance(items, list):
        return np.fromiter(items, object, len(items))
    return np.frombuffer(items, dtype).reshape(shape).copy()


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, ext_hook=_to_array, dec_hook=lambda _, array: array)


def encode(state: Any) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=_to_plain)


def decode(data: bytes, kind: type[T]) -> T:
    state: T = _decoder(kind).decode(data)  # type: ignore[arg-type]
    return state


def decode_untyped(data: bytes) -> Any:
    """A struct comes as a dict of its stored fields. `encode` gives the same bytes again."""
    return msgspec.msgpack.decode(data, ext_hook=_to_array)
