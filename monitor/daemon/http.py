"""The HTTP server of a config, over the latest snapshot and the engine."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from fastapi import APIRouter, FastAPI, Request, Response

from monitor.common.errors import InputError, ServiceError
from monitor.config.schema import Config
from monitor.config.server import ServerSettings
from monitor.daemon.api import events, incidents, labelling, otlp, periods, rebaseline
from monitor.daemon.calls import EngineCalls, Overloaded, Unavailable
from monitor.daemon.labelling import UnknownCase
from monitor.daemon.page import ask_engine
from monitor.daemon.posted.request import TooManyLines
from monitor.engine.engine import UnknownModel
from monitor.engine.incidents import UnknownIncident
from monitor.engine.notes import UnknownNote
from monitor.engine.periods import UnknownColumn
from monitor.engine.runner import ModelUnavailable
from sinks.page.site import Site
from sinks.server.access import EVERY_MODEL, Access, Tokens
from sinks.server.app import Probe, build_app
from sinks.server.errors import error_response
from sinks.server.server import Server
from sinks.snapshot import Snapshot

ROUTERS: tuple[APIRouter, ...] = (
    periods.router,
    rebaseline.router,
    incidents.router,
    incidents.runbook_router,
    events.router,
    otlp.router,
    labelling.router,
)
_STATUSES = {
    UnknownCase: 404,
    UnknownColumn: 404,
    UnknownIncident: 404,
    UnknownNote: 404,
    UnknownModel: 404,
    TooManyLines: 413,
    InputError: 400,
    Overloaded: 429,
    Unavailable: 503,
    ModelUnavailable: 503,
}


@contextmanager
def serving(
    config: Config, snapshot: Callable[[], Snapshot], calls: EngineCalls, healthy: Probe, ready: Probe
) -> Iterator[str]:
    """Yields the server's URL."""
    (host, port), settings = config.listen, config.server
    for path in (settings.certificate, settings.key):
        if path is not None and not path.is_file():
            raise InputError(f"server: there is no file {path}")
    app = create_app(config, snapshot, calls, healthy, ready)
    try:
        server = Server(app, host, port, settings.certificate, settings.key)
    except ssl.SSLError as error:
        raise InputError(f"server: certificate and key must match, as unencrypted PEM: {error}") from None
    except OSError as error:
        raise ServiceError(f"cannot listen on {host}:{port}: {error.strerror or error}") from None
    server.start()
    try:
        scheme, name = "https" if settings.certificate else "http", f"[{host}]" if ":" in host else host
        yield f"{scheme}://{name}:{server.port}"
    finally:
        calls.close()
        server.stop()


def create_app(
    config: Config, snapshot: Callable[[], Snapshot], calls: EngineCalls, healthy: Probe, ready: Probe
) -> FastAPI:
    tokens = Tokens(_tokens(config.server))
    app = build_app(
        snapshot=snapshot,
        healthy=healthy,
        ready=ready,
        page=Site(partial(ask_engine, calls), can_write=tokens.any_can_write).page,
        max_series=config.max_series,
        tokens=tokens,
        public_url=config.server.public_url,
        routers=ROUTERS,
        write_statuses=calls.write_statuses,
    )
    app.state.calls, app.state.settings = calls, config.server
    for kind in _STATUSES:
        app.add_exception_handler(kind, _explain)
    return app


def _tokens(settings: ServerSettings) -> Iterator[tuple[str, Access]]:
    if settings.token:
        yield settings.token.reveal(), Access(read=EVERY_MODEL)
    for token in settings.tokens:
        read, write = (token.models if right in token.can else () for right in ("read", "write"))
        yield token.secret.reveal(), Access(read, write)


async def _explain(request: Request, error: Exception) -> Response:
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    headers = {"Retry-After": "1"} if status in (429, 503) else None
    return error_response(request.scope, status, str(error), headers)
