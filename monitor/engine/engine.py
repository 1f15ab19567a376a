"""All the models of a config, fed from the same records and saved in the same store."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from importlib.metadata import version
from typing import TypeVar

import structlog

from monitor.common.clock import Moment
from monitor.common.errors import InputError
from monitor.common.reasons import REASONS
from monitor.common.units import SECOND
from monitor.common.values import Side
from monitor.config.model import ModelSettings
from monitor.config.schema import Config
from monitor.engine.arrival import Arrival
from monitor.engine.calls import Call, Job, run_here, run_patiently
from monitor.engine.checks import check_runnable
from monitor.engine.decoding import TopicDecoder
from monitor.engine.first_states import FirstStates
from monitor.engine.posted import POSTED_TOPIC, posted_decoders
from monitor.engine.routes import side_of, subscriptions
from monitor.engine.runner import Mode, ModelRunner, ModelUnavailable
from monitor.engine.sharing import newly_shared
from monitor.engine.sources import Sources
from monitor.engine.state import load_engine_state
from monitor.engine.summaries import SummaryIntake
from monitor.events.batch import Decoded, Reject
from monitor.events.decoder import Decoder
from monitor.events.records import Records
from monitor.model.monitor import ModelMonitor
from monitor.reference.private import PrivateColumns
from monitor.state.store import Store
from sinks.results import Result
from sinks.snapshot import DaemonView, Snapshot

T = TypeVar("T")
log = structlog.get_logger()
VERSION = version("tidegauge")
# Each may have a large reference in memory.
_OPENED_AT_ONCE = 2
_PARTS_BY_MODEL = ("models", "backlogs", "inboxes", "senders", "posted_decoders")
# Past this many events, or their like in bytes, a commit is due early, which bounds memory under load.
_EVENTS_PER_COMMIT = 80_000
_BYTES_PER_EVENT = 1_000
# A schema that takes longer is fetched in the background, while other topics are read.
_REGISTRY_WAIT_SECONDS = 0.1
_SUMMARY_BYTES_PER_EVENT = 100


class UnknownModel(InputError):
    pass


class Engine:
    """`save` stages the state, and the caller commits it with its own offsets.

    With `patience`, in seconds, models are called on other threads, and none is waited for longer than that.
    They are then opened by `advance`, and not at once.
    """

    def __init__(
        self,
        config: Config,
        store: Store,
        sink: Callable[[Result], None],
        now: int,
        *,
        backtest: bool = False,
        patience: float | None = None,
    ) -> None:
        self._store = store
        self._sink = sink
        self._patience = patience
        self._mode: Mode = "backtest" if backtest else "plain" if patience is None else "threads"
        self._state = load_engine_state(store)
        self._now = now
        self._unsaved_events = 0
        self._started = patience is None
        self._runners: dict[str, ModelRunner] = {}
        self._sources = Sources()
        self._turns: deque[ModelRunner] = deque()
        self.configure(config, now)

    def configure(self, config: Config, now: int) -> None:
        """Raises `InputError`, with nothing changed, if a layout cannot be used. Commit first."""
        check_runnable(config)
        private = {name: self._private_columns(name, settings) for name, settings in config.models.items()}
        read_here, space = config.daemon_topics, self._store.space("decoders")
        self._decoders, self._posted_decoders = (
            {
                topic: TopicDecoder(
                    Decoder(readers, config.schema_registry, space.child(topic), _REGISTRY_WAIT_SECONDS),
                    readers,
                    config,
                )
                for topic, readers in subscriptions(config).items()
                if topic in read_here
            },
            posted_decoders(config, self._store.space("posted_decoders")),
        )
        before, self._runners, self._now = self._runners, {}, now
        for warning in newly_shared({name: each.settings for name, each in before.items()}, config.models):
            log.warning(warning)
        first_states = FirstStates(config.models.values())
        for name, settings in config.models.items():
            runner = before.pop(name, None) or ModelRunner(name, self._store, self._sink, self._mode)
            runner.configure(settings, private[name], first_states)
            self._runners[name] = runner
        for runner in before.values():
            runner.close()
        self._summaries = SummaryIntake(self._runners, self._store.space("inboxes"))
        self._public_url = config.server.public_url
        self._event_topics = sorted(config.topics if config.kafka else ())
        if config.server.accept_events:
            self._event_topics.append(POSTED_TOPIC)
        self._state.models = sorted({*self._state.models, *self._runners})
        self._turns.clear()
        for runner in self._runners.values():
            # A batch of summaries does not wait in a backlog, so its model has to be open.
            if self._patience is None or runner.settings.spark:
                runner.open_now(now)

    @property
    def models(self) -> dict[str, ModelMonitor]:
        """Those that can be used now: not the ones that are being opened, are busy or are switched off."""
        return {name: model for name, runner in self._runners.items() if (model := runner.model)}

    def runner(self, name: str) -> ModelRunner:
        if name not in self._runners:
            raise UnknownModel(f"there is no model {name}; after a change of the config, send SIGHUP")
        return self._runners[name]

    @property
    def batch_size(self) -> int:
        """Large enough that each model's share of a batch is worth the fixed cost of its array calls."""
        return min(4_000 + 1_000 * len(self._runners), 40_000)

    @property
    def is_starting(self) -> bool:
        """Until every model has been opened, or has failed to open, for the first time."""
        self._started = self._started or not any(each.is_opening for each in self._runners.values())
        return not self._started

    @property
    def wants_events(self) -> bool:
        """False where they would only pile up: no model can take them, or one has all that it may keep."""
        runners = [each for each in self._runners.values() if not each.is_off]
        if self.is_starting or any(each.is_full for each in runners):
            return False
        return not runners or any(each.is_current for each in runners)

    @property
    def has_work(self) -> bool:
        return bool(self._turns) or any(each.has_work for each in self._unhindered())

    @property
    def is_busy(self) -> bool:
        """Whether a call is still running on another thread."""
        return any(each.is_busy for each in self._runners.values())

    @property
    def needs_commit(self) -> bool:
        return self._unsaved_events >= _EVENTS_PER_COMMIT

    @property
    def awaits_commit(self) -> bool:
        """Whether a model cannot go on until a commit and a snapshot."""
        return any(each.awaits_commit for each in self._runners.values())

    def ingest(self, records: Records, moment: Moment) -> list[Reject]:
        """Raises `RegistryUnavailable` with nothing changed, so that the same records can be tried again."""
        self._now, size = moment.wall, sum(map(len, filter(None, records.values)))
        if records.topic not in self._decoders:
            self._unsaved_events += size // _SUMMARY_BYTES_PER_EVENT
            self._ingest_summaries(records, moment.wall)
            return []
        rejects: list[Reject] = []
        arrivals: dict[str, list[Arrival]] = defaultdict(list)
        for decoded in self._decoders[records.topic].decode(records, moment.wall):
            # A model on Spark may share a topic with others, and its job deals with its share.
            rejects += (reject for reject in decoded.rejects if reject.model not in self._summaries)
            self._share_out(decoded, records, arrivals)
        self._run(
            call
            for name, own in arrivals.items()
            for call in self._runners[name].receive(own, moment, rejects)
        )
        self._unsaved_events += max(len(records), size // _BYTES_PER_EVENT)
        return rejects

    def read_posted(self, name: str, side: Side, records: Records, now: int) -> tuple[list[Arrival], int]:
        """Messages that are all meant for one side of one model, and how many were ignored.

        The caller gives the arrivals to the model in a job.
        """
        arrivals: dict[str, list[Arrival]] = defaultdict(list)
        parts = self._posted_decoders[name, side].decode(records, now)
        for decoded in parts:
            self._share_out(decoded, records, arrivals, side)
        self._unsaved_events += len(records)
        return arrivals[name], sum(part.ignored for part in parts)

    def follow_topics(
        self,
        caught_up: Mapping[str, Mapping[int, int | None]],
        moment: Moment,
        senders: Mapping[tuple[str, Side], Mapping[int, int | None]] | None = None,
    ) -> None:
        """Move the watermarks. For each topic's partitions, `caught_up` is as in `Watermark.follow_topic`.

        `senders` adds the partitions of those who post events, by model and side.
        """
        self._sources.follow(self._runners.values(), caught_up, senders or {}, moment)

    def advance(self, moment: Moment, seconds: float) -> None:
        """Let the models work in turns, for about that long at most."""
        self._now, deadline = moment.wall, time.monotonic() + seconds
        waiting = set(self._turns)
        # Events may have come during the call that began a rest.
        awake = (each for each in self._unhindered() if each.has_work or each.rests_until <= moment.uptime)
        is_starting = self.is_starting
        self._turns.extend(
            each for each in awake if each not in waiting and (each.has_work or not is_starting)
        )

        def calls() -> Iterator[Call]:
            while self._turns and time.monotonic() < deadline:
                runner = self._turns.popleft()
                if runner.awaits_opening and not self._has_room_to_open():
                    continue
                yield from self._collected(runner, partial(runner.next_work, moment, len(self._runners)))
                if runner.has_work:
                    self._turns.append(runner)

        self._run(calls())

    def is_delayed(self, name: str) -> bool:
        """Whether a model cannot take a job now, but will by itself."""
        runner = self._runners.get(name)
        return runner is not None and not (runner.is_free or runner.is_off)

    def check_free(self, name: str) -> None:
        if self.runner(name).is_off:
            raise ModelUnavailable(f"{name} is switched off by an error; see its model_fault alert")
        if self.is_delayed(name):
            raise ModelUnavailable(f"{name} is busy, as when it fits a reference; try again in a moment")

    def submit(self, name: str, function: Callable[[ModelMonitor], T], *, changes_state: bool) -> Job[T]:
        """For a free model. A command may raise `InputError` before it has changed anything."""
        self.check_free(name)
        runner, job = self.runner(name), Job[T](changes_state)
        self._run(self._collected(runner, partial(runner.submit, function, job)))
        return job

    def remove(self, name: str) -> None:
        """Delete all that is stored of a model. If it is configured, it starts again from nothing."""
        if runner := self._runners.get(name):
            runner.close()
        elif name not in self._state.models:
            raise UnknownModel(f"there is no model {name}; the state holds {', '.join(self._state.models)}")
        else:
            self._state.models.remove(name)
        changes = self._store.branch()
        for part in _PARTS_BY_MODEL:
            changes.space(part).child(name).drop()
        changes.commit()
        self._store.discard(changes)
        if runner:
            self._runners[name] = ModelRunner(name, self._store, self._sink, self._mode)
            self._runners[name].configure(runner.settings, runner.private)
            self._summaries = SummaryIntake(self._runners, self._store.space("inboxes"))
            self._turns.clear()
            if self._patience is None or runner.settings.spark:
                self._runners[name].open_now(self._now)

    def save(self) -> None:
        self._call_each(ModelRunner.save)
        for runner in self._runners.values():
            runner.stage()
        self._summaries.save()
        self._state.save(self._store)
        self._unsaved_events = 0

    def close(self) -> None:
        for runner in self._runners.values():
            runner.close()

    def snapshot(self, now: int, daemon: DaemonView | None = None) -> Snapshot:
        """Call it after a commit. A model that has never been open is left out."""
        self._call_each(ModelRunner.take_snapshot)
        return Snapshot(
            VERSION,
            now / SECOND,
            tuple(shown for runner in self._runners.values() if (shown := runner.shown())),
            {topic: self._state.ignored.get(topic, 0) for topic in self._event_topics},
            dict.fromkeys(REASONS, 0) | self._state.unattributed_rejects,
            daemon,
            self._public_url,
            starting=tuple(name for name, runner in self._runners.items() if runner.snapshot is None),
        )

    def _private_columns(self, name: str, settings: ModelSettings) -> PrivateColumns:
        key = settings.private_key.reveal().encode() if settings.private_key else self._state.private_key
        return PrivateColumns(settings, key + name.encode())

    def _share_out(
        self,
        decoded: Decoded,
        records: Records,
        arrivals: dict[str, list[Arrival]],
        posted: Side | None = None,
    ) -> None:
        rejects: dict[str, list[Reject]] = defaultdict(list)
        for reject in decoded.rejects:
            if reject.model not in self._runners:
                _add(self._state.unattributed_rejects, reject.reason, 1)
            elif reject.model not in self._summaries:
                rejects[reject.model].append(reject)
        shares = {
            (name, side): self._runners[name].arrival(side, events, records, self._now)
            for (name, side), events in decoded.events.items()
            if name not in self._summaries
        }
        for name, own in rejects.items():
            side = posted or side_of(self._runners[name].settings, records.topic)
            shares.setdefault((name, side), Arrival(side)).rejects.extend(own)
        for (name, _), arrival in shares.items():
            arrivals[name].append(arrival)
        _add(self._state.ignored, records.topic, decoded.ignored)

    def _unhindered(self) -> list[ModelRunner]:
        has_room = self._has_room_to_open()
        return [each for each in self._runners.values() if has_room or not each.awaits_opening]

    def _has_room_to_open(self) -> bool:
        return sum(each.is_busy and each.is_opening for each in self._runners.values()) < _OPENED_AT_ONCE

    def _call_each(self, method: Callable[[ModelRunner], Call | None]) -> None:
        runners = self._runners.values()
        self._run(call for each in runners for call in self._collected(each, partial(method, each)))

    def _collected(self, runner: ModelRunner, start: Callable[[], Call | None]) -> Iterator[Call]:
        runner.collect(self._now)
        if call := start():
            yield call
            runner.collect(self._now)

    def _run(self, calls: Iterable[Call]) -> None:
        if self._patience is None:
            run_here(calls)
        else:
            run_patiently(calls, self._patience)

    def _ingest_summaries(self, records: Records, now: int) -> None:
        for counts in self._summaries.add(records, now):
            # Where this daemon reads a topic too, it has counted these itself.
            for topic in counts.ignored.keys() - self._decoders.keys():
                _add(self._state.ignored, topic, counts.ignored[topic])
                for reason, count in counts.unattributed_rejects.get(topic, {}).items():
                    _add(self._state.unattributed_rejects, reason, count)


def _add(counts: dict[str, int], name: str, count: int) -> None:
    counts[name] = counts.get(name, 0) + count
