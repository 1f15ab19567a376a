"""Limits on connections, which uvicorn lacks: it would keep any number of silent ones for ever."""

import contextlib
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

MAX_CONNECTIONS = 256
CONNECTION_SECONDS = 60.0


@dataclass(slots=True)
class _Connection:
    socket: socket.socket
    since: float
    """When it was opened, or when its latest request began."""
    requests: int = 0


class Listener(socket.socket):
    """A listening socket that keeps track of what it accepts. Only the event loop's thread may use it.

    Counting here, below TLS, includes the clients that never shake hands.
    """

    def __init__(self, host: str, port: int) -> None:
        host = host.strip("[]")
        super().__init__(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
        self._open: dict[tuple[str, int], _Connection] = {}
        try:
            self.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.bind((host, port))
            self.listen()
        except OSError:
            self.close()
            raise

    def accept(self) -> tuple[socket.socket, Any]:
        """When all places are taken, the oldest idle connection makes way."""
        accepted, address = super().accept()
        self._open = {peer: each for peer, each in self._open.items() if each.socket.fileno() >= 0}
        if len(self._open) >= MAX_CONNECTIONS:
            ranks = {peer: (each.requests, each.since) for peer, each in self._open.items()}
            self._hang_up(min(ranks, key=ranks.__getitem__))
        self._open[address[:2]] = _Connection(accepted, time.monotonic())
        return accepted, address

    @contextlib.contextmanager
    def answering(self, peer: tuple[str, int]) -> Iterator[None]:
        connection = self._open.get(peer)
        if connection is None:
            yield
            return
        connection.since = time.monotonic()
        connection.requests += 1
        try:
            yield
        finally:
            connection.requests -= 1

    def hang_up_overdue(self) -> None:
        """A socket timeout would not do: each byte that trickles in starts it again."""
        latest = time.monotonic() - CONNECTION_SECONDS
        for peer in [peer for peer, each in self._open.items() if each.since <= latest]:
            self._hang_up(peer)

    def hang_up_all(self) -> None:
        for peer in list(self._open):
            self._hang_up(peer)

    def _hang_up(self, peer: tuple[str, int]) -> None:
        # The event loop owns the socket, and closes it when it sees the end.
        with contextlib.suppress(OSError):
            self._open.pop(peer).socket.shutdown(socket.SHUT_RDWR)
