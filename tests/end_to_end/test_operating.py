"""What an operator does to a running daemon."""

import json
import urllib.error

import pytest

from tests.support.daemon import Daemon, read_topic, tidegauge
from tests.support.engine import HOUR, at, prediction, write_reference
from tests.support.kafka import write
from tests.support.programs import free_port


@pytest.fixture
def daemon(broker, topic, tmp_path):
    kafka = {"bootstrap_servers": broker.address, "predictions_topic": topic(), "dead_letter_topic": topic()}
    defaults = {"task": "binary", "reference": write_reference(tmp_path, x=range(1000), score=0.5)}
    config = {"kafka": kafka | {"outcomes_topic": None}, "defaults": defaults, "models": {"a": {}, "b": {}}}
    with Daemon(tmp_path, config) as running:
        yield running


def send(broker, daemon, values):
    encoded = [
        each if each is None or isinstance(each, bytes) else json.dumps(each).encode() for each in values
    ]
    write(broker, daemon.config["kafka"]["predictions_topic"], encoded)


def hours(first, last, model="a"):
    return [
        prediction(t, t, {"x": 5000 + t % 997}, score=0.5, model=model)
        for t in range(first * HOUR, last * HOUR, 20)
    ]


def series_of(daemon, model):
    return {key: value for key, value in daemon.metrics().items() if ("model", model) in key[1]}


def test_bad_messages_are_counted_dead_lettered_and_logged_at_a_bounded_rate(broker, daemon):
    good = hours(0, 1)[:2]
    nameless = {"model": "b", "timestamp": "yesterday", "score": 0.5}
    send(
        broker,
        daemon,
        [good[0], None, *[b"{not json"] * 500, nameless, good[0] | {"model": "other"}, good[1]],
    )
    daemon.wait_until("predictions_total", 2)
    daemon.settle()
    assert (daemon.value("rejected_total", model=""), daemon.value("rejected_total", model="b")) == (500, 1)
    assert daemon.value("ignored_total") == 1
    letters = read_topic(broker.address, daemon.config["kafka"]["dead_letter_topic"])
    assert (len(letters), letters[0][0]) == (501, b"{not json")
    assert (letters[0][1]["tidegauge.offset"], letters[-1][1]["tidegauge.model"]) == (b"2", b"b")
    logged = [json.loads(line) for line in daemon.log.splitlines()]
    assert sum(each["event"] == "message rejected" for each in logged) == 4


def test_sighup_reloads_a_good_config_and_keeps_the_old_over_a_bad_one(broker, topic, daemon):
    send(broker, daemon, hours(0, 2) + hours(0, 2, "b"))
    daemon.wait_until("predictions_total", 720)
    daemon.settle()
    before, config = series_of(daemon, "a"), daemon.config

    daemon.configure(config | {"models": {"a": {"windw": "1h"}}})
    daemon.reload()
    daemon.wait_until("config_last_reload_successful", 0)
    assert "models.a.windw" in daemon.log
    assert series_of(daemon, "b")

    write(broker, own_topic := topic(), [json.dumps(each).encode() for each in hours(0, 1, "c")])
    added = {"c": {"predictions_topic": own_topic}, "d": {"reference": "gone.csv"}}
    daemon.configure(config | {"models": {"a": {}} | added})
    daemon.reload()
    daemon.wait_until("lag_offsets", 0, topic=own_topic)
    assert (series_of(daemon, "a"), series_of(daemon, "b")) == (before, {})
    assert daemon.value("alert_firing", model="d", alert="reference") == 1
    write(broker, own_topic, [json.dumps(hours(1, 2, "c")[0]).encode()])
    daemon.wait_until("predictions_total", 1, model="c")


def test_rebaseline_works_on_a_running_and_a_stopped_daemon(broker, daemon, tmp_path):
    def rebaseline(*arguments, status=0):
        done = tidegauge("rebaseline", daemon.config_path, "a", *arguments, status=status)
        return done.stdout + done.stderr

    send(broker, daemon, hours(0, 12))
    daemon.wait_until("alert_firing", 1, model="a", alert="input_drift")
    daemon.settle()
    assert "the history covers" in rebaseline("--from", "2020-01-01", "--to", "2020-02-01", status=2)
    assert "reference 2: 1,800 rows" in rebaseline("--from", at(0), "--to", at(10 * HOUR))
    assert daemon.value("alert_firing", model="a", alert="input_drift") == 0
    assert "reference 1" in rebaseline("--undo")

    daemon.stop()
    reference = write_reference(tmp_path, "new.csv", x=range(5000, 5997), score=0.5)
    assert "reference 3: 997 rows of new.csv" in rebaseline("--reference", tmp_path / reference)
    daemon.start()
    send(broker, daemon, hours(12, 14))
    daemon.wait_until("predictions_total", 14 * 180)
    daemon.settle()
    assert daemon.value("drift_score", model="a", column="x", method="ks") < 0.1
    assert "new.csv" in daemon.get("/?model=a")


def test_without_a_broker_it_is_alive_but_not_ready_and_stops_cleanly(tmp_path, monkeypatch):
    monkeypatch.setenv("PAGE_TOKEN", "hunter2")
    kafka = {"bootstrap_servers": f"127.0.0.1:{free_port()}"}
    config = {"kafka": kafka, "server": {"token": {"env": "PAGE_TOKEN"}}, "models": {"a": {"task": "binary"}}}
    daemon = Daemon(tmp_path, config)
    daemon.spawn()
    try:
        daemon.wait_for(lambda: daemon.get("/healthz"), "the server")
        for path, status in (("/readyz", "503"), ("/metrics", "401")):
            with pytest.raises(urllib.error.HTTPError, match=status):
                daemon.get(path)
        daemon.stop()
    finally:
        daemon.kill()
    assert "hunter2" not in daemon.log
