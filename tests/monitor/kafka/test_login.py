"""OIDC and AWS MSK IAM, against the local broker's OAUTHBEARER. Nothing here reaches AWS."""

import os
import sys
import time
from base64 import urlsafe_b64decode
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

import pytest
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from pydantic import ValidationError
from structlog.testing import capture_logs

from monitor.common.errors import InputError, ServiceError
from monitor.config.kafka import KafkaSettings
from monitor.kafka.access import Access
from monitor.kafka.clients import open_producer
from monitor.kafka.interface import Outgoing
from tests.support.oidc import TokenEndpoint, unsigned_token
from tests.support.programs import free_port
from tests.support.security import REAUTHENTICATE_SECONDS, TRUST

IAM = {"aws_iam": {"region": "eu-west-1"}}
OIDC = {"token_url": "http://127.0.0.1/token", "client_id": "a", "client_secret": {"env": "SECRET"}}


@pytest.fixture(autouse=True)
def made_up_aws_credentials(monkeypatch, tmp_path):
    """The SDK must find no real credentials, and must never ask a metadata service for any."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        (tmp_path / "empty").touch()
        monkeypatch.setenv(name, str(tmp_path / "empty"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUPKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")


def round_trip(producer, reading, value):
    producer.deliver([Outgoing("events", value)], 60)
    reading.until(lambda _: value in reading.values)


def test_oidc_tokens_are_renewed_while_the_clients_run(secured, client, read, tmp_path):
    with TokenEndpoint(lifetime_seconds=6) as endpoint:
        sasl = {"oidc": endpoint.settings(tmp_path), "extensions": {"logicalCluster": "lkc-1"}}
        settings = secured(client, "LOGIN", {"sasl": sasl})
        reading = read(settings, "events")
        with closing(open_producer(settings)) as producer:
            round_trip(producer, reading, f"{client} before".encode())
            # The broker ends a session whose token has expired.
            expired = time.monotonic() + endpoint.lifetime_seconds + REAUTHENTICATE_SECONDS
            reading.until(lambda _: time.monotonic() > expired)
            round_trip(producer, reading, f"{client} after".encode())
        assert len(endpoint.issued) >= 4


def test_a_consumer_waits_for_the_provider_and_says_so(secured, client, read, tmp_path):
    with TokenEndpoint() as endpoint, capture_logs() as logs:
        endpoint.is_up = False
        reading = read(secured(client, "LOGIN", {"sasl": {"oidc": endpoint.settings(tmp_path)}}), "events")
        progress = reading.until(
            lambda _: f"cannot log in: no token from {endpoint.url}: HTTP 503" in str(logs)
        )
        assert not progress.connected
        endpoint.is_up = True
        reading.until(lambda now: now.connected)


def test_a_token_that_the_broker_refuses_is_named_and_never_shown(secured, client, read, tmp_path):
    with TokenEndpoint() as endpoint, capture_logs() as logs:
        sasl = {"oidc": endpoint.settings(tmp_path, scope="other")}
        read(secured(client, "LOGIN", {"sasl": sasl}), "events").until(
            lambda _: "authentication failed" in str(logs)
        )
    assert endpoint.issued[0] not in str(logs)


def test_iam_logs_in_with_what_the_signer_gives(secured, client, read, monkeypatch):
    """Only MSK can check a signature, so the signer's token is wrapped in one that this broker accepts."""
    sign, signed = MSKAuthTokenProvider.generate_auth_token, []

    def wrapped(region):
        token, expires_at_millis = sign(region)
        signed.append(token)
        return unsigned_token(900, scope="kafka", signed=token), expires_at_millis

    monkeypatch.setattr(MSKAuthTokenProvider, "generate_auth_token", wrapped)
    settings = secured(client, "BOTH", {"tls": TRUST, "sasl": IAM})
    with closing(open_producer(settings)) as producer:
        round_trip(producer, read(settings, "events"), f"{client} iam".encode())
    assert len(signed) == 2  # One for the producer and one for the consumer, however many their connections.


