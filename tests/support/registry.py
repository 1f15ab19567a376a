"""A stand-in for the read side of a Confluent-compatible schema registry, on loopback."""

import base64
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class Registry:
    """A context manager. While switched off it drops connections, or answers with `failure`'s status."""

    def __init__(self, authorization=None, ssl_context=None):
        self.requests, self.headers = [], []
        self.override = lambda target: None
        """May give the status and body with which to answer a request."""
        self._schemas = []
        self.authorization = authorization
        self._on, self._failure = True, None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        if ssl_context:
            self._server.socket = ssl_context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if ssl_context else ''}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def switch_off(self, failure=None):
        self._on, self._failure = False, failure

    def switch_on(self):
        self._on = True

    def add(self, schema, kind="AVRO", subject="events-value", references=None):
        """Returns the id. A Protobuf schema is a FileDescriptorProto or text; `references` is {name: id}."""
        if kind != "PROTOBUF":
            text = json.dumps(schema)
        else:
            text = (
                schema if isinstance(schema, str) else base64.b64encode(schema.SerializeToString()).decode()
            )
        entry = {
            "id": len(self._schemas) + 1,
            "guid": str(uuid.uuid5(uuid.NAMESPACE_OID, text)),
            "subject": subject,
            "version": 1 + sum(each["subject"] == subject for each in self._schemas),
            "schema": text,
            "references": [
                {"name": name, **{key: self._schemas[id - 1][key] for key in ("subject", "version")}}
                for name, id in (references or {}).items()
            ],
        }
        self._schemas.append(entry if kind == "AVRO" else entry | {"schemaType": kind})
        return entry["id"]

    def prefix(self, id, guid=False):
        """The bytes that name a schema, before a value or in its header."""
        return b"\1" + uuid.UUID(self._schemas[id - 1]["guid"]).bytes if guid else b"\0" + id.to_bytes(4)

    def answer(self, target, authorization):
        self.requests.append(target)
        if not self._on:
            return self._failure, {"error_code": self._failure, "message": "switched off"}
        if authorization != self.authorization:
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if answer := self.override(target):
            return answer
        url = urlsplit(target)
        match url.path.split("/")[1:]:
            case ["subjects"]:
                return 200, sorted({each["subject"] for each in self._schemas})
            case ["schemas", "ids", id]:
                found = [each for each in self._schemas if str(each["id"]) == id]
            case ["schemas", "guids", guid]:
                found = [each for each in self._schemas if each["guid"] == guid]
            case ["subjects", subject, "versions", version]:
                wanted = (unquote(subject), int(version))
                found = [each for each in self._schemas if (each["subject"], each["version"]) == wanted]
            case _:
                return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        if not found:
            return 404, {"error_code": 40403, "message": "Schema not found"}
        is_compiled = found[0].get("schemaType") == "PROTOBUF" and ";" not in found[0]["schema"]
        if is_compiled and parse_qs(url.query).get("format") != ["serialized"]:
            return 200, found[0] | {"schema": 'syntax = "proto3";'}
        return 200, found[0]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.registry.headers.append(self.headers)
        status, answer = self.server.registry.answer(self.path, self.headers.get("Authorization"))
        if status is None:
            return
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
