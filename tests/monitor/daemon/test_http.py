"""Tokens, errors and calls to the engine, on routes of the kind that the API has."""

import base64
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace

import pytest
from fastapi import APIRouter
from pydantic import BaseModel

from monitor.common.errors import InputError
from monitor.config.load import build_config
from monitor.daemon import calls as calls_module
from monitor.daemon import http
from monitor.daemon.api import events
from monitor.daemon.api.parameters import MODEL, Calls, ModelName
from monitor.daemon.calls import EngineCalls
from monitor.engine.engine import Engine
from monitor.state.store import Store
from sinks.server.gate import MAX_BODY_BYTES
from tests.support.http import call
from tests.support.programs import wait_for
from tests.support.snapshots import rich_model, rich_snapshot

TOKENS = {
    "token": {"env": "ALL"},
    "tokens": [
        {"secret": {"env": "RISK"}, "can": ["read", "write"], "models": ["risk_*"]},
        {"secret": {"env": "WRITER"}, "can": "write"},
    ],
    "public_url": "https://monitor.example/tidegauge",
}
NOTE = {"text": "a sale"}
router = APIRouter(prefix=MODEL)


class Note(BaseModel):
    text: str


def jottings_of(model):
    return vars(model).setdefault("jottings", [])


@router.get("/jottings")
async def read_jottings(model: ModelName, calls: Calls) -> list[str]:
    return await calls.ask_model(model, lambda own: list(jottings_of(own)))


@router.post("/jottings")
async def add_jotting(model: ModelName, note: Note, calls: Calls) -> None:
    await calls.change_model(model, lambda own: jottings_of(own).append(note.text))


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts a server. With `turning`, a thread plays the engine's."""
    for name in ("ALL", "RISK", "WRITER"):
        monkeypatch.setenv(name, name.lower())
    monkeypatch.setattr(http, "ROUTERS", (router,))
    snapshot, stop = rich_snapshot(rich_model("risk_eu"), rich_model("payroll")), threading.Event()

    def turn(site):
        while not stop.is_set():
            site.calls.wait(0.05)
            site.calls.serve(site.engine)
            if site.calls.needs_commit:
                site.engine.save()
            site.calls.mark_committed()

    def start(server=TOKENS, turning=True):
        models = {name: {"task": "binary"} for name in ("risk_eu", "risk_a/b", "payroll")}
        document = {"listen": "127.0.0.1:0", "server": server, "models": models}
        config, calls = build_config(document, tmp_path / "config.yaml"), EngineCalls()
        calls.open()
        url = stack.enter_context(http.serving(config, lambda: snapshot, calls, lambda: None, lambda: None))
        store = stack.enter_context(closing(Store(Path(mkdtemp(dir=tmp_path)), durable=False)))
        engine = Engine(config, store, print, 0)
        site = SimpleNamespace(url=url, calls=calls, engine=engine)
        if turning:
            threading.Thread(target=turn, args=(site,)).start()
        return site

    with ExitStack() as stack:
        yield start
        stop.set()


def test_a_confined_token_sees_no_other_model_on_any_route(serve):
    url = serve().url
    for path in ("/", "/metrics", "/api/v1/models"):
        whole, confined = call(url, path, token="all").text, call(url, path, token="risk").text
        assert ("risk_eu" in whole, "payroll" in whole) == (True, True)
        assert ("risk_eu" in confined, "payroll" in confined) == (True, False)
    assert "topic=" not in call(url, "/metrics", token="risk").text
    assert call(url, "/?model=payroll", token="risk").status == 404
    for name in ("payroll", "absent"):
        assert call(url, f"/api/v1/models/{name}/jottings", token="risk").status == 403
        assert call(url, f"/api/v1/models/{name}/jottings", NOTE, "risk").status == 403


