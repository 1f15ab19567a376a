import pytest

from monitor.events.times import to_micros

NINE = 1_743_670_800_000_000


@pytest.mark.parametrize(
    "odd", [None, 5, "2025-04-03 UTC", "2025-04-31 09:00:00 UTC", "2025-04-03 8:59:60 UTC"]
)
def test_a_column_of_bigquery_times_is_read_as_each_would_be_alone(odd):
    times = [f"2025-04-03 09:00:00.{n:06} UTC" for n in range(100)]
    assert to_micros(times, "Asia/Tokyo")[0].tolist() == list(range(NINE, NINE + 100))
    micros, unreadable = to_micros([*times, odd], "Asia/Tokyo")
    alone = to_micros([odd], "Asia/Tokyo", "%%")
    assert micros.tolist() == [*range(NINE, NINE + 100), *alone[0]]
    assert unreadable.tolist() == [False] * 100 + alone[1].tolist()
