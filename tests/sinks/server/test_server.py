import base64
import gzip
import socket
import ssl
import threading
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPSConnection

import pytest
import trustme

from sinks.server import listener
from sinks.server.access import EVERY_MODEL, Access, Tokens
from tests.support.prometheus import serving, showing
from tests.support.snapshots import rich_snapshot

MAX_CONNECTIONS = 16
SERIES = b'tidegauge_predictions_total{model="flights"} 1000\n'


def ask(server, path, method="GET", headers=None, host="127.0.0.1", tls=None):
    kind, options = (HTTPSConnection, {"context": tls}) if tls else (HTTPConnection, {})
    with closing(kind(host, server.port, timeout=20, **options)) as connection:
        connection.request(method, path, headers=headers or {})
        response = connection.getresponse()
        response.body = response.read()
        return response


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=20)


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


@pytest.fixture(autouse=True)
def few_connections(monkeypatch):
    monkeypatch.setattr(listener, "MAX_CONNECTIONS", MAX_CONNECTIONS)


@pytest.fixture
def server():
    with serving(rich_snapshot, page=showing({"": "fleet", "a é": "one"}.get)) as running:
        yield running


@pytest.fixture
def tls(tmp_path):
    """A client's context, and the server's settings."""
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "certificate")
    issued.private_key_pem.write_to_path(tmp_path / "key")
    return context, {"certificate": tmp_path / "certificate", "key": tmp_path / "key"}


@pytest.mark.parametrize(
    ("accepted", "zipped"),
    [("identity", False), ("gzip", True), ("br, GZIP; q=0.5", True), ("gzip;q=0.0", False)],
)
def test_metrics_are_gzipped_when_asked(server, accepted, zipped):
    response = ask(server, "/metrics", headers={"Accept-Encoding": accepted})
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert (response.headers["Content-Encoding"] == "gzip") == zipped
    assert SERIES in (gzip.decompress(response.body) if zipped else response.body)


def test_a_probe_gives_its_reason():
    with serving(rich_snapshot, ready=lambda: "no broker") as server:
        healthy, ready = ask(server, "/healthz"), ask(server, "/readyz")
    assert (healthy.status, healthy.body) == (200, b"ok\n")
    assert (ready.status, ready.body) == (503, b"no broker\n")


def test_the_page_shows_the_model_asked_for_and_forbids_the_network(server):
    assert ask(server, "/").body == b"fleet"
    response = ask(server, "/?model=a+%C3%A9")
    assert response.body == b"one"
    assert response.headers["Content-Security-Policy"].startswith("default-src 'none';")


@pytest.mark.parametrize("path", ["/other", "/metrics/"])
def test_what_does_not_exist_is_not_found(server, path):
    assert ask(server, path).status == 404


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_only_reading_is_allowed(server, method):
    response = ask(server, "/metrics", method)
    assert (response.status, response.headers["Allow"]) == (405, "GET, HEAD")


def test_head_sends_no_body(server):
    with connect(server) as client, client.makefile("rb") as answer:
        client.sendall(b"HEAD / HTTP/1.0\r\n\r\n")
        headers, _, body = answer.read().partition(b"\r\n\r\n")
    assert (b"content-length: 5" in headers.lower(), body) == (True, b"")


def test_a_failing_page_tells_the_client_nothing_and_stops_nothing():
    with serving(rich_snapshot, page=showing(lambda _: int("private"))) as server:
        response = ask(server, "/")
        assert (response.status, response.body) == (500, b"internal server error\n")
        assert ask(server, "/metrics").status == 200


@pytest.mark.parametrize(
    ("authorization", "status"),
    [
        ("Bearer s3:cret", 200),
        ("bearer s3:cret", 200),
        (basic("anyone:s3:cret"), 200),
        (None, 401),
        ("Bearer s3", 401),
        ("Bearer é", 401),
        ("Token s3:cret", 401),
        (basic("s3:cret:"), 401),
        ("Basic a", 401),
    ],
)
def test_the_token_guards_all_but_the_probes(authorization, status):
    headers = {"Authorization": authorization} if authorization else {}
    with serving(rich_snapshot, tokens=Tokens([("s3:cret", Access(read=EVERY_MODEL))])) as server:
        responses = [ask(server, path, headers=headers) for path in ("/", "/metrics", "/healthz", "/readyz")]
    assert [response.status for response in responses] == [status, status, 200, 200]
    assert ("WWW-Authenticate" in responses[0].headers) == (status == 401)


def test_tls_outlasts_clients_that_never_shake_hands(tls):
    context, files = tls
    with serving(rich_snapshot, **files) as server, connect(server):
        with pytest.raises(ConnectionError):
            ask(server, "/metrics")
        assert SERIES in ask(server, "/metrics", tls=context).body


def test_stalled_clients_block_nobody_and_the_oldest_make_way(server):
    with ExitStack() as clients:
        oldest = clients.enter_context(connect(server))
        for _ in range(3 * MAX_CONNECTIONS):
            clients.enter_context(connect(server)).sendall(b"GET /met")
        assert SERIES in ask(server, "/metrics").body
        assert oldest.recv(1) == b""


def test_an_answer_in_progress_outlasts_idle_clients():
    asked, finish = threading.Event(), threading.Event()

    def slow_page(*_):
        asked.set()
        finish.wait(20)
        return "done"

    with (
        serving(rich_snapshot, page=showing(slow_page)) as server,
        connect(server) as first,
        ExitStack() as clients,
    ):
        first.sendall(b"GET / HTTP/1.0\r\n\r\n")
        asked.wait(20)
        for _ in range(2 * MAX_CONNECTIONS):
            clients.enter_context(connect(server))
        assert ask(server, "/metrics").status == 200
        finish.set()
        assert clients.enter_context(first.makefile("rb")).read().endswith(b"done")


def test_a_connection_has_a_deadline(server, monkeypatch):
    monkeypatch.setattr(listener, "CONNECTION_SECONDS", 0.1)
    with connect(server) as client:
        assert client.recv(1) == b""


@pytest.mark.parametrize("host", ["::1", "[::1]"])
def test_ipv6_hosts_work(host):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("there is no IPv6 loopback")
    with serving(rich_snapshot, host) as server:
        assert ask(server, "/healthz", host="::1").status == 200


def test_a_port_in_use_is_an_error_and_a_stopped_server_frees_it():
    with serving(rich_snapshot) as first:
        ask(first, "/healthz")
        with pytest.raises(OSError, match="in use"), serving(rich_snapshot, port=first.port):
            pass
    with serving(rich_snapshot, port=first.port) as second:
        assert ask(second, "/healthz").status == 200
