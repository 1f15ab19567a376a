"""The read-only HTTP server: `/metrics`, the probes and the page."""

import base64
import contextlib
import gzip
import hmac
import socket
import socketserver
import ssl
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import structlog

from sinks.prometheus.exposition import CONTENT_TYPE, Exposition
from sinks.snapshot import Snapshot

MAX_CONNECTIONS = 64
CONNECTION_SECONDS = 60.0

_COMMON_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Vary": "Accept-Encoding",
    "X-Content-Type-Options": "nosniff",
}
_SMALLEST_GZIPPED_BYTES = 256

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class _Response:
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=dict)


class Server:
    """Binds when it is made, raising OSError if it cannot, and answers from `start` until `stop`.

    The callbacks run on the server's threads. A probe returns None when all is well, otherwise the reason.
    `page` raises LookupError for an unknown model.
    """

    def __init__(
        self,
        host: str,
        port: int,
        *,
        snapshot: Callable[[], Snapshot],
        healthy: Callable[[], str | None],
        ready: Callable[[], str | None],
        page: Callable[[Snapshot, str | None], str],
        max_series: int,
        certificate: Path | None = None,
        key: Path | None = None,
        token: str | None = None,
    ) -> None:
        self._snapshot = snapshot
        self._probes = {"/healthz": healthy, "/readyz": ready}
        self._page = page
        self._page_lock = threading.Lock()
        self._exposition = Exposition(max_series)
        self._token = token
        tls = None
        if certificate:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            # With no password given, OpenSSL would wait at a prompt for an encrypted key's.
            tls.load_cert_chain(certificate, key, password="")
        self._listener = _Listener(host, port, tls, self._respond)
        self._thread = threading.Thread(
            target=self._listener.serve_forever, args=(0.1,), name="http", daemon=True
        )
        self.port: int = self._listener.server_address[1]

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        if self._thread.is_alive():
            self._listener.shutdown()
        self._listener.server_close()

    def _respond(self, target: str, headers: Message) -> _Response:
        path, _, query = target.partition("?")
        if path in self._probes:
            reason = self._probes[path]()
            return _plain(HTTPStatus.OK) if reason is None else _plain(HTTPStatus.SERVICE_UNAVAILABLE, reason)
        if not self._authorised(headers.get("Authorization", "")):
            challenge = {"WWW-Authenticate": 'Basic realm="tidegauge", charset="UTF-8"'}
            return _plain(HTTPStatus.UNAUTHORIZED, "send the token as a bearer token or password", challenge)
        if path == "/metrics":
            return _Response(HTTPStatus.OK, self._exposition.render(self._snapshot()), CONTENT_TYPE)
        if path == "/":
            return self._render_page(parse_qs(query).get("model", [None])[0])
        return _plain(HTTPStatus.NOT_FOUND)

    def _render_page(self, model: str | None) -> _Response:
        # One at a time, so that a room full of browsers cannot starve the engine of the GIL.
        with self._page_lock:
            try:
                html = self._page(self._snapshot(), model)
            except LookupError:
                return _plain(HTTPStatus.NOT_FOUND, "no such model")
        return _Response(HTTPStatus.OK, html.encode(errors="replace"), "text/html; charset=utf-8")

    def _authorised(self, authorization: str) -> bool:
        if self._token is None:
            return True
        scheme, _, credentials = str(authorization).partition(" ")
        offered = credentials.strip().encode("latin-1", "replace")  # The bytes as they were sent.
        if scheme.lower() == "basic":
            try:
                offered = base64.b64decode(offered).partition(b":")[2]
            except ValueError:
                return False
        elif scheme.lower() != "bearer":
            return False
        return bool(offered) and hmac.compare_digest(offered, self._token.encode())


def _plain(status: HTTPStatus, text: str = "", headers: Mapping[str, str] | None = None) -> _Response:
    body = f"{text or status.phrase.lower()}\n".encode(errors="replace")
    return _Response(status, body, headers=headers or {})


class _Listener(socketserver.ThreadingTCPServer):
    """A thread for each connection. When all are taken, the oldest idle connection makes way."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(
        self, host: str, port: int, tls: ssl.SSLContext | None, respond: Callable[[str, Message], _Response]
    ) -> None:
        self.respond = respond
        self._tls = tls
        self._slots = threading.BoundedSemaphore(MAX_CONNECTIONS)
        self._lock = threading.Lock()
        self._opened: dict[socket.socket, float] = {}
        self.being_answered: set[socket.socket] = set()
        host = host.strip("[]")
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        if self._tls:
            # The handshake happens at the first read, on the connection's own thread.
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, address

    def verify_request(self, request: Any, client_address: Any) -> bool:
        with self._lock:
            if len(self._opened) >= MAX_CONNECTIONS:
                self._hang_up(min(self._opened, key=self.being_answered.__contains__))
        if not self._slots.acquire(timeout=1):
            return False
        with self._lock:
            self._opened[request] = time.monotonic()
        return True

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._slots.release()

    def shutdown_request(self, request: Any) -> None:
        with self._lock:
            self._opened.pop(request, None)
            self.being_answered.discard(request)
        super().shutdown_request(request)

    def service_actions(self) -> None:
        # A socket timeout would not do: each byte that trickles in starts it again.
        self._hang_up_older_than(CONNECTION_SECONDS)

    def server_close(self) -> None:
        super().server_close()
        self._hang_up_older_than(0)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # Clients that leave or fail TLS are routine.
            log.exception("an HTTP connection failed")

    def _hang_up_older_than(self, seconds: float) -> None:
        with self._lock:
            latest = time.monotonic() - seconds
            for connection in [each for each, opened in self._opened.items() if opened <= latest]:
                self._hang_up(connection)

    def _hang_up(self, connection: socket.socket) -> None:
        del self._opened[connection]
        with contextlib.suppress(OSError):
            # SSLSocket's own method would switch TLS off under the thread that is still writing.
            socket.socket.shutdown(connection, socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    server: _Listener

    def do_GET(self) -> None:
        self.server.being_answered.add(self.request)
        try:
            response = self.server.respond(self.path, self.headers)
        except Exception:
            log.exception("an HTTP request failed", path=self.path[:200])
            response = _plain(HTTPStatus.INTERNAL_SERVER_ERROR)
        self._send(response)

    do_HEAD = do_GET

    def _refuse(self) -> None:
        self._send(_plain(HTTPStatus.METHOD_NOT_ALLOWED, headers={"Allow": "GET, HEAD"}))

    do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _refuse

    def _send(self, response: _Response) -> None:
        body = response.body
        headers = {**_COMMON_HEADERS, **response.headers, "Content-Type": response.content_type}
        if len(body) >= _SMALLEST_GZIPPED_BYTES and self._accepts_gzip():
            body = gzip.compress(body, compresslevel=1, mtime=0)
            headers["Content-Encoding"] = "gzip"
        self.send_response_only(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def _accepts_gzip(self) -> bool:
        for offer in self.headers.get("Accept-Encoding", "").lower().replace(" ", "").split(","):
            coding, _, weight = offer.partition(";q=")
            if coding == "gzip":
                return not weight or weight.strip("0.") != ""
        return False

    def version_string(self) -> str:
        return "tidegauge"

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: a scrape every few seconds would bury everything else."""
