"""The `kafka` section of the config."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from monitor.common.settings import ConfigPath, Secret, Settings, TopicName
from monitor.config.oidc import OidcSettings

Start = Literal["earliest", "latest"]
Name = Annotated[str, StringConstraints(min_length=1)]

# Spelled as librdkafka does; kafka-python has underscores for the dots.
_RESERVED = {
    "set kafka.bootstrap_servers instead": "bootstrap.servers metadata.broker.list",
    "set kafka.group_id instead": "group.id",
    "set kafka.start instead": "auto.offset.reset",
    "the monitor stores its own offsets": (
        "enable.auto.commit auto.commit.enable enable.auto.offset.store enable.partition.eof"
    ),
    "the monitor joins no consumer group": "group.instance.id group.protocol",
    "only committed records are read": "isolation.level",
    "reading must not create a topic": "allow.auto.create.topics",
    "every write is idempotent and held by all in-sync replicas": (
        "acks request.required.acks enable.idempotence transactional.id delivery.report.only.error"
    ),
    "keys are partitioned as Java clients do": "partitioner",
    "messages are read and written as bytes": (
        "key.deserializer value.deserializer key.serializer value.serializer"
    ),
    "the monitor takes the client's reports itself": (
        "error.cb logger on.commit on.delivery default.topic.config kafka.client"
    ),
}
_REFUSALS = {name: reason for reason, names in _RESERVED.items() for name in names.split()}


class TlsSettings(Settings):
    """With nothing set, brokers are verified against the system's authorities."""

    ca: ConfigPath | None = None
    """PEM certificates to trust in place of the system's authorities."""
    cert: ConfigPath | None = None
    """The client's PEM certificate, for mutual TLS."""
    key: ConfigPath | None = None
    """The client's PEM private key, for mutual TLS."""
    key_password: Secret | None = None
    """The password of that key, if it is encrypted."""

    @model_validator(mode="after")
    def _whole_identity(self) -> Self:
        if (self.cert is None) != (self.key is None):
            raise ValueError("give both cert and key, or neither; they may name the same file")
        if self.key_password and self.key is None:
            raise ValueError("key_password needs a key")
        return self


class AwsIamSettings(Settings):
    """Credentials come from the AWS SDK's usual places, such as the environment or the instance's role."""

    region: Annotated[str, StringConstraints(pattern=r"^[a-z0-9-]+$")]
    """The cluster's region, such as eu-west-1."""


class SaslSettings(Settings):
    """Give a `username` and `password`, or `oidc`, or `aws_iam`."""

    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "PLAIN"
    """How to log in. With `oidc` or `aws_iam` it is `OAUTHBEARER`, and may be left out."""
    username: Name | Secret | None = None
    """The user to log in as."""
    password: Secret | None = None
    """The user's password. Without `tls`, `PLAIN` sends it in the clear."""
    oidc: OidcSettings | None = None
    """Logs in with tokens from an identity provider."""
    aws_iam: AwsIamSettings | None = None
    """Logs in to Amazon MSK with IAM. It needs `tls` and the `aws` extra."""
    extensions: dict[
        Annotated[str, StringConstraints(pattern=r"^[A-Za-z]+$")],
        Annotated[str, StringConstraints(pattern=r"^[ -~]+$")],
    ] = Field(default_factory=dict)
    """Sent beside an `oidc` token. Confluent Cloud needs `logicalCluster` and `identityPoolId`."""

    @model_validator(mode="before")
    @classmethod
    def _implied_mechanism(cls, keys: Any) -> Any:
        if not isinstance(keys, dict):
            return keys
        if keys.get("mechanism") == "AWS_MSK_IAM":
            raise ValueError("for AWS MSK IAM, leave mechanism out and write aws_iam: {region: REGION}")
        return {"mechanism": "OAUTHBEARER"} | keys if keys.get("oidc") or keys.get("aws_iam") else keys

    @model_validator(mode="after")
    def _one_way_to_log_in(self) -> Self:
        ways = [way for way in (self.username or self.password, self.oidc, self.aws_iam) if way]
        if len(ways) != 1 or (self.username is None) != (self.password is None):
            raise ValueError("give either a username and password, or oidc, or aws_iam")
        if (self.mechanism == "OAUTHBEARER") != (self.password is None):
            raise ValueError(
                "the mechanism OAUTHBEARER goes with oidc or aws_iam, and the others with a password"
            )
        if self.extensions and not self.oidc:
            raise ValueError("extensions go with oidc")
        return self


