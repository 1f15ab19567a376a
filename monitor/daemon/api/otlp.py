"""The routes to which OpenTelemetry's exporters post."""

import asyncio
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response

from monitor.common.extras import OTLP_ADVICE, has_otlp
from monitor.daemon.api.events import Sender, check_accepting, read_body
from monitor.daemon.api.parameters import Caller, Calls, Settings
from monitor.daemon.calls import EngineCalls
from monitor.daemon.posted.exports import Shares, share_out
from monitor.daemon.posted.receipts import Receipt
from monitor.events.errors import Refusal
from monitor.events.otlp.items import Signal
from monitor.events.otlp.json import read_json
from monitor.events.otlp.rows import Row, rows_of
from sinks.server import otlp
from sinks.server.access import Access

router = APIRouter(prefix="/v1")

# The queue of calls is shared with every other request.
_POSTED_AT_ONCE = 16
_CONTENT: dict[str, Any] = {otlp.PROTOBUF: {}, otlp.JSON: {}}
_DESCRIBED: dict[str, Any] = {
    "response_class": Response,
    "responses": {
        200: {"content": _CONTENT},
        "4XX": {"content": _CONTENT, "description": "A refusal, as a `google.rpc.Status`."},
    },
    "openapi_extra": {
        "requestBody": {
            "required": True,
            "description": "It is an OTLP export request, and may be compressed.",
            "content": _CONTENT,
        }
    },
}


@router.post("/traces", **_DESCRIBED)
async def post_traces(
    request: Request, calls: Calls, settings: Settings, caller: Caller, sender: Sender = ""
) -> Response:
    """Add [OpenTelemetry spans](../how-to/traces.md). The answer comes once they are on disk."""
    check_accepting(settings)
    return await _export("traces", request, calls, caller, sender)


@router.post("/logs", **_DESCRIBED)
async def post_logs(
    request: Request, calls: Calls, settings: Settings, caller: Caller, sender: Sender = ""
) -> Response:
    """Add the evaluations among OpenTelemetry log records, as outcomes."""
    check_accepting(settings)
    return await _export("logs", request, calls, caller, sender)


async def _export(
    signal: Signal, request: Request, calls: EngineCalls, caller: Access, sender: str
) -> Response:
    kind = otlp.media_type(request.headers)
    if kind not in _CONTENT:
        raise HTTPException(415, f"OTLP is posted as {otlp.PROTOBUF} or {otlp.JSON}; gRPC is not read")
    if kind == otlp.PROTOBUF and not has_otlp():
        raise HTTPException(415, OTLP_ADVICE)
    sender = sender or (request.client.host if request.client else "")
    with calls.room() as room:
        body = await read_body(request, room)
        models = {name: settings for name, settings in calls.models.items() if caller.may_write(name)}
        shares = await asyncio.to_thread(lambda: share_out(_rows(body, kind, signal), models, sender))
        room.grow_to(len(body) + shares.size)
        receipts = await _post(shares, calls)
    return otlp.success(kind, signal, *_faults(shares, receipts))


def _rows(body: bytes, kind: str, signal: Signal) -> list[Row]:
    try:
        if kind == otlp.JSON:
            return rows_of(read_json(body or b"{}"))
        from monitor.events.otlp.protobuf import read_protobuf

        return rows_of(read_protobuf(body, signal))
    except Refusal as refusal:
        raise HTTPException(413 if refusal.reason == "too_many_rows" else 400, refusal.detail) from None


async def _post(shares: Shares, calls: EngineCalls) -> list[Receipt]:
    """Every model gets its part, even if another cannot. Those that did will know the retry for a repeat."""
    limit = asyncio.Semaphore(_POSTED_AT_ONCE)

    async def post(place: int) -> Receipt:
        async with limit:
            return await calls.post(shares.parts[place][0])

    answers = await asyncio.gather(*map(post, range(len(shares.parts))), return_exceptions=True)
    for answer in answers:
        if isinstance(answer, BaseException):
            raise answer
    return [answer for answer in answers if isinstance(answer, Receipt)]


def _faults(shares: Shares, receipts: list[Receipt]) -> tuple[int, str]:
    """How many spans or records were rejected, and what to tell the sender."""
    rejected: set[int] = set()
    unlisted, sentences = 0, []
    for (request, places), receipt in zip(shares.parts, receipts, strict=True):
        rejected.update(places[error.line - 1] for error in receipt.errors if error.line)
        unlisted = max(unlisted, receipt.rejected - len(receipt.errors))
        for error in receipt.errors[:1]:
            why = f"{error.reason}: {error.detail}".removesuffix(": ")
            sentences.append(f"{request.model} rejected {receipt.rejected:,}, the first as {why}")
        if not receipt.ignored:
            sentences += (f"{request.model}: {warning}" for warning in receipt.warnings)
    return len(rejected) + unlisted, "; ".join([*sentences, *shares.warnings])