def test_a_write_needs_a_bearer_token_that_can_write(serve):
    url, path = serve().url, "/api/v1/models/risk_a%2Fb/jottings"
    password = {"Authorization": "Basic " + base64.b64encode(b"me:risk").decode()}
    statuses = [call(url, path, NOTE, token).status for token in (None, "wrong", "all", "risk", "writer")]
    assert statuses == [401, 401, 403, 200, 200]
    assert call(url, path, NOTE, headers=password).status == 401
    assert call(url, path, headers=password).json == ["a sale", "a sale"]
    assert call(url, path, token="writer").json == {"error": "this token cannot read"}


def test_by_default_anyone_reads_and_nobody_writes(serve):
    url = serve({}).url
    assert [each["name"] for each in call(url, "/api/v1/models").json["models"]] == ["payroll", "risk_eu"]
    refused = call(url, "/api/v1/models/payroll/jottings", NOTE, "anything")
    assert (refused.status, "read-only" in refused.json["error"]) == (403, True)


def test_a_token_that_can_write_posts_no_events_unless_they_are_accepted(serve, monkeypatch):
    monkeypatch.setattr(http, "ROUTERS", (events.router,))
    refused = call(serve().url, "/api/v1/models/risk_eu/predictions", {"id": 1}, "risk")
    assert (refused.status, "server.accept_events" in refused.json["error"]) == (403, True)


def test_a_token_that_only_writes_leaves_reading_open(serve):
    assert call(serve({"tokens": TOKENS["tokens"][1:]}).url, "/metrics").status == 200


def test_a_page_of_another_origin_cannot_write(serve):
    url = serve().url
    for headers, status in [
        ({"Origin": url}, 200),
        ({"Origin": "https://monitor.example"}, 200),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ]:
        assert call(url, "/api/v1/models/risk_eu/jottings", NOTE, "risk", headers=headers).status == status


def test_errors_are_json_with_a_sentence(serve):
    url, path = serve().url, "/api/v1/models/risk_eu/jottings"
    too_long = {"Content-Length": str(MAX_BODY_BYTES + 1)}
    for response, status, words in [
        (call(url, "/api/v1/models/risk_x/jottings", token="all"), 404, "there is no model risk_x"),
        (call(url, "/api/v1/nothing", token="all"), 404, "no such route"),
        (call(url, "/api/v1/models", NOTE, "risk"), 405, "method"),
        (call(url, path, {"txet": 1}, "risk"), 400, "text: Field required"),
        (call(url, path, b"", "risk", headers=too_long), 413, "16 MiB"),
    ]:
        assert (response.status, words in response.json["error"]) == (status, True), response.text


def test_the_openapi_document_is_served_and_no_page_loads_from_the_network(serve):
    url = serve({}).url
    assert "/api/v1/models/{model}/jottings" in call(url, "/api/v1/openapi.json").json["paths"]
    assert [call(url, path).status for path in ("/docs", "/redoc")] == [404, 404]


def test_a_command_is_answered_only_after_the_commit_and_a_full_queue_refuses(serve, monkeypatch):
    monkeypatch.setattr(calls_module, "MAX_WAITING_CALLS", 1)
    site, path = serve(turning=False), "/api/v1/models/risk_eu/jottings"
    with ThreadPoolExecutor() as pool:
        first = pool.submit(call, site.url, path, NOTE, "risk")
        wait_for(lambda: site.calls.any_waiting, "the call")
        refused = call(site.url, path, NOTE, "risk")
        assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
        site.calls.serve(site.engine)
        assert jottings_of(site.engine.models["risk_eu"]) == ["a sale"]
        site.calls.close()
        assert first.result().status == 503


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ({"accept_events": True}, "needs a token that can write"),
        ({"tokens": [{"secret": "typed", "can": ["read"]}]}, "a secret is not written in the config"),
        ({"tokens": [{"secret": {"env": "A"}, "can": ["admin"]}]}, "'read' or 'write'"),
        ({"public_url": "monitor.example"}, "write a URL like"),
    ],
)
def test_a_wrong_setting_is_named(serve, server, words):
    with pytest.raises(InputError, match=words):
        serve(server)