class KafkaSettings(Settings):
    bootstrap_servers: tuple[str, ...] = ("localhost:9092",)
    """The brokers, each as host:port. One text with commas between them also works."""
    predictions_topic: TopicName = "predictions"
    """The topic of predictions, for models that name none of their own."""
    outcomes_topic: TopicName | None = "outcomes"
    """The topic of outcomes, for models that name none of their own."""
    output_topic: TopicName | None = None
    """The topic to which results are sent."""
    dead_letter_topic: TopicName | None = None
    """The topic to which rejected messages are copied."""
    review_topic: TopicName | None = None
    """The topic to which cases are sent for people to label."""
    client: Literal["confluent", "kafka-python"] = "confluent"
    """The client library. `confluent` needs much less CPU, and `kafka-python` is pure Python."""
    group_id: Name = "tidegauge"
    """The consumer group under which offsets are published, for tools that show lag."""
    start: Start = "earliest"
    """Where reading begins on the very first start. Later starts resume from the stored offsets."""
    tls: TlsSettings | None = None
    """Turns on TLS. Write `true` to verify brokers against the system's certificate authorities."""
    sasl: SaslSettings | None = None
    """The login to the brokers."""
    properties: dict[str, bool | int | float | str | Secret] = Field(default_factory=dict)
    """Further settings for the client, under the client's own names."""

    @property
    def servers(self) -> str:
        return ",".join(self.bootstrap_servers)

    @property
    def written_topics(self) -> dict[str, str]:
        """The topics that the monitor writes to, by their setting."""
        keys = ("output_topic", "dead_letter_topic", "review_topic")
        return {key: topic for key in keys if (topic := getattr(self, key))}

    @property
    def security_protocol(self) -> str:
        if self.sasl:
            return "SASL_SSL" if self.tls else "SASL_PLAINTEXT"
        return "SSL" if self.tls else "PLAINTEXT"

    @model_validator(mode="after")
    def _iam_has_tls(self) -> Self:
        if self.sasl and self.sasl.aws_iam and not self.tls:
            raise ValueError("Amazon MSK takes IAM only over TLS; add tls: true")
        return self

    @field_validator("bootstrap_servers", mode="before")
    @classmethod
    def _split_text(cls, value: Any) -> Any:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("bootstrap_servers")
    @classmethod
    def _hosts_and_ports(cls, servers: tuple[str, ...]) -> tuple[str, ...]:
        matches = [re.fullmatch(r"(?:[\w.-]+|\[[\w:.%]+\])(?::(\d{1,5}))?", server) for server in servers]
        if not matches or not all(match and 0 < int(match[1] or 9092) < 65536 for match in matches):
            raise ValueError("write one or more brokers as host:port, with no scheme or credentials")
        return servers

    @field_validator("tls", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return {} if value else None
        return value

    @field_validator("properties")
    @classmethod
    def _keep_guarantees(cls, properties: dict[str, Any]) -> dict[str, Any]:
        for name, value in properties.items():
            # librdkafka also takes a topic's properties with this prefix.
            dotted = name.replace("_", ".").removeprefix("topic.")
            if reason := _REFUSALS.get(dotted):
                raise ValueError(f"{name} cannot be set: {reason}")
            if dotted.endswith(("password", "secret", "passphrase", "key.pem")) and not isinstance(
                value, Secret
            ):
                raise ValueError(f"{name} is a secret; write {{env: NAME}} or {{file: PATH}}")
        return properties
