"""The config's `kafka` section as options of Spark's Kafka source, which uses the Java client."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from monitor.common.errors import InputError
from monitor.common.settings import Secret
from monitor.config.kafka import KafkaSettings
from monitor.config.spark import SparkSettings
from monitor.kafka.access import Access
from monitor.spark.clock import Lag

_LOGIN = "org.apache.kafka.common.security.{}LoginModule required username={} password={};"


def source_options(kafka: KafkaSettings, spark: SparkSettings, topics: Sequence[str]) -> dict[str, str]:
    """Raises `InputError` for a secret or certificate that cannot be used."""
    options = {
        # A pattern, so that a topic may be absent for now.
        "subscribePattern": "|".join(map(re.escape, topics)),
        "startingOffsets": kafka.start,
        "maxOffsetsPerTrigger": str(spark.batch_events),
        "includeHeaders": "true",
        "kafka.bootstrap.servers": ",".join(map(_with_port, kafka.bootstrap_servers)),
        "kafka.isolation.level": "read_committed",
        "kafka.allow.auto.create.topics": "false",
        "kafka.max.poll.records": "10000",
    }
    if kafka.sasl and not kafka.sasl.password and "kafka.sasl.jaas.config" not in spark.source_options:
        raise InputError(
            "Spark reads with the Java client, to which kafka.sasl.oidc and aws_iam do not apply; give its "
            "login as kafka.sasl.mechanism, kafka.sasl.jaas.config and so on in spark.source_options"
        )
    security = {f"kafka.{name}": value for name, value in _security(Access(kafka)).items()}
    return options | security | as_text(spark.source_options)


def as_text(settings: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: value.reveal()
        if isinstance(value, Secret)
        else value
        if isinstance(value, str)
        else json.dumps(value)
        for name, value in settings.items()
    }


def lag_of(progress: Mapping[str, Any] | None) -> Lag | None:
    """From a batch's progress as JSON. None for a batch that is run again after a restart."""
    sources = [each for each in progress["sources"] if "Kafka" in each["description"]] if progress else []
    if not sources or sources[0]["latestOffset"] is None or sources[0]["endOffset"] is None:
        return None
    latest, read = sources[0]["latestOffset"], sources[0]["endOffset"]
    return {
        topic: {int(number): max(0, end - read.get(topic, {}).get(number, 0)) for number, end in ends.items()}
        for topic, ends in latest.items()
    }


def _with_port(server: str) -> str:
    return server if re.search(r":\d+$", server) else f"{server}:9092"


def _security(access: Access) -> dict[str, str]:
    """Certificates go as text, so the executors need no copy of their files."""
    tls, sasl = access.settings.tls, access.settings.sasl
    options = {"security.protocol": access.settings.security_protocol}
    if tls and tls.ca:
        options |= {"ssl.truststore.type": "PEM", "ssl.truststore.certificates": tls.ca.read_text()}
    if tls and tls.cert and tls.key:
        options |= {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.certificate.chain": _pem_blocks(tls.cert.read_text(), "CERTIFICATE"),
            "ssl.keystore.key": _as_pkcs8(tls.key.read_bytes(), access.key_password),
        }
    if sasl and sasl.password:
        module = "plain.Plain" if sasl.mechanism == "PLAIN" else "scram.Scram"
        quoted = (json.dumps(each, ensure_ascii=False) for each in (access.username, access.password))
        options |= {"sasl.mechanism": sasl.mechanism, "sasl.jaas.config": _LOGIN.format(module, *quoted)}
    return options


def _pem_blocks(text: str, label: str) -> str:
    """The file may hold the key too."""
    return "\n".join(re.findall(f"-----BEGIN {label}-----.*?-----END {label}-----", text, re.DOTALL))


def _as_pkcs8(pem: bytes, password: str | None) -> str:
    """The only form of key that the Java client reads."""
    from cryptography.hazmat.primitives import serialization as forms

    key = forms.load_pem_private_key(pem, password.encode() if password and b"ENCRYPTED" in pem else None)
    return key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()).decode()
