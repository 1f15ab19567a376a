"""What serving code calls."""

import atexit
import os
import ssl
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from time import time_ns
from typing import Any
from urllib.parse import urlsplit

from tidegauge_client._encoding import encode
from tidegauge_client._queue import EventQueue, Stats
from tidegauge_client._transports import HttpTransport, KafkaTransport, Transport

_open_clients: set["Client"] = set()
# Collecting a Kafka producer would wait for its threads, which a forked child does not have.
_inherited_queues: list[EventQueue] = []


class Client:
    """Logs one model's events. Make one for each model, and share it between threads.

    Give either `url` and `token`, or `kafka`, the properties of a confluent-kafka producer. Wrong arguments
    raise ValueError here. After that nothing raises, and only `flush` and `close` wait.

    Events are sent every `flush_interval` seconds, or sooner under load. While they cannot be, up to
    `max_queue` events or `max_queue_bytes` wait in memory, and newer ones are dropped and counted.
    """

    def __init__(
        self,
        model: str,
        url: str | None = None,
        token: str | None = None,
        *,
        kafka: Mapping[str, Any] | None = None,
        version: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        predictions_topic: str = "predictions",
        outcomes_topic: str = "outcomes",
        flush_interval: float = 1.0,
        max_queue: int = 100_000,
        max_queue_bytes: int = 64 << 20,
        exit_timeout: float = 10.0,
    ) -> None:
        if (url is None) == (kafka is None):
            raise ValueError("give either url or kafka")
        if not model or min(flush_interval, max_queue, max_queue_bytes) <= 0:
            raise ValueError("model needs a name, and flush_interval and the queue's limits must be above 0")
        topics = {"predictions": predictions_topic, "outcomes": outcomes_topic}
        connect = _over_kafka(kafka or {}, topics) if url is None else _over_http(model, url, token, ca_file)
        # Over HTTP, the path names the model.
        self._of_outcomes: dict[str, Any] = {"model": model} if url is None else {}
        self._of_predictions = self._of_outcomes | ({} if version is None else {"version": version})
        self._new_queue = partial(
            EventQueue, connect, max_queue, max_queue_bytes, flush_interval, exit_timeout
        )
        self._queue = self._new_queue()
        _open_clients.add(self)

    def log_prediction(
        self, id: Any = None, features: Any = None, *, timestamp: Any = None, **fields: Any
    ) -> None:
        """Queue a prediction, as its values are now. The timestamp is the present unless one is given.

        `fields` are the model's outputs, such as `score`, `scores` or `prediction`, and any other field of
        an event, such as `version` or `latency_ms`.
        """
        time = time_ns() // 1000 if timestamp is None else timestamp
        self._log(
            "predictions",
            {"id": id, "timestamp": time, "features": features, **self._of_predictions, **fields},
        )

    def log_outcome(self, id: Any = None, label: Any = None, *, timestamp: Any = None, **fields: Any) -> None:
        """Queue what came of the prediction with this id. `fields` are for tasks that have no `label`."""
        if label is not None:
            fields["label"] = label
        time = time_ns() // 1000 if timestamp is None else timestamp
        self._log("outcomes", {"id": id, "timestamp": time, **self._of_outcomes, **fields})

    @property
    def stats(self) -> Stats:
        return self._queue.stats()

    @property
    def dropped(self) -> int:
        """How many of this process's events were lost before they reached the monitor or Kafka."""
        return self.stats.dropped

    def flush(self, timeout: float = 10.0) -> bool:
        """Send now, and wait. Returns whether all that was logged before the call has left the queue."""
        return self._queue.flush(timeout)

    def close(self, timeout: float | None = None) -> None:
        """Flush for up to `timeout` seconds, by default `exit_timeout`, and count the rest as dropped."""
        _open_clients.discard(self)
        self._queue.close(timeout)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _log(self, side: str, event: dict[str, Any]) -> None:
        try:
            line = encode(event)
        except Exception as error:  # The caller's own types run code here, and may raise anything.
            self._queue.drop(f"an event could not be encoded ({type(error).__name__})")
        else:
            self._queue.put(side, line)


def _over_http(
    model: str, url: str, token: str | None, ca_file: str | os.PathLike[str] | None
) -> Callable[[], Transport]:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.username:
        raise ValueError("url must look like http://monitor:8470, with no credentials in it")
    token = (token or "").strip()
    if not token or not token.isprintable():
        raise ValueError("url needs a token that can write, as one line of text")
    tls = ssl.create_default_context(cafile=ca_file) if parts.scheme == "https" else None
    return partial(HttpTransport, model, parts, token, tls)


def _over_kafka(properties: Mapping[str, Any], topics: Mapping[str, str]) -> Callable[[], Transport]:
    if find_spec("confluent_kafka") is None:
        raise ValueError("kafka needs confluent-kafka; install tidegauge-client[kafka]")
    return partial(KafkaTransport, dict(properties), topics)


def _close_all() -> None:
    for client in list(_open_clients):
        client.close()


def _start_afresh() -> None:
    """A forked child has no thread and may find the lock held. What was waiting is the parent's to send."""
    for client in _open_clients:
        _inherited_queues.append(client._queue)
        client._queue = client._new_queue()


atexit.register(_close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
