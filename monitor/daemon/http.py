"""The HTTP server over the latest snapshot."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from monitor.common.errors import InputError, ServiceError
from monitor.config.schema import Config
from sinks.server import Server
from sinks.snapshot import Snapshot

Probe = Callable[[], str | None]


@contextmanager
def serving(config: Config, snapshot: Callable[[], Snapshot], healthy: Probe, ready: Probe) -> Iterator[str]:
    """Yields the server's URL."""
    (host, port), settings = config.listen, config.server
    for path in (settings.certificate, settings.key):
        if path is not None and not path.is_file():
            raise InputError(f"server: there is no file {path}")
    try:
        server = Server(
            host,
            port,
            snapshot=snapshot,
            healthy=healthy,
            ready=ready,
            page=_render_page,
            max_series=config.max_series,
            certificate=settings.certificate,
            key=settings.key,
            token=settings.token.reveal() if settings.token else None,
        )
    except ssl.SSLError as error:
        raise InputError(f"server: certificate and key must match, as unencrypted PEM: {error}") from None
    except OSError as error:
        raise ServiceError(f"cannot listen on {host}:{port}: {error.strerror or error}") from None
    server.start()
    try:
        scheme, name = "https" if settings.certificate else "http", f"[{host}]" if ":" in host else host
        yield f"{scheme}://{name}:{server.port}"
    finally:
        server.stop()


def _render_page(snapshot: Snapshot, model: str | None) -> str:
    from sinks.page.render import render_page

    return render_page(snapshot, model)
