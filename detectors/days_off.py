"""The days on which a model is expected to have little or no traffic."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np

from detectors.alerting.timeline import HOUR
from detectors.column import Array

Period = tuple[int, int]
"""A start and an end, in microseconds since the epoch."""

_ONE_DAY = timedelta(days=1)
_SILENT_SHARE = 0.05  # of the rows of a median day
# Beyond these years, local dates overflow or no holiday is known.
_EARLIEST, _LATEST = 0, 4_102_444_800_000_000


@dataclass(frozen=True)
class DaysOff:
    """
    >>> easter_sunday = 1303646400_000_000
    >>> DaysOff("Europe/London", "GB").includes(easter_sunday), DaysOff("UTC", "JP").includes(easter_sunday)
    (True, False)
    """

    timezone: str = "UTC"
    region: str | None = None
    """Whose public holidays count: a country, as in GB, or a part of one, as in GB-SCT."""
    weekdays: frozenset[int] = frozenset()
    """Those that are silent every week. Monday is 0."""

    def holidays_only(self) -> Self:
        return type(self)(self.timezone, self.region)

    def includes(self, moment: int) -> bool:
        return bool(self.region or self.weekdays) and self._is_off(_date(moment, self.timezone))

    def periods(self, start: int, end: int) -> Iterator[Period]:
        """Each run of days off that overlaps a period, whole and in order."""
        if not (self.region or self.weekdays):
            return
        day, last = _date(start, self.timezone), _date(end, self.timezone)
        while self._is_off(day) and self._is_off(day - _ONE_DAY):
            day -= _ONE_DAY
        while day <= last:
            first = day
            while self._is_off(day):
                day += _ONE_DAY
            if day > first:
                yield self._midnight(first), self._midnight(day)
            day += _ONE_DAY

    def _is_off(self, day: date) -> bool:
        if day.weekday() in self.weekdays:
            return True
        # A long weekend may reach over the new year.
        years = {(day - 3 * _ONE_DAY).year, (day + 3 * _ONE_DAY).year}
        return self.region is not None and any(day in holidays_of(self.region, year) for year in years)

    def _midnight(self, day: date) -> int:
        return int(datetime.combine(day, time(), ZoneInfo(self.timezone)).timestamp()) * 1_000_000


def silent_weekdays(times: Array | None, weights: Array | None, timezone: str) -> list[int]:
    """The weekdays that had next to no rows in every week of a reference."""
    if times is None:
        return []
    hours, places = np.unique(times // HOUR, return_inverse=True)
    rows: dict[date, float] = {}
    for hour, count in zip(hours.tolist(), np.bincount(places, weights).tolist(), strict=True):
        day = _date(hour * HOUR, timezone)
        rows[day] = rows.get(day, 0) + count
    # A weekday that the reference does not span is unknown, which is not the same as silent.
    if not rows or (max(rows) - min(rows)).days < 7:
        return []
    least = _SILENT_SHARE * float(np.median(list(rows.values())))
    return sorted(set(range(7)) - {day.weekday() for day, count in rows.items() if count > least})


@lru_cache(maxsize=256)
def holidays_of(region: str, year: int) -> frozenset[date]:
    """A year's public holidays, with the weekends that they lengthen.

    A whole country also has those that most of its parts keep, such as Easter Monday in GB.
    Raises `ValueError` for an unknown region.
    """
    import holidays

    country, _, part = region.partition("-")
    try:
        whole = holidays.country_holidays(country, years=year)
    except NotImplementedError:
        raise ValueError(f"{country} is not a known country; use its ISO code, such as GB or US") from None
    if part:
        codes = {code.upper(): code for code in whole.subdivisions}
        if part not in codes:
            known = ", ".join(f"{country}-{each}" for each in whole.subdivisions) or country
            raise ValueError(f"{region} is not a known part of {country}; use one of {known}")
        days = set(holidays.country_holidays(country, codes[part], year))
    else:
        parts = whole.subdivisions
        kept = Counter(day for each in parts for day in holidays.country_holidays(country, each, year))
        days = {*whole, *(day for day, count in kept.items() if 2 * count > len(parts))}
    for holiday in [day for day in days if day.weekday() not in whole.weekend]:
        for step in (_ONE_DAY, -_ONE_DAY):
            day = holiday + step
            while day.weekday() in whole.weekend:
                days.add(day)
                day += step
    return frozenset(days)


def _date(moment: int, timezone: str) -> date:
    seconds = min(max(moment, _EARLIEST), _LATEST) // 1_000_000
    return datetime.fromtimestamp(seconds, ZoneInfo(timezone)).date()
