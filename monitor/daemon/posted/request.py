"""A request's body as the messages that a topic would hold."""

import codecs
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_128

from monitor.common.errors import InputError
from monitor.common.values import Side
from monitor.config.layout import Layout
from monitor.engine.posted import POSTED_TOPIC
from monitor.events.limits import MAX_ROWS
from monitor.events.records import Records

_APPEND_TIME = 2  # Kafka's code for a time that the broker gave.
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class TooManyLines(InputError):
    pass


@dataclass(frozen=True, slots=True)
class PostedRequest:
    model: str
    side: Side
    body: bytes
    sender: str
    key: str = ""
    """The `Idempotency-Key` header, which tells two requests with the same body apart."""
    is_lines: bool = False
    """Whether the body was declared to be JSON Lines."""
    headers: tuple[tuple[str, bytes], ...] = ()
    """CloudEvents attributes, named as in Kafka's headers."""

    def fingerprint(self) -> bytes:
        digest = xxh3_128(msgspec.msgpack.encode((self.side, self.key, sorted(self.headers))))
        digest.update(self.body)
        return digest.digest()


@dataclass(frozen=True, slots=True)
class Messages:
    values: list[bytes]
    lines: Sequence[int]
    """Counted from 1; in an array, the items' positions."""


def split_body(request: PostedRequest, layout: Layout) -> Messages:
    """Raises `InputError` only for a body whose messages cannot be told apart, or are too many."""
    body = request.body.removeprefix(codecs.BOM_UTF8)
    start = body[:1024].lstrip()
    # A CloudEvent in binary mode is its whole body, whatever that holds.
    if any(name == "ce_specversion" for name, _ in request.headers):
        return Messages([body], [1])
    if start.startswith(b"["):
        if (items := _items(body)) is not None:
            if _is_one_message(items, layout):
                return Messages([body], [1])
            _check_count(len(items))
            return Messages(list(map(bytes, items)), range(1, len(items) + 1))
        if not request.is_lines:
            raise InputError(
                "the body is not a valid JSON array; "
                "send JSON Lines as application/x-ndjson, where a bad line costs only itself"
            )
    elif not request.is_lines and _parse(body) is not None:
        return Messages([body], [1])
    _check_count(body.count(b"\n") or body.count(b"\r"))
    lines = body.splitlines()
    _check_count(len(lines))
    if all(map(bytes.strip, lines)):
        return Messages(lines, range(1, len(lines) + 1))
    numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
    return Messages([lines[number - 1] for number in numbers], numbers)


def _items(body: bytes) -> Sequence[Any] | None:
    try:
        return _split_array(body)
    except (msgspec.DecodeError, RecursionError):
        # Python writes NaN, which is not JSON but is read as a missing value everywhere else.
        items = _parse(body)
        return None if items is None else [json.dumps(item).encode() for item in items]


def _parse(body: bytes) -> Any:
    try:
        return json.loads(body.decode())
    except (ValueError, RecursionError):
        return None


def _is_one_message(items: Sequence[Any], layout: Layout) -> bool:
    """Some layouts read messages that are arrays themselves."""
    starts = {bytes(item)[:1] for item in items[:10]}
    if layout.rows == ".":
        return b"[" not in starts
    return bool(items) and bool(layout.rows or layout.places()) and not starts & {b"{", b"["}


def _check_count(count: int) -> None:
    if count > MAX_ROWS:
        raise TooManyLines(f"the body has {count:,} messages; the limit is {MAX_ROWS:,}, so send it in parts")


@dataclass(frozen=True, slots=True)
class _Envelope:
    line: int
    millis: int
    attributes: tuple[tuple[str, bytes], ...]

    def key(self) -> None:
        return None

    def headers(self) -> tuple[tuple[str, bytes], ...]:
        return self.attributes

    def offset(self) -> int:
        return self.line

    def timestamp(self) -> tuple[int, int]:
        return _APPEND_TIME, self.millis


@dataclass(frozen=True, slots=True)
class _Envelopes(Sequence[_Envelope]):
    """Made on demand, since the default layout seldom asks for one."""

    lines: Sequence[int]
    millis: int
    attributes: tuple[tuple[str, bytes], ...]

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, record: Any) -> Any:
        return _Envelope(self.lines[record], self.millis, self.attributes)


def as_records(request: PostedRequest, messages: Messages, part: slice, partition: int, now: int) -> Records:
    """An event without a timestamp takes `now`, as on Kafka it takes its record's time."""
    values = messages.values[part]
    envelopes = _Envelopes(messages.lines[part], now // 1000, request.headers)
    return Records(POSTED_TOPIC, values, np.full(len(values), partition, np.int32), envelopes)
