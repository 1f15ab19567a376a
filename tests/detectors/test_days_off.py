from datetime import UTC, date, datetime

import numpy as np
import pytest

from detectors.alerting.timeline import DAY, HOUR
from detectors.days_off import DaysOff, holidays_of, silent_weekdays


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) * 1_000_000


def test_easter_is_one_run_from_local_midnight_to_local_midnight():
    periods = DaysOff("Europe/London", "GB").periods(at("2011-04-24T12:00"), at("2011-04-27T00:00"))
    assert list(periods) == [(at("2011-04-21T23:00"), at("2011-04-25T23:00"))]


def test_a_country_has_the_holidays_of_most_of_its_parts_and_a_part_its_own():
    english, scottish = date(2011, 8, 29), date(2011, 8, 1)
    assert [day in holidays_of("GB", 2011) for day in (english, scottish)] == [True, False]
    assert [day in holidays_of("GB-SCT", 2011) for day in (english, scottish)] == [False, True]


def test_a_long_weekend_reaches_back_into_the_old_year():
    assert DaysOff("UTC", "US").includes(at("2017-12-30T12:00"))


def test_an_ordinary_weekend_is_no_holiday():
    assert not DaysOff("UTC", "GB").includes(at("2011-06-11T12:00"))


@pytest.mark.parametrize(("region", "hint"), [("XX", "ISO code"), ("GB-XX", "GB-SCT")])
def test_an_unknown_region_is_refused_with_a_hint(region, hint):
    with pytest.raises(ValueError, match=hint):
        holidays_of(region, 2020)


@pytest.mark.parametrize(("days", "silent"), [(21, [5]), (5, [])])
def test_silent_weekdays_are_learned_only_from_a_reference_that_spans_a_week(days, silent):
    times = np.arange(0, days * DAY, HOUR)
    times = np.append(times[times // DAY % 7 != 2], 2 * DAY)  # Saturdays have one stray row.
    assert silent_weekdays(times, None, "UTC") == silent


def test_times_at_the_ends_of_the_calendar_do_not_overflow():
    days_off = DaysOff("Asia/Tokyo", "JP")
    for moment in (-(2**62), 2**62):
        assert len(list(days_off.periods(moment, moment + DAY))) <= 1
