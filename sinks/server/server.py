"""Runs the application beside the engine."""

import ssl
import threading
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from sinks.server.listener import Listener

_FAREWELL_SECONDS = 1


class Server:
    """Binds when it is made, raising OSError if it cannot, and answers from `start` until `stop`."""

    def __init__(
        self, app: ASGIApp, host: str, port: int, certificate: Path | None = None, key: Path | None = None
    ) -> None:
        tls = None
        if certificate:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            # With no password given, OpenSSL would wait at a prompt for an encrypted key's.
            tls.load_cert_chain(certificate, key, password="")
        self._listener = listener = Listener(host, port)
        self.port: int = listener.getsockname()[1]

        async def answer(scope: Scope, receive: Receive, send: Send) -> None:
            with listener.answering(scope["client"]):
                await app(scope, receive, send)

        config = uvicorn.Config(
            answer,
            # Another event loop would accept connections without calling the listener.
            loop="asyncio",
            http="h11",
            ws="none",
            lifespan="off",
            # A scrape every few seconds would bury everything else, and failures are logged by the gate.
            log_config=None,
            log_level="critical",
            access_log=False,
            proxy_headers=False,
            headers=[("server", "tidegauge")],
            backlog=128,
            timeout_graceful_shutdown=_FAREWELL_SECONDS,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
        self._uvicorn = _Uvicorn(config, listener)
        self._thread = threading.Thread(
            target=self._uvicorn.run, args=([listener],), name="http", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._uvicorn.should_exit = True
        if self._thread.is_alive():
            self._thread.join(2 * _FAREWELL_SECONDS)
        self._listener.hang_up_all()
        self._listener.close()


class _Uvicorn(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, listener: Listener) -> None:
        super().__init__(config)
        self._listener = listener

    async def on_tick(self, counter: int) -> bool:
        self._listener.hang_up_overdue()
        return await super().on_tick(counter)
