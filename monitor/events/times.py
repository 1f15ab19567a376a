"""Timestamps as people write them, as microseconds since the epoch."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import compress, repeat
from operator import attrgetter, sub
from typing import Any
from zoneinfo import ZoneInfo

import dateutil.parser
import numpy as np

from detectors.column import Array
from monitor.events.errors import shown
from monitor.events.uniform_times import read_uniform_times

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_END = 253_402_300_800_000_000  # the year 10000
_UNREADABLE = -1
_QUARTER_HOUR = 900_000_000
# Values are read in chunks, so that one unusual value slows only its own chunk.
_CHUNK = 1024
# An epoch below each bound is in seconds, milliseconds or microseconds; above them, in nanoseconds.
_UNIT_BOUNDS = (10**11, 10**14, 10**17)
_NUMBER = re.compile(r"\d{1,20}(\.\d{0,20})?([eE]\+?\d{1,2})?", re.ASCII)
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
# RFC 3339 allows one, and no library at hand reads it.
_LEAP_SECOND = re.compile(r"(?<=\d\d:\d\d:)60")
_YEAR_LAST = re.compile(r"\d{1,2}([-/.])\d{1,2}\1(\d{4}|\d\d)\b")
# With Z for its zone, this common form is ISO 8601, which is many times quicker to read.
_BIGQUERY_ZONE = " UTC"
_BIGQUERY = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)? UTC", re.ASCII)
# dateutil guesses at almost anything, so it is given only forms that have one meaning.
_YEAR_FIRST = re.compile(
    r"\d{4}([-/]\d\d?[-/]\d\d?|\d{4})"
    r"([ T](\d\d|\d\d?:\d\d|\d\d?:\d\d:\d\d([.,]\d+)?|\d{6}) ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)?)?",
    re.IGNORECASE,
)


def to_micros(values: Sequence[Any] | Array, timezone: str, format: str | None = None) -> tuple[Array, Array]:
    """int64 microseconds, and a mask of the values that are missing or unreadable, which are given as 0.

    `format` is a strptime pattern. It is tried first, and the standard forms are still read beside it.
    """
    if isinstance(values, np.ndarray):
        values = (values.astype("datetime64[us]") if values.dtype.kind == "M" else values).tolist()
    zone = ZoneInfo(timezone)
    micros = np.empty(len(values), np.int64)
    for start in range(0, len(values), _CHUNK):
        chunk = values[start : start + _CHUNK]
        quick = None if format else _read_column(chunk, zone)
        micros[start : start + _CHUNK] = [_read(v, zone, format) for v in chunk] if quick is None else quick
    unreadable = (micros < 0) | (micros >= _END)
    micros[unreadable] = 0
    return micros, unreadable


def to_micros_in_order(
    values: Sequence[Any], timezone: str, format: str | None = None
) -> tuple[Array, Array]:
    """As `to_micros`, for a table whose order tells which of two equal local times is meant."""
    times, unreadable = to_micros(values, timezone, format)
    for row, second in repeated_times(values, times, timezone, format):
        if row and not unreadable[row - 1]:
            times[row] = nearer_to(int(times[row - 1]), int(times[row]), second)
    return times, unreadable


def repeated_times(
    values: Sequence[Any], times: Array, timezone: str, format: str | None
) -> list[tuple[int, int]]:
    """The rows whose local time happens twice, when the clocks go back, each with its second meaning.

    `times` are those from `to_micros`, which takes the first.
    """
    if timezone == "UTC":
        return []
    quarters = times // _QUARTER_HOUR
    shifts = {
        each: shift for each in np.unique(quarters).tolist() if (shift := _repeats_after(each, timezone))
    }
    if not shifts:
        return []
    rows = np.flatnonzero(np.isin(quarters, list(shifts))).tolist()
    written = [values[row] for row in rows]
    # A time that has its own offset reads the same in any zone.
    is_local = to_micros(written, "UTC", format)[0] != to_micros(written, "Etc/GMT-1", format)[0]
    return [(row, int(times[row]) + shifts[quarters[row]]) for row in compress(rows, is_local)]


def nearer_to(previous: int, first: int, second: int) -> int:
    """Which of two times follows `previous`. Files mostly run forwards, so a step back counts fourfold."""
    return min((first, second), key=lambda time: max(time - previous, 4 * (previous - time)))


@lru_cache(1024)
def _repeats_after(quarter: int, timezone: str) -> int:
    """How long after this quarter of an hour its local time comes again, or 0 if it does not."""
    try:
        local = (_EPOCH + timedelta(minutes=15 * quarter)).astimezone(ZoneInfo(timezone))
        return round((local.replace(fold=1).timestamp() - local.timestamp()) * 1e6)
    except OverflowError:
        return 0


def explain_time(value: Any) -> str:
    """Why `to_micros` could not read a value, and what to do about it."""
    text = value.strip() if isinstance(value, str) else shown(value)
    if value is None or not text:
        return "the timestamp is missing"
    if match := _YEAR_LAST.match(text):
        day, month, year = (f"%d{match[1]}", f"%m{match[1]}", "%Y" if len(match[2]) == 4 else "%y")
        clock = ["", " %H:%M", " %H:%M:%S"][min(text.count(":"), 2)]
        return (
            f"the timestamp {shown(value)} may have its day or its month first; set the model's "
            f'timestamp_format to match, such as "{day}{month}{year}{clock}" or "{month}{day}{year}{clock}"'
        )
    if _COMPACT_DATE.fullmatch(text.removesuffix(".0")):
        return (
            f"the timestamp {shown(value)} may be a date or epoch seconds; "
            'for a date, set the model\'s timestamp_format to "%Y%m%d"'
        )
    return (
        f"the timestamp {shown(value)} is not a time from 1970 on, in RFC 3339 (2025-04-03T09:00:00Z) or as "
        "an epoch number; for another form, set the model's timestamp_format to a strptime pattern"
    )


def _read_column(values: Sequence[Any], zone: ZoneInfo) -> Array | None:
    """Read values that are all epoch numbers or all ISO 8601 just as `_read` would, but faster. Else None."""
    if type(values[0]) in (int, float):
        return _read_epochs(values)
    if isinstance(values[0], str) and values[0].endswith(_BIGQUERY_ZONE):
        return _read_bigquery(values, zone)
    if (micros := read_uniform_times(values)) is not None:
        return micros
    try:
        moments = list(map(datetime.fromisoformat, values))
    except (ValueError, TypeError):
        return None
    if not all(map(attrgetter("tzinfo"), moments)):
        # Some epoch numbers, such as 1701011200123, are also ISO 8601 without its separators.
        if any(map(_NUMBER.fullmatch, values)):
            return None
        moments = [_zoned(moment, zone) for moment in moments]
    spans = map(sub, moments, repeat(_EPOCH))
    seconds = np.fromiter(map(timedelta.total_seconds, spans), float, len(values))
    return np.asarray(np.rint(seconds * 1e6), np.int64)


def _read_bigquery(values: Sequence[Any], zone: ZoneInfo) -> Array | None:
    try:
        if not all(map(_BIGQUERY.fullmatch, values)):
            return None
    except TypeError:
        return None
    return _read_column([value.removesuffix(_BIGQUERY_ZONE) + "Z" for value in values], zone)


def _read_epochs(values: Sequence[Any]) -> Array | None:
    kinds = set(map(type, values))
    if kinds not in ({int}, {float}):
        return None
    numbers = np.array(values)
    # Small numbers may be dates, and huge ones overflow.
    if not ((numbers >= 10**8) & (numbers < 2**62)).all():
        return None
    unit = np.searchsorted(_UNIT_BOUNDS, numbers, "right")
    scaled = numbers * np.array([1_000_000, 1000, 1, 1])[unit]
    micros: Array = scaled if kinds == {int} else np.rint(scaled).astype(np.int64)
    micros[unit == 3] //= 1000
    return micros


def _read(value: Any, zone: ZoneInfo, format: str | None) -> int:
    if isinstance(value, np.generic):
        value = value.item()
    try:
        if format and type(value) in (str, int):
            with suppress(ValueError, re.error):
                value = datetime.strptime(str(value).strip(), format)  # noqa: DTZ007
        if isinstance(value, str):
            value = _parse(value.strip())
        if isinstance(value, date):
            moment = value if isinstance(value, datetime) else datetime.combine(value, time())
            return round(timedelta.total_seconds(_zoned(moment, zone) - _EPOCH) * 1e6)
        if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
            return _read_epoch(value)
    except (ValueError, TypeError, ArithmeticError):
        pass
    return _UNREADABLE


def _parse(text: str) -> datetime | Decimal:
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    try:
        is_bigquery = _BIGQUERY.fullmatch(text)
        return datetime.fromisoformat(text.removesuffix(_BIGQUERY_ZONE) + "Z" if is_bigquery else text)
    except ValueError:
        return _parse_year_first(text)


@lru_cache(1024)  # dateutil is slow, and neighbouring events often share their second.
def _parse_year_first(text: str) -> datetime:
    """Forms close to ISO 8601, such as 2025/04/03 9:00 or 2025-04-03 09:00 GMT."""
    if not _YEAR_FIRST.fullmatch(text):
        raise ValueError(text)
    # Without `tzinfos`, dateutil reads GMT as the host's zone if that has the same name, as London's has.
    moment: datetime = dateutil.parser.parse(
        _LEAP_SECOND.sub("59", text.upper()), tzinfos=lambda _name, offset: offset
    )
    return moment


def _read_epoch(number: int | float | Decimal) -> int:
    if not 0 <= number < _END * 1000 or (number % 1 == 0 and _COMPACT_DATE.fullmatch(str(int(number)))):
        return _UNREADABLE
    for bound, scale in zip(_UNIT_BOUNDS, (1_000_000, 1000, 1), strict=True):
        if number < bound:
            return round(number * scale)
    return int(number) // 1000


def _zoned(moment: datetime, zone: ZoneInfo) -> datetime:
    return moment if moment.tzinfo else datetime.combine(moment, moment.time(), zone)
