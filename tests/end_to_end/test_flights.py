"""Real flights through real Kafka into real Prometheus."""

import gzip
import json

from tests.support.daemon import Daemon, read_topic, replay, tidegauge
from tests.support.data import dataset
from tests.support.engine import assert_same, by_id
from tests.support.kafka import write

SIDES = ("predictions", "outcomes")
CLOSING = "2013-07-10T00:00:00Z"


def closing_events(side):
    """Outcomes of no flight, and flights with no outcome, which carry event time past the last horizon."""
    event = {"timestamp": CLOSING, "score": 0.5, "label": 1}
    return [json.dumps(event | {"id": f"{side}{n}"}).encode() for n in range(9)]


def test_a_killed_daemon_counts_every_flight_once_and_agrees_with_replay(broker, topic, prometheus, tmp_path):
    folder = dataset("flights_delay")
    files = [folder / "predictions.jsonl.gz", folder / "outcomes.jsonl.gz"]
    topics = {"predictions_topic": topic(3), "outcomes_topic": topic(3), "output_topic": topic()}
    model = {"task": "binary", "reference": str(folder / "reference.csv.gz"), "idle_after": "1h"}
    daemon = Daemon(
        tmp_path,
        {"kafka": {"bootstrap_servers": broker.address} | topics, "models": {"flights_delay": model}},
    )
    sent = tidegauge("send", daemon.config_path, "--predictions", files[0], "--outcomes", files[1]).stdout
    assert f"85,369 to {topics['predictions_topic']}, 82,767 to" in sent

    with daemon:
        daemon.wait_for(lambda: daemon.value("predictions_total") >= 35_000, "half of the flights")
        daemon.kill()
        state = json.loads(tidegauge("state", "inspect", daemon.config_path).stdout)
        assert state["models"]["flights_delay"]["counts"]["matched"] < 82_767
        daemon.start()
        server = prometheus(daemon.port)
        daemon.wait_for(lambda: server.value("tidegauge_matched_total") == 82_767, "every match", 600)
        assert server.value('tidegauge_predictions_total{model="flights_delay"}') == 85_369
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
    assert (totals["predictions"], totals["matched"]) == (85_369 + 9, 82_767)
    # Only a replay ends, and so reports the closing events' window and the last quality window.
    replayed.remove([each for each in replayed if each["kind"] == "intervals"][-1])
    assert_same(results, by_id(each for each in replayed if each.get("start", "") < CLOSING))
