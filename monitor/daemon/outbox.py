"""Messages for a topic of ours. They are committed with the state, then delivered at least once."""

import struct
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

import msgspec
import structlog

from monitor.common.errors import ServiceError
from monitor.kafka.interface import Outgoing, Producer, Undeliverable
from monitor.state.store import Space

log = structlog.get_logger()
MAX_BACKLOG_BYTES = 256 << 20
_CHUNK_BYTES = 4 << 20
_MESSAGE_OVERHEAD = 200
_DELIVERY_SECONDS = 10
_RETRY_SECONDS = 2
_STATE = b"state"
_key = struct.Struct(">Q").pack


class OutboxChunk(msgspec.Struct):
    serial: int
    messages: int
    size: int


class OutboxState(msgspec.Struct):
    chunks: list[OutboxChunk] = []
    serial: int = 0
    dropped: int = 0


class Outbox:
    """An unreachable topic never holds up consumption. Past the limit, the oldest messages are dropped."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self.state = space.load(_STATE, OutboxState) or OutboxState()
        self._fresh: list[Outgoing] = []
        self._fresh_size = 0
        self._committed = self.state.serial
        self._worker = ThreadPoolExecutor(1, "outbox")
        self._delivery: tuple[int, Future[int]] | None = None
        self._retry_at = 0.0
        self._failing = False

    @property
    def backlog(self) -> int:
        return sum(chunk.messages for chunk in self.state.chunks)

    def add(self, message: Outgoing) -> None:
        self._fresh.append(message)
        self._fresh_size += len(message.value or b"") + _MESSAGE_OVERHEAD
        if self._fresh_size >= _CHUNK_BYTES:
            self._seal()

    def remove(self, is_unwanted: Callable[[Outgoing], bool]) -> None:
        """From the messages that wait. Those that are being delivered may still arrive."""
        self._seal()
        for chunk in self.state.chunks:
            stored = self._space.load(_key(chunk.serial), list[Outgoing]) or []
            if len(kept := [message for message in stored if not is_unwanted(message)]) < len(stored):
                chunk.messages = len(kept)
                self._space.save(_key(chunk.serial), kept)

    def save(self) -> None:
        self._seal()
        self._space.save(_STATE, self.state)

    def mark_committed(self) -> None:
        self._committed = self.state.serial

    def dispatch(self, producer: Producer, topic: str, seconds: float) -> None:
        """Collect the last delivery and start the next, without blocking. `seconds` is the uptime."""
        if self._delivery is not None and self._delivery[1].done():
            self._collect(*self._delivery, topic, seconds)
        if self._delivery is not None or seconds < self._retry_at:
            return
        messages: list[Outgoing] = []
        last = size = 0
        for chunk in self.state.chunks:
            if chunk.serial > self._committed or size >= _CHUNK_BYTES:
                break
            stored = self._space.load(_key(chunk.serial), list[Outgoing]) or []
            messages += [replace(message, topic=topic) for message in stored]
            last, size = chunk.serial, size + chunk.size
        if last:
            self._delivery = last, self._worker.submit(_deliver, producer, messages)

    def wait(self, seconds: float | None) -> None:
        if self._delivery is not None:
            wait([self._delivery[1]], seconds)

    def close(self) -> None:
        self._worker.shutdown()

    def _collect(self, last: int, delivery: Future[int], topic: str, seconds: float) -> None:
        self._delivery = None
        try:
            refused = delivery.result()
        except ServiceError as error:
            if not self._failing:
                log.warning(
                    "cannot write to a topic; its messages wait on disk", topic=topic, cause=str(error)
                )
            self._failing, self._retry_at = True, seconds + _RETRY_SECONDS
            return
        if refused:
            log.warning("the topic refused messages for good", topic=topic, messages=refused)
        self._failing = False
        self.state.dropped += refused
        while self.state.chunks and self.state.chunks[0].serial <= last:
            self._remove_oldest()

    def _seal(self) -> None:
        state = self.state
        if not self._fresh:
            return
        state.serial += 1
        state.chunks.append(OutboxChunk(state.serial, len(self._fresh), self._fresh_size))
        self._space.save(_key(state.serial), self._fresh)
        self._fresh, self._fresh_size = [], 0
        excess = sum(chunk.size for chunk in state.chunks) - MAX_BACKLOG_BYTES
        while excess > 0:
            dropped = self._remove_oldest()
            state.dropped += dropped.messages
            excess -= dropped.size

    def _remove_oldest(self) -> OutboxChunk:
        chunk = self.state.chunks.pop(0)
        self._space.delete(_key(chunk.serial))
        return chunk


def _deliver(producer: Producer, messages: Sequence[Outgoing]) -> int:
    """Returns how many messages can never be delivered, finding them by halving."""
    try:
        producer.deliver(messages, _DELIVERY_SECONDS)
    except Undeliverable:
        if len(messages) == 1:
            return 1
        half = len(messages) // 2
        return _deliver(producer, messages[:half]) + _deliver(producer, messages[half:])
    return 0
