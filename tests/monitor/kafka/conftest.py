import uuid

import pytest

from monitor.config.kafka import KafkaSettings
from monitor.kafka.clients import open_consumer
from tests.support.kafka import CLIENTS, Reading


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def settings(broker, client):
    return KafkaSettings(bootstrap_servers=broker.address, client=client, group_id=uuid.uuid4().hex)


@pytest.fixture
def read():
    """Opens consumers, and closes them after the test."""
    opened = []

    def open_reading(settings, *topics, positions=None, start=None):
        opened.append(open_consumer(settings, topics, positions or {}, start or {}))
        return Reading(opened[-1])

    yield open_reading
    for consumer in opened:
        consumer.close()
