"""The daemon's loop over one open store: read, advance, commit, deliver."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import structlog

from monitor.common.clock import read_clocks
from monitor.common.units import SECOND
from monitor.config.schema import Config
from monitor.daemon.calls import EngineCalls
from monitor.daemon.intake import LOSS_REASONS, Intake, connect
from monitor.daemon.outbox import Outbox
from monitor.daemon.state import DaemonState
from monitor.kafka.clients import open_producer
from monitor.kafka.interface import Producer
from monitor.state.store import Store
from sinks.snapshot import DaemonView, Snapshot

log = structlog.get_logger()
_POLL_SECONDS = 0.5
_ADVANCE_BUDGET = SECOND // 2
_FAREWELL_SECONDS = 2


class Session:
    def __init__(
        self, config: Config, store: Store, publish: Callable[[Snapshot], None], calls: EngineCalls
    ) -> None:
        self.ledger = DaemonState(config, store)
        self._publish = publish
        self._calls = calls
        self.config_reload_ok = True
        self._behind: deque[str] = deque()
        self._commit_due = self._longest_pause = 0
        if not self.ledger.intake.topics:
            log.warning(f"no stored state: building it from the {config.kafka.start} records in Kafka")
        self._producer: Producer | None = None
        self._intake: Intake | None = None
        self._connect(config, lambda: None)
        _warn_of_unsent_reviews(config)
        self.commit()
        calls.open()

    @property
    def intake(self) -> Intake:
        assert self._intake is not None
        return self._intake

    def turn(self) -> None:
        """One bounded round of work."""
        until_commit = max(0, self._commit_due - read_clocks().uptime) / SECOND
        timeout = 0 if self._behind or self._calls.any_waiting else min(_POLL_SECONDS, until_commit)
        if not self.intake.read(timeout):
            self._calls.wait(timeout)
        self._calls.serve(self.ledger.engine)
        self._advance()
        if read_clocks().uptime >= self._commit_due or self._calls.needs_commit:
            self.commit()
        elif self.ledger.engine.needs_commit:
            self.ledger.commit()
        self._dispatch()
        if self.intake.registry_ok:
            self._longest_pause = max(self._longest_pause, read_clocks().uptime - self.intake.polled_at)

    def commit(self) -> None:
        """Nothing is shown or sent before it is durable, so no crash makes a counter fall."""
        began = read_clocks()
        self.ledger.commit()
        ended = read_clocks()
        self._publish(
            self.ledger.engine.snapshot(ended.wall, self._view(ended.wall, ended.uptime - began.uptime))
        )
        self._calls.mark_committed()
        self.intake.consumer.publish_positions(self.ledger.intake.positions)
        self._commit_due = ended.uptime + self.ledger.config.commit_interval

    def reconfigure(self, config: Config) -> None:
        """Raises `InputError`, with nothing changed, if the config cannot be used."""
        ledger, old = self.ledger, self.ledger.config
        ledger.commit()

        def apply() -> None:
            ledger.engine.configure(config, read_clocks().wall)
            ledger.config = config
            self._behind.clear()
            _warn_of_unsent_reviews(config)

        if (config.kafka, config.daemon_topics) == (old.kafka, old.daemon_topics):
            apply()
        else:
            self._connect(config, apply)

    def finish(self) -> None:
        """Commit, and give waiting messages a moment to leave; the rest go after the next start."""
        self.commit()
        for _ in range(2):
            self._dispatch()
            for outbox, _topic in self._outboxes():
                outbox.wait(_FAREWELL_SECONDS / 2)
        self.commit()

    def close(self) -> None:
        self._calls.close()
        self.ledger.engine.close()
        for outbox in self.ledger.outboxes:
            outbox.close()
        self._disconnect()

    def _connect(self, config: Config, then: Callable[[], None]) -> None:
        """The old clients are closed only once the new ones are open and `then` has succeeded."""
        ledger = self.ledger
        topics = ledger.intake.following(config)
        with ExitStack() as undo:
            consumer = connect(config, topics)
            undo.callback(consumer.close)
            producer = None
            if config.kafka.written_topics:
                producer = open_producer(config.kafka)
                undo.callback(producer.close)
            then()
            undo.pop_all()
        self._disconnect()
        ledger.intake.topics = topics
        self._intake, self._producer = (
            Intake(ledger.intake, consumer, ledger.engine, ledger.add_rejects),
            producer,
        )

    def _disconnect(self) -> None:
        if self._intake is not None:
            self._intake.consumer.close()
        if self._producer is not None:
            for outbox in self.ledger.outboxes:
                outbox.wait(None)
            self._producer.close()

    def _advance(self) -> None:
        """Models take turns, so that closing a large step holds up neither reading nor the others."""
        models = self.ledger.engine.models
        waiting = set(self._behind)
        self._behind.extend(name for name in models if name not in waiting)
        deadline = read_clocks().uptime + _ADVANCE_BUDGET
        while self._behind and read_clocks().uptime < deadline:
            name = self._behind.popleft()
            if models[name].advance():
                self._behind.append(name)

    def _outboxes(self) -> Iterator[tuple[Outbox, str]]:
        kafka = self.ledger.config.kafka
        for outbox, topic in (
            (self.ledger.results, kafka.output_topic),
            (self.ledger.dead_letters, kafka.dead_letter_topic),
            (self.ledger.reviews, kafka.review_topic),
        ):
            if topic is not None:
                yield outbox, topic

    def _dispatch(self) -> None:
        for outbox, topic in self._outboxes():
            if self._producer is not None:
                outbox.dispatch(self._producer, topic, read_clocks().uptime / SECOND)

    def _view(self, now: int, commit_duration: int) -> DaemonView:
        progress, topics = self.intake.progress, self.ledger.intake.topics
        return DaemonView(
            connected=progress.connected,
            lag={partition: lag for partition, lag in progress.lag.items() if lag is not None},
            missing_topics=tuple(sorted(progress.missing_topics)),
            data_losses={
                (name, reason): topic.losses.get(reason, 0)
                for name, topic in topics.items()
                for reason in LOSS_REASONS
            },
            lost_offsets={name: topic.lost_offsets for name, topic in topics.items()},
            last_commit=now / SECOND,
            commit_seconds=commit_duration / SECOND,
            state_bytes=self.ledger.store.size_bytes(),
            longest_pause_seconds=self._longest_pause / SECOND,
            last_read=self.intake.last_read and self.intake.last_read / SECOND,
            state_created=self.ledger.intake.created / SECOND,
            output_backlog=sum(outbox.backlog for outbox, _ in self._outboxes()),
            output_dropped=sum(outbox.state.dropped for outbox in self.ledger.outboxes),
            config_reload_ok=self.config_reload_ok,
            registry_ok=self.intake.registry_ok,
        )


def _warn_of_unsent_reviews(config: Config) -> None:
    reviewed = [name for name, settings in config.models.items() if settings.review]
    if reviewed and config.kafka.review_topic is None:
        log.warning("review is on, but its cases go nowhere without kafka.review_topic", models=reviewed)
