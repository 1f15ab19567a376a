"""All the models of a config, fed from the same records and saved in the same store."""

from collections.abc import Callable, Mapping
from copy import copy
from importlib.metadata import version

import msgspec
import structlog

from monitor.common.clock import Moment
from monitor.common.units import SECOND
from monitor.common.values import Side
from monitor.config.schema import Config
from monitor.engine.opening import open_model, update_reference
from monitor.engine.posted import POSTED_TOPIC, Taken, posted_decoders
from monitor.engine.routes import subscriptions, topics_of
from monitor.engine.views import model_snapshot
from monitor.events.batch import Decoded, Reject
from monitor.events.decoder import Decoder
from monitor.events.records import Records
from monitor.files.corpus import read_column
from monitor.model.monitor import ModelMonitor
from monitor.spark_merge.batch import Batch, Inbox, Unreadable, read_piece
from monitor.spark_merge.monitor import SummaryMonitor
from monitor.state.store import Store
from sinks.results import Result
from sinks.snapshot import DaemonView, Snapshot

log = structlog.get_logger()
VERSION = version("tidegauge")
_STATE = b"state"
# Past this many changed join entries a commit is due early, which bounds memory under load.
_CHANGES_PER_COMMIT = 80_000
_SUMMARY_BYTES_PER_CHANGE = 100


class EngineState(msgspec.Struct):
    models: list[str] = []
    """Every model that has state, configured or not."""
    ignored: dict[str, int] = {}
    unattributed_rejects: dict[str, int] = {}


