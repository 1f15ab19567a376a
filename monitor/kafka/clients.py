"""Opens consumers and producers, importing only the chosen client library."""

from collections.abc import Collection, Mapping
from importlib import import_module
from types import ModuleType

from monitor.config.kafka import KafkaSettings, Start
from monitor.kafka.access import Access
from monitor.kafka.consumer import ClusterConsumer
from monitor.kafka.driver import Cluster
from monitor.kafka.interface import Consumer, Partition, Position, Producer

_DRIVERS = {"confluent": "monitor.kafka.confluent", "kafka-python": "monitor.kafka.kafka_python"}


def open_consumer(
    settings: KafkaSettings,
    topics: Collection[str],
    positions: Mapping[Partition, Position],
    start: Mapping[str, Start],
) -> Consumer:
    """`start`, by default earliest, places a topic that has no positions and exists when first looked up.

    Raises `InputError` for a secret, certificate or property that cannot be used.
    """
    access = Access(settings)
    return ClusterConsumer(open_cluster(access), access, topics, positions, start)


def open_producer(settings: KafkaSettings) -> Producer:
    """Does not wait for a broker. Raises `InputError` as `open_consumer` does."""
    producer: Producer = _driver(settings).Producer(Access(settings))
    return producer


def open_cluster(access: Access) -> Cluster:
    cluster: Cluster = _driver(access.settings).Cluster(access)
    return cluster


def _driver(settings: KafkaSettings) -> ModuleType:
    return import_module(_DRIVERS[settings.client])
