"""How the server's routes reach the engine, which only its own thread may touch."""

import asyncio
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from monitor.common.clock import read_clocks
from monitor.common.errors import InputError, ServiceError
from monitor.common.units import SECOND
from monitor.config.model import ModelSettings
from monitor.daemon.posted.receipts import Receipt
from monitor.daemon.posted.request import PostedRequest
from monitor.engine.calls import Job
from monitor.engine.engine import Engine
from monitor.model.monitor import ModelMonitor
from monitor.state.store import StateError

T = TypeVar("T")
MAX_WAITING_CALLS = 128
MAX_WAITING_BYTES = 64 << 20
_SERVING_BUDGET = SECOND // 2
# For one busy model, so that its senders cannot use up the room of the others.
_MOST_DEFERRED = 32
_LONGEST_DELAY = 20 * SECOND


class Overloaded(Exception):
    """More is waiting for the engine than is allowed. Nothing was done."""


class Unavailable(ServiceError):
    """The engine is starting or stopping."""


@dataclass(frozen=True, slots=True)
class ModelWork(Generic[T]):
    run: Callable[[ModelMonitor], T]
    """On the model's thread, so it may touch nothing but the model."""
    then: Callable[[], None] = lambda: None
    """On the engine's thread, once `run` has succeeded."""


@dataclass(slots=True)
class _Call:
    model: str
    prepare: Callable[[], ModelWork[Any]]
    changes_state: bool
    answer: Future[Any] = field(default_factory=Future)
    submitted: int = field(default_factory=lambda: read_clocks().uptime)


@dataclass(slots=True)
class _Started:
    job: Job[Any]
    answer: Future[Any]
    then: Callable[[], None] | None


class Room:
    """One request's share of the memory that is allowed for bodies."""

    def __init__(self, shares: dict["Room", int]) -> None:
        self._shares = shares

    def grow_to(self, size: int) -> None:
        if (more := size - self._shares[self]) > 0:
            if sum(self._shares.values()) + more > MAX_WAITING_BYTES:
                raise Overloaded("too many events are waiting; send this request again")
            self._shares[self] = size


