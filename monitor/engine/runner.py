"""One model as the engine runs it, so that neither its errors nor its slowness reach the others."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Literal, TypeVar

from monitor.common.clock import Moment
from monitor.common.errors import InputError, ServiceError
from monitor.common.values import Side
from monitor.config.model import ModelSettings
from monitor.engine.arrival import Arrival, add_arrival, unusable_outcomes
from monitor.engine.backlog import Backlog
from monitor.engine.calls import Call, Job
from monitor.engine.first_states import FirstStates
from monitor.engine.opening import open_model, update_reference
from monitor.engine.rest import rest_for
from monitor.engine.switched_off import REASON, SwitchedOff
from monitor.engine.views import model_snapshot
from monitor.events.batch import Events, Reject
from monitor.events.records import Records
from monitor.model.monitor import ModelMonitor
from monitor.reference.features import FeatureReader
from monitor.reference.private import PrivateColumns
from monitor.state.store import Space, StateError, Store
from sinks.results import Result
from sinks.snapshot import ModelSnapshot

T = TypeVar("T")
STUCK_SECONDS = 30 * 60
_BUSY_SECONDS = 10
Mode = Literal["backtest", "plain", "threads"]
"""A backtest lets a model's error end it. With `threads`, the engine may go on while a call runs."""


class ModelUnavailable(ServiceError):
    """The model is busy or switched off."""


