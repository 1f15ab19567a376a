"""Calls on another thread, so that the engine can go on when one of them takes too long."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")
_THREAD_NAME = "model"


@dataclass(slots=True)
class Call:
    """`error` is what the function raised. Read it only once the call is `done`."""

    function: Callable[[], object]
    must_finish: bool = False
    """Whether it is waited for however long it takes."""
    began: float | None = None
    done: bool = False
    error: Exception | None = None

    @property
    def seconds(self) -> float:
        """Since another thread began it; 0 before that."""
        return 0 if self.began is None else time.monotonic() - self.began

    def run(self) -> None:
        try:
            self.function()
        except Exception as error:
            self.error = error
        self.done = True


@dataclass(slots=True)
class Job(Generic[T]):
    """A question or a command for one model, whose answer may come later."""

    changes_state: bool
    answers: list[T] = field(default_factory=list)
    error: Exception | None = None
    is_saved: bool = False
    """Whether the engine's last `save` holds its changes."""

    @property
    def has_run(self) -> bool:
        return bool(self.answers) or self.error is not None

    @property
    def has_succeeded(self) -> bool:
        """A command's answer counts only once its changes are saved."""
        return bool(self.answers) and (self.is_saved or not self.changes_state)

    def result(self) -> T:
        if self.error is not None:
            raise self.error
        return self.answers[0]


def run_here(calls: Iterable[Call]) -> None:
    for call in calls:
        call.run()


def run_patiently(calls: Iterable[Call], patience: float) -> None:
    """Run the calls in turn. One that lasts over `patience` seconds is left running, and the next begins.

    `calls` may be a generator. It is resumed on other threads, but on one at a time, and never after this
    function has returned.
    """
    remaining = iter(calls)
    while not _Thread(remaining).wait(patience):
        pass


def any_left_running() -> bool:
    return any(thread.name == _THREAD_NAME for thread in threading.enumerate())


@dataclass
class _Thread:
    """One thread takes all the calls, since handing each over would cost a fleet more than the calls do."""

    calls: Iterator[Call]
    _current: Call | None = None
    _left_behind: bool = False
    _error: Exception | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def wait(self, patience: float) -> bool:
        """Returns whether the calls are all done. If not, this thread starts no other."""
        thread = threading.Thread(target=self._work, name=_THREAD_NAME, daemon=True)
        thread.start()
        timeout = patience
        while True:
            thread.join(timeout)
            if not thread.is_alive():
                if self._error is not None:
                    raise self._error
                return True
            with self._lock:
                call, timeout = self._current, patience
                if call is not None and call.began is not None and not (call.done or call.must_finish):
                    timeout = call.began + patience - time.monotonic()
                    if timeout <= 0:
                        self._left_behind = True
                        return False

    def _work(self) -> None:
        while (call := self._next()) is not None:
            call.run()

    def _next(self) -> Call | None:
        with self._lock:
            try:
                self._current = call = None if self._left_behind else next(self.calls, None)
            except Exception as error:
                self._error = error
                return None
            if call is not None:
                call.began = time.monotonic()
            return call
