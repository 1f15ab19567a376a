import socket
import subprocess
import sys

import pytest

from monitor.common.errors import ServiceError
from monitor.kafka.local_broker import LocalBroker
from tests.support.kafka import local_broker
from tests.support.programs import free_port, wait_for


@pytest.mark.parametrize(
    ("installed", "package"), [([], "default-jre-headless"), (["java"], "install maven")]
)
def test_a_missing_program_is_named_with_its_package(tmp_path, monkeypatch, installed, package):
    for program in installed:
        (tmp_path / program).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(ServiceError, match=package):
        LocalBroker(tmp_path, free_port()).start()


@pytest.mark.slow
def test_a_port_in_use_is_named(tmp_path):
    broker = local_broker(tmp_path)
    with socket.create_server(("127.0.0.1", broker.port)), pytest.raises(ServiceError, match=broker.address):
        broker.start()


def test_creating_a_topic_again_leaves_it_and_a_bad_one_is_explained(broker, topic):
    broker.create_topic(topic())
    with pytest.raises(ServiceError, match=r"no\.such\.setting"):
        topic(config={"no.such.setting": "1"})


@pytest.mark.slow
def test_the_broker_ends_with_a_killed_parent(tmp_path):
    port = local_broker(tmp_path).port
    script = f"""
import os, pathlib, signal
from monitor.kafka.local_broker import LocalBroker
broker = LocalBroker(pathlib.Path({str(tmp_path)!r}), {port})
broker.start()
os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    wait_for((tmp_path / "data" / ".kafka_cleanshutdown").exists, "the broker to shut down")
