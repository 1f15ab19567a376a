"""One daemon reads the same flights in every encoding, through real Kafka."""

from contextlib import ExitStack, closing
from urllib.error import HTTPError

import pytest

from monitor.config.kafka import KafkaSettings
from monitor.kafka.clients import open_producer
from tests.support.daemon import Daemon
from tests.support.data import FLIGHTS
from tests.support.encodings import ENCODINGS, encode, flights
from tests.support.registry import Registry

COMPARED = {
    f"tidegauge_{name}"
    for name in (
        *("predictions_total", "outcomes_total", "matched_total", "duplicates_total", "rejected_total"),
        *("drift_score", "missing_ratio", "performance", "label_coverage_ratio", "changes_total"),
    )
}


def figures(metrics, model):
    own = ("model", model)
    return {
        (name, labels - {own}): value
        for (name, labels), value in metrics.items()
        if name in COMPARED and own in labels
    }


def test_every_encoding_gives_the_results_of_the_plain_form(broker, topic, tmp_path):
    predictions, outcomes = flights(1500)
    kafka = {"bootstrap_servers": broker.address}
    reference = str(FLIGHTS / "reference.csv.gz")
    with Registry() as registry, closing(open_producer(KafkaSettings(**kafka))) as producer:
        models = {}
        for name in ENCODINGS:
            encoded = encode(
                name, predictions, outcomes, model=name, topics=(topic(), topic()), registry=registry
            )
            producer.deliver(encoded.predictions + encoded.outcomes, 60)
            models[name] = encoded.config
        defaults = {"task": "binary", "reference": reference, "window": "6h"}
        config = {
            "kafka": kafka,
            "schema_registry": {"url": registry.url},
            "defaults": defaults,
            "models": models,
        }
        registry.switch_off()
        daemon = Daemon(tmp_path, config)
        with ExitStack() as running:
            running.callback(daemon.kill)
            daemon.spawn()
            daemon.wait_for(lambda: len(registry.requests) > 3, "the daemon to retry the registry")
            daemon.wait_until("matched_total", len(outcomes), model="plain")
            assert not daemon.value("predictions_total", model="avro")
            assert daemon.value("registry_connected") == 0
            paused = [
                daemon.value("topic_paused", topic=models[name]["outcomes_topic"])
                for name in ("avro", "plain")
            ]
            assert paused == [1, 0]
            assert daemon.get("/healthz")
            with pytest.raises(HTTPError) as unready:
                daemon.get("/readyz")
            assert b"waiting for the schema registry" in unready.value.read()
            assert "paused until the schema registry answers" in daemon.log
            registry.switch_on()
            daemon.wait_until("matched_total", len(outcomes) * len(ENCODINGS))
            daemon.settle()
            assert daemon.value("rejected_total") == 0
            assert daemon.value("registry_connected") == 1
            assert daemon.get("/readyz")
            metrics = daemon.metrics()
    plain = figures(metrics, "plain")
    assert {name for name, _ in plain} == COMPARED
    assert plain["tidegauge_predictions_total", frozenset()] == len(predictions)
    for name in ENCODINGS:
        assert figures(metrics, name) == pytest.approx(plain, rel=1e-9, abs=1e-12), name
