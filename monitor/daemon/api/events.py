"""The routes that take predictions and outcomes."""

import gzip
import io
import zlib
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Request

from monitor.common.values import Side
from monitor.daemon.api.parameters import MODEL, Calls, ModelName, Settings
from monitor.daemon.calls import EngineCalls, Room
from monitor.daemon.posted.receipts import Receipt
from monitor.daemon.posted.request import PostedRequest
from sinks.server.gate import MAX_BODY_BYTES, body_too_large

router = APIRouter(prefix=MODEL)

_LINES_TYPES = ("ndjson", "jsonl", "json-lines")
_OTHER_TYPES = ("csv", "parquet", "multipart", "protobuf", "avro")
_EVENT = {"type": "object"}
_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": "Messages in the model's layout, optionally with `Content-Encoding: gzip`.",
        "content": {
            "application/x-ndjson": {"schema": {"type": "string"}},
            "application/json": {"schema": {"oneOf": [_EVENT, {"type": "array", "items": _EVENT}]}},
        },
    }
}
Sender = Annotated[
    str,
    Header(
        alias="Tidegauge-Sender",
        description="Any name for the process that sends. The default is its network address.",
    ),
]
Key = Annotated[
    str,
    Header(
        alias="Idempotency-Key",
        description="Any text that a retry repeats. Requests with one body count twice if their keys differ.",
    ),
]


@router.post("/predictions", openapi_extra=_BODY)
async def post_predictions(
    model: ModelName, request: Request, calls: Calls, settings: Settings, sender: Sender = "", key: Key = ""
) -> Receipt:
    """Add predictions. The answer comes once they are on disk, and a bad line costs only itself."""
    return await post(model, "predictions", request, calls, settings, sender, key)


@router.post("/outcomes", openapi_extra=_BODY)
async def post_outcomes(
    model: ModelName, request: Request, calls: Calls, settings: Settings, sender: Sender = "", key: Key = ""
) -> Receipt:
    """Add outcomes, in the same way as predictions."""
    return await post(model, "outcomes", request, calls, settings, sender, key)


async def post(
    model: str, side: Side, request: Request, calls: EngineCalls, settings: Settings, sender: str, key: str
) -> Receipt:
    check_accepting(settings)
    kind = request.headers.get("Content-Type", "").lower()
    if any(word in kind for word in _OTHER_TYPES):
        raise HTTPException(415, "events are posted as JSON or JSON Lines; `tidegauge send` converts tables")
    attributes = tuple(
        ("ce_" + name[3:].decode("latin-1"), value)
        for name, value in request.headers.raw
        if name[:3] == b"ce-"
    )
    address = request.client.host if request.client else ""
    with calls.room() as room:
        body = await read_body(request, room)
        is_lines = any(word in kind for word in _LINES_TYPES)
        return await calls.post(
            PostedRequest(model, side, body, sender or address, key, is_lines, attributes)
        )


def check_accepting(settings: Settings) -> None:
    if not settings.accept_events:
        raise HTTPException(403, "this server takes no events; set server.accept_events and restart it")


async def read_body(request: Request, room: Room) -> bytes:
    """Room is taken for the declared length at once, so that half-read bodies cannot crowd each other out."""
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise HTTPException(415, "the only values of Content-Encoding that are read are gzip and deflate")
    room.grow_to(int(request.headers.get("Content-Length", 0)))
    received = io.BytesIO()
    async for chunk in request.stream():
        received.write(chunk)
        room.grow_to(received.tell())
    if encoding == "identity":
        return received.getvalue()
    received.seek(0)
    try:
        body = _unpacked(received, encoding)
    except (OSError, EOFError, zlib.error) as error:
        raise HTTPException(400, f"the body is not valid {encoding}: {error}") from None
    if len(body) > MAX_BODY_BYTES:
        raise body_too_large()
    room.grow_to(len(body))
    return body


def _unpacked(packed: io.BytesIO, encoding: str) -> bytes:
    """It stops one byte past the limit."""
    if encoding == "gzip":
        return gzip.GzipFile(fileobj=packed).read(MAX_BODY_BYTES + 1)
    stream = zlib.decompressobj()
    body = stream.decompress(packed.read(), MAX_BODY_BYTES + 1)
    if not stream.eof and len(body) <= MAX_BODY_BYTES:
        raise EOFError("it is cut short")
    return body
