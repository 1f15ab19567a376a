"""Fixtures that run real Prometheus and Alertmanager servers on loopback."""

import asyncio
import json
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from sinks.server.app import build_app
from sinks.server.server import Server
from tests.support.programs import free_port, require, wait_for

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
RULE_FILES = sorted((DEPLOY / "prometheus" / "rules").glob("*.yaml"))


def _get(port, path):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
        return response.read()


def showing(text_of):
    """A page that holds `text_of(model)`, worked out on another thread."""

    async def page(_snapshot, address):
        return 200, await asyncio.to_thread(text_of, address.model)

    return page


@contextmanager
def serving(snapshot, host="127.0.0.1", port=0, certificate=None, key=None, **changes):
    """A running Server, healthy and ready unless told otherwise."""
    usual = {"healthy": lambda: None, "ready": lambda: None, "page": showing(str), "max_series": 50_000}
    server = Server(build_app(snapshot=snapshot, **usual | changes), host, port, certificate, key)
    server.start()
    try:
        yield server
    finally:
        server.stop()


@dataclass
class Prometheus:
    port: int

    def query(self, expr):
        """The API's result: a list of {"metric": labels, "value": [time, text]}."""
        return json.loads(_get(self.port, "/api/v1/query?" + urlencode({"query": expr})))["data"]["result"]

    def value(self, expr):
        """The value of the only series, or None if there is none."""
        result = self.query(expr)
        assert len(result) <= 1, f"{expr} gave {len(result)} series"
        return float(result[0]["value"][1]) if result else None


@dataclass
class Alertmanager:
    port: int
    notifications: list

    def alerts(self):
        return json.loads(_get(self.port, "/api/v2/alerts"))


@contextmanager
def running_program(program, folder, config, *arguments):
    port, log = free_port(), folder / "log"
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    command = [program, f"--config.file={folder / 'config.yaml'}", f"--web.listen-address=127.0.0.1:{port}"]
    with log.open("w") as output:
        process = subprocess.Popen([*command, *arguments], stdout=output, stderr=output)

    def ready():
        assert process.poll() is None, log.read_text()
        return _get(port, "/-/ready")

    try:
        wait_for(ready, program)
        yield port
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def prometheus(tmp_path_factory):
    """Starts a Prometheus that scrapes a port every second, optionally with the shipped rules."""
    program = require("prometheus", "prometheus")

    def start(target_port, rules=False, alertmanager=None):
        def targets(port):
            return {"static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}

        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [{"job_name": "tidegauge", **targets(target_port)}],
            "rule_files": [str(path) for path in RULE_FILES if rules],
            "alerting": {"alertmanagers": [targets(alertmanager.port)] if alertmanager else []},
        }
        folder = tmp_path_factory.mktemp("prometheus")
        arguments = [f"--storage.tsdb.path={folder / 'data'}", "--rules.alert.resend-delay=2s"]
        return Prometheus(running.enter_context(running_program(program, folder, config, *arguments)))

    with ExitStack() as running:
        yield start


@contextmanager
def webhook(bodies):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(200)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"ok")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def _shorten_waits(route):
    route.update(group_wait="1s", group_interval="1s")
    for child in route.get("routes", []):
        _shorten_waits(child)


@pytest.fixture
def alertmanager(tmp_path_factory):
    """An Alertmanager with the shipped routes and inhibitions, posting to a local webhook."""
    program = require("prometheus-alertmanager", "prometheus-alertmanager")
    config = yaml.safe_load((DEPLOY / "alertmanager" / "alertmanager.yaml").read_text())
    folder, notifications = tmp_path_factory.mktemp("alertmanager"), []
    _shorten_waits(config["route"])
    with webhook(notifications) as url:
        config["receivers"] = [
            {"name": receiver["name"], "webhook_configs": [{"url": url}]} for receiver in config["receivers"]
        ]
        with running_program(
            program, folder, config, f"--storage.path={folder}", "--cluster.listen-address="
        ) as port:
            yield Alertmanager(port, notifications)
