"""All the models of a config, fed from the same records and saved in the same store."""

from collections.abc import Callable, Mapping
from importlib.metadata import version

import msgspec

from monitor.clock import Moment
from monitor.config.schema import Config
from monitor.config.types import SECOND
from monitor.engine.model import ModelMonitor
from monitor.engine.opening import open_model, update_reference
from monitor.engine.routes import subscriptions, topics_of
from monitor.engine.views import model_snapshot
from monitor.events.batch import Reject
from monitor.events.decoder import Decoder
from monitor.events.records import Records
from monitor.state.store import Store
from sinks.results import Result
from sinks.snapshot import DaemonView, Snapshot

VERSION = version("tidegauge")
_STATE = b"state"
# Past this many changed join entries a commit is due early, which bounds memory under load.
_CHANGES_PER_COMMIT = 80_000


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
                settings.create_task().prepare()
        self._decoders = {
            topic: Decoder(readers, config.schema_registry, self._store.space("decoders").child(topic))
            for topic, readers in subscriptions(config).items()
        }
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
        decoded = self._decoders[records.topic].decode(records, moment.wall)
        rejects = decoded.rejects
        for (name, side), events in decoded.events.items():
            model, partitions = self.models[name], records.partitions[events.records]
            if side == "predictions":
                model.add_predictions(events, partitions, moment.uptime)
            else:
                rejects += model.add_outcomes(events, partitions, moment.uptime)
        for reject in rejects:
            owner = self.models.get(reject.model)
            counts = owner.state.tally.rejected if owner else self._state.unattributed_rejects
            counts[reject.reason] = counts.get(reject.reason, 0) + 1
        self._state.ignored[records.topic] = self._state.ignored.get(records.topic, 0) + decoded.ignored
        self._unsaved_events += len(records)
        return rejects

    def follow_topics(self, caught_up: Mapping[str, Mapping[int, int | None]], moment: Moment) -> None:
        """Move the watermarks. For each topic's partitions, `caught_up` is as in `Watermark.follow_topic`."""
        for model in self.models.values():
            for side, topic in topics_of(model.settings):
                seed = model.state.predictions.first
                model.watermarks[side].follow_topic(caught_up[topic], moment.uptime, moment.wall, seed)
            model.watch_for_outcomes()

    def save(self) -> None:
        for model in self.models.values():
            model.save()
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
            {topic: self._state.ignored.get(topic, 0) for topic in self._decoders},
            dict(self._state.unattributed_rejects),
            daemon,
        )


def load_engine_state(store: Store) -> EngineState:
    return store.space("engine").load(_STATE, EngineState) or EngineState()
