"""A whole config."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from monitor.common.errors import InputError
from monitor.common.limits import MAX_MODELS
from monitor.common.settings import ConfigPath, Duration, Settings
from monitor.common.units import SECOND
from monitor.config.kafka import KafkaSettings
from monitor.config.layout import RegistrySettings
from monitor.config.model import ModelSettings
from monitor.config.server import ServerSettings

ModelName = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]


class Address(NamedTuple):
    host: str
    port: int


def parse_address(value: Any) -> Address:
    host, _, port = str(value).strip().rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{value!r} is not an address; write one like 127.0.0.1:8470")
    return Address(host.strip("[]") or "127.0.0.1", int(port))


class Config(Settings):
    """`defaults` and `include` are already applied to `models`."""

    kafka: KafkaSettings | None = KafkaSettings()
    """The brokers, the topics, the client and its security. With `server.accept_events`, null means none."""
    schema_registry: RegistrySettings | None = None
    """The registry that holds the schemas of Avro, Protobuf and JSON Schema messages."""
    state_dir: ConfigPath = Field(Path("state"), validate_default=True)
    """The folder, on a local disk, that holds one daemon's state."""
    commit_interval: Duration = Field(5 * SECOND, gt=0)
    """How often the state is saved. `/metrics` changes only when it is."""
    listen: Annotated[Address, BeforeValidator(parse_address)] = Address("127.0.0.1", 8470)
    """The address of the HTTP server."""
    server: ServerSettings = ServerSettings()
    """TLS, tokens and event input for the HTTP server."""
    max_series: int = Field(50_000, ge=100)
    """The most series that `/metrics` serves. Past it, the least important gauges are left out."""
    models: dict[ModelName, ModelSettings] = Field(min_length=1, max_length=MAX_MODELS)
    """The models to monitor, each under its name."""

    @model_validator(mode="after")
    def _reads_none_of_its_output(self) -> Self:
        for key, topic in self._written_topics.items():
            if topic in self.topics:
                raise ValueError(f"kafka.{key} is {topic}, which a model reads; choose another topic")
        return self

    @model_validator(mode="after")
    def _jobs_have_their_own_places(self) -> Self:
        taken = {*self.topics, *self._written_topics.values()}
        checkpoints: dict[str, str] = {}
        for name, model in self.models.items():
            if model.spark is None:
                continue
            if self.kafka is None:
                raise ValueError(f"models.{name}.spark needs Kafka, and kafka is null")
            if (topic := model.spark.summaries_topic) in taken:
                raise ValueError(f"models.{name}.spark.summaries_topic is {topic}, which has another use")
            if (other := checkpoints.setdefault(model.spark.checkpoint, name)) != name:
                raise ValueError(
                    f"models.{name}.spark.checkpoint is also that of {other}; each needs its own"
                )
        return self

    def require_kafka(self, purpose: str) -> KafkaSettings:
        if self.kafka is None:
            raise InputError(f"{purpose} needs Kafka, and the config has kafka: null")
        return self.kafka

    @property
    def _written_topics(self) -> dict[str, str]:
        return self.kafka.written_topics if self.kafka else {}

    @property
    def topics(self) -> set[str]:
        """Those that carry the models' events."""
        return _event_topics(self.models.values())

    @property
    def daemon_topics(self) -> set[str]:
        """Those that the daemon reads: for a model on Spark, its summaries in place of its events."""
        if self.kafka is None:
            return set()
        return _event_topics(each for each in self.models.values() if not each.spark) | self.summaries_topics

    @property
    def summaries_topics(self) -> set[str]:
        return {each.spark.summaries_topic for each in self.models.values() if each.spark}


def _event_topics(models: Iterable[ModelSettings]) -> set[str]:
    return {
        topic
        for model in models
        for topic in (model.predictions_topic, model.outcomes_topic)
        if topic is not None
    }