class ModelRunner:
    """Methods that return a `Call` leave it to the engine to run, and then `collect` takes its outcome.

    While a call runs, only that call touches the model and its uncommitted changes.
    """

    def __init__(self, name: str, store: Store, sink: Callable[[Result], None], mode: Mode) -> None:
        self.name = name
        self._store = store
        self._sink = sink
        self._mode = mode
        self._changes = store.branch()
        self._backlog = Backlog(store.space("backlogs").child(name))
        self._results: list[Result] = []
        self._jobs: list[Job[Any]] = []
        self._model: ModelMonitor | None = None
        self._off: SwitchedOff | None = None
        self._call: Call | None = None
        self._setup: Literal["open", "afresh", "reference"] | None = "open"
        self._erase: Callable[[Space], None] | None = None
        self._has_more = False
        self._uncommitted = False
        self._overran = False
        self._saved_late = False
        self.has_followed = False
        """Whether its last call was to follow its sources, with no event waiting."""
        self._is_shown = False
        self.rests_until = 0
        """The uptime before which it need not follow its sources or advance."""
        self.snapshot: ModelSnapshot | None = None

    def configure(
        self,
        settings: ModelSettings,
        private: PrivateColumns,
        first_states: FirstStates | None = None,
        *,
        afresh: bool = False,
    ) -> None:
        """It takes effect in `next_work`. A model or an analysis that is switched off is tried again."""
        model = self._model
        is_same = model is not None and self._call is None and not model.analyses.faults
        is_same = is_same and (self.settings, self.private.fingerprint) == (settings, private.fingerprint)
        self._setup = "afresh" if afresh else "reference" if is_same and self._setup != "open" else "open"
        self._first_states, self.rests_until = first_states or FirstStates(()), 0
        self.settings: ModelSettings = settings
        self.private: PrivateColumns = private
        # Until the model is open again, its old reference says which fields may be stored.
        known = model.drift.inputs.features if model and model.drift.inputs else None
        self._features = model.features if model and is_same else FeatureReader(settings, known)

    @property
    def model(self) -> ModelMonitor | None:
        """None while it is being opened, is busy or is switched off."""
        is_free = self._call is None and not self._saved_late and self._setup in (None, "reference")
        return self._model if is_free else None

    @property
    def is_off(self) -> bool:
        return self._off is not None and self._setup is None

    @property
    def is_opening(self) -> bool:
        return self._setup is not None or (self._model is None and self._off is None)

    @property
    def awaits_opening(self) -> bool:
        return self._setup is not None and self._call is None

    @property
    def is_busy(self) -> bool:
        return self._call is not None

    @property
    def is_free(self) -> bool:
        return self.model is not None and not (self._setup or self.awaits_commit)

    @property
    def is_current(self) -> bool:
        """Whether it has taken in every event, and can take more at once."""
        return self.is_free and not self._backlog.waiting

    @property
    def space(self) -> Space:
        """All that is stored of the model. Use it only where the model could be used."""
        return self._changes.space("models").child(self.name)

    @property
    def is_full(self) -> bool:
        return self._backlog.is_full

    @property
    def awaits_commit(self) -> bool:
        """After a long call it rests until a commit, or a model that is always busy would never be saved."""
        return self._call is None and (self._overran or (self._setup is not None and self._uncommitted))

    @property
    def has_work(self) -> bool:
        waiting = self._setup or self._backlog.waiting or self._has_more
        return bool(waiting) and self._call is None and not self.awaits_commit

    def arrival(self, side: Side, events: Events, records: Records, now: int) -> Arrival:
        """From here on, predictions hold no long value and no private one."""
        if side == "predictions" and not self.is_off:
            try:
                table = self.private.hide_in_table(self._features.read(events.features))
                events = replace(events, features=table)
            except Exception as error:
                self._give_up(error, now)
        return Arrival(side, events, records.partitions[events.records])

    def receive(self, arrivals: list[Arrival], moment: Moment, rejects: list[Reject]) -> Iterator[Call]:
        """Outcomes that cannot be used, and the events of a model that is off, are added to `rejects`."""
        if self.is_off:
            self.count_if_off(sum(map(len, arrivals)))
            detail = "the model is switched off; see its model_fault alert"
            records = [record for each in arrivals if each.events for record in each.events.records.tolist()]
            rejects += (Reject(self.name, REASON, detail, record) for record in records)
            return
        model = self._model if self.is_current else None
        self.rests_until = 0
        for arrival in arrivals:
            self._backlog.add(arrival)
        found: list[Reject] = []
        if model is not None:
            taken = list(self._backlog.take_all())
            yield self._start(
                lambda: found.extend(chain(*(add_arrival(model, each, moment) for each in taken)))
            )
            self.collect(moment.wall)
            if self._call is None:
                rejects += found
                return
        # The records will be gone by the time that the model finds these.
        try:
            rejects += unusable_outcomes(self.name, self.settings, arrivals)
        except Exception as error:
            self._give_up(error, moment.wall)

    def count_if_off(self, events: int) -> None:
        if self._off is not None and self.is_off:
            self._off.count_dropped(events)

    def next_work(self, moment: Moment, fleet_size: int = 1) -> Call | None:
        """A bounded piece: opening the model, taking in events that have waited, or closing steps."""
        if self._call is not None or self.awaits_commit:
            return None
        if self._setup:
            return self._start_setup(moment.wall)
        if (model := self._model) is None:
            return None
        arrival = self._backlog.take() if self._backlog.waiting else None
        may_rest = self.has_followed and self._mode == "threads"

        def advance() -> None:
            model.end_mutes(moment.wall)
            if arrival is not None:
                add_arrival(model, arrival, moment)
            self._has_more = model.advance()
            if may_rest and not self._has_more and not self._setup:
                self.rests_until = moment.uptime + rest_for(model, fleet_size, moment)

        return self._start(advance)

    def open_now(self, now: int) -> None:
        """On this thread, and whether or not its last changes are committed."""
        self._start_setup(now).run()
        self.collect(now)
        self._overran = False

    def reopen_after(self, erase: Callable[[Space], None]) -> None:
        """Close the model, let `erase` change what it has committed, and open it again."""
        self._setup, self._erase, self.rests_until = "open", erase, 0

    def use_here(self, function: Callable[[ModelMonitor], object], now: int) -> None:
        """For a quick change, on this thread. It is skipped unless there is a `model`."""
        if (model := self.model) is not None:
            self._start(lambda: function(model)).run()
            self.collect(now)

    def submit(self, function: Callable[[ModelMonitor], T], job: Job[T]) -> Call:
        """Needs `is_free`. Neither a question's error nor a command's `InputError` switches the model off."""
        model = self._model
        assert model is not None
        self._jobs.append(job)

        def attempt() -> None:
            try:
                job.answers.append(function(model))
            except Exception as error:
                if job.changes_state and not isinstance(error, InputError):
                    raise
                job.error = error

        return self._start(attempt)

    def save(self) -> Call | None:
        is_saved = self._saved_late or (self._mode == "threads" and not self._uncommitted)
        if self._call is not None or self._model is None or is_saved:
            return None
        rests_until, call = self.rests_until, self._start(self._save)
        self.rests_until = rests_until
        return call

    def stage(self) -> None:
        """After `save`, and just before the commit. A busy model is left out, and its events are stored."""
        self._changes.held = self._call is not None
        if self._call is None:
            if self._off is not None:
                self._off.save()
            self._backlog.drop_taken()
            for result in self._results:
                self._sink(result)
            for job in self._jobs:
                job.is_saved = True
            self._results.clear()
            self._jobs.clear()
            self._uncommitted = self._overran = self._saved_late = False
        self._backlog.save()

    def take_snapshot(self) -> Call | None:
        """After a commit. A busy model keeps its last one."""
        if self._call is None and self._off is not None:
            self.snapshot = self._off.snapshot()
        if (model := self._model) is None or self._call is not None or self._is_shown:
            return None
        # Without threads, callers may also change the model directly.
        self._is_shown = self._mode == "threads"
        self._call = Call(
            lambda: setattr(self, "snapshot", model_snapshot(model)), bool(model.settings.spark)
        )
        return self._call

    def shown(self) -> ModelSnapshot | None:
        """The last snapshot, marked if a long call keeps it from being renewed."""
        if self.snapshot is None or self._call is None or self._call.seconds < _BUSY_SECONDS:
            return self.snapshot
        return replace(self.snapshot, busy_seconds=self._call.seconds)

    def collect(self, now: int) -> None:
        """Take the outcome of the last call, if it has one yet. A `StateError` concerns every model."""
        if (call := self._call) is None:
            return
        if not call.done:
            self._overran |= self._uncommitted
            self._changes.held = True
            if call.seconds > STUCK_SECONDS:
                self._give_up(ServiceError(f"one piece of work took over {STUCK_SECONDS // 60} minutes"), now)
            return
        self._call = None
        self._saved_late &= self._overran
        if call.error is not None:
            self.switch_off(call.error, now)

    def switch_off(self, error: Exception, now: int) -> None:
        """The model's state goes back to its last commit, since the error may have left it half changed."""
        if isinstance(error, StateError) or self._mode == "backtest":
            raise error
        self.close()
        self._model, self._results, self._changes = None, [], self._store.branch()
        self._off = SwitchedOff(self.name, self.settings, self.space, self._emit(), error, now)
        self._off.count_dropped(self._backlog.clear())
        self._has_more, self._saved_late, self._overran = False, False, True

    def close(self) -> None:
        """Uncommitted changes are discarded."""
        self._store.discard(self._changes)
        for job in self._jobs:
            if job.changes_state or not job.has_run:
                job.error = job.error or ModelUnavailable(
                    f"{self.name} stopped before this was stored; see the log"
                )
        self._jobs.clear()
        if self._model is not None and self._call is None:
            self._model.close()

    def _start(self, function: Callable[[], object]) -> Call:
        # Spark's summaries have no backlog to wait in, so their model is never left out of a commit.
        self._uncommitted, self._call = True, Call(function, must_finish=bool(self.settings.spark))
        self.has_followed, self._is_shown, self.rests_until = False, False, 0
        return self._call

    def _start_setup(self, now: int) -> Call:
        set_up = partial(self._set_up, self._setup, self._erase, self.settings, self.private, now)
        self._setup, self._erase, self._off, self._has_more = None, None, None, True
        return self._start(set_up)

    def _emit(self) -> Callable[[Result], None]:
        """On threads, results wait for the commit of the state that made them."""
        return self._results.append if self._mode == "threads" else self._sink

    def _give_up(self, error: Exception, now: int) -> None:
        """Switch off, even during a call. A thread cannot be stopped, but nothing that it does is kept."""
        if self._call is not None:
            self._model = self._call = None
        self._setup = None
        self.switch_off(error, now)

    def _set_up(
        self,
        setup: str | None,
        erase: Callable[[Space], None] | None,
        settings: ModelSettings,
        private: PrivateColumns,
        now: int,
    ) -> None:
        if setup == "reference" and self._model is not None:
            update_reference(self._model, now, private)
            return
        if self._model is not None:
            self._model.close()
        self._model, changes, space = None, self._changes, self.space
        if erase is not None:
            erase(space)
            changes.commit()
        opening = partial(open_model, self.name, settings, space, self._emit(), now, private=private)

        def open_unless_given_up() -> ModelMonitor | None:
            model = opening(backtest=self._mode == "backtest", afresh=setup == "afresh")
            return model if changes is self._changes else None

        if (model := self._first_states.open(settings, space, open_unless_given_up)) is None:
            return
        self._model = model
        if self._setup is None:
            self._features = model.features

    def _save(self) -> None:
        assert self._model is not None
        self._model.save()
        self._saved_late = True