class EngineCalls:
    """A bounded queue of functions to run on a model, between the engine's turns.

    Routes use `ask_model`, `change_model`, `post`, `room` and `models`; the rest is for the engine's thread.
    A slow function holds up only its own model. It must not return anything that the model goes on changing.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: deque[_Call] = deque()
        self._deferred: list[_Call] = []
        """Those whose model is busy."""
        self._started: list[_Started] = []
        self._open = False
        self._prepare_post: Callable[[PostedRequest], ModelWork[Receipt]] | None = None
        self._shares: dict[Room, int] = {}
        self._models: Mapping[str, ModelSettings] = {}
        self.last_served = 0
        """The uptime at which a call was last run."""
        self.write_statuses: Counter[int] = Counter()
        """How the server has answered requests to write."""

    @property
    def models(self) -> Mapping[str, ModelSettings]:
        """The settings in force, for a route that has to choose its models."""
        self._check_open()
        return self._models

    @models.setter
    def models(self, models: Mapping[str, ModelSettings]) -> None:
        self._models = models

    async def ask_model(self, name: str, question: Callable[[ModelMonitor], T]) -> T:
        """Run a function that changes nothing. Whatever it raises is raised here."""
        answer: T = await self._submit(_Call(name, lambda: ModelWork(question), changes_state=False))
        return answer

    async def change_model(self, name: str, change: Callable[[ModelMonitor], T]) -> T:
        """Run a function that changes the state, and return once the change is durable.

        It may raise `InputError` before it has changed anything. Any other error switches the model off,
        since committing half of a change would damage its state.
        """
        answer: T = await self._submit(_Call(name, lambda: ModelWork(change), changes_state=True))
        return answer

    async def post(self, request: PostedRequest) -> Receipt:
        """Add events, and return once they are durable."""

        def prepare() -> ModelWork[Receipt]:
            if self._prepare_post is None:
                raise InputError("this server takes no events")
            return self._prepare_post(request)

        receipt: Receipt = await self._submit(_Call(request.model, prepare, changes_state=True))
        return receipt

    @contextmanager
    def room(self) -> Iterator[Room]:
        """Hold this from before a body is read until it is answered."""
        room = Room(self._shares)
        self._shares[room] = 0
        try:
            yield room
        finally:
            del self._shares[room]

    def open(self, prepare_post: Callable[[PostedRequest], ModelWork[Receipt]] | None = None) -> None:
        self._open, self._prepare_post = True, prepare_post

    def close(self) -> None:
        """Refuse what is waiting, and what is done but not committed."""
        with self._changed:
            self._open = False
            calls, self._deferred = [*self._deferred, *self._waiting], []
            self._waiting.clear()
        answers = [call.answer for call in calls if call.answer.set_running_or_notify_cancel()]
        for answer in answers + [each.answer for each in self._started]:
            answer.set_exception(Unavailable("the monitor is stopping; send the request again"))
        self._started.clear()

    @property
    def any_waiting(self) -> bool:
        return bool(self._waiting)

    @property
    def any_unanswered(self) -> bool:
        return bool(self._deferred or self._started)

    @property
    def served_until(self) -> int:
        """Every call that was submitted before this uptime has been run."""
        first = next(iter(self._deferred or self._waiting), None)
        return first.submitted if first else read_clocks().uptime

    @property
    def needs_commit(self) -> bool:
        return any(each.job.changes_state and each.job.has_run for each in self._started)

    def wait(self, seconds: float) -> None:
        """Sleep until a call is waiting, or the time is up."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting, seconds)

    def serve(self, engine: Engine) -> None:
        """Run the waiting calls, for a bounded time. Commands are answered by `mark_committed`."""
        deadline = read_clocks().uptime + _SERVING_BUDGET
        deferred, self._deferred = self._deferred, []
        self._waiting.extendleft(reversed(deferred))
        while self._waiting and read_clocks().uptime < deadline:
            self._start(self._waiting.popleft(), engine)
        self._answer()

    def mark_committed(self) -> None:
        self._answer()

    def _start(self, call: _Call, engine: Engine) -> None:
        now = self.last_served = read_clocks().uptime
        others = sum(each.model == call.model for each in self._deferred)
        if (
            engine.is_delayed(call.model)
            and now - call.submitted < _LONGEST_DELAY
            and others < _MOST_DEFERRED
        ):
            self._deferred.append(call)
        elif call.answer.set_running_or_notify_cancel():
            try:
                engine.check_free(call.model)
                work = call.prepare()
            except StateError:
                call.answer.set_exception(Unavailable("the monitor has failed; see its log"))
                raise
            except Exception as error:
                call.answer.set_exception(error)
            else:
                job = engine.submit(call.model, work.run, changes_state=call.changes_state)
                self._started.append(_Started(job, call.answer, work.then))

    def _answer(self) -> None:
        """Every `Engine.save` is followed at once by its commit, so a saved job is durable by now."""
        started, self._started = self._started, []
        for each in started:
            job = each.job
            if job.answers and each.then is not None:
                each.then()
                each.then = None
            if job.error is not None:
                each.answer.set_exception(job.error)
            elif job.has_succeeded:
                each.answer.set_result(job.result())
            else:
                self._started.append(each)

    def _check_open(self) -> None:
        if not self._open:
            raise Unavailable("the monitor is starting or stopping; send the request again")

    async def _submit(self, call: _Call) -> Any:
        with self._changed:
            self._check_open()
            if len(self._waiting) >= MAX_WAITING_CALLS:
                raise Overloaded("too many requests are waiting; send this one again")
            self._waiting.append(call)
            self._changed.notify()
        return await asyncio.wrap_future(call.answer)
