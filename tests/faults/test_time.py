"""Producers with awkward timing, against the real broker and the real clock, with durations scaled down."""

import json
import time
from datetime import UTC, datetime

import numpy as np
import pytest

from tests.support.daemon import Daemon, read_topic
from tests.support.engine import DAY, write_reference
from tests.support.kafka import raw_producer

QUICK = {"window": "2s", "step": "1s", "lateness": "1s", "idle_after": "1s"}


class Scene:
    def __init__(self, broker, topic, folder, partitions, settings):
        self._broker, self._producer, self._serial = broker, raw_producer(broker), 0
        self.topics = {"predictions": topic(partitions), "outcomes": topic(), "output": topic()}
        kafka = {f"{side}_topic": name for side, name in self.topics.items()}
        model = {"task": "binary", "reference": write_reference(folder, score=np.linspace(0, 1, 200))}
        self.daemon = Daemon(
            folder,
            {"kafka": kafka | {"bootstrap_servers": broker.address}, "models": {"m": model | settings}},
        )

    def send(self, times, side="predictions", partition=0, ids=None):
        if ids is None:
            ids = range(self._serial, self._serial + len(times))
            self._serial += len(times)
        for name, seconds in zip(ids, times, strict=True):
            # Spread evenly like the reference's, since a constant score would be a break.
            fields = {"score": name * 0.618 % 1} if side == "predictions" else {"label": 1}
            event = {"id": name, "timestamp": datetime.fromtimestamp(seconds, UTC).isoformat()} | fields
            self._producer.produce(self.topics[side], json.dumps(event).encode(), partition=partition)
        assert self._producer.flush(60) == 0
        return ids

    def windows(self, predictions):
        """The counts by start, once they add up to that many."""

        def complete():
            lines = [
                json.loads(value) for value, _ in read_topic(self._broker.address, self.topics["output"])
            ]
            drift = [line for line in lines if line["kind"] == "drift"]
            counts = {datetime.fromisoformat(line["start"]).timestamp(): line["count"] for line in drift}
            return sum(counts.values()) == predictions and counts

        return self.daemon.wait_for(complete, f"{predictions} predictions in drift windows", 60)

    def firing(self):
        series = self.daemon.metrics().items()
        return {
            dict(labels)["alert"] for (name, labels), on in series if on and name == "tidegauge_alert_firing"
        }


@pytest.fixture
def scene(broker, topic, tmp_path):
    made = []

    def start(partitions=1, **settings):
        made.append(Scene(broker, topic, tmp_path, partitions, settings))
        made[0].daemon.start().wait_until("lag_offsets", 0)
        return made[0]

    yield start
    made[0].daemon.kill()


def sleep_until(moment):
    time.sleep(max(0, moment - time.time()))


def test_a_periodic_export_has_nothing_late(scene):
    run, start = scene(**QUICK | {"window": "6s"}), time.time()
    for export in range(3):
        sleep_until(start + 6 * export)
        run.send(start + 6 * export + np.linspace(-6, 0, 120, endpoint=False))
    run.windows(360)
    assert (run.daemon.value("late_total"), run.firing()) == (0, set())


def test_a_nightly_job_that_finishes_early_once_has_a_window_every_night(scene):
    run, start = scene(**QUICK), time.time() // 2 * 2 - 4
    for night, duration in enumerate([6, 6, 1, 6, 6]):
        sleep_until(start + 8 * night + duration)
        run.send([start + 8 * night] * 50)
    assert run.windows(250) == {start + 8 * night: 50 for night in range(5)}
    assert run.daemon.value("late_total") == 0


def test_three_predictions_from_a_fast_clock_affect_no_others(scene):
    run = scene(**QUICK)
    for turn in range(12):
        run.send([time.time() + 50 * 60] * 3 if turn == 3 else [time.time()] * 10)
        time.sleep(0.5)
    run.windows(110)
    assert (run.daemon.value("late_total"), run.firing()) == (0, set())
    assert run.daemon.value("watermark_timestamp_seconds") <= time.time()


def test_a_backfill_on_a_live_topic_raises_alerts_that_say_so(scene):
    run, now = scene(), time.time()
    run.send([now] * 100, "outcomes", ids=run.send([now] * 100))
    run.daemon.wait_for(lambda: run.daemon.value("outcome_watermark_timestamp_seconds"), "event time")
    run.daemon.wait_for(lambda: run.daemon.value("watermark_timestamp_seconds"), "event time")
    past = np.linspace(now - 35 * DAY, now - 7 * DAY, 20_000)
    run.send(past, "outcomes", ids=run.send(past))
    run.daemon.wait_for(lambda: run.firing() == {"late_predictions", "orphaned_outcomes"}, "both alerts")
    assert "backfill" in run.daemon.get("/?model=m")


def test_the_watermark_keeps_up_with_64_sparse_partitions(scene):
    """Three predictions in each `idle_after`, after enough to have reached every partition."""
    run, random, lags = scene(64, **QUICK), np.random.default_rng(0), []
    for partition in range(64):
        run.send([time.time() - 90 + partition, time.time() - 26], partition=partition)
    for _ in range(36):
        run.send([time.time()], partition=int(random.integers(64)))
        time.sleep(1 / 3)
        lags.append(time.time() - (run.daemon.value("watermark_timestamp_seconds") or 0))
    assert np.median(lags[12:]) < 3
    assert run.daemon.value("late_total") == 0


def test_a_reload_that_shares_a_topic_warns_and_its_rejects_count_from_zero(scene):
    run = scene()
    daemon, unnamed = run.daemon, {"model": "", "reason": "missing_model"}
    assert daemon.value("rejected_total", **unnamed) == 0
    second = {"task": "binary", "predictions_topic": run.topics["output"] + "-other"}
    daemon.configure(daemon.config | {"models": daemon.config["models"] | {"second": second}})
    daemon.reload()
    daemon.wait_for(lambda: "its outcomes will be rejected as missing_model" in daemon.log, "the warning")
    run.send([time.time()] * 2886, "outcomes")
    daemon.wait_until("rejected_total", 2886, **unnamed)
