"""Work that may wait on another service, done off the caller's thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def in_background(work: Callable[..., T], *arguments: Any) -> Future[T]:
    """Unlike an executor's, the thread does not keep the process from exiting during an outage."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="request", daemon=True).start()
    return future
