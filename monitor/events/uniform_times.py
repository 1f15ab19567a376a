"""A faster reader of timestamps, for the usual column in which all are RFC 3339 and written alike."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from detectors.column import Array

_FEWEST = 100
_FORM = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)[T ](\d\d):(\d\d):(\d\d)(?:\.(\d{1,6}))?(?:Z|([+-])([01]\d):([0-5]\d))", re.ASCII
)
# The year, month, day, hour, minute, second and microsecond.
_LOWEST = np.array([[1970, 1, 1, 0, 0, 0, 0]]).T
_HIGHEST = np.array([[2199, 12, 31, 23, 59, 59, 999_999]]).T
_MONTH_STARTS = (
    np.arange("1970-01", "2200-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)
)


def read_uniform_times(values: Sequence[Any]) -> Array | None:
    """Microseconds since the epoch. None unless all are valid, and have the first one's form and offset."""
    if len(values) < _FEWEST or not isinstance(values[0], str) or not (form := _FORM.fullmatch(values[0])):
        return None
    try:
        text = ("\n".join(values) + "\n").encode("ascii")
    except (TypeError, UnicodeEncodeError):
        return None
    width = len(values[0]) + 1
    if len(text) != len(values) * width:
        return None
    letters = np.frombuffer(text, np.uint8).reshape(len(values), width)
    weights = _weights(width, tuple(form.span(group) for group in range(1, 8)))
    is_digit = weights.any(axis=0)
    # A letter below the expected one wraps round to a large number, so one comparison checks both ends.
    digits = letters - np.where(is_digit, np.uint8(ord("0")), letters[0])
    if (digits > np.uint8(9) * is_digit).any():
        return None
    fields = (weights @ digits.T.astype(np.float32)).astype(np.int64)
    if ((fields < _LOWEST) | (fields > _HIGHEST)).any():
        return None
    year, month, day, hour, minute, second, fraction = fields
    months = (year - 1970) * 12 + month - 1
    days = _MONTH_STARTS[months] + day - 1
    if (days >= _MONTH_STARTS[months + 1]).any():
        return None
    offset = int(f"{form[8]}1") * (60 * int(form[9]) + int(form[10])) if form[8] else 0
    micros: Array = (((days * 24 + hour) * 60 + minute - offset) * 60 + second) * 1_000_000 + fraction
    return micros


@lru_cache(64)
def _weights(width: int, spans: tuple[tuple[int, int], ...]) -> Array:
    """What each letter's digit adds to each field. No field is too large to be exact in 32 bits."""
    weights = np.zeros((len(spans), width), np.float32)
    for field, (start, stop) in enumerate(spans):
        places = 6 if field == len(spans) - 1 else stop - start
        weights[field, start:stop] = 10 ** (places - 1 - np.arange(stop - start))
    return weights
