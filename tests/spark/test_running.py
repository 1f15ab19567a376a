"""The other tasks, spark-submit, secured brokers, and an outage."""

import json
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from monitor.kafka.clients import open_producer
from monitor.kafka.interface import Outgoing
from monitor.spark.session import CONNECTOR
from tests.support.daemon import read_topic
from tests.support.data import REPOSITORY
from tests.support.engine import prediction
from tests.support.kafka import local_broker
from tests.support.security import IDENTITY, PASSWORD, TRUST, login
from tests.support.spark import CONF, SIDES, TWO_EXECUTORS, Pair, SparkJob
from tests.support.task_streams import task_stream, write_task_reference

SUBMIT = [Path(sys.executable).with_name("spark-submit"), "--packages", CONNECTOR, "--master", TWO_EXECUTORS]


@pytest.mark.parametrize("task", ["multiclass", "regression", "ranking"])
def test_each_task_with_segments_through_spark_submit(broker, topic, tmp_path, task):
    models = {"m": write_task_reference(tmp_path, task)}
    pair = Pair(tmp_path, broker, topic, models, kafka={"dead_letter_topic": (dead := topic())})
    for side, events in zip(SIDES, task_stream(task, late=False, wild_past=False), strict=True):
        pair.write("m", side, events)
    command = [*SUBMIT, REPOSITORY / "deploy" / "spark" / "job.py"]
    with pair, SparkJob(pair.merging.config_path, command=command) as job:
        pair.catch_up(job, "m")
        assert len(job.executors()) == 2
        results = pair.assert_same()
    assert {"segment_drift", "segment_performance", "change"} <= {each["kind"] for each in results}
    letters = sorted((value, sorted(headers.items())) for value, headers in read_topic(broker.address, dead))
    assert letters[::2] == letters[1::2] != []


def test_the_job_outlasts_a_broker_outage(tmp_path):
    with local_broker(tmp_path / "kafka") as broker:
        names = iter("abcdefgh")

        def topic(partitions=1):
            broker.create_topic(name := next(names), partitions)
            return name

        quick = {"kafka.default.api.timeout.ms": 3000, "kafka.request.timeout.ms": 2000}
        pair = Pair(
            tmp_path, broker, topic, {"m": write_task_reference(tmp_path, "binary")}, source_options=quick
        )
        sides = dict(zip(SIDES, task_stream("binary", hours=8, late=False, wild_past=False), strict=True))
        with pair, SparkJob(pair.merging.config_path) as job:
            for side, events in sides.items():
                pair.write("m", side, events[:300])
            job.wait_for(lambda: job.events("batch published"), "a batch")
            broker.stop()
            job.wait_for(lambda: job.events("the query failed, and will start again"), "a failure")
            broker.start()
            for side, events in sides.items():
                pair.write("m", side, events[300:])
            pair.single.wait_until("lag_offsets", 0)
            pair.catch_up(job, "m")
            job.stop()
            assert pair.assert_same()


@pytest.mark.parametrize(
    ("listener", "keys"),
    [
        ("MUTUAL", {"tls": TRUST | IDENTITY}),
        ("BOTH", {"tls": TRUST, "sasl": login("SCRAM-SHA-512")}),
        ("LOGIN", {"sasl": login("PLAIN")}),
    ],
    ids=["mutual TLS", "SCRAM over TLS", "PLAIN"],
)
def test_the_source_logs_in_as_the_daemon_does(secured, tmp_path, listener, keys):
    kafka = secured("confluent", listener, keys | {"predictions_topic": "events", "outcomes_topic": "absent"})
    with closing(open_producer(kafka)) as producer:
        producer.deliver([Outgoing("events", json.dumps(prediction(listener, 0, score=0.5)).encode())], 30)
    spark = {"summaries_topic": "summaries", "checkpoint": "checkpoint", "conf": CONF}
    models = {"m": write_task_reference(tmp_path, "binary") | {"spark": spark}}
    document = {"kafka": kafka.model_dump(mode="json", exclude_none=True), "models": models}
    (path := tmp_path / "config.yaml").write_text(yaml.safe_dump(document))
    with SparkJob(path) as job:
        job.wait_for(lambda: job.events("batch published"), "a batch")
        job.stop()
    assert job.events("a topic does not exist yet")
    assert PASSWORD not in job.log
    assert "PRIVATE KEY" not in job.log


def test_a_fault_before_the_first_batch_ends_the_job_and_is_named(broker, topic, tmp_path):
    wrong = {"kafka.security.protocol": "CARRIER_PIGEON"}
    pair = Pair(
        tmp_path, broker, topic, {"m": write_task_reference(tmp_path, "binary")}, source_options=wrong
    )
    with SparkJob(pair.merging.config_path) as job:
        assert job.process.wait(300) == 1
    [error] = [line for line in job.log.splitlines() if line.startswith("error: ")]
    assert "CARRIER_PIGEON" in error
