import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.events.times import explain_time, to_micros
from tests.support.decoding import MICROS, STAMP

HOUR = 3_600_000_000


def read(value, timezone="UTC", format=None):
    """Alone, a value takes the quick way if there is one; after a None, it cannot."""
    alone, beside = to_micros([value], timezone, format), to_micros([None, value], timezone, format)
    assert (alone[0][0], alone[1][0]) == (beside[0][1], beside[1][1])
    return None if alone[1][0] else alone[0][0]


@pytest.mark.parametrize(
    ("value", "offset"),
    [
        *(
            (text, 0)
            for text in (STAMP, "2025-04-03 09:00:00", "2025-04-03t09:00:00z", " 2025-04-03T09:00Z ")
        ),
        *(
            (text, 0)
            for text in ("2025-04-03T11:00:00+02:00", "2025-04-03 10:00:00+01", "2025-04-03T10:00:00+0100")
        ),
        *((text, 0) for text in ("2025-04-03 09:00:00 UTC", "2025/04/03 09:00:00", "20250403T090000Z")),
        ("2025-04-03T09:00:00.123456Z", 123_456),
        ("2025-04-03T09:00:00.123456111Z", 123_456),
        *((text, 0) for text in ("2025/4/3 9:00", "2025-04-03 09:00:00 gmt", "2025/04/03 10:00:00 +0100")),
        ("2025-04-03 09:00:00.25 UTC", 250_000),
        ("1701011200123", 1_701_011_200_123_000 - MICROS),
        ("2025-04-03", -9 * HOUR),
        (date(2025, 4, 3), -9 * HOUR),
        (datetime(2025, 4, 3, 9, tzinfo=UTC), 0),
        (pd.Timestamp(STAMP), 0),
        *(
            (kind(MICROS * 1000 // unit), 0)
            for unit in (1, 10**3, 10**6, 10**9)
            for kind in (int, float, str, np.int64)
        ),
        (1_743_670_800.25, 250_000),
        ("1743670800.000001", 1),
        ("1.7436708e9", 0),
        (Decimal("1743670800.5"), 500_000),
        (MICROS * 1000 + 1999, 1),
    ],
)
def test_readable_forms(value, offset):
    assert read(value) == MICROS + offset


@pytest.mark.parametrize(
    "value",
    [
        *(
            None,
            "",
            "now",
            "NaT",
            True,
            [],
            {},
            -5,
            10**30,
            2**63 * 100,
            float("nan"),
            float("inf"),
            1e300,
            pd.NaT,
        ),
        *(
            "03-04-2025",
            "25-04-2025",
            "4/3/25",
            "2025-04-03 09:00:00 EST",
            "2025-04-03 09:00:00 UTC+3",
            "2025/25/04",
            "2025-02-30",
            "0001-01-01T00:00:00Z",
            "20250403",
            20250403,
            "\ud800",
        ),
    ],
)
def test_unreadable_forms(value):
    assert read(value) is None
    assert "timestamp" in explain_time(value)


def test_day_and_month_are_never_guessed():
    assert "timestamp_format" in explain_time("25-04-2025")
    assert '"%d/%m/%Y %H:%M" or "%m/%d/%Y %H:%M"' in explain_time("03/04/2025 09:00")
    assert (
        read("03-04-2025", format="%d-%m-%Y") == read("04-03-2025", format="%m-%d-%Y") == read("2025-04-03")
    )
    assert read("25-04-2025", format="%m-%d-%Y") is None
    assert read(20250403, format="%Y%m%d") == read("2025-04-03")
    assert read(STAMP, format="%d-%m-%Y") == MICROS


def test_a_time_without_a_zone_is_in_the_models_and_not_the_hosts(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        found = [
            read("2025-04-03 09:00:00"),
            read("2025-04-03 11:00:00", "Europe/Paris"),
            read(STAMP, "Europe/Paris"),
            read("2025-04-03 09:00:00 GMT", "Europe/Paris"),
        ]
    time.tzset()
    assert found == [MICROS] * 4
    assert read("2025-01-03 10:00:00", "Europe/Paris") == read("2025-01-03T09:00:00Z")


def test_arrays():
    naive = np.array(["2025-04-03T11:00", "NaT"], "datetime64[ns]")
    micros, unreadable = to_micros(naive, "Europe/Paris")
    assert (micros.tolist(), unreadable.tolist()) == ([MICROS, 0], [False, True])
    assert to_micros(np.array([STAMP], object), "UTC")[0].tolist() == [MICROS]
    assert to_micros([], "UTC")[0].dtype == np.int64


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(10**14, 4 * 10**15))
def test_every_microsecond_is_exact(micros):
    text = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=micros)).isoformat()
    assert read(text) == read(micros) == read(str(micros * 1000)) == micros


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.integers() | st.floats() | st.text("0123456789-:TZ .+/e"))
def test_any_value_is_read_or_marked(value):
    micros = read(value)
    assert micros is None or micros >= 0


def test_a_leap_second_is_read_as_the_second_before_it():
    times, unreadable = to_micros(["2016-12-31T23:59:60Z", "2016-12-31T23:59:59Z"], "UTC")
    assert (times[0], unreadable.any()) == (times[1], False)
