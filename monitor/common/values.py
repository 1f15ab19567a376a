"""Raw values as columns: what counts as a number, a category or a missing value."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, TypeAlias
from unicodedata import normalize

import numpy as np

from detectors.column import Array, Categories

Side: TypeAlias = Literal["predictions", "outcomes"]

# Past this, squares and sums could overflow, so a value is treated as invalid.
MAX_MAGNITUDE = 1e100
MAX_CATEGORY_LENGTH = 256
_BOOLEAN_WORDS = {word: word.lower() for word in ("True", "TRUE", "False", "FALSE")}


def canonical_text(value: Any) -> str | None:
    """One spelling for an id, category or class: 7, 7.0 and "7" agree, as do True and "true".

    Missing values, lists and objects give None.
    """
    if isinstance(value, str):
        return _BOOLEAN_WORDS.get(value, value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float) and math.isfinite(value):
        return str(int(value)) if value.is_integer() else repr(value)
    return None


def to_numbers(values: Sequence[Any] | Array) -> tuple[Array, Array]:
    """Float64 values with NaN for missing ones, and a mask of those missing because they were invalid.

    Text that spells a number is that number.
    """
    invalid = np.zeros(len(values), bool)
    try:
        numbers = np.fromiter(values, float, len(values)) if _is_boxed(values) else np.array(values, float)
    except (TypeError, ValueError, OverflowError):
        numbers = np.full(len(values), np.nan)
        for row, value in enumerate(values):
            try:
                numbers[row] = np.nan if value is None or value == "" else float(value)
            except (TypeError, ValueError, OverflowError):
                invalid[row] = True
    unusable = np.abs(numbers) > MAX_MAGNITUDE
    if unusable.any():
        invalid |= unusable & np.isfinite(numbers)
        numbers[unusable] = np.nan
    return numbers, invalid


def shorten_float32(numbers: Array) -> Array:
    """Each fraction that was widened from 32 bits, as the shortest decimal that it stands for.

    A float32 0.7 is 0.7 in a CSV file and 0.699999988079071 in most JSON, and a rank test tells those apart.
    """
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32)
    rows = np.flatnonzero((single == numbers) & (np.rint(numbers) != numbers))
    # Fractions such as 0.5 are as short as can be, and are no reason to copy a large column.
    if not len(rows) or ((shortest := _shortest(numbers[rows])) == numbers[rows]).all():
        return numbers
    numbers = numbers.copy()
    numbers[rows] = shortest
    return numbers


def _shortest(widened: Array) -> Array:
    """Nine digits always tell one float32 from the next, and rounding to six finds any shorter spelling."""
    shortest, exponents = widened, np.floor(np.log10(np.abs(widened)))
    for digits in (9, 8, 7, 6):
        scale = 10.0 ** (digits - 1 - exponents)
        rounded = np.rint(widened * scale) / scale
        shortest = np.where(rounded.astype(np.float32) == widened, rounded, shortest)
    return shortest


def to_categories(values: Sequence[Any] | Array) -> tuple[Categories, Array]:
    """Canonical categories, and a mask of the values that are missing because they were lists or objects.

    Outer spaces are dropped and empty text is missing, since a CSV reference cannot keep either.
    """
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        distinct, places = np.unique(values, return_inverse=True)
        return Categories.of(map(canonical_text, distinct.tolist()))[places], np.zeros(len(values), bool)
    listed = values.tolist() if isinstance(values, np.ndarray) else values
    invalid = np.zeros(len(listed), bool)
    first = listed[0] if len(listed) else None
    if type(first) is str and first == listed[-1] and listed.count(first) == len(listed):
        # As the version mostly is. Counting is many times quicker than hashing.
        return Categories.of([_category_name(first)])[np.zeros(len(listed), int)], invalid
    types = set(map(type, listed))
    if not (types <= {str, int, type(None)} or types <= {str, bool, type(None)}):
        # Spelled out one by one, because 1 and True are equal as dictionary keys, and a list is none.
        invalid = np.fromiter((isinstance(value, list | dict | bytes) for value in listed), bool, len(listed))
        listed = [canonical_text(value) for value in listed]
    spellings = Categories.of(listed)
    merged = Categories.of(map(_category_name, spellings.names))
    return Categories(np.append(merged.codes, np.int32(-1))[spellings.codes], merged.names), invalid


def category_name(value: Any) -> str | None:
    """One value as `to_categories` spells it."""
    return None if (text := canonical_text(value)) is None else _category_name(text)


@lru_cache(maxsize=8192, typed=True)
def _short_category_name(value: str | int) -> str | None:
    return canonical_text(normalize("NFC", value.strip()) if isinstance(value, str) else value) or None


def _category_name(value: str | int) -> str | None:
    return _short_category_name(value[:MAX_CATEGORY_LENGTH] if isinstance(value, str) else value)


def _is_boxed(values: Sequence[Any] | Array) -> bool:
    return not isinstance(values, np.ndarray) or values.dtype == object


def fold_name(name: str) -> str:
    """The form in which the names of columns are compared."""
    return name.strip().casefold().replace(" ", "_")
