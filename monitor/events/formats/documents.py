"""Parsed messages, with any preset's envelope removed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from monitor.events.errors import Refusal
from monitor.events.limits import MAX_MESSAGE_BYTES, MAX_ROWS
from monitor.events.records import Envelope, Records


@dataclass(slots=True)
class Document:
    """A parsed message or row. Paths start at `body`, `message`, `event`, `key`, `headers` or `time`."""

    record: int
    envelope: Envelope | None
    body: Any = None
    """The row, where a message holds several; otherwise the same as `message`."""
    message: Any = None
    event: dict[str, Any] | None = None
    """What a preset found around the message."""
    row: int = 0
    rows: int = 1
    refusal: Refusal | None = None

    @property
    def key(self) -> str | None:
        return _text(self.envelope.key() if self.envelope is not None else None)

    @property
    def headers(self) -> dict[str, str | None]:
        return {name: _text(value) for name, value in raw_headers(self.envelope).items()}

    @property
    def time(self) -> int | None:
        return record_time(self.envelope)

    def refuse(self, refusal: Refusal) -> None:
        # A traceback would keep every frame's values alive.
        self.refusal = Refusal(refusal.reason, refusal.detail)


Parser: TypeAlias = Callable[[bytes, Envelope | None], Any]
"""Gives a JSON-like value that MessagePack can hold, or raises `Refusal`."""
Opener: TypeAlias = Callable[[Document, bytes], bool]
"""Fills a document in from its bytes and says whether it may hold an event, or raises `Refusal`."""


class DocumentReader(Protocol):
    def __call__(self, records: Records, now: int) -> tuple[list[Document], list[int]]:
        """Documents in record order, and the indexes of the messages to count as ignored."""


def read_each(records: Records, opener: Opener) -> tuple[list[Document], list[int]]:
    documents, ignored = [], []
    for record, (value, envelope) in enumerate(zip(records.values, records.envelopes, strict=True)):
        if value is None:
            continue
        document = Document(record, envelope)
        try:
            check_size(value)
            if not opener(document, value):
                ignored.append(record)
                continue
        except Refusal as refusal:
            document.refuse(refusal)
        documents.append(document)
    return documents, ignored


def check_size(value: bytes) -> None:
    if len(value) > MAX_MESSAGE_BYTES:
        raise Refusal(
            "too_large", f"the message has {len(value):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}"
        )


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise Refusal("too_many_rows", f"the message has {count:,} rows; the limit is {MAX_ROWS:,}")


def raw_headers(envelope: Envelope | None) -> dict[str, bytes | None]:
    try:
        return dict(envelope.headers() or ()) if envelope is not None else {}
    except (UnicodeError, SystemError):  # how confluent-kafka reports a header name that is not UTF-8
        return {}


def record_time(envelope: Envelope | None) -> int | None:
    kind, millis = envelope.timestamp() if envelope is not None else (0, 0)
    return min(millis * 1000, 2**62) if kind and millis >= 0 else None


def _text(data: bytes | None) -> str | None:
    # Escapes keep distinct binary keys distinct.
    return None if data is None else data.decode(errors="backslashreplace")
