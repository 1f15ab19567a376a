"""Vectors as values: how they are spelled, how rows hold them, and the columns that describe them.

A row holds a vector as the bytes of its 32-bit floats, so a column of vectors is an object array like any
other, and may also hold missing values, values of the wrong kind and vectors of different lengths.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from detectors.column import Array
from monitor.common.values import shorten_float32

MAX_DIMENSIONS = 4_096
LEAST_DIMENSIONS = 2
TOPIC, NORM, STATUS = PARTS = (".topic", ".norm", ".status")
"""A vector feature is scored as four columns. The first has its name, and these are added for the others."""

_FLOAT = np.dtype("<f4")
_TOO_LONG = "dimensions"
_ROWS_EXAMINED = 200
_MOST_KEPT, _MOST_VALUES_KEPT = 8_000, 4_000_000
_LEAST_QUANTISED = 16
_BRACKETS = ("[]", "{}", "()")
_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
_decode_numbers = msgspec.json.Decoder(list[float]).decode


def feature_of(column: str) -> str:
    """The vector that a column describes, if it is named like a part of one.

    >>> feature_of("query.norm"), feature_of("amount")
    ('query', 'amount')
    """
    return column.rpartition(".")[0] if column.endswith(PARTS) else column


def with_parts(vectors: Iterable[str]) -> list[str]:
    return [name + part for name in vectors for part in ("", *PARTS)]


def pack(value: Any, most: int = MAX_DIMENSIONS) -> Any:
    """A list or an array of numbers as bytes. Of one that is too long, only the length is kept.

    An empty list is missing, any other list or object is emptied, and the rest is returned as it is.

    >>> unpack(pack([0.5, 2])), pack([0.5] * 5000), pack([0.5, "a"]), pack([])
    ([0.5, 2.0], {'dimensions': 5000}, [], None)
    """
    if not isinstance(value, list | np.ndarray):
        return [] if isinstance(value, dict) else value
    if not len(value):
        return None
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list):
        value = value[0]  # A model that takes batches gives one vector as a batch of one.
    if not len(value) or isinstance(value[0], str | bool):
        return []
    try:
        with np.errstate(over="ignore"):
            numbers = np.fromiter(value, _FLOAT, len(value)) if type(value) is list else value.astype(_FLOAT)
    except (TypeError, ValueError, OverflowError):
        return []
    if len(numbers) > most:
        return {_TOO_LONG: len(numbers)}
    return numbers.tobytes() if np.isfinite(numbers).all() else []


def parse(text: str) -> Any:
    """The numbers in text as JSON, pgvector, PostgreSQL, Python or NumPy write them; or else the text.

    >>> parse("[0.5, 2]"), parse("[ 0.5\\n 2. ]"), parse("{0.5,2}"), parse("[a]")
    ([0.5, 2.0], [0.5, 2.0], [0.5, 2.0], '[a]')
    """
    inner = text.strip()
    if inner[:1] + inner[-1:] not in _BRACKETS:
        return text
    try:
        return _decode_numbers(inner)
    except msgspec.DecodeError:
        inner = re.sub(r"np\.float\d+\(|[\[\](){}]", " ", inner).strip()
    try:
        return list(map(float, _SEPARATOR.split(inner))) if inner else []
    except ValueError:
        return text


def unpack(value: Any) -> Any:
    """A vector as a list of the shortest decimals that stand for its floats. Anything else is unchanged."""
    if type(value) is not bytes:
        return value
    return shorten_float32(np.frombuffer(value, _FLOAT).astype(float)).tolist()


def length_of(value: Any) -> int:
    """Of a packed vector, even one that was too long to keep; 0 for any other value."""
    if type(value) is bytes:
        return len(value) // _FLOAT.itemsize
    return int(value.get(_TOO_LONG, 0)) if type(value) is dict else 0


def lengths(column: Array) -> Array:
    return np.fromiter(map(length_of, column.tolist()), np.int64, len(column))


def usual_length(column: Array) -> int:
    """The commonest, or 0 if the column holds no vector."""
    if column.dtype != object:
        return 0
    counts = np.bincount(lengths(column), minlength=2)
    return int(counts[1:].argmax()) + 1 if counts[1:].any() else 0


def stack(vectors: Array, dimensions: int) -> Array:
    """Packed vectors of one length, as the rows of a read-only matrix."""
    return np.frombuffer(b"".join(vectors.tolist()), _FLOAT).reshape(len(vectors), dimensions)


def thinned(column: Array) -> Array:
    """With at most 8,000 of its vectors or 16 MB of them, evenly spaced, and None in the other rows."""
    rows = np.flatnonzero(own := lengths(column))
    most = min(_MOST_KEPT, _MOST_VALUES_KEPT // own.max(initial=1))
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(int)]
    kept = np.full(len(column), None)
    kept[rows] = column[rows]
    return kept


def looks_like_vectors(values: Sequence[Any]) -> bool:
    """Whether nearly all of some packed values are vectors of one length, and not lists of ids or counts.

    Whole numbers pass only as a quantised embedding, which is long and fits in bytes.
    """
    sample = values[:: max(1, len(values) // _ROWS_EXAMINED)]
    [(length, rows)] = Counter(map(length_of, sample)).most_common(1) or [(0, 0)]
    if length < LEAST_DIMENSIONS or rows < 0.8 * len(sample):
        return False
    numbers = np.frombuffer(b"".join(each for each in sample if type(each) is bytes), _FLOAT)
    is_quantised = length >= _LEAST_QUANTISED and np.abs(numbers).max(initial=0) <= 255
    return bool(is_quantised or (numbers != np.rint(numbers)).any())


def too_long(length: int) -> str:
    return (
        f"vectors of {length:,} dimensions, and the limit is {MAX_DIMENSIONS:,}; "
        "send a shorter projection of them, or leave the column out of features"
    )
