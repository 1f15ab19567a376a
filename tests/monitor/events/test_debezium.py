"""The preset, on messages that Debezium wrote. `debezium/record.py` has the table and its changes."""

import gzip
import json
from datetime import datetime

import pytest
from structlog.testing import capture_logs

from monitor.common.units import DAY
from tests.monitor.events.debezium.record import MESSAGES
from tests.support.decoding import decode, rows, wanting

RECORDED = [json.loads(line) for line in gzip.decompress(MESSAGES.read_bytes()).splitlines()]


@pytest.fixture(params=["with schemas", "without schemas"])
def read(request):
    """Without schemas, Kafka Connect's JSON converter writes the payload alone."""
    bare = request.param == "without schemas"
    messages = [each and (each["payload"] if bare else each) for each in RECORDED]
    common = {"preset": "debezium"} | ({"decimals": {"amount": 2, "fees": 2}} if bare else {})

    def read_side(side, timezone="UTC", **layout):
        decoded = decode(messages, wanting(side, common | layout, timezone=timezone, max_future=36_500 * DAY))
        assert decoded.rejects == []
        return rows(decoded, side)

    return read_side


def micros(text):
    return round(datetime.fromisoformat(text).timestamp() * 1e6)


def test_labels_come_from_the_snapshot_inserts_and_updates_at_the_time_of_the_change(read):
    found = read("outcomes")
    assert [(row["id"], row["label"]) for row in found] == [("1", 0), ("2", 1), ("3", 1), ("4", 1)]
    assert [row["time"] for row in found] == [RECORDED[n]["payload"]["source"]["ts_us"] for n in (0, 1, 2, 4)]


def test_snapshot_rows_have_the_snapshots_time_unless_a_column_is_mapped(read):
    first, second, *_ = read("outcomes")
    assert abs(first["time"] - second["time"]) < 1_000_000
    first, second, *_ = read("outcomes", timestamp=["decided_at", "$event.source.ts_us"])
    assert (first["time"], second["time"]) == (micros("2026-11-01T08:00Z"), micros("2026-11-02T08:00Z"))


@pytest.mark.parametrize(
    ("column", "timezone", "expected"),
    [
        ("decided_on", "UTC", "2026-12-01T00:00Z"),
        ("decided_on", "Asia/Tokyo", "2026-12-01T00:00+09:00"),
        *(
            (column, "UTC", "2026-12-01T09:30:00.25Z")
            for column in ("decided_at", "decided_local", "decided_millis")
        ),
    ],
)
def test_each_type_of_time_can_be_the_timestamp(read, column, timezone, expected):
    assert read("outcomes", timezone, timestamp=[column, "$event.ts_ms"])[2]["time"] == micros(expected)


def test_decimals_and_arrays_of_them_are_numbers(read):
    features = read("predictions", features=".")[2]["features"]
    expected = {
        "amount": -12.34,
        "rate": 0.125,
        "fees": [1.5, None, 20],
        "ratios": [0.5, 0.25],
        "counts": [1, 2],
    }
    assert {name: features[name] for name in expected} == expected


def test_a_value_that_debezium_left_out_is_missing_and_the_log_says_why(read):
    with capture_logs() as logs:
        *_, inserted, updated = read("predictions", features=".")
    large = ["features", "notes", "scan", "tags", "counts"]
    assert all(inserted["features"][name] for name in large)
    assert [updated["features"][name] for name in large] == [None] * 5
    assert [entry["column"] for entry in logs if "REPLICA IDENTITY FULL" in entry["event"]] == list(
        map(repr, large)
    )
    assert [row["features"].get("age") for row in read("predictions")[2:]] == [30, 40, None]
