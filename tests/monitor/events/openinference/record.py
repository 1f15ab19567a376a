"""Records what OpenInference's instrumentation of the OpenAI client exports, in `openai.binpb`.

It needs an environment of its own, with openai, openinference-instrumentation-openai and
opentelemetry-exporter-otlp-proto-http. The model is a stand-in on loopback. The present recording is from
version 0.1.81 of the instrumentation.
"""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

USAGE = {"prompt_tokens": 11, "completion_tokens": 3, "total_tokens": 14}
TOOL_CALL = {"id": "t", "type": "function", "function": {"name": "clock", "arguments": "{}"}}


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/traces":
            Path(__file__).with_name("openai.binpb").write_bytes(body)
            return self.answer(200, "")
        asked = json.loads(body)
        reply = {"id": "r", "created": 1, "model": "small-2", "usage": USAGE}
        if asked["model"] == "absent":
            return self.answer(404, "{}")
        if asked.get("stream"):
            deltas = [{"role": "assistant", "content": "In "}, {"content": "1932."}]
            chunks = [json.dumps(reply | {"choices": [{"index": 0, "delta": each}]}) for each in deltas]
            return self.answer(200, "".join(f"data: {each}\n\n" for each in [*chunks, "[DONE]"]))
        if self.path == "/v1/embeddings":
            return self.answer(200, json.dumps(reply | {"data": [{"index": 0, "embedding": [0.5]}]}))
        if "prompt" in asked:
            choices = [{"text": " upon a time"}]
        elif "tools" in asked:
            choices = [{"message": {"role": "assistant", "content": None, "tool_calls": [TOOL_CALL]}}]
        else:
            choices = [{"message": {"role": "assistant", "content": text}} for text in ("4", "Four")]
        numbered = [each | {"index": place, "finish_reason": "stop"} for place, each in enumerate(choices)]
        return self.answer(200, json.dumps(reply | {"choices": numbered}))

    def answer(self, status, text):
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if text[:5] == "data:" else "application/json")
        self.end_headers()
        self.wfile.write(text.encode())


def main():
    import openai
    from openinference.instrumentation.openai import OpenAIInstrumentor
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    class WithoutStackTraces(SpanProcessor):
        """They would name this machine's paths."""

        def on_start(self, span, parent_context=None):
            span.record_exception = lambda *arguments, **options: None

    server = HTTPServer(("127.0.0.1", 0), StandIn)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(WithoutStackTraces())
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/traces"), 2048, 600_000))
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    client = openai.OpenAI(base_url=url, api_key="none", max_retries=0)

    def chat(*contents, model="small", **options):
        messages = [{"role": "user", "content": each} for each in contents]
        messages.append({"role": "system", "content": "Be brief."})
        return client.chat.completions.create(model=model, messages=messages, **options)

    chat(*(f"Turn {number}" for number in range(11)), "2 + 2?", n=2, temperature=0.7)
    list(chat([{"type": "text", "text": "When did "}, {"type": "text", "text": "it open?"}], stream=True))
    chat("The time?", tools=[{"type": "function", "function": {"name": "clock"}}])
    client.completions.create(model="small", prompt="Once")
    client.embeddings.create(model="small", input="Once", encoding_format="float")
    with suppress(openai.NotFoundError):
        chat("Hello?", model="absent")
    provider.shutdown()


if __name__ == "__main__":
    main()
