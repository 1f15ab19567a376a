"""The process that runs scorers, so that none can slow the monitor down or take it with it."""

import os
import signal
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from threading import Lock, Timer
from typing import Any, Generic, TypeVar

import msgspec

from monitor.common.units import SECOND
from monitor.config.analyses.scorers import ScorerSettings

T = TypeVar("T")
MAX_WAITING = 1_000
MAX_CASE_BYTES = 1 << 20
_MAX_WAITING_BYTES = 32 << 20
_LOAD_SECONDS = 1_800  # it may include a download
_RELOAD_SECONDS = 60
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1")


class Request(msgspec.Struct):
    """A line to the process: first a scorer's settings, then its cases."""

    scorer: str
    settings: dict[str, Any] | None = None
    case: dict[str, Any] = {}


class Reply(msgspec.Struct):
    """With no value and no error, the case lacked what the scorer needs."""

    value: float | list[float] | None = None
    error: str | None = None
    loaded: bool = True
    """False if the fault is not the case's: the scorer cannot load, or its endpoint is down."""
    over_budget: bool = False


class CaseQueue(ABC, Generic[T]):
    """Cases wait in a bounded queue, and come back in order, each with its caller's ticket."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[T, int, Future[Reply]]] = deque()
        self._waiting_bytes = 0

    @property
    def tickets(self) -> list[T]:
        return [ticket for ticket, _, _ in self._waiting]

    def submit(self, scorer: str, case: dict[str, Any], ticket: T) -> bool:
        """Never blocks. False if there is no room for the case."""
        if len(self._waiting) >= MAX_WAITING:
            return False
        line = msgspec.json.encode(Request(scorer, case=case))
        if len(line) > min(MAX_CASE_BYTES, _MAX_WAITING_BYTES - self._waiting_bytes):
            return False
        self._waiting.append((ticket, len(line), self._enqueue(scorer, line)))
        self._waiting_bytes += len(line)
        return True

    def replies(self, *, wait: bool) -> Iterator[tuple[T, Reply]]:
        while self._waiting and (wait or self._waiting[0][2].done()):
            ticket, size, reply = self._waiting.popleft()
            self._waiting_bytes -= size
            yield ticket, reply.result()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _enqueue(self, scorer: str, line: bytes) -> Future[Reply]: ...


class Worker(CaseQueue[T]):
    def __init__(self, scorers: Mapping[str, ScorerSettings]) -> None:
        super().__init__()
        self._scorers = scorers
        self._thread = ThreadPoolExecutor(1, "scorers")
        self._lock = Lock()
        self._closed = False
        self._process: subprocess.Popen[bytes] | None = None
        self._loaded: set[str] = set()
        self._refusals: dict[str, tuple[float, Reply]] = {}
        self.deaths = 0

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._process is not None:
                _kill(self._process)
        self._thread.shutdown(cancel_futures=True)
        self._discard()

    def _enqueue(self, scorer: str, line: bytes) -> Future[Reply]:
        return self._thread.submit(self._score, scorer, line)

    # The rest runs on the worker's thread.

    def _score(self, scorer: str, line: bytes) -> Reply:
        if self._process is not None and self._process.poll() is not None:
            self.deaths += 1
            self._discard()
        if scorer not in self._loaded and (refusal := self._load(scorer)):
            return refusal
        return self._ask(line, self._scorers[scorer].timeout / SECOND)

    def _load(self, scorer: str) -> Reply | None:
        retry_at, refusal = self._refusals.get(scorer, (0.0, None))
        if time.monotonic() < retry_at:
            return refusal
        settings = self._scorers[scorer].model_dump(exclude_unset=True)
        reply = self._ask(msgspec.json.encode(Request(scorer, settings)), _LOAD_SECONDS)
        if reply.error is None:
            self._loaded.add(scorer)
            return None
        reply.loaded = False
        self._refusals[scorer] = time.monotonic() + _RELOAD_SECONDS, reply
        return reply

    def _ask(self, line: bytes, seconds: float) -> Reply:
        with self._lock:
            if self._closed:
                return Reply(error="the worker is closed")
            try:
                process = self._process = self._process or _start()
            except OSError as error:
                return Reply(error=f"the worker cannot start: {error.strerror}")
        assert process.stdin is not None
        assert process.stdout is not None
        began, timer = time.monotonic(), Timer(seconds, _kill, [process])
        timer.start()
        try:
            process.stdin.write(line + b"\n")
            process.stdin.flush()
            return msgspec.json.decode(process.stdout.readline(), type=Reply)
        except (OSError, msgspec.DecodeError):
            self.deaths += 1
            self._discard()
            if time.monotonic() - began >= seconds:
                return Reply(error=f"no answer within {seconds:g} seconds")
            return Reply(error=f"the worker ended with status {process.returncode}")
        finally:
            timer.cancel()

    def _discard(self) -> None:
        process, self._process = self._process, None
        self._loaded.clear()
        if process is not None:
            with suppress(BrokenPipeError), process:
                _kill(process)
            process.wait()


def _kill(process: subprocess.Popen[bytes]) -> None:
    """With whatever a plug-in forked, which would otherwise hold the pipe open."""
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def _start() -> subprocess.Popen[bytes]:
    """It ends when its input does, even if the monitor is killed. What it prints may hold users' texts."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "monitor.analyses.scorers.child"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=_ONE_THREAD | os.environ,
        process_group=0,
    )
