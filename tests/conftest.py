import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest

from monitor.engine import decoding
from monitor.model import faults
from tests.support.kafka import local_broker

pytest_plugins = [
    "tests.support.prometheus",
    "tests.support.security",
    "tests.support.cpu_times",
    "tests.support.chat",
]

# Importing the toy plug-ins, as the search for doctests would, declares their metrics for every test.
collect_ignore = ["monitor/analyses/toy"]

# Beside the two folders, these are the files whose simulations each take many CPU-seconds.
SLOW_PATHS = [
    Path(__file__).parent / name
    for name in (
        "end_to_end",
        "faults",
        "detectors/alerting/test_drift_rule.py",
        "detectors/breaks/test_break_watch.py",
        "monitor/analyses/test_comparison.py",
        "monitor/analyses/test_data_quality.py",
        "monitor/analyses/test_estimation.py",
        "monitor/analyses/test_root_cause.py",
        "monitor/analyses/test_scorers.py",
        "monitor/analyses/test_segments.py",
        "monitor/backtest/test_ordering.py",
        "monitor/cli/test_replay.py",
        "monitor/daemon/test_personal_data.py",
        "monitor/engine/test_exactness.py",
        "monitor/engine/test_periods.py",
        "monitor/engine/test_references.py",
        "monitor/model/test_idleness.py",
    )
]
SLOW_FIXTURES = {"broker", "secured", "prometheus", "alertmanager", "browser"}


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "faults_expected: the test makes a model, an analysis or a decoder raise"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks as slow every test that starts a service or simulates at length, before `-m` selects."""
    for item in items:
        starts_a_service = SLOW_FIXTURES.intersection(getattr(item, "fixturenames", ()))
        if starts_a_service or any(map(item.path.is_relative_to, SLOW_PATHS)):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def no_unexpected_fault(request, monkeypatch):
    """The engine survives errors in models and analyses, so a test would not notice them by itself."""
    errors = []
    if "faults_expected" not in request.keywords:
        for module in (faults, decoding):
            monkeypatch.setattr(
                module, "log", SimpleNamespace(error=lambda *_, **about: errors.append(about))
            )
    yield
    if errors:
        raise errors[0]["exc_info"]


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
