"""What executors need beside a message's value: its envelope, and the schema registry."""

import json
from contextlib import closing

from monitor.config.kafka import KafkaSettings
from monitor.kafka.clients import open_producer
from monitor.kafka.interface import Outgoing
from tests.support.daemon import Daemon
from tests.support.data import FLIGHTS
from tests.support.encodings import encode, flights
from tests.support.registry import Registry
from tests.support.spark import CONF, SparkJob
from tests.support.task_streams import write_task_reference


def assert_matched(broker, topic, folder, model, messages, count, **config):
    kafka = {"bootstrap_servers": broker.address}
    with closing(open_producer(KafkaSettings(**kafka))) as producer:
        producer.deliver(messages, 60)
    spark = {"summaries_topic": topic(), "checkpoint": "checkpoint", "batch_interval": "1s", "conf": CONF}
    config |= {"kafka": kafka, "models": {"m": model | {"spark": spark}}}
    with Daemon(folder, config) as daemon, SparkJob(daemon.config_path) as job:
        job.wait_for(lambda: daemon.value("predictions_total") or daemon.value("rejected_total"), "a batch")
        assert (daemon.value("matched_total"), daemon.value("rejected_total")) == (count, 0)


def test_ids_and_times_come_from_keys_headers_and_timestamps(broker, topic, tmp_path):
    topics = {"predictions_topic": topic(), "outcomes_topic": topic()}
    layouts = {
        "predictions": {"id": "$key", "timestamp": "$time"},
        "outcomes": {"id": "$headers.request", "timestamp": "$time"},
    }
    score, label = (json.dumps(each).encode() for each in ({"score": 0.9}, {"label": 1}))
    ids = [str(n).encode() for n in range(50)]
    messages = [Outgoing(topics["predictions_topic"], score, name) for name in ids]
    messages += [Outgoing(topics["outcomes_topic"], label, None, [("request", name)]) for name in ids]
    assert_matched(
        broker, topic, tmp_path, write_task_reference(tmp_path, "binary") | topics | layouts, messages, 50
    )


def test_avro_is_read_with_the_registrys_schemas(broker, topic, tmp_path):
    predictions, outcomes = flights(500)
    with Registry() as registry:
        encoded = encode(
            "avro", predictions, outcomes, model="m", topics=(topic(), topic()), registry=registry
        )
        model = encoded.config | {
            "task": "binary",
            "reference": str(FLIGHTS / "reference.csv.gz"),
        }
        messages = encoded.predictions + encoded.outcomes
        assert_matched(
            broker, topic, tmp_path, model, messages, len(outcomes), schema_registry={"url": registry.url}
        )
