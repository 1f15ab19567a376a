"""OpenTelemetry's Python SDK and its exporters, pointed at the real daemon."""

import json
import time
from base64 import b64decode

import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor, InMemoryLogRecordExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode, set_span_in_context

from tests.support.daemon import Daemon
from tests.support.engine import assert_same
from tests.support.http import call
from tests.support.kafka import write
from tests.support.live import accepting_events
from tests.support.otlp import said

COUNT, SECOND = 300, 10**9
PRESET = {"preset": "opentelemetry"}
MILLISECONDS = np.random.default_rng(0).integers(50, 4000, COUNT)
FAILED, RATED = np.arange(COUNT) % 20 == 19, np.arange(COUNT) % 4 == 0


def attributes_of(n):
    """The two conventions take turns."""
    if n % 2:
        return {
            "openinference.span.kind": "LLM",
            "llm.model_name": "small",
            "llm.token_count.prompt": n,
            "llm.token_count.completion": 7,
            "llm.output_messages.0.message.content": "word " * (n % 9 + 1),
        }
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "small",
        "gen_ai.usage.input_tokens": n,
        "gen_ai.usage.output_tokens": 7,
        "gen_ai.output.messages": json.dumps(said("assistant", "word " * (n % 9 + 1))),
    }


def serve(spans_to, logs_to):
    """Calls that end a second apart, each inside a web request's span. Returns all that was exported."""
    resource, spans, logs = (
        Resource({"service.name": "shop"}),
        InMemorySpanExporter(),
        InMemoryLogRecordExporter(),
    )
    tracing, logging = TracerProvider(resource=resource), LoggerProvider(resource=resource)
    tracing.add_span_processor(BatchSpanProcessor(spans_to, max_export_batch_size=128))
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    for exporter in (logs_to, logs):
        logging.add_log_record_processor(BatchLogRecordProcessor(exporter))
    tracer, logger, began = (
        tracing.get_tracer("shop"),
        logging.get_logger("shop"),
        int(time.time()) - 2 * COUNT,
    )
    for n in range(COUNT):
        end = (began + n) * SECOND
        with tracer.start_as_current_span("POST /ask"):
            start = end - int(MILLISECONDS[n]) * 10**6
            chat = tracer.start_span("chat", attributes=attributes_of(n), start_time=start)
            chat.set_status(StatusCode.ERROR if FAILED[n] else StatusCode.UNSET)
            chat.end(end)
        if RATED[n]:
            rating = {"gen_ai.evaluation.name": "good", "gen_ai.evaluation.score.value": float(n % 3 == 0)}
            about = {"context": set_span_in_context(chat), "timestamp": end + SECOND}
            logger.emit(event_name="gen_ai.evaluation.result", attributes=rating, **about)
    for provider in (tracing, logging):
        assert provider.force_flush(120_000)
        provider.shutdown()
    return spans.get_finished_spans(), logs.get_finished_logs()


def as_otlp_json(message):
    def converted(value, key=""):
        if isinstance(value, dict):
            return {name: converted(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(converted, value))
        return b64decode(value).hex() if key.endswith("Id") else value

    return converted(MessageToDict(message, use_integers_for_enums=True))


def test_the_sdk_feeds_the_daemon_and_every_other_way_in_agrees(tmp_path, broker, topic):
    """Each way has a model of its own, and the two that are posted to have a token each."""
    ways = ("sdk", "posted_json", "kafka_protobuf", "kafka_json")
    usual = {"task": "text", "quality": "label", "text": {"metrics": []}, "predictions": PRESET}
    usual |= {"outcomes": PRESET, "window": "10s", "step": "10s", "lateness": "1s", "idle_after": "3s"}
    models = {way: usual | {"predictions_topic": topic(), "outcomes_topic": topic()} for way in ways}
    config = accepting_events(tmp_path) | {"kafka": {"bootstrap_servers": broker.address}, "models": models}
    for way in ways[:2]:
        (tmp_path / way).write_text(way)
        config["server"]["tokens"].append(
            {"secret": {"file": str(tmp_path / way)}, "can": "write", "models": way}
        )

    with Daemon(tmp_path, config) as daemon:
        url = f"http://127.0.0.1:{daemon.port}"
        options = {"headers": {"Authorization": "Bearer sdk"}, "timeout": 60, "compression": Compression.Gzip}
        spans, logs = serve(
            OTLPSpanExporter(f"{url}/v1/traces", **options), OTLPLogExporter(f"{url}/v1/logs", **options)
        )
        assert OTLPSpanExporter(f"{url}/v1/traces").export(spans) == SpanExportResult.FAILURE
        daemon.kill()
        daemon.start()
        exports = {"predictions": encode_spans(spans), "outcomes": encode_logs(logs)}
        for (side, export), signal in zip(exports.items(), ("traces", "logs"), strict=True):
            assert call(url, f"/v1/{signal}", as_otlp_json(export), "posted_json").json == {}
            write(broker, models["kafka_protobuf"][f"{side}_topic"], [export.SerializeToString()])
            write(broker, models["kafka_json"][f"{side}_topic"], [json.dumps(as_otlp_json(export)).encode()])

        def figures(way):
            return call(url, f"/api/v1/models/{way}/figures").json

        def are_complete():
            counts = {(each.get("predictions"), each.get("labelled")) for each in map(figures, ways)}
            return counts == {(COUNT, RATED.sum())}

        daemon.wait_for(are_complete, "the last step to close")
        found = {way: figures(way) for way in ways}
        totals = [daemon.value(f"{name}_total") for name in ("predictions", "matched", "rejected", "late")]
    assert totals == [4 * COUNT, 4 * RATED.sum(), 0, 0]
    assert found["sdk"]["metrics"] == pytest.approx({"label_mean": 1 / 3})
    seconds = MILLISECONDS / 1000
    expected = {f"latency_p{p}": np.percentile(seconds, p, method="inverted_cdf") for p in (50, 95, 99)}
    expected |= {"latency_mean": seconds.mean(), "error_share": FAILED.mean()}
    expected |= {"input_tokens": sum(range(COUNT)), "output_tokens": 7 * COUNT}
    served = found["sdk"]["serving"]["serving"]
    assert {name: served[name] for name in expected} == pytest.approx(expected, rel=1e-12)
    for way in ways[1:]:
        for part in ("start", "end", "metrics", "serving"):
            assert_same(found[way][part], found["sdk"][part], where=f"{way}.{part}")
