"""Local times in the hour that comes twice when the clocks go back."""

import json
from datetime import datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from monitor.config.layout import Layout
from monitor.events.decoder import Decoder, Subscription
from monitor.events.records import Records
from monitor.events.times import to_micros, to_micros_in_order

AUTUMN = {"America/New_York": "2024-11-03T04:00Z", "Australia/Lord_Howe": "2024-04-06T13:00Z"}


def minutes(zone):
    moments = [datetime.fromisoformat(AUTUMN[zone]) + timedelta(minutes=each) for each in range(240)]
    local = [each.astimezone(ZoneInfo(zone)).strftime("%Y-%m-%d %H:%M") for each in moments]
    return local, [int(each.timestamp()) * 10**6 for each in moments]


def decoded(zone, texts, batch, sent=None):
    decoder = Decoder([Subscription("m", "predictions", (), Layout(), False, zone, None, 0)])
    stamps = [(0, -1)] * len(texts) if sent is None else [(1, each // 1000) for each in sent]
    times = []
    for start in range(0, len(texts), batch):
        values = [json.dumps({"timestamp": text}).encode() for text in texts[start : start + batch]]
        envelopes = [SimpleNamespace(timestamp=lambda own=own: own) for own in stamps[start : start + batch]]
        records = Records("t", values, np.zeros(len(values), int), envelopes)
        times += decoder.decode(records, 2**60).events["m", "predictions"].times.tolist()
    return times


@pytest.mark.parametrize("zone", AUTUMN)
@pytest.mark.parametrize("step", [1, -1])
def test_the_order_of_a_file_tells_the_two_hours_apart(zone, step):
    local, true = (each[::step] for each in minutes(zone))
    assert to_micros_in_order(local, zone)[0].tolist() == true
    assert decoded(zone, local, 240) == decoded(zone, local, 7) == true


def test_on_kafka_the_records_own_time_does_and_a_backfill_keeps_the_first_hour():
    zone = "America/New_York"
    local, true = minutes(zone)
    order = np.random.default_rng(0).permutation(240)
    local, true = [local[row] for row in order], [true[row] for row in order]
    assert decoded(zone, local, 50, [time + 3 * 10**6 for time in true]) == true
    assert decoded(zone, local, 50, [2 * 10**15] * 240) == to_micros(local, zone)[0].tolist()


def test_a_time_with_an_offset_is_never_moved():
    texts = ["2024-11-03T01:59:00-04:00", "2024-11-03T01:00:00-04:00"]
    assert to_micros_in_order(texts, "America/New_York")[0].tolist() == to_micros(texts, "UTC")[0].tolist()
