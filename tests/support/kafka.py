"""Brokers for tests, and ways to write to and read from them."""

import time

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from monitor.kafka.local_broker import LocalBroker
from tests.support.programs import free_port, require, wait_for

CLIENTS = ["confluent", "kafka-python"]


def local_broker(directory, properties=None):
    """A broker on a free port, not yet started."""
    require("java", "default-jre-headless")
    require("mvn", "maven")
    return LocalBroker(directory, free_port(), properties or {})


def numbered(first, stop, prefix="v"):
    return [f"{prefix}{number}".encode() for number in range(first, stop)]


def offsets(progress):
    return {partition: position.offset for partition, position in progress.positions.items()}


def raw_admin(broker):
    return AdminClient({"bootstrap.servers": broker.address, "log_level": 0})


def raw_producer(broker, config=None):
    common = {"bootstrap.servers": broker.address, "log_level": 0, "enable.idempotence": True}
    return Producer(common | {"retry.backoff.ms": 10} | (config or {}))


def write(broker, topic, values, partition=0, config=None):
    producer, errors = raw_producer(broker, config), []
    producer.list_topics(topic, timeout=30)
    for value in values:
        producer.produce(topic, value, partition=partition, on_delivery=lambda error, _: errors.append(error))
    assert producer.flush(60) == 0
    assert not any(errors)


def delete_topic(broker, topic):
    admin = raw_admin(broker)
    admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in admin.list_topics(timeout=30).topics, f"{topic} to be deleted")


class Reading:
    """All that a consumer has returned so far."""

    def __init__(self, consumer):
        self.consumer = consumer
        self.batches = []
        self.losses = []

    @property
    def values(self):
        return [value for batch in self.batches for value in batch.values]

    def until(self, condition, max_records=10_000, seconds=60):
        """Poll until `condition` holds of the consumer's progress, and return that progress."""
        deadline = time.monotonic() + seconds
        while not condition(progress := self.consumer.progress()):
            assert time.monotonic() < deadline, f"gave up at {progress}, having lost {self.losses}"
            batches, losses = self.consumer.poll(max_records, 0.05)
            assert sum(map(len, batches)) <= max_records
            self.batches += batches
            self.losses += losses
        return progress

    def until_caught_up(self, count):
        """Poll until at least `count` records have come in all and no partition lags."""
        return self.until(lambda now: sum(map(len, self.batches)) >= count and set(now.lag.values()) == {0})
