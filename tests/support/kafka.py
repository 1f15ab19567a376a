"""Brokers for tests, and ways to write to and read from them."""

from monitor.kafka.local_broker import LocalBroker
from tests.support.programs import free_port, require


def local_broker(directory, properties=None):
    """A broker on a free port, not yet started."""
    require("java", "default-jre-headless")
    require("mvn", "maven")
    return LocalBroker(directory, free_port(), properties or {})
