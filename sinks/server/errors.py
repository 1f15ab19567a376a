"""Every refusal is one sentence: JSON for the API, a `Status` for OTLP, and plain text elsewhere."""

from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from pydantic import BaseModel, Field
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import Scope

from sinks.server import otlp
from sinks.text import printable

_API_PREFIXES = ("/api/", otlp.PREFIX)
_ROUTER_SENTENCES = {
    "Not Found": "there is no such route; /api/v1/openapi.json lists them",
    "Method Not Allowed": "this route does not take that method",
}


class Error(BaseModel):
    error: str = Field(description="What went wrong, in a sentence.")


def is_api(path: str) -> bool:
    return path.startswith(_API_PREFIXES)


def error_response(
    scope: Scope, status: int, text: str, headers: Mapping[str, str] | None = None
) -> Response:
    if scope["path"].startswith(otlp.PREFIX):
        return otlp.failure(otlp.media_type(Headers(scope=scope)), status, text, headers)
    if is_api(scope["path"]):
        return JSONResponse({"error": printable(text)}, status, headers)
    return PlainTextResponse(printable(text) + "\n", status, headers)


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        sentence = _ROUTER_SENTENCES.get(error.detail, error.detail)
        return error_response(request.scope, error.status_code, sentence, error.headers)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        faults = (
            f"{'.'.join(map(str, fault['loc'][1:] or fault['loc']))}: "
            + fault["msg"].removeprefix("Value error, ")
            for fault in error.errors()[:10]
        )
        return error_response(request.scope, 400, "; ".join(faults))
