"""Real flights through real Kafka and over HTTP, beside a replay of the same files."""

import gzip
import json

import pytest

from monitor.daemon.state import DaemonState
from sinks.results import encode_result
from tests.support.daemon import Daemon, read_topic, replay, tidegauge
from tests.support.data import FLIGHTS
from tests.support.engine import assert_same, by_id
from tests.support.http import call
from tests.support.kafka import write
from tests.support.live import TOKEN, Live, accepting_events, as_lines
from tests.support.programs import wait_for

SIDES = ("predictions", "outcomes")
FILES = [FLIGHTS / f"{side}.jsonl.gz" for side in SIDES]
MODEL = {"task": "binary", "reference": str(FLIGHTS / "reference.csv.gz"), "idle_after": "1h"}
CLOSING = "2013-04-20T00:00:00Z"


def closing_events(side):
    """Outcomes of no flight, and flights with no outcome, which carry event time past the last horizon."""
    event = {"timestamp": CLOSING, "score": 0.5, "label": 1}
    return [json.dumps(event | {"id": f"{side}{n}"}).encode() for n in range(9)]


def send(config_path, start, end):
    files = [config_path.with_name(side) for side in SIDES]
    for part, whole in zip(files, FILES, strict=True):
        lines = gzip.decompress(whole.read_bytes()).splitlines()
        part.write_bytes(b"\n".join(line for line in lines if start <= json.loads(line)["timestamp"] < end))
    tidegauge("send", config_path, *(f"--{each.name}={each}" for each in files))


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """The results that a daemon should give, by id."""
    folder = tmp_path_factory.mktemp("replay")
    (folder / "config.yaml").write_text(json.dumps({"models": {"flights_delay": MODEL}}))
    for side, path in zip(SIDES, FILES, strict=True):
        (folder / side).write_bytes(gzip.decompress(path.read_bytes()) + as_lines(closing_events(side)))
    *results, totals = replay(folder / "config.yaml", *(folder / side for side in SIDES))
    assert (totals["predictions"], totals["matched"]) == (8_548 + 9, 8_485)
    # Only a replay ends, and so reports the closing events' window and the last quality window.
    results.remove([each for each in results if each["kind"] == "intervals"][-1])
    return by_id(each for each in results if each.get("start", "") < CLOSING)


def test_a_killed_daemon_counts_every_flight_once_and_agrees_with_replay(
    replayed, broker, topic, prometheus, tmp_path
):
    topics = {"predictions_topic": topic(3), "outcomes_topic": topic(3), "output_topic": topic()}
    daemon = Daemon(
        tmp_path,
        {"kafka": {"bootstrap_servers": broker.address} | topics, "models": {"flights_delay": MODEL}},
    )

    # The last days are held back, so that the kill falls within the stream however fast the daemon is.
    send(daemon.config_path, "2013-04-01", "2013-04-06")
    with daemon:
        daemon.wait_for(lambda: daemon.value("predictions_total"), "the first commit")
        daemon.kill()
        state = json.loads(tidegauge("state", "inspect", daemon.config_path).stdout)
        assert state["models"]["flights_delay"]["counts"]["matched"] < 8_485
        send(daemon.config_path, "2013-04-06", CLOSING)
        daemon.start()
        server = prometheus(daemon.port)
        daemon.wait_for(lambda: server.value("tidegauge_matched_total") == 8_485, "every match", 600)
        assert server.value('tidegauge_predictions_total{model="flights_delay"}') == 8_548
        assert server.value("sum(tidegauge_duplicates_total + tidegauge_late_total)") == 0

        for side in SIDES:
            for partition in range(3):
                write(broker, topics[f"{side}_topic"], closing_events(side)[partition::3], partition)
        daemon.wait_until("pending_predictions", 9)
        daemon.settle()
        daemon.stop()

    results = by_id(json.loads(value) for value, _ in read_topic(broker.address, topics["output_topic"]))
    assert_same(results, replayed)


def test_http_without_kafka_agrees_with_replay_through_a_restart(replayed, tmp_path, monkeypatch):
    results = []
    monkeypatch.setattr(DaemonState, "_add_result", lambda _, result: results.append(encode_result(result)))
    with Live(tmp_path, {"models": {"flights_delay": MODEL}}) as live:
        send(live.config_path, "2013-04-01", "2013-04-06")
        live.restart()
        send(live.config_path, "2013-04-06", CLOSING)
        for side in SIDES:
            live.post(side, closing_events(side), "flights_delay")
        wait_for(lambda: live.latest().models[0].pending == 9, "the last horizon to pass", 600)
        live.pause()
        live.session.ledger.engine.models["flights_delay"].drain()
    assert_same(by_id(map(json.loads, results)), replayed)


def test_labels_over_http_beside_kafka_agree_with_replay(replayed, broker, topic, tmp_path):
    topics = {"predictions_topic": topic(3), "outcomes_topic": "never-created", "output_topic": topic()}
    config = {"kafka": {"bootstrap_servers": broker.address} | topics, "models": {"flights_delay": MODEL}}
    with Daemon(tmp_path, accepting_events(tmp_path) | config) as daemon:
        url = f"http://127.0.0.1:{daemon.port}"
        # The labels go first, since a horizon of predictions without any rightly raises `no_outcomes`.
        tidegauge("send", daemon.config_path, "--outcomes", FILES[1], "--url", url)
        tidegauge("send", daemon.config_path, "--predictions", FILES[0])
        daemon.kill()
        daemon.start()
        for partition in range(3):
            write(broker, topics["predictions_topic"], closing_events("predictions")[partition::3], partition)
        call(url, "/api/v1/models/flights_delay/outcomes", as_lines(closing_events("outcomes")), TOKEN)
        daemon.wait_until("pending_predictions", 9)
        daemon.settle()
        assert daemon.value("topic_missing") is None
        daemon.stop()
    results = by_id(json.loads(value) for value, _ in read_topic(broker.address, topics["output_topic"]))
    assert_same(results, replayed)
