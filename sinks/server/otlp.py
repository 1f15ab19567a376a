"""Answers as OTLP prescribes them: in the request's own encoding, with the protocol's messages."""

from collections.abc import Mapping

from fastapi.responses import JSONResponse, Response

from sinks.text import printable

PREFIX = "/v1/"
PROTOBUF, JSON = "application/x-protobuf", "application/json"


def media_type(headers: Mapping[str, str]) -> str:
    return headers.get("Content-Type", "").partition(";")[0].strip().lower()


def failure(kind: str, status: int, text: str, headers: Mapping[str, str] | None) -> Response:
    """A `google.rpc.Status`. It is JSON if Protobuf is not installed, which is then what it says."""
    if kind == PROTOBUF:
        try:
            from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
        except ImportError:
            pass
        else:
            return Response(Status(message=printable(text)).SerializeToString(), status, headers, PROTOBUF)
    return JSONResponse({"message": printable(text)}, status, headers)


def success(kind: str, signal: str, rejected: int, text: str) -> Response:
    """With a `text`, it is a partial success, which a client does not retry."""
    counted = "rejectedSpans" if signal == "traces" else "rejectedLogRecords"
    body = {"partialSuccess": {counted: str(rejected), "errorMessage": printable(text)}} if text else {}
    if kind == JSON:
        return JSONResponse(body)
    from google.protobuf.json_format import ParseDict
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    message = ExportTraceServiceResponse() if signal == "traces" else ExportLogsServiceResponse()
    return Response(ParseDict(body, message).SerializeToString(), media_type=PROTOBUF)
