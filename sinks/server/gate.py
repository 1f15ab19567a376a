"""What every request passes before a route sees it, so that no route can forget a check."""

import asyncio
import contextlib
from collections import Counter
from urllib.parse import urlsplit

import structlog
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sinks.server.access import Access, Tokens
from sinks.server.errors import error_response, is_api

log = structlog.get_logger()
MAX_BODY_BYTES = 16 << 20
READING_METHODS = ("GET", "HEAD")

_DISCARDING_SECONDS = 10
_PROBES = ("/healthz", "/readyz")
_COMMON_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def body_too_large() -> HTTPException:
    return HTTPException(413, f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB; send it in parts")


class _Exchange:
    """One request's channels, with the limit on its body and the headers that every answer has."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._received = 0
        self._more_body = True
        self.status: int | None = None

    async def receive(self) -> Message:
        message = await self._next()
        self._received += len(message.get("body", b""))
        if self._received > MAX_BODY_BYTES:
            raise body_too_large()
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            MutableHeaders(scope=message).update(_COMMON_HEADERS)
        elif self._more_body and not message.get("more_body") and (self.status or 0) >= 400:
            # Closing on a client that is still sending would reset the connection, and lose it the refusal.
            await self._send({**message, "more_body": True})
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_DISCARDING_SECONDS):
                    while self._more_body:
                        await self._next()
            message = {"type": "http.response.body"}
        await self._send(message)

    async def _next(self) -> Message:
        message = await self._receive()
        self._more_body = message.get("more_body", False)
        return message


class Gate:
    """Checks the token, the origin and the body's size. The caller's `Access` is `request.state.access`."""

    def __init__(
        self, app: ASGIApp, tokens: Tokens, public_url: str | None, write_statuses: Counter[int]
    ) -> None:
        self._app = app
        self._tokens = tokens
        self._public_origin = _origin_of(public_url) if public_url else None
        self._write_statuses = write_statuses

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, exchange, refusal = scope["path"], _Exchange(receive, send), None
        try:
            scope["state"]["access"] = self._admit(scope)
            _settle_encoding(MutableHeaders(scope=scope))
            await self._app(scope, exchange.receive, exchange.send)
        except ClientDisconnect:
            return
        except HTTPException as error:
            refusal = error_response(scope, error.status_code, error.detail, error.headers)
        except Exception:
            log.exception("an HTTP request failed", path=path[:200])
            refusal = error_response(scope, 500, "internal server error")
        if refusal and exchange.status is None:
            await refusal(scope, exchange.receive, exchange.send)
        if exchange.status and scope["method"] not in READING_METHODS and is_api(path):
            self._write_statuses[exchange.status] += 1

    def _admit(self, scope: Scope) -> Access:
        headers, writing = Headers(scope=scope), scope["method"] not in READING_METHODS
        if writing and not is_api(scope["path"]):
            raise HTTPException(405, "method not allowed", {"Allow": ", ".join(READING_METHODS)})
        if scope["path"] in _PROBES:
            return Access()
        if writing and self._is_from_another_origin(headers, scope["scheme"]):
            raise HTTPException(403, "a page of another origin may not write")
        if writing and not self._tokens.any_can_write:
            raise HTTPException(403, "this server is read-only: none of server.tokens can write")
        access = self._tokens.identify(headers.get("Authorization", ""), writing=writing)
        if access is None and writing:
            sentence = "send a token that can write, as Authorization: Bearer TOKEN"
            raise HTTPException(401, sentence, {"WWW-Authenticate": 'Bearer realm="tidegauge"'})
        if access is None:
            challenge = {"WWW-Authenticate": 'Basic realm="tidegauge", charset="UTF-8"'}
            raise HTTPException(401, "send the token as a bearer token or password", challenge)
        if not (access.write if writing else access.read):
            raise HTTPException(403, f"this token cannot {'write' if writing else 'read'}")
        if int(headers.get("Content-Length", 0)) > MAX_BODY_BYTES:
            raise body_too_large()
        return access

    def _is_from_another_origin(self, headers: Headers, scheme: str) -> bool:
        """Only browsers send these headers. The first is the surer, since a proxy may rewrite `Host`."""
        if site := headers.get("Sec-Fetch-Site"):
            return site not in ("same-origin", "none")
        own = _origin_of(f"{scheme}://{headers.get('Host', '')}")
        return "Origin" in headers and headers["Origin"].lower() not in (own, self._public_origin)


def _origin_of(url: str) -> str | None:
    """As a browser writes it, without the scheme's usual port."""
    try:
        parts = urlsplit(url.lower())
    except ValueError:
        return None
    return f"{parts.scheme}://{parts.netloc.removesuffix(':443' if parts.scheme == 'https' else ':80')}"


def _settle_encoding(headers: MutableHeaders) -> None:
    """The compressing middleware looks only for the word `gzip`, and would miss `gzip;q=0` and `GZIP`."""
    offers = headers.get("Accept-Encoding", "").lower().replace(" ", "").split(",")
    weights = dict(offer.partition(";q=")[::2] for offer in offers)
    accepted = "gzip" in weights and (not weights["gzip"] or weights["gzip"].strip("0.") != "")
    headers["Accept-Encoding"] = "gzip" if accepted else "identity"
