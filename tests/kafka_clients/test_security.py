"""TLS and SASL, against one broker with a listener for each."""

from contextlib import closing

import pytest
import trustme
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography.hazmat.primitives import serialization
from structlog.testing import capture_logs

from monitor.errors import InputError, ServiceError
from monitor.kafka.access import Access
from monitor.kafka.clients import open_producer
from monitor.kafka.interface import Outgoing
from monitor.kafka.sample import sample_topics
from monitor.kafka.settings import KafkaSettings
from tests.support.kafka import local_broker, raw_admin
from tests.support.programs import free_port

PASSWORD, WRONG_PASSWORD = "correct-horse", "battery-staple"
LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_PLAINTEXT", "BOTH": "SASL_SSL"}
TRUST = {"ca": "ca.pem"}
IDENTITY = {"cert": "client.pem", "key": "client.key", "key_password": {"file": "password"}}


def login(mechanism, password="password"):
    return {"mechanism": mechanism, "username": "monitor", "password": {"file": password}}


def write_credentials(folder):
    authority, stranger = trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    stranger.cert_pem.write_to_path(folder / "stranger-ca.pem")
    for name, issuer, host in [
        ("broker", authority, "127.0.0.1"),
        ("client", authority, "monitor.test"),
        ("stranger", stranger, "monitor.test"),
    ]:
        leaf = issuer.issue_cert(host)
        key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None)
        encryption = serialization.BestAvailableEncryption(PASSWORD.encode())
        pem = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption() if name == "broker" else encryption,
        )
        (folder / f"{name}.key").write_bytes(pem)
        (folder / f"{name}.pem").write_bytes(leaf.cert_chain_pems[0].bytes())
    (folder / "keystore.pem").write_text(
        (folder / "broker.key").read_text() + (folder / "broker.pem").read_text()
    )
    (folder / "password").write_text(PASSWORD)
    (folder / "wrong").write_text(WRONG_PASSWORD)


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Makes settings for one of the broker's listeners."""
    folder = tmp_path_factory.mktemp("secured")
    write_credentials(folder)
    ports = {name: free_port() for name in LISTENERS}
    protocols = LISTENERS | {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
    properties = {
        "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
        "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "keystore.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
    }
    package = "org.apache.kafka.common.security"
    for listener in ("listener.name.login", "listener.name.both"):
        plain = f'{package}.plain.PlainLoginModule required user_monitor="{PASSWORD}";'
        properties[f"{listener}.plain.sasl.jaas.config"] = plain
        for bits in (256, 512):
            properties[f"{listener}.scram-sha-{bits}.sasl.jaas.config"] = (
                f"{package}.scram.ScramLoginModule required;"
            )

    with local_broker(folder, properties) as broker:
        admin = raw_admin(broker)
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            user = UserScramCredentialUpsertion(
                "monitor", ScramCredentialInfo(mechanism, 4096), PASSWORD.encode()
            )
            admin.alter_user_scram_credentials([user])["monitor"].result()
        broker.create_topic("events")

        def settings(client, listener, keys):
            keys = {"bootstrap_servers": f"127.0.0.1:{ports[listener]}", "client": client} | keys
            return KafkaSettings.model_validate(keys, context={"folder": folder})

        yield settings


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
