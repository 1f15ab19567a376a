"""Times and durations, and how they are written."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

# Every time and duration inside the monitor is a whole number of microseconds.
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1000}
_TERM = r"(\d+(?:\.\d+)?)\s*(ms|[wdhms])\s*"
_LONGEST = 3660 * DAY
BEFORE_TIME = -(1 << 62)
END_OF_TIME = 1 << 62
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def format_time(micros: int) -> str:
    return (_EPOCH + timedelta(microseconds=micros)).isoformat().replace("+00:00", "Z")


def round_up(time: int, unit: int) -> int:
    return -(-time // unit) * unit


def has_begun(time: int) -> bool:
    """Whether a time is real, rather than `BEFORE_TIME` or a step near it."""
    return time > BEFORE_TIME // 2


def parse_duration(value: Any) -> int:
    text = str(value).strip()
    if text == "0":
        return 0
    # A capital M may mean months, so it alone is not folded.
    text = re.sub(r"[WDHS]", lambda letter: letter[0].lower(), text)
    if not re.fullmatch(f"(?:{_TERM})+", text):
        raise ValueError(f"{value!r} is not a duration; write one like 500ms, 30s, 5m, 1h30m, 7d or 2w")
    micros = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_TERM, text))
    if micros > _LONGEST:
        raise ValueError(f"{value!r} is over the limit of {format_duration(_LONGEST)}")
    return round(micros)


def format_duration(micros: int) -> str:
    unit = next((unit for unit in ("d", "h", "m", "s") if micros % _UNITS[unit] == 0), "ms")
    return f"{micros / _UNITS[unit]:.15g}{unit}"
