"""OTLP over HTTP, through the real server, loop and store."""

import gzip
import json
import zlib

import pytest
from google.protobuf.json_format import MessageToDict, Parse
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from monitor.config.load import load_config
from monitor.daemon import calls
from monitor.daemon.api import otlp
from monitor.daemon.posted import exports
from monitor.events.formats import documents
from sinks.server.gate import MAX_BODY_BYTES
from tests.support.http import call
from tests.support.live import TOKEN, Live, accepting_events
from tests.support.otlp import as_protobuf, evaluation, logs, span, traces

PROTOBUF, JSON = "application/x-protobuf", "application/json"
PRESET = {"preset": "opentelemetry"}
either_encoding = pytest.mark.parametrize("kind", [PROTOBUF, JSON])


def model(**layout):
    return {"task": "text", "text": {"metrics": []}, "predictions": PRESET | layout, "outcomes": PRESET}


def encode(export, kind):
    return as_protobuf(export) if kind == PROTOBUF else json.dumps(export).encode()


def export(live, body, kind=PROTOBUF, signal="traces", token=TOKEN, **headers):
    """The status, and the answer as the protocol's own classes read it."""
    body = body if isinstance(body, bytes) else encode(body, kind)
    headers = {name.replace("_", "-"): value for name, value in headers.items()} | {"Content-Type": kind}
    response = call(live.url, f"/v1/{signal}", body, token, headers=headers)
    assert response.headers["Content-Type"] == kind
    succeeded = ExportLogsServiceResponse if signal == "logs" else ExportTraceServiceResponse
    answer = succeeded() if response.status == 200 else Status()
    answer.ParseFromString(response.body) if kind == PROTOBUF else Parse(response.text, answer)
    assert ("Retry-After" in response.headers) == (response.status in (429, 503))
    return response.status, MessageToDict(answer)


def predictions(live):
    return {each.name: each.counts.predictions for each in live.latest().models}


@pytest.fixture
def live(tmp_path):
    with Live(tmp_path, **model()) as running:
        yield running


@either_encoding
def test_spans_and_evaluations_are_durable_and_a_retry_changes_nothing(live, kind):
    packed = gzip.compress(encode(traces(span("01"), span("02"), {"spanId": "03"}), kind))
    assert export(live, packed, kind, Content_Encoding="gzip") == (200, {})
    live.restart()
    assert export(live, packed, kind, Content_Encoding="gzip") == (200, {})
    packed = zlib.compress(encode(logs(evaluation("02", 1), {"severityNumber": 9}), kind))
    assert export(live, packed, kind, "logs", Content_Encoding="deflate") == (200, {})
    assert export(live, b"", kind) == export(live, traces({"spanId": "04"}), kind) == (200, {})
    counts = live.counts()
    assert (counts.predictions, counts.outcomes, counts.matched, counts.duplicates) == (2, 1, 1, 0)
    assert not any(counts.rejected.values())


@either_encoding
def test_a_bad_span_makes_a_partial_success(live, kind):
    status, answer = export(live, traces(span("01"), span(""), span("03", end=2**62)), kind)
    assert (status, answer["partialSuccess"]["rejectedSpans"]) == (200, "2")
    assert "m rejected 2, the first as missing_id" in answer["partialSuccess"]["errorMessage"]
    _, answer = export(live, logs(evaluation("01", "fine")), kind, "logs")
    assert answer["partialSuccess"]["rejectedLogRecords"] == "1"
    assert (predictions(live), sum(live.counts().rejected.values())) == ({"m": 1}, 3)


@either_encoding
def test_refusals_are_the_protocols_own(live, kind, monkeypatch):
    def refusal(*arguments, **options):
        status, answer = export(live, *arguments, kind=kind, **options)
        assert answer["message"]
        return status

    good = traces(span("01"), span("02"))
    assert [refusal(good, token=token) for token in (None, "wrong")] == [401, 401]
    assert refusal(encode(good, kind)[:-3]) == refusal(b"no", Content_Encoding="gzip") == 400
    assert refusal(zlib.compress(encode(good, kind))[:-9], Content_Encoding="deflate") == 400
    assert refusal(good, signal="metrics") == 404
    assert refusal(good, Content_Encoding="br") == 415
    for name, pack in (("gzip", gzip.compress), ("deflate", zlib.compress)):
        assert refusal(pack(bytes(MAX_BODY_BYTES + 1), 1), Content_Encoding=name) == 413
    for module, limit, status in (
        (documents, "MAX_ROWS", 413),
        (exports, "MAX_SHARED_BYTES", 413),
        (calls, "MAX_WAITING_BYTES", 429),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(module, limit, 1)
            assert refusal(good) == status
    assert predictions(live) == {"m": 0}
    live.calls.close()
    assert refusal(good) == 503


def test_what_cannot_be_read_is_named(live, monkeypatch):
    def post(kind):
        return call(live.url, "/v1/traces", b"{}", TOKEN, headers={"Content-Type": kind})

    assert post("Application/JSON; charset=utf-8").status == 200
    assert (post("application/grpc").status, "gRPC" in post("application/grpc").json["message"]) == (
        415,
        True,
    )
    monkeypatch.setattr(otlp, "has_otlp", lambda: False)
    assert (post(PROTOBUF).status, "tidegauge[otlp]" in post(PROTOBUF).text) == (415, True)


def test_one_export_is_shared_among_the_models_that_the_token_may_write_to(tmp_path):
    top = accepting_events(tmp_path)
    for name in ("any", "plain"):
        (tmp_path / name).write_text(name)
        top["server"]["tokens"].append(
            {"secret": {"file": str(tmp_path / name)}, "can": "write", "models": name}
        )
    top["models"] = {
        "a": model(where={"service": "shop"}),
        "b": model(model="service"),
        "any": model(),
        "plain": {"task": "binary"},
    }
    services = {"shop": ["01"], "b": ["02", "03"], "other": ["04"]}
    parts = [traces(*map(span, ids), service=name)["resourceSpans"][0] for name, ids in services.items()]
    with Live(tmp_path, top) as live:
        assert export(live, {"resourceSpans": parts}, token="any") == (200, {})
        assert predictions(live) == {"a": 0, "b": 0, "any": 4, "plain": 0}
        status, answer = export(live, {"resourceSpans": [*parts, *traces(span("05"))["resourceSpans"]]})
        assert predictions(live) == {"a": 1, "b": 2, "any": 4, "plain": 0}
        assert (status, answer["partialSuccess"].keys()) == (200, {"errorMessage"})
        assert "which spans are for any" in answer["partialSuccess"]["errorMessage"]
        assert "take 2 of the calls" in answer["partialSuccess"]["errorMessage"]
        assert 'tidegauge_ignored_total{topic="http"} 2' in call(live.url, "/metrics").text
        status, answer = export(live, traces(span()), token="plain")
        assert (status, "preset: opentelemetry" in answer["message"]) == (400, True)


def test_a_reload_changes_which_spans_are_taken(tmp_path):
    with Live(tmp_path, **model(where={"service": "shop"})) as live:
        export(live, traces(span(), service="till"))
        assert predictions(live) == {"m": 0}
        live.config_path.write_text(live.config_path.read_text().replace("shop", "till"))
        live.pause()
        live.session.reconfigure(load_config(live.config_path))
        live.resume()
        assert export(live, traces(span(), service="till")) == (200, {})
        assert predictions(live) == {"m": 1}
