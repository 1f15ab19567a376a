"""One process's waiting events, and the thread that sends them."""

import logging
import random
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from tidegauge_client._transports import Delivery, TooLarge, Transport, TryAgain

log = logging.getLogger("tidegauge_client")
_BATCH_EVENTS = 10_000
_BATCH_BYTES = 4 << 20
_FIRST_PAUSE_SECONDS = 0.1
# A monitor that has just started waits 15 seconds for its senders, so all must try again well within that.
_LONGEST_PAUSE_SECONDS = 4.0
_SECONDS_BETWEEN_WARNINGS = 60


@dataclass(frozen=True)
class Stats:
    """Every event that this process has logged is in exactly one of the first four counts."""

    queued: int
    """Waiting, or on its way."""
    sent: int
    """Stored by the monitor or by Kafka."""
    rejected: int
    """Delivered, but the monitor could not use it."""
    dropped: int
    """Lost: the queue was full, the event could not be encoded, it was refused, or the client was closed."""
    late: int
    """Of those sent, how many came too late for the monitor's figures."""


class EventQueue:
    """The lock is never held across I/O. It is re-entrant, since a signal handler may log."""

    def __init__(
        self,
        connect: Callable[[], Transport],
        max_events: int,
        max_bytes: int,
        interval: float,
        exit_timeout: float,
    ) -> None:
        self._connect = connect
        self._transport: Transport | None = None
        self._max_events, self._max_bytes = max_events, max_bytes
        self._interval, self._exit_timeout = interval, exit_timeout
        self._hurry_at_events = min(_BATCH_EVENTS, max(1, max_events // 2))
        self._hurry_at_bytes = min(_BATCH_BYTES, max_bytes // 2)
        self._batch_bytes = _BATCH_BYTES
        self._batch_numbers = count()
        self._lock = threading.RLock()
        self._progress = threading.Condition(self._lock)
        self._wake, self._retry_now = threading.Event(), threading.Event()
        self._lines: dict[str, deque[str]] = {"predictions": deque(), "outcomes": deque()}
        self._finished = dict.fromkeys(self._lines, 0)
        self._on_its_way = dict.fromkeys(self._lines, 0)
        self._events = self._bytes = self._sent = self._rejected = self._dropped = self._late = 0
        self._started = self._closed = False
        self._drop_cause = ""
        self._warned: dict[str, float] = {}

    def put(self, side: str, line: str) -> None:
        with self._lock:
            size = self._bytes + len(line)
            if self._events >= self._max_events or size > self._max_bytes or self._closed:
                self.drop("the client is closed" if self._closed else "the queue is full")
                return
            if not self._started:
                self._start()
            self._lines[side].append(line)
            self._events += 1
            self._bytes = size
        if (
            self._events >= self._hurry_at_events or size >= self._hurry_at_bytes
        ) and not self._wake.is_set():
            self._wake.set()

    def drop(self, cause: str) -> None:
        """The background thread logs the cause, since a log handler may block."""
        with self._lock:
            self._dropped += 1
            self._drop_cause = cause
            if not self._started and not self._closed:
                self._start()

    def stats(self) -> Stats:
        with self._lock:
            return Stats(self._events, self._sent, self._rejected, self._dropped, self._late)

    def flush(self, timeout: float) -> bool:
        with self._lock:
            goals = {
                side: self._finished[side] + self._on_its_way[side] + len(lines)
                for side, lines in self._lines.items()
            }
            self._wake.set()
            self._retry_now.set()

            def done() -> bool:
                return all(self._finished[side] >= goal for side, goal in goals.items())

            self._progress.wait_for(lambda: done() or self._closed, timeout)
            return done()

    def close(self, timeout: float | None = None) -> None:
        if self._closed:
            return
        self.flush(self._exit_timeout if timeout is None else timeout)
        with self._lock:
            if self._events:
                self._drop_cause = "the client closed before they could be sent"
            self._closed, self._dropped, self._events = True, self._dropped + self._events, 0
            for lines in self._lines.values():
                lines.clear()
            self._progress.notify_all()
        self._wake.set()
        self._retry_now.set()
        self._warned.clear()
        self._report_drops()

    def _start(self) -> None:
        """At the first event, so that a server that forks its workers after importing has no thread yet."""
        try:
            threading.Thread(target=self._run, name="tidegauge-client", daemon=True).start()
        except RuntimeError:  # The process is out of threads, or is ending. The next event tries again.
            return
        self._started = True
        if multiprocessing := sys.modules.get("multiprocessing.util"):
            # Its child processes end without running `atexit`.
            multiprocessing.Finalize(None, self.close, exitpriority=0)

    def _run(self) -> None:
        while not self._closed:
            self._wake.wait(self._interval)
            self._wake.clear()
            # The sides take turns until what was waiting has gone. Later events gather for the next round.
            left = {side: len(lines) for side, lines in self._lines.items()}
            while any(number > 0 for number in left.values()) and not self._closed:
                for side in left:
                    if left[side] > 0 and (batch := self._take(side)):
                        left[side] -= len(batch)
                        self._send(side, batch)
            self._report_drops()

    def _take(self, side: str) -> list[str]:
        lines, size = self._lines[side], 0
        batch: list[str] = []
        with self._lock:
            while lines and len(batch) < _BATCH_EVENTS:
                size += len(lines[0]) + 1
                if batch and size > self._batch_bytes:
                    break
                batch.append(lines.popleft())
            self._on_its_way[side] = len(batch)
        return batch

    def _send(self, side: str, batch: list[str]) -> None:
        number, pause = next(self._batch_numbers), _FIRST_PAUSE_SECONDS
        while not self._closed:
            self._retry_now.clear()
            try:
                self._transport = self._transport or self._connect()
                delivery = self._transport.deliver(side, batch, number)
            except TryAgain as failure:
                self._warn("retry", f"events are waiting, since {failure}")
                self._report_drops()
                self._retry_now.wait(
                    min(max(pause, failure.seconds), _LONGEST_PAUSE_SECONDS) * random.uniform(1, 1.25)
                )
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
                continue
            except TooLarge:
                # A proxy's limit may be lower than the monitor's.
                self._batch_bytes = sum(map(len, batch)) // 2
                self._send(side, batch[: len(batch) // 2])
                self._send(side, batch[len(batch) // 2 :])
                return
            except Exception as error:  # The thread must outlive any fault, or the queue would fill unseen.
                delivery = Delivery(dropped=len(batch), problem=f"a batch could not be sent: {error!r}")
            if delivery.problem:
                self._warn("dropped" if delivery.dropped else "delivered", delivery.problem)
            self._finish(side, batch, delivery)
            return

    def _finish(self, side: str, batch: list[str], delivery: Delivery) -> None:
        size = sum(map(len, batch))
        with self._lock:
            if self._closed:
                return
            self._events -= len(batch)
            self._bytes -= size
            self._on_its_way[side] -= len(batch)
            self._finished[side] += len(batch)
            self._sent += len(batch) - delivery.dropped - delivery.rejected
            self._dropped += delivery.dropped
            self._rejected += delivery.rejected
            self._late += delivery.late
            self._progress.notify_all()

    def _report_drops(self) -> None:
        cause = self._drop_cause
        if cause and self._warn(
            "queue", f"{self._dropped:,} events dropped so far; the latest because {cause}"
        ):
            self._drop_cause = ""

    def _warn(self, kind: str, sentence: str) -> bool:
        """Each kind is logged at most once a minute. Returns whether this one was."""
        now = time.monotonic()
        if kind in self._warned and now - self._warned[kind] < _SECONDS_BETWEEN_WARNINGS:
            return False
        self._warned[kind] = now
        log.warning("tidegauge: %s", sentence)
        return True
