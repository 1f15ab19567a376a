"""Reading Kafka into the engine, and knowing how far each partition has been taken in."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import structlog

from monitor.common.clock import Moment, read_clocks
from monitor.common.units import SECOND
from monitor.config.kafka import Start
from monitor.config.schema import Config
from monitor.engine.engine import Engine
from monitor.events.batch import Reject
from monitor.events.errors import RegistryUnavailable, SchemaPending
from monitor.events.records import Records
from monitor.kafka.clients import open_consumer
from monitor.kafka.interface import Consumer, Loss, Partition, Position, Progress
from monitor.model.watermark import NO_PARTITION

log = structlog.get_logger()
LOSS_REASONS = ("retention", "topic_recreated", "truncated")
_REGISTRY_RETRY = 2 * SECOND


class TopicState(msgspec.Struct):
    start: Start
    positions: dict[int, Position] = {}
    losses: dict[str, int] = {}
    lost_offsets: int = 0


class IntakeState(msgspec.Struct):
    topics: dict[str, TopicState] = {}
    created: int = msgspec.field(default_factory=lambda: read_clocks().wall)

    @property
    def positions(self) -> dict[Partition, Position]:
        return {
            (name, number): position
            for name, topic in self.topics.items()
            for number, position in topic.positions.items()
        }

    def following(self, config: Config) -> dict[str, TopicState]:
        """The config's topics. `start` is for the first run; a topic added later begins at its end.

        Summaries are always read from their beginning, since the job has already applied `start`.
        """
        start = "latest" if self.topics else config.require_kafka("reading topics").start
        summaries = config.summaries_topics
        return {
            name: self.topics.get(name) or TopicState("earliest" if name in summaries else start)
            for name in sorted(config.daemon_topics)
        }


def connect(config: Config, topics: dict[str, TopicState]) -> Consumer:
    starts = {name: topic.start for name, topic in topics.items()}
    return open_consumer(
        config.require_kafka("reading topics"), topics, IntakeState(topics).positions, starts
    )


@dataclass
class _Held:
    """A batch that waits for the schema registry. Its topic is paused meanwhile."""

    records: Records
    since: int
    retry_at: int = 0
    cause: str | None = None
    """None during the short wait that any new schema may need."""


class Intake:
    """`state` always describes exactly the records that the engine has taken in."""

    def __init__(
        self,
        state: IntakeState,
        consumer: Consumer,
        engine: Engine,
        on_rejects: Callable[[list[Reject], Records], None],
    ) -> None:
        self.state = state
        self.consumer = consumer
        self._engine = engine
        self._on_rejects = on_rejects
        self._held: dict[str, _Held] = {}
        self._held_losses: list[Loss] = []
        self.polled_at = read_clocks().uptime
        self.last_read: int | None = None
        self.caught_up: dict[str, dict[int, int | None]] = {name: {} for name in state.topics}
        """By topic, as `Watermark.follow_topic` takes it."""
        self.progress: Progress = consumer.progress()

    @property
    def paused_topics(self) -> dict[str, str]:
        """The topics that wait for the schema registry, each with the cause."""
        return {topic: held.cause for topic, held in self._held.items() if held.cause}

    def read(self, timeout_seconds: float) -> None:
        """Take in one batch of each topic that is not waiting for the schema registry."""
        batches, losses = self.consumer.poll(self._engine.batch_size, timeout_seconds)
        moment = read_clocks()
        self.progress, self.polled_at = self.consumer.progress(), moment.uptime
        self._held |= {records.topic: _Held(records, moment.uptime) for records in batches}
        self._held_losses += losses
        for topic, held in list(self._held.items()):
            if moment.uptime >= held.retry_at and self._ingest(held, moment):
                del self._held[topic]
        self.consumer.pause(self._held)
        self._note_progress(set(self._held), moment)

    def _ingest(self, held: _Held, moment: Moment) -> bool:
        topic = held.records.topic
        try:
            self._on_rejects(self._engine.ingest(held.records, moment), held.records)
        except RegistryUnavailable as error:
            is_pending = isinstance(error, SchemaPending)
            if not is_pending:
                held.retry_at = read_clocks().uptime + _REGISTRY_RETRY
            is_slow = held.cause is None and moment.uptime - held.since >= _REGISTRY_RETRY
            if (is_slow or not is_pending) and held.cause != str(error):
                held.cause = str(error)
                log.error(
                    "a topic is paused until the schema registry answers", topic=topic, cause=held.cause
                )
            return False
        if held.cause:
            log.info("a paused topic is read again", topic=topic)
        self.last_read = read_clocks().wall
        return True

    def _note_progress(self, held: set[str], moment: Moment) -> None:
        progress, topics = self.progress, self.state.topics
        for loss in self._held_losses:
            if (name := loss.partition[0]) not in held:
                log.error(
                    "input was lost",
                    topic=name,
                    partition=loss.partition[1],
                    reason=loss.reason,
                    offsets=loss.offsets,
                )
                topics[name].losses[loss.reason] = topics[name].losses.get(loss.reason, 0) + 1
                topics[name].lost_offsets += loss.offsets or 0
        self._held_losses = [loss for loss in self._held_losses if loss.partition[0] in held]

        positions: dict[str, dict[int, Position]] = {}
        for (name, number), position in progress.positions.items():
            positions.setdefault(name, {})[number] = position
        for name in positions.keys() - held:
            topics[name].positions = positions[name]

        before, self.caught_up = self.caught_up, {name: {} for name in topics}
        for (name, number), lag in progress.lag.items():
            last = (
                None
                if lag is None or name in held
                else moment.uptime
                if lag == 0
                else before.get(name, {}).get(number)
            )
            self.caught_up[name][number] = last
        for name in progress.missing_topics:
            topics[name].start = "earliest"
            self.caught_up[name] = {
                NO_PARTITION: moment.uptime if progress.connected and name not in held else None
            }
