"""The two ways to deliver a batch. Only the background thread uses them, so they may block."""

import json
import ssl
import uuid
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, Protocol
from urllib.parse import SplitResult, quote

_TIMEOUT_SECONDS = 30
_PASSING_STATUSES = (408, 429)


class TryAgain(Exception):
    """The same batch should be sent again, after at least `seconds`."""

    def __init__(self, cause: str, seconds: float = 0) -> None:
        super().__init__(cause)
        self.seconds = seconds


class TooLarge(Exception):
    """Nothing was taken, and smaller batches may be."""


@dataclass(frozen=True)
class Delivery:
    """The events of a batch that are neither dropped nor rejected have been taken."""

    dropped: int = 0
    rejected: int = 0
    late: int = 0
    problem: str = ""


class Transport(Protocol):
    def deliver(self, side: str, lines: list[str], batch: int) -> Delivery:
        """`side` is `predictions` or `outcomes`. `batch` is a number that only a retry repeats."""


class HttpTransport:
    def __init__(self, model: str, url: SplitResult, token: str, tls: ssl.SSLContext | None) -> None:
        self._url = url
        self._tls = tls
        self._path = f"{url.path.rstrip('/')}/api/v1/models/{quote(model, safe='')}"
        self._sender = uuid.uuid4().hex
        self._authorization = f"Bearer {token}".encode()

    def deliver(self, side: str, lines: list[str], batch: int) -> Delivery:
        headers: dict[str, str | bytes] = {
            "Authorization": self._authorization,
            "Content-Type": "application/x-ndjson",
            "Tidegauge-Sender": self._sender,
            "Idempotency-Key": f"{self._sender}-{batch}",
        }
        try:
            with closing(self._connect()) as connection:
                connection.request("POST", f"{self._path}/{side}", "\n".join(lines).encode(), headers)
                response = connection.getresponse()
                status, body = response.status, response.read()
        except (OSError, HTTPException) as error:
            raise TryAgain(f"{self._url.netloc} did not answer: {error}") from None
        if status == 200:
            return _read_receipt(json.loads(body))
        problem = f"{self._url.netloc} answered {status}: {body[:300].decode(errors='replace')}"
        if status in _PASSING_STATUSES or status >= 500:
            wait = response.headers.get("Retry-After", "")
            raise TryAgain(problem, int(wait) if wait.isdecimal() else 0)
        if status == 413 and len(lines) > 1:
            raise TooLarge
        return Delivery(dropped=len(lines), problem=problem)

    def _connect(self) -> HTTPConnection:
        if self._tls is None:
            return HTTPConnection(self._url.netloc, timeout=_TIMEOUT_SECONDS)
        return HTTPSConnection(self._url.netloc, timeout=_TIMEOUT_SECONDS, context=self._tls)


def _read_receipt(receipt: dict[str, Any]) -> Delivery:
    rejects = [
        f"an event was rejected ({each['reason']}): {each['detail']}" for each in receipt["errors"][:1]
    ]
    return Delivery(
        rejected=receipt["rejected"] + receipt["ignored"],
        late=receipt["late"] + receipt["orphaned"],
        problem="; ".join(rejects + receipt["warnings"]),
    )


class KafkaTransport:
    def __init__(self, properties: Mapping[str, Any], topics: Mapping[str, str]) -> None:
        from confluent_kafka import Producer

        # The producer retries without end and without duplicates, while later events wait in the queue.
        self._producer = Producer({"enable.idempotence": True, "message.timeout.ms": 0, **properties})
        self._topics = topics
        self._batch: int | None = None
        self._failures: list[str] = []

    def deliver(self, side: str, lines: list[str], batch: int) -> Delivery:
        from confluent_kafka import KafkaException

        if batch != self._batch:
            self._batch, self._failures = batch, []
            for line in lines:
                try:
                    self._producer.produce(self._topics[side], line.encode(), on_delivery=self._note)
                except (KafkaException, BufferError) as error:
                    self._failures.append(str(error))
        if self._producer.flush(_TIMEOUT_SECONDS):
            raise TryAgain("Kafka has not confirmed the last batch")
        problem = f"Kafka refused an event: {self._failures[0]}" if self._failures else ""
        return Delivery(dropped=len(self._failures), problem=problem)

    def _note(self, error: object, _message: object) -> None:
        if error is not None:
            self._failures.append(str(error))
