"""The application: the routes that need only a snapshot, and the checks that all routes share."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import HTMLResponse, PlainTextResponse, Response
from fastapi.security import HTTPBearer

from sinks.page.address import Address
from sinks.prometheus.exposition import CONTENT_TYPE, Exposition
from sinks.server import fleet
from sinks.server.access import Access, Tokens
from sinks.server.errors import Error, explain_errors
from sinks.server.gate import READING_METHODS, Gate
from sinks.server.page import read_address
from sinks.snapshot import Snapshot

Probe = Callable[[], str | None]
"""Returns None when all is well, otherwise the reason."""
Page = Callable[[Snapshot, Address], Awaitable[tuple[int, str]]]
"""Returns the status and the HTML."""

_SMALLEST_GZIPPED_BYTES = 256
# The gate checks the token. This only puts it in the OpenAPI document.
_BEARER = Depends(HTTPBearer(scheme_name="token", auto_error=False))
_ERRORS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Error, "description": "A refusal."}}


def build_app(
    *,
    snapshot: Callable[[], Snapshot],
    healthy: Probe,
    ready: Probe,
    page: Page,
    max_series: int,
    tokens: Tokens | None = None,
    public_url: str | None = None,
    routers: Iterable[APIRouter] = (),
    write_statuses: Counter[int] | None = None,
) -> FastAPI:
    """The callbacks run on the server's threads.

    On `routers`, any method but GET and HEAD needs a token that can write, and a path parameter named
    `model` must be among the token's models. The answers to writes are counted in `write_statuses`.
    """
    app = FastAPI(
        title="tidegauge",
        version="1",
        summary="A streaming drift monitor for models in production.",
        servers=[{"url": public_url}] if public_url else None,
        openapi_url="/api/v1/openapi.json",
        # These pages would load scripts from the network, and the exporters would send traces to it.
        docs_url=None,
        redoc_url=None,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    views = _Views(snapshot, max_series)
    app.state.visible = views.snapshot
    explain_errors(app)
    app.add_middleware(GZipMiddleware, minimum_size=_SMALLEST_GZIPPED_BYTES, compresslevel=1)
    statuses = Counter[int]() if write_statuses is None else write_statuses
    app.add_middleware(Gate, tokens=tokens or Tokens(), public_url=public_url, write_statuses=statuses)
    _add_site(app, views, page, healthy, ready)
    for router in (fleet.router, *routers):
        app.include_router(router, dependencies=[_BEARER, Depends(_check_model)], responses=_ERRORS)
    return app


async def _check_model(request: Request) -> None:
    """The answer is the same whether or not the model exists, so that it gives no name away."""
    access: Access = request.state.access
    model, reading = request.path_params.get("model"), request.method in READING_METHODS
    if model is not None and not (access.may_read(model) if reading else access.may_write(model)):
        raise HTTPException(403, f"this token may not {'read' if reading else 'write to'} the model {model}")


class _Views:
    """Each caller's part of the latest snapshot. It is kept, since rendering is cached by snapshot."""

    def __init__(self, latest: Callable[[], Snapshot], max_series: int) -> None:
        self._latest = latest
        self._max_series = max_series
        self._confined: dict[tuple[str, ...], tuple[Snapshot, Snapshot]] = {}
        self._expositions: dict[tuple[str, ...], Exposition] = {}

    def snapshot(self, access: Access) -> Snapshot:
        latest, kept = self._latest(), self._confined.get(access.read)
        if kept is None or kept[0] is not latest:
            kept = self._confined[access.read] = latest, access.confine(latest)
        return kept[1]

    def metrics(self, access: Access) -> bytes:
        exposition = self._expositions.setdefault(access.read, Exposition(self._max_series))
        return exposition.render(self.snapshot(access))


def _add_site(app: FastAPI, views: _Views, show: Page, healthy: Probe, ready: Probe) -> None:
    async def page(request: Request, address: Annotated[Address, Depends(read_address)]) -> Response:
        """[The page](page.md) for people: the fleet, a model, a column or an incident."""
        status, html = await show(views.snapshot(request.state.access), address)
        return HTMLResponse(html.encode(errors="replace"), status)

    def metrics(request: Request) -> Response:
        """Every figure, in Prometheus's text format."""
        return Response(views.metrics(request.state.access), media_type=CONTENT_TYPE)

    async def healthz() -> Response:
        """Answers 200 while the main loop turns, and otherwise 503 with the reason. It needs no token."""
        return _probe(healthy())

    async def readyz() -> Response:
        """Answers 200 once events can be taken in. It needs no token.

        Until then, and while a topic waits for the schema registry, it answers 503 with the reason.
        """
        return _probe(ready())

    routes: list[tuple[str, Callable[..., Any], type[Response], list[Any]]] = [
        ("/", page, HTMLResponse, [_BEARER]),
        ("/metrics", metrics, PlainTextResponse, [_BEARER]),
        ("/healthz", healthz, PlainTextResponse, []),
        ("/readyz", readyz, PlainTextResponse, []),
    ]
    for path, answer, kind, dependencies in routes:
        app.get(path, response_class=kind, dependencies=dependencies)(answer)
        app.head(path, include_in_schema=False)(answer)


def _probe(reason: str | None) -> Response:
    return PlainTextResponse("ok\n") if reason is None else PlainTextResponse(f"{reason}\n", 503)
