"""One broker with a listener for each kind of TLS and SASL."""

import pytest
import trustme
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography.hazmat.primitives import serialization

from monitor.config.kafka import KafkaSettings
from tests.support.kafka import local_broker, raw_admin
from tests.support.programs import free_port

PASSWORD, WRONG_PASSWORD = "correct-horse", "battery-staple"
LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_PLAINTEXT", "BOTH": "SASL_SSL"}
REAUTHENTICATE_SECONDS = 4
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
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
    }
    package = "org.apache.kafka.common.security"
    for listener in ("listener.name.login", "listener.name.both"):
        plain = f'{package}.plain.PlainLoginModule required user_monitor="{PASSWORD}";'
        properties[f"{listener}.plain.sasl.jaas.config"] = plain
        properties[f"{listener}.oauthbearer.sasl.jaas.config"] = (
            f"{package}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
        )
        properties[f"{listener}.oauthbearer.connections.max.reauth.ms"] = str(REAUTHENTICATE_SECONDS * 1000)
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
        for name in ("events", "summaries"):
            broker.create_topic(name)

        def settings(client, listener, keys):
            keys = {"bootstrap_servers": f"127.0.0.1:{ports[listener]}", "client": client} | keys
            return KafkaSettings.model_validate(keys, context={"folder": folder})

        yield settings
