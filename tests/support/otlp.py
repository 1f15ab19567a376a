"""OTLP exports as JSON values, and the same in Protobuf."""

from base64 import b64encode

from tests.support.decoding import MICROS


def encoded(value):
    if isinstance(value, dict):
        return {
            "kvlistValue": {"values": [{"key": key, "value": encoded(each)} for key, each in value.items()]}
        }
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(encoded, value))}}
    if isinstance(value, bytes):
        return {"bytesValue": b64encode(value).decode()}
    kind = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[type(value)]
    return {kind: str(value) if kind == "intValue" else value}


def attributes(values):
    return encoded(values)["kvlistValue"]["values"]


def said(role, *texts):
    return [{"role": role, "parts": [{"type": "text", "content": text}]} for text in texts]


def span(name="ab12", end=MICROS * 1000, own=(), **rest):
    own = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "small"} | dict(own)
    times = {"startTimeUnixNano": str(end - 1_500_000_000), "endTimeUnixNano": end}
    return {"traceId": "ff", "spanId": name, "attributes": attributes(own)} | times | rest


def traces(*spans, service="m"):
    resource = {"attributes": attributes({"service.name": service})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def logs(*records, service="m"):
    resource = {"attributes": attributes({"service.name": service})}
    return {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": list(records)}]}]}


def evaluation(span_id, value, time=MICROS * 1000, name="relevance"):
    own = {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": value}
    record = {"eventName": "gen_ai.evaluation.result", "spanId": span_id, "attributes": attributes(own)}
    return record | {"timeUnixNano": str(time)}


def as_protobuf(export):
    """By Protobuf's own JSON parser, which wants ids in base64 where OTLP has hexadecimal."""
    from google.protobuf.json_format import ParseDict
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    def converted(value, key=""):
        if isinstance(value, dict):
            return {name: converted(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(converted, value))
        return b64encode(bytes.fromhex(value)).decode() if key.endswith("Id") else value

    message = ExportLogsServiceRequest() if "resourceLogs" in export else ExportTraceServiceRequest()
    return ParseDict(converted(export), message).SerializeToString()
