"""TLS and SASL, against one broker with a listener for each."""

from contextlib import closing

import pytest
from structlog.testing import capture_logs

from monitor.common.errors import InputError, ServiceError
from monitor.config.kafka import KafkaSettings
from monitor.kafka.access import Access
from monitor.kafka.clients import open_producer
from monitor.kafka.interface import Outgoing
from monitor.kafka.sample import sample_topics
from tests.support.security import IDENTITY, PASSWORD, TRUST, WRONG_PASSWORD, login


@pytest.mark.parametrize(
    ("listener", "keys"),
    [
        ("TLS", {"tls": TRUST}),
        ("MUTUAL", {"tls": TRUST | IDENTITY}),
        ("LOGIN", {"sasl": login("PLAIN")}),
        ("LOGIN", {"sasl": login("SCRAM-SHA-256")}),
        ("BOTH", {"tls": TRUST, "sasl": login("SCRAM-SHA-512")}),
    ],
)
def test_right_credentials_write_and_read(secured, client, listener, keys, read):
    settings = secured(client, listener, keys)
    value = f"{client} {listener} {keys}".encode()
    with closing(open_producer(settings)) as producer:
        producer.deliver([Outgoing("events", value)], 60)
    reading = read(settings, "events")
    reading.until_caught_up(1)
    assert reading.values[-1] == value


def failure_naming(cause, attempt):
    """A busy machine may not finish a handshake in a short time, so the time grows."""
    for seconds in (0.3, 1, 4, 15):
        with pytest.raises(ServiceError) as failure:
            attempt(seconds)
        if cause in str(failure.value):
            return str(failure.value)
    pytest.fail(f"{failure.value} does not say {cause}")


@pytest.mark.parametrize(
    ("listener", "keys", "cause"),
    [
        ("TLS", {"tls": {"ca": "stranger-ca.pem"}}, "TLS failed"),
        ("TLS", {"tls": True}, "TLS failed"),
        ("TLS", {}, "kafka.tls"),
        ("MUTUAL", {"tls": TRUST}, "TLS failed"),
        ("MUTUAL", {"tls": TRUST | IDENTITY | {"cert": "stranger.pem", "key": "stranger.key"}}, "TLS failed"),
        ("LOGIN", {}, "kafka.sasl"),
        ("LOGIN", {"sasl": login("PLAIN", "wrong")}, "authentication failed"),
        ("BOTH", {"tls": TRUST, "sasl": login("SCRAM-SHA-512", "wrong")}, "authentication failed"),
    ],
)
def test_wrong_credentials_are_named_and_never_shown(secured, client, listener, keys, cause):
    settings = secured(client, listener, keys)
    with closing(open_producer(settings)) as producer:
        messages = failure_naming(
            cause, lambda seconds: producer.deliver([Outgoing("events", b"no")], seconds)
        )
    messages += failure_naming(cause, lambda seconds: sample_topics(settings, ["events"], 1, seconds))
    assert PASSWORD not in messages
    assert WRONG_PASSWORD not in messages


def test_a_consumer_logs_why_it_cannot_log_in(secured, client, read):
    with capture_logs() as logs:
        reading = read(secured(client, "LOGIN", {"sasl": login("PLAIN", "wrong")}), "events")
        progress = reading.until(lambda _: "authentication failed" in str(logs))
    assert not progress.connected
    assert WRONG_PASSWORD not in str(logs)


def test_each_cause_is_logged_once_however_often_it_recurs():
    access = Access(KafkaSettings())
    with capture_logs() as logs:
        for attempt in range(100):
            access.warn("one event", f"Connection refused after {attempt} ms")
            access.warn("one event", f"SSL handshake failed after {attempt} ms")
    assert [entry["event"] for entry in logs].count("one event") == 2


@pytest.mark.parametrize("password", [None, {"file": "wrong"}])
def test_a_key_that_cannot_be_opened_is_refused_at_once(secured, client, password):
    with pytest.raises(InputError, match="key_password"):
        open_producer(secured(client, "MUTUAL", {"tls": TRUST | IDENTITY | {"key_password": password}}))
