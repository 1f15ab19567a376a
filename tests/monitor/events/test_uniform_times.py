from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from monitor.events.times import to_micros
from monitor.events.uniform_times import read_uniform_times

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("timespec", ["seconds", "milliseconds", "microseconds"])
@pytest.mark.parametrize("minutes", [0, 330, -210])
def test_times_equal_those_of_the_standard_library(timespec, minutes):
    zone = timezone(timedelta(minutes=minutes))
    micros = np.random.default_rng(0).integers(10**11, 7 * 10**15, 500).tolist()
    moments = [(EPOCH + timedelta(microseconds=each)).astimezone(zone) for each in micros]
    texts = [moment.isoformat(timespec=timespec).replace("+00:00", "Z") for moment in moments]
    expected = [(datetime.fromisoformat(text) - EPOCH) // timedelta(microseconds=1) for text in texts]
    assert read_uniform_times(texts).tolist() == expected


@pytest.mark.parametrize(
    "odd",
    [
        ["2025-02-29T00:00:00+01:00"],
        ["2025-13-01T00:00:00+01:00"],
        ["2025-01-00T00:00:00+01:00"],
        ["2025-01-01T24:00:00+01:00"],
        ["2016-12-31T23:59:60+01:00"],
        ["2025-01-01T00:00:00+02:00"],
        ["2025-01-01T00:00:00-01:00"],
        ["2025-01-01T00:0 :00+01:00"],
        ["2025-01-01T00:0é:00+01:00"],
        ["1969-01-01T00:00:00+01:00"],
        ["2025-01-01T00:00:00+01:002", "025-01-01T00:00:00+01:00"],
        [None],
        [1_700_000_000],
    ],
)
def test_an_odd_value_reads_as_it_does_alone(odd):
    values = ["2024-02-29T10:00:00+01:00"] * 200 + odd
    assert read_uniform_times(values) is None
    assert to_micros(values, "UTC")[0].tolist() == [to_micros([value], "UTC")[0][0] for value in values]