class Engine:
    """`save` stages the state, and the caller commits it with its own offsets."""

    def __init__(
        self,
        config: Config,
        store: Store,
        sink: Callable[[Result], None],
        now: int,
        *,
        backtest: bool = False,
    ) -> None:
        self._store = store
        self._sink = sink
        self._backtest = backtest
        self._state = load_engine_state(store)
        self._unsaved_events = 0
        self.models: dict[str, ModelMonitor] = {}
        self.configure(config, now)

    def configure(self, config: Config, now: int) -> None:
        """Raises `InputError`, with nothing changed, if a layout cannot be used. Commit first."""
        for settings in config.models.values():
            if settings.has_outcomes:
                task = settings.create_task()
                task.prepare()
                task.load_files(read_column)
        read_here = config.daemon_topics
        self._decoders = {
            topic: Decoder(readers, config.schema_registry, self._store.space("decoders").child(topic))
            for topic, readers in subscriptions(config).items()
            if topic in read_here
        }
        self._posted_decoders = posted_decoders(config, self._store.space("posted_decoders"))
        self._inboxes = {
            name: Inbox(self._store.space("inboxes").child(name))
            for name, settings in config.models.items()
            if settings.spark
        }
        self._event_topics = sorted(config.topics if config.kafka else ())
        if config.server.accept_events:
            self._event_topics.append(POSTED_TOPIC)
        running, opened = self.models, {}
        for name in sorted(config.models, key=self._state.models.__contains__):
            settings, space = config.models[name], self._store.space("models").child(name)
            if name in running and running[name].settings == settings:
                opened[name] = running[name]
                update_reference(running[name], now)
            else:
                opened[name] = open_model(name, settings, space, self._sink, now, backtest=self._backtest)
            if name not in self._state.models and not opened[name].reference_problem:
                # New models come first and have read nothing, so each reference can go to disk at once.
                # A fleet's would otherwise all be in memory together.
                opened[name].save()
                self._store.commit()
        self.models = {name: opened[name] for name in config.models}
        for name, model in running.items():
            if self.models.get(name) is not model:
                model.close()
        self._state.models = sorted({*self._state.models, *self.models})

    @property
    def batch_size(self) -> int:
        """Large enough that each model's share of a batch is worth the fixed cost of its array calls."""
        return min(4_000 + 1_000 * len(self.models), 40_000)

    @property
    def needs_commit(self) -> bool:
        return self._unsaved_events >= _CHANGES_PER_COMMIT

    def ingest(self, records: Records, moment: Moment) -> list[Reject]:
        """Raises `RegistryUnavailable` with nothing changed, so that the same records can be tried again."""
        if records.topic not in self._decoders:
            self._ingest_summaries(records, moment.wall)
            return []
        return self._add(self._decoders[records.topic].decode(records, moment.wall), records, moment)

    def ingest_posted(self, name: str, side: Side, records: Records, moment: Moment) -> Taken:
        """Messages that are all meant for one side of one model. The next `save` holds their effects."""
        decoded = self._posted_decoders[name, side].decode(records, moment.wall)
        before = copy(self.models[name].state.counts)
        rejects = self._add(decoded, records, moment)
        after = self.models[name].state.counts
        return Taken(
            accepted=getattr(after, side) - getattr(before, side),
            duplicates=after.duplicates - before.duplicates,
            late=after.late - before.late,
            orphaned=after.orphaned - before.orphaned,
            ignored=decoded.ignored,
            rejects=rejects,
        )

    def _add(self, decoded: Decoded, records: Records, moment: Moment) -> list[Reject]:
        # A model on Spark may share a topic with others, and its job deals with its share.
        rejects = [reject for reject in decoded.rejects if reject.model not in self._inboxes]
        for (name, side), events in decoded.events.items():
            model, partitions = self.models[name], records.partitions[events.records]
            if name in self._inboxes:
                continue
            if side == "predictions":
                model.add_predictions(events, partitions, moment.uptime)
            else:
                rejects += model.add_outcomes(events, partitions, moment.uptime)
        for reject in rejects:
            owner = self.models.get(reject.model)
            counts = owner.state.counts.rejected if owner else self._state.unattributed_rejects
            counts[reject.reason] = counts.get(reject.reason, 0) + 1
        self._state.ignored[records.topic] = self._state.ignored.get(records.topic, 0) + decoded.ignored
        self._unsaved_events += len(records)
        return rejects

    def follow_topics(
        self,
        caught_up: Mapping[str, Mapping[int, int | None]],
        moment: Moment,
        senders: Mapping[tuple[str, Side], Mapping[int, int | None]] | None = None,
    ) -> None:
        """Move the watermarks. For each topic's partitions, `caught_up` is as in `Watermark.follow_topic`.

        `senders` adds the partitions of those who post events, by model and side.
        """
        for model in self.models.values():
            if model.settings.spark:
                continue
            for side, topic in topics_of(model.settings):
                seed = model.state.predictions.first
                partitions = caught_up[topic]
                # While a topic's partitions are unknown, posted events must not carry time past its own.
                if partitions and senders:
                    partitions = {**partitions, **senders.get((model.name, side), {})}
                model.watermarks[side].follow_topic(partitions, moment.uptime, moment.wall, seed)
            model.watch_for_outcomes()

    def save(self) -> None:
        for model in self.models.values():
            model.save()
        for inbox in self._inboxes.values():
            inbox.save()
        self._store.space("engine").save(_STATE, self._state)
        self._unsaved_events = 0

    def close(self) -> None:
        for model in self.models.values():
            model.close()

    def snapshot(self, now: int, daemon: DaemonView | None = None) -> Snapshot:
        return Snapshot(
            VERSION,
            now / SECOND,
            tuple(map(model_snapshot, self.models.values())),
            {topic: self._state.ignored.get(topic, 0) for topic in self._event_topics},
            dict(self._state.unattributed_rejects),
            daemon,
        )

    def _ingest_summaries(self, records: Records, now: int) -> None:
        for value, envelope in zip(records.values, records.envelopes, strict=True):
            model = self.models.get((envelope.key() or b"").decode(errors="replace"))
            if not isinstance(model, SummaryMonitor) or value is None:
                continue
            self._unsaved_events += len(value) // _SUMMARY_BYTES_PER_CHANGE
            inbox = self._inboxes[model.name]
            checkpoint = inbox.state.checkpoint
            try:
                if batch := inbox.add(read_piece(value)):
                    is_new = checkpoint not in (None, inbox.state.checkpoint)
                    self._add_batch(self._start_afresh(model, now) if is_new else model, batch, now)
            except Unreadable as error:
                model.set_spark_alert(str(error), now)

    def _start_afresh(self, model: SummaryMonitor, now: int) -> SummaryMonitor:
        log.warning(
            "the job has a new checkpoint, which resets everything but the counters", model=model.name
        )
        model.save()
        model.close()
        space = self._store.space("models").child(model.name)
        opened = open_model(model.name, model.settings, space, self._sink, now, backtest=False, afresh=True)
        assert isinstance(opened, SummaryMonitor)
        self.models[model.name] = opened
        return opened

    def _add_batch(self, model: SummaryMonitor, batch: Batch, now: int) -> None:
        model.add_batch(batch, now)
        state, counts = self._state, batch.heading.counts
        # Where this daemon reads a topic too, it has counted these itself.
        for topic in counts.ignored.keys() - self._decoders.keys():
            state.ignored[topic] = state.ignored.get(topic, 0) + counts.ignored[topic]
            for reason, count in counts.unattributed_rejects.get(topic, {}).items():
                state.unattributed_rejects[reason] = state.unattributed_rejects.get(reason, 0) + count


def load_engine_state(store: Store) -> EngineState:
    return store.space("engine").load(_STATE, EngineState) or EngineState()
