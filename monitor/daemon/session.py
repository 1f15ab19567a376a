"""The daemon's loop over one open store: read, advance, commit, deliver."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

import structlog

from monitor.common.clock import read_clocks
from monitor.common.errors import InputError
from monitor.common.units import SECOND
from monitor.config.schema import Config
from monitor.daemon.calls import EngineCalls
from monitor.daemon.intake import LOSS_REASONS, Intake, connect
from monitor.daemon.outbox import Outbox
from monitor.daemon.posted.intake import PostedIntake
from monitor.daemon.state import DaemonState
from monitor.kafka.clients import open_producer
from monitor.kafka.interface import Producer, Progress
from monitor.model.watermark import NO_PARTITION
from monitor.state.store import Store
from sinks.snapshot import DaemonView, Snapshot

log = structlog.get_logger()
_POLL_SECONDS = 0.5
# A request cannot interrupt a poll of Kafka, so polls are short while requests are coming.
_SHORT_POLL_SECONDS = 0.05
_SHORT_POLLS_FOR = SECOND
# A turn gives the models this long, and then waits as long again for the last of them.
_ADVANCE_SECONDS = _PATIENCE_SECONDS = 0.3
_FAREWELL_SECONDS = 2
_USUAL_STATUSES = (200, 400, 401, 403, 404, 413, 415, 429, 503)


class Session:
    def __init__(
        self, config: Config, store: Store, publish: Callable[[Snapshot], None], calls: EngineCalls
    ) -> None:
        self.ledger = DaemonState(config, store, _PATIENCE_SECONDS)
        self._publish = publish
        self._calls = calls
        self.config_reload_ok = True
        self.is_loading = True
        """Until every model is in the published snapshot."""
        self._commit_due = self._answers_due = self._longest_pause = 0
        if config.kafka and not self.ledger.intake.topics:
            log.warning(f"no stored state: building it from the {config.kafka.start} records in Kafka")
        self._producer: Producer | None = None
        self._intake: Intake | None = None
        self._posted = PostedIntake(store, self.ledger.engine, self.ledger.add_rejects)
        self._connect(config, lambda: None)
        _warn_of_unsent_reviews(config)
        self.commit()
        calls.models = config.models
        calls.open(self._posted.prepare)

    @property
    def connected(self) -> bool:
        """Whether Kafka can be reached, or is not needed."""
        return self._intake is None or self._intake.progress.connected

    def turn(self) -> None:
        """One bounded round of work."""
        calls, engine, timeout = self._calls, self.ledger.engine, self._time_to_wait()
        intake = self._intake if engine.wants_events else None
        if intake is None:
            calls.wait(timeout)
        else:
            intake.read(timeout)
        polled_at = intake.polled_at if intake else read_clocks().uptime
        calls.serve(engine)
        if calls.needs_commit and read_clocks().uptime >= self._answers_due:
            self._commit_and_answer()
        if not engine.is_starting:
            self._follow_sources()
        engine.advance(read_clocks(), _ADVANCE_SECONDS)
        has_loaded = self.is_loading and not (engine.is_starting or engine.is_busy)
        if read_clocks().uptime >= self._commit_due or engine.awaits_commit or has_loaded:
            self.commit()
        elif engine.needs_commit:
            self._commit_and_answer()
        self._dispatch()
        self._longest_pause = max(self._longest_pause, read_clocks().uptime - polled_at)

    def wait_for_models(self) -> None:
        """A turn for the other models while one carries out a command. The commit lets that one go on."""
        self.turn()
        if not self.ledger.engine.is_busy:
            self.commit()

    def commit(self) -> None:
        """Nothing is shown or sent before it is durable, so no crash makes a counter fall."""
        duration = self._commit_and_answer()
        ended = read_clocks()
        snapshot = self.ledger.engine.snapshot(ended.wall, self._view(ended.wall, duration))
        self._publish(snapshot)
        self.is_loading &= len(snapshot.models) < len(self.ledger.config.models)
        if self._intake is not None:
            self._intake.consumer.publish_positions(self.ledger.intake.positions)
        self._commit_due = ended.uptime + self.ledger.config.commit_interval

    def reconfigure(self, config: Config) -> None:
        """Raises `InputError`, with nothing changed, if the config cannot be used."""
        ledger, old = self.ledger, self.ledger.config
        if config.server.accept_events != old.server.accept_events:
            raise InputError("a change of server.accept_events needs a restart")
        ledger.commit()

        def apply() -> None:
            ledger.engine.configure(config, read_clocks().wall)
            ledger.config, self._calls.models = config, config.models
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

    def _time_to_wait(self) -> float:
        calls, uptime = self._calls, read_clocks().uptime
        engine = self.ledger.engine
        if engine.has_work or calls.any_waiting:
            return 0
        due = min(self._commit_due, self._answers_due) if calls.needs_commit else self._commit_due
        is_busy = self._intake is not None and uptime - calls.last_served < _SHORT_POLLS_FOR
        is_busy = is_busy or engine.is_busy or calls.any_unanswered
        return min(_SHORT_POLL_SECONDS if is_busy else _POLL_SECONDS, max(0, due - uptime) / SECOND)

    def _commit_and_answer(self) -> int:
        """Returns how long it took. Later requests wait as long again, so that many share a commit."""
        began = read_clocks().uptime
        self.ledger.commit()
        self._calls.mark_committed()
        duration = read_clocks().uptime - began
        self._answers_due = began + 2 * duration
        return duration

    def _follow_sources(self) -> None:
        config, served_until = self.ledger.config, self._calls.served_until
        # Without Kafka each topic is like one that does not exist, whose silence counts as idle time.
        silent: dict[int, int | None] = {NO_PARTITION: served_until}
        topics = self._intake.caught_up if self._intake else dict.fromkeys(config.topics, silent)
        senders = self._posted.caught_up(config, served_until) if config.server.accept_events else {}
        self.ledger.engine.follow_topics(topics, read_clocks(), senders)

    def _connect(self, config: Config, then: Callable[[], None]) -> None:
        """The old clients are closed only once the new ones are open and `then` has succeeded."""
        ledger = self.ledger
        if config.kafka is None:
            then()
            self._disconnect()
            self._intake = self._producer = None
            return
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

    def _outboxes(self) -> Iterator[tuple[Outbox, str]]:
        if (kafka := self.ledger.config.kafka) is None:
            return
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
        config, intake = self.ledger.config, self._intake
        progress = intake.progress if intake else Progress({}, {}, frozenset(), connected=False)
        topics = self.ledger.intake.topics if intake else {}
        last_read = max((intake.last_read if intake else 0) or 0, self._posted.last_read or 0)
        statuses = dict.fromkeys(_USUAL_STATUSES, 0) | dict(self._calls.write_statuses)
        return DaemonView(
            uses_kafka=intake is not None,
            connected=progress.connected,
            lag={partition: lag for partition, lag in progress.lag.items() if lag is not None},
            missing_topics=tuple(
                name
                for name in sorted(progress.missing_topics)
                if topics[name].positions or not self._posted.stands_in_for(name, config)
            ),
            writes=statuses if config.server.accept_events else {},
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
            last_read=last_read / SECOND or None,
            state_created=self.ledger.intake.created / SECOND,
            output_backlog=sum(outbox.backlog for outbox, _ in self._outboxes()),
            output_dropped=sum(outbox.state.dropped for outbox in self.ledger.outboxes),
            config_reload_ok=self.config_reload_ok,
            paused_topics=intake.paused_topics if intake else {},
        )


def _warn_of_unsent_reviews(config: Config) -> None:
    reviewed = [name for name, each in config.models.items() if each.review and not each.review.on_page]
    if reviewed and not (config.kafka and config.kafka.review_topic):
        log.warning("cases for review go nowhere without kafka.review_topic or on_page", models=reviewed)
