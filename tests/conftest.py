import uuid

import pytest

from tests.support.kafka import local_broker

pytest_plugins = ["tests.support.prometheus", "tests.support.security"]


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A running broker that tests share, one for each xdist worker. A test that stops one starts its own."""
    with local_broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def topic(broker):
    """Creates a topic on the shared broker and returns its name, which is unique."""

    def create(partitions=1, config=None):
        name = f"topic-{uuid.uuid4().hex[:12]}"
        broker.create_topic(name, partitions, config)
        return name

    return create