def test_an_iam_token_is_a_signed_request_to_connect():
    token = Access(KafkaSettings(tls=True, sasl=IAM)).token()
    url = urlsplit(urlsafe_b64decode(token.value + "==").decode())
    query = dict(parse_qsl(url.query))
    assert (url.hostname, query["Action"]) == ("kafka.eu-west-1.amazonaws.com", "kafka-cluster:Connect")
    assert query["X-Amz-Credential"].startswith("MADEUPKEY/")
    assert token.expires_at == pytest.approx(time.time() + 900, abs=60)


def test_iam_without_credentials_or_its_extra_says_so(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    access = Access(KafkaSettings(tls=True, sasl=IAM))
    with pytest.raises(ServiceError):
        access.token()
    assert "cannot log in: no token for AWS IAM: no AWS credentials" in str(access.failure("timed out"))
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(InputError, match=r"tidegauge\[aws\]"):
        Access(KafkaSettings(tls=True, sasl=IAM))


@pytest.mark.parametrize(
    ("sasl", "complaint"),
    [
        ({}, "give either"),
        ({"username": "me"}, "give either"),
        ({"oidc": OIDC} | IAM, "give either"),
        ({"oidc": OIDC, "mechanism": "PLAIN"}, "OAUTHBEARER goes with"),
        ({"oidc": OIDC | {"token_url": "file:///token"}}, "write a URL"),
        ({"mechanism": "AWS_MSK_IAM"}, "write aws_iam"),
        (IAM, "tls: true"),
    ],
)
def test_logins_that_cannot_work_are_refused(sasl, complaint):
    with pytest.raises(ValidationError, match=complaint):
        KafkaSettings(sasl=sasl)


@pytest.mark.parametrize(
    ("client", "properties", "complaint"),
    [
        (
            "confluent",
            {"sasl.mechanism": "OAUTHBEARER", "sasl.oauthbearer.method": "oidc"},
            "security protocol",
        ),
        ("confluent", {"sasl.mechanism": "OAUTHBEARER", "security.protocol": "SASL_SSL"}, "kafka.sasl.oidc"),
        (
            "confluent",
            {"sasl.mechanism": "AWS_MSK_IAM", "security.protocol": "SASL_SSL"},
            "kafka.sasl.aws_iam",
        ),
        ("confluent", {"sasl.mechanisms": "GSSAPI", "security.protocol": "sasl_ssl"}, "Kerberos needs"),
        ("kafka-python", {"sasl_mechanism": "PLAIN"}, "security protocol"),
        ("kafka-python", {"security_protocol": "TLS"}, "must be one of"),
        ("kafka-python", {"security_protocol": "SASL_SSL"}, "sasl_mechanism must be one of"),
        ("kafka-python", {"sasl_mechanism": "PLAIN", "security_protocol": "SASL_SSL"}, "sasl.username"),
        (
            "kafka-python",
            {"sasl_mechanism": "OAUTHBEARER", "security_protocol": "SASL_SSL"},
            "kafka.sasl.oidc",
        ),
        ("kafka-python", {"sasl_mechanism": "GSSAPI", "security_protocol": "SASL_SSL"}, "package gssapi"),
        ("kafka-python", {"security_protocol": "SSL", "ssl_cafile": "absent.pem"}, "no file absent.pem"),
    ],
)
def test_properties_that_cannot_log_in_are_refused_at_once(client, properties, complaint):
    settings = KafkaSettings(
        bootstrap_servers=f"127.0.0.1:{free_port()}", client=client, properties=properties
    )
    with pytest.raises(InputError, match=complaint):
        open_producer(settings)


@pytest.mark.parametrize("error", ["Broker: Cluster authorization failed", "ClusterAuthorizationFailedError"])
def test_an_old_brokers_refusal_names_the_permission_that_it_wants(error):
    assert "IdempotentWrite" in str(Access(KafkaSettings()).failure(error))
