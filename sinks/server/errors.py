"""Every refusal is one sentence: JSON for the API, and plain text for the page, `/metrics` and the probes."""

from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from sinks.text import printable

# The second is where OpenTelemetry's exporters post.
_API_PREFIXES = ("/api/", "/v1/")
_ROUTER_SENTENCES = {
    "Not Found": "there is no such route; /api/v1/openapi.json lists them",
    "Method Not Allowed": "this route does not take that method",
}


class Error(BaseModel):
    error: str = Field(description="What went wrong, in a sentence.")


def is_api(path: str) -> bool:
    return path.startswith(_API_PREFIXES)


def error_response(path: str, status: int, text: str, headers: Mapping[str, str] | None = None) -> Response:
    if is_api(path):
        return JSONResponse({"error": printable(text)}, status, headers)
    return PlainTextResponse(printable(text) + "\n", status, headers)


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        sentence = _ROUTER_SENTENCES.get(error.detail, error.detail)
        return error_response(request.scope["path"], error.status_code, sentence, error.headers)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        faults = (
            f"{'.'.join(map(str, fault['loc'][1:] or fault['loc']))}: "
            + fault["msg"].removeprefix("Value error, ")
            for fault in error.errors()[:10]
        )
        return error_response(request.scope["path"], 400, "; ".join(faults))
