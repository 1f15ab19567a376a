"""How the server's routes reach the engine, which only its own thread may touch."""

import asyncio
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from monitor.common.clock import read_clocks
from monitor.common.errors import InputError, ServiceError
from monitor.common.units import SECOND
from monitor.daemon.posted.receipts import Receipt
from monitor.daemon.posted.request import PostedRequest
from monitor.engine.engine import Engine
from monitor.model.monitor import ModelMonitor

T = TypeVar("T")
MAX_WAITING_CALLS = 128
MAX_WAITING_BYTES = 64 << 20
_SERVING_BUDGET = SECOND // 2


class Overloaded(Exception):
    """More is waiting for the engine than is allowed. Nothing was done."""


class Unavailable(ServiceError):
    """The engine is starting or stopping."""


class UnknownModel(InputError):
    pass


def model_named(engine: Engine, name: str) -> ModelMonitor:
    if name not in engine.models:
        raise UnknownModel(f"there is no model {name}")
    return engine.models[name]


@dataclass(slots=True)
class _Call:
    work: Callable[[Engine], Any]
    changes_state: bool
    answer: Future[Any] = field(default_factory=Future)
    submitted: int = field(default_factory=lambda: read_clocks().uptime)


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
    """A bounded queue of functions to run between the engine's turns.

    Routes use `ask`, `command`, `post` and `room`; the rest is for the engine's thread. A function should
    return within a second, and must not return anything that the engine goes on changing.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: deque[_Call] = deque()
        self._uncommitted: list[tuple[Future[Any], Any]] = []
        self._open = False
        self._take: Callable[[PostedRequest], Receipt] | None = None
        self._shares: dict[Room, int] = {}
        self.last_served = 0
        """The uptime at which a call was last run."""
        self.write_statuses: Counter[int] = Counter()
        """How the server has answered requests to write."""

    async def ask(self, question: Callable[[Engine], T]) -> T:
        """Run a function that changes nothing. Whatever it raises is raised here."""
        answer: T = await self._submit(_Call(question, changes_state=False))
        return answer

    async def command(self, change: Callable[[Engine], T]) -> T:
        """Run a function that changes the state, and return once the change is durable.

        It may raise `InputError` before it has changed anything. Any other error stops the daemon, since
        committing half of a change would damage the state.
        """
        answer: T = await self._submit(_Call(change, changes_state=True))
        return answer

    async def post(self, request: PostedRequest) -> Receipt:
        """Add events, and return once they are durable."""

        def take(_engine: Engine) -> Receipt:
            if self._take is None:
                raise InputError("this server takes no events")
            return self._take(request)

        return await self.command(take)

    @contextmanager
    def room(self) -> Iterator[Room]:
        """Hold this from before a body is read until it is answered."""
        room = Room(self._shares)
        self._shares[room] = 0
        try:
            yield room
        finally:
            del self._shares[room]

    def open(self, take: Callable[[PostedRequest], Receipt] | None = None) -> None:
        self._open, self._take = True, take

    def close(self) -> None:
        """Refuse what is waiting, and what is done but not committed."""
        with self._changed:
            self._open = False
            answers = [call.answer for call in self._waiting if call.answer.set_running_or_notify_cancel()]
            self._waiting.clear()
        for answer in answers + [answer for answer, _ in self._uncommitted]:
            answer.set_exception(Unavailable("the monitor is stopping; send the request again"))
        self._uncommitted.clear()

    @property
    def any_waiting(self) -> bool:
        return bool(self._waiting)

    @property
    def served_until(self) -> int:
        """Every call that was submitted before this uptime has been run."""
        return self._waiting[0].submitted if self._waiting else read_clocks().uptime

    @property
    def needs_commit(self) -> bool:
        return bool(self._uncommitted)

    def wait(self, seconds: float) -> None:
        """Sleep until a call is waiting, or the time is up."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting, seconds)

    def serve(self, engine: Engine) -> None:
        """Run the waiting calls, for a bounded time. Commands are answered by `mark_committed`."""
        deadline = read_clocks().uptime + _SERVING_BUDGET
        while self._waiting and read_clocks().uptime < deadline:
            call = self._waiting.popleft()
            if not call.answer.set_running_or_notify_cancel():
                continue
            self.last_served = read_clocks().uptime
            try:
                result = call.work(engine)
            except Exception as error:
                if call.changes_state and not isinstance(error, InputError):
                    call.answer.set_exception(Unavailable("the monitor has failed; see its log"))
                    raise
                call.answer.set_exception(error)
            else:
                if call.changes_state:
                    self._uncommitted.append((call.answer, result))
                else:
                    call.answer.set_result(result)

    def mark_committed(self) -> None:
        for answer, result in self._uncommitted:
            answer.set_result(result)
        self._uncommitted.clear()

    async def _submit(self, call: _Call) -> Any:
        with self._changed:
            if not self._open:
                raise Unavailable("the monitor is starting or stopping; send the request again")
            if len(self._waiting) >= MAX_WAITING_CALLS:
                raise Overloaded("too many requests are waiting; send this one again")
            self._waiting.append(call)
            self._changed.notify()
        return await asyncio.wrap_future(call.answer)
