"""Real flights through real Kafka into real Prometheus."""

import gzip
import json

from tests.support.daemon import Daemon, read_topic, replay, tidegauge
from tests.support.data import FLIGHTS
from tests.support.engine import assert_same, by_id
from tests.support.kafka import write

SIDES = ("predictions", "outcomes")
CLOSING = "2013-04-20T00:00:00Z"


def closing_events(side):
    """Outcomes of no flight, and flights with no outcome, which carry event time past the last horizon."""
    event = {"timestamp": CLOSING, "score": 0.5, "label": 1}
    return [json.dumps(event | {"id": f"{side}{n}"}).encode() for n in range(9)]


def test_a_killed_daemon_counts_every_flight_once_and_agrees_with_replay(broker, topic, prometheus, tmp_path):
    files = [FLIGHTS / "predictions.jsonl.gz", FLIGHTS / "outcomes.jsonl.gz"]
    topics = {"predictions_topic": topic(3), "outcomes_topic": topic(3), "output_topic": topic()}
    model = {"task": "binary", "reference": str(FLIGHTS / "reference.csv.gz"), "idle_after": "1h"}
    daemon = Daemon(
        tmp_path,
        {"kafka": {"bootstrap_servers": broker.address} | topics, "models": {"flights_delay": model}},
    )

    def send(start, end):
        for side, path in zip(SIDES, files, strict=True):
            lines = gzip.decompress(path.read_bytes()).splitlines()
            chosen = [line for line in lines if start <= json.loads(line)["timestamp"] < end]
            (tmp_path / side).write_bytes(b"\n".join(chosen))
        tidegauge("send", daemon.config_path, *(f"--{side}={tmp_path / side}" for side in SIDES))

    # The last days are held back, so that the kill falls within the stream however fast the daemon is.
    send("2013-04-01", "2013-04-06")
    with daemon:
        daemon.wait_for(lambda: daemon.value("predictions_total"), "the first commit")
        daemon.kill()
        state = json.loads(tidegauge("state", "inspect", daemon.config_path).stdout)
        assert state["models"]["flights_delay"]["counts"]["matched"] < 8_485
        send("2013-04-06", CLOSING)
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
    for side, path in zip(SIDES, files, strict=True):
        (tmp_path / side).write_bytes(gzip.decompress(path.read_bytes()) + b"\n".join(closing_events(side)))
    *replayed, totals = replay(daemon.config_path, *(tmp_path / side for side in SIDES))
    assert (totals["predictions"], totals["matched"]) == (8_548 + 9, 8_485)
    # Only a replay ends, and so reports the closing events' window and the last quality window.
    replayed.remove([each for each in replayed if each["kind"] == "intervals"][-1])
    assert_same(results, by_id(each for each in replayed if each.get("start", "") < CLOSING))
