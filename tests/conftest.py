import uuid
from pathlib import Path

import pytest

from tests.support.kafka import local_broker

pytest_plugins = ["tests.support.prometheus", "tests.support.security", "tests.support.cpu_times"]

SLOW_FOLDERS = [Path(__file__).parent / name for name in ("end_to_end", "faults")]
SLOW_FIXTURES = {"broker", "secured", "prometheus", "alertmanager", "browser"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks as slow every test that starts a service or a browser, before `-m` selects."""
    for item in items:
        starts_a_service = SLOW_FIXTURES.intersection(getattr(item, "fixturenames", ()))
        if starts_a_service or any(map(item.path.is_relative_to, SLOW_FOLDERS)):
            item.add_marker(pytest.mark.slow)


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
