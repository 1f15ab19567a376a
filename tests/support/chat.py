"""A stand-in for an OpenAI-compatible endpoint, on loopback."""

import json
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from typing import NamedTuple

import pytest


class Raw(NamedTuple):
    """A response as it is sent. With `drip`, a byte comes that many seconds after the last."""

    status: int
    body: bytes = b""
    headers: tuple = ()
    drip: float = 0


def completion(text, tokens=10, **choice):
    message = {"role": "assistant", "content": text}
    usage = {"usage": {"total_tokens": tokens}} if tokens else {}
    return Raw(
        200, json.dumps({"model": "served", "choices": [{"message": message, **choice}], **usage}).encode()
    )


def data_of(request):
    """The JSON object on the first line of the last message."""
    return json.loads(request["messages"][-1]["content"].split("\n")[0])


class ChatServer:
    """It gives the replies of `script` in turn, and then those of `answer`: each a text or a `Raw`."""

    def __init__(self, tls=None):
        self.script, self.answer = [], lambda request: "Yes."
        self.requests, self.headers, self.paths = [], [], []
        self.released = Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.chat = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}/v1"
        self.endpoint = {"url": self.url, "model": "small"}
        Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def hang(self, request):
        self.released.wait()
        return "Yes."

    def close(self):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()


@pytest.fixture
def chat(monkeypatch):
    monkeypatch.setattr("monitor.llm.endpoint.FIRST_PAUSE_SECONDS", 0.001)
    with closing(ChatServer()) as server:
        yield server


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        chat, request = self.server.chat, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        chat.requests.append(request)
        chat.headers.append(self.headers)
        chat.paths.append(self.path)
        reply = chat.script.pop(0) if chat.script else chat.answer(request)
        reply = completion(reply) if isinstance(reply, str) else reply
        with suppress(OSError):
            self.send_response(reply.status)
            for name, value in (*reply.headers, ("Content-Length", len(reply.body))):
                self.send_header(name, value)
            self.end_headers()
            for part in [bytes([each]) for each in reply.body] if reply.drip else [reply.body]:
                chat.released.wait(reply.drip)
                self.wfile.write(part)

    def log_message(self, *_):
        pass
