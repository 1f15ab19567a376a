import subprocess
import sys

import pytest
from pydantic import ValidationError

from monitor.common.errors import InputError
from monitor.config.kafka import KafkaSettings
from monitor.kafka.clients import open_consumer, open_producer
from tests.support.programs import free_port


def offline(**keys):
    return KafkaSettings(bootstrap_servers=f"127.0.0.1:{free_port()}", **keys)


@pytest.mark.parametrize("servers", ["a:1, [::1]:2,c", ["a:1", "[::1]:2", "c"]])
def test_servers_are_text_or_a_list(servers):
    assert KafkaSettings(bootstrap_servers=servers).servers == "a:1,[::1]:2,c"


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"bootstrap_servers": ""}, "host:port"),
        ({"bootstrap_servers": "a:99999"}, "host:port"),
        ({"bootstrap_servers": "kafka://me:hunter2@a:9092"}, "host:port"),
        ({"tls": {"cert": "a.pem"}}, "both cert and key"),
        ({"sasl": {"username": "me", "password": "hunter2"}}, "env: NAME"),
        ({"properties": {"sasl.password": "hunter2"}}, "sasl.password is a secret"),
        ({"properties": {"enable.auto.commit": True}}, "enable.auto.commit cannot be set"),
        ({"properties": {"isolation_level": "read_uncommitted"}}, "isolation_level cannot be set"),
        ({"properties": {"topic.request.required.acks": 0}}, "acks cannot be set"),
    ],
)
def test_bad_settings_are_refused_without_showing_values(keys, complaint):
    with pytest.raises(ValidationError, match=complaint) as refusal:
        KafkaSettings(**keys)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("open_client", [open_producer, lambda s: open_consumer(s, ["events"], {}, {})])
def test_what_a_client_cannot_use_is_refused_on_opening(client, open_client, monkeypatch, tmp_path):
    monkeypatch.setenv("KAFKA_SECRET", "hunter2")
    monkeypatch.delenv("KAFKA_UNSET", raising=False)
    known = {"confluent": "check.crcs", "kafka-python": "check_crcs"}[client]
    for keys, complaint in [
        ({"properties": {"fetch.nothing": 1}}, "fetch.nothing"),
        ({"properties": {known: {"env": "KAFKA_SECRET"}}}, known),
        ({"properties": {known.replace("check", "ssl"): {"env": "KAFKA_UNSET"}}}, "KAFKA_UNSET"),
        ({"tls": {"ca": tmp_path / "absent.pem"}}, "absent.pem"),
    ]:
        with pytest.raises(InputError, match=complaint) as refusal:
            open_client(offline(client=client, **keys))
        assert "hunter2" not in str(refusal.value)


def test_a_secret_that_the_client_repeats_is_masked(monkeypatch):
    monkeypatch.setenv("KAFKA_SECRET", "hunter2")
    with pytest.raises(InputError, match=r'"\*\*\*".*compression'):
        open_producer(offline(properties={"compression.type": {"env": "KAFKA_SECRET"}}))


def test_only_the_chosen_client_is_imported_and_an_absent_broker_delays_no_exit(client):
    script = f"""
import sys
from monitor.kafka.clients import open_consumer
from monitor.config.kafka import KafkaSettings
settings = KafkaSettings(bootstrap_servers={offline().servers!r}, client={client!r})
open_consumer(settings, ["events"], {{}}, {{}}).close()
print(*{{"kafka", "confluent_kafka"}} & set(sys.modules))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, timeout=60
    )
    assert done.stdout.split() == [{"confluent": "confluent_kafka", "kafka-python": "kafka"}[client]]
    assert done.stderr == ""
