"""The client against the real daemon, and against a stand-in that misbehaves."""

import json
import subprocess
import sys
import threading
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from monitor.daemon.posted.receipts import Receipt
from tests.support.daemon import read_topic
from tests.support.live import TOKEN, Live
from tests.support.programs import free_port
from tidegauge_client import Client, Stats


@pytest.fixture
def site():
    """Keeps each request's headers and events. `answer` gives the status, or None to hang up."""
    site = SimpleNamespace(requests=[], answer=lambda _events: 200)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            events = list(map(json.loads, self.rfile.read(int(self.headers["Content-Length"])).splitlines()))
            site.requests.append((self.headers, events))
            if status := site.answer(events):
                self.send_response_only(status)
                self.end_headers()
                self.wfile.write(Receipt().model_dump_json().encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        site.url = f"http://127.0.0.1:{server.server_port}"
        yield site
        server.shutdown()


def test_events_from_many_threads_are_counted_once_and_rejects_are_told(tmp_path, caplog):
    def log(thread):
        for n in range(200):
            client.log_prediction(id=f"{thread}-{n}", features={"x": np.float32(n)}, score=np.float32(0.25))
            client.log_outcome(id=f"{thread}-{n}", label=np.int64(n % 2))

    with Live(tmp_path) as live, Client("m", url=live.url, token=TOKEN) as client:
        threads = [threading.Thread(target=log, args=(n,)) for n in range(4)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
        client.log_outcome(id="a", label=7)
        assert client.flush(60)
        assert client.stats == Stats(queued=0, sent=1_600, rejected=1, dropped=0, late=0)
        counts = live.counts()
    assert (counts.predictions, counts.matched, counts.invalid_values) == (800, 800, {})
    assert "bad_outcome" in caplog.text


def test_values_are_sent_as_they_were_at_the_call(site):
    vector, when = np.array([1.0, 2.0]), datetime(2025, 1, 2, tzinfo=UTC)
    features = {
        "v": vector,
        "b": np.bool_(True),
        "gone": pd.NA,
        "d": Decimal("1.5"),
        "long": np.longdouble(2),
    }
    with Client("m", site.url, "t", version="v2") as client:
        client.log_prediction(
            uuid.UUID(int=1), features, timestamp=when, scores={np.int64(3): np.float32(0.5)}
        )
        vector[:] = 0
        frame = pd.DataFrame({"n": [1], "c": ["a"]})
        client.log_prediction(2, frame, timestamp=np.datetime64("2025-01-02T00:00:00"))
        client.log_prediction(3, frame.iloc[0], version="v3")
    first, second, third = (event for _, events in site.requests for event in events)
    assert first == {
        "id": "00000000-0000-0000-0000-000000000001",
        "timestamp": "2025-01-02T00:00:00+00:00",
        "version": "v2",
        "features": {"v": [1, 2], "b": True, "gone": None, "d": 1.5, "long": 2},
        "scores": {"3": 0.5},
    }
    assert (second["timestamp"], third["version"]) == ("2025-01-02T00:00:00", "v3")
    assert second["features"] == third["features"] == {"n": 1, "c": "a"}


def test_nothing_raises_or_waits_and_every_loss_is_counted(caplog):
    class Hostile:
        def __str__(self):
            raise RuntimeError

    loop = {}
    loop["self"] = loop
    client = Client("m", f"http://127.0.0.1:{free_port()}", "t", max_queue=10)
    for features in ({"x": Hostile()}, loop, *[{}] * 15):
        client.log_prediction(id=1, features=features)
    assert (client.flush(0.05), client.stats.queued, client.dropped) == (False, 10, 7)
    client.close(0)
    client.log_outcome(id=1, label=1)
    assert client.stats == Stats(queued=0, sent=0, rejected=0, dropped=18, late=0)
    assert "17 events dropped" in caplog.text


def test_the_queue_is_bounded_in_bytes_too(site):
    with Client("m", site.url, "t", max_queue_bytes=1_000) as client:
        client.log_prediction(id=1, text="x" * 1_000)
        client.log_prediction(id=2, text="x")
    assert (client.stats.sent, client.dropped) == (1, 1)


def test_a_retry_repeats_its_key_and_a_refusal_is_not_retried(site):
    statuses = iter([None, 429, 503, 200, 403])
    site.answer = lambda _events: next(statuses)
    with Client("m", site.url, "t") as client:
        for name in "ab":
            client.log_outcome(id=name, label=1)
            assert client.flush(60)
    keys = [headers["Idempotency-Key"] for headers, _ in site.requests]
    assert (keys[:4], len(set(keys))) == ([keys[0]] * 4, 2)
    assert (client.stats.sent, client.dropped) == (1, 1)


def test_a_batch_that_a_proxy_finds_too_large_is_halved(site):
    site.answer = lambda events: 413 if len(events) > 2 else 200
    with Client("m", site.url, "t") as client:
        for n in range(9):
            client.log_outcome(id=n, label=1)
    assert [each["id"] for _, events in site.requests if len(events) <= 2 for each in events] == [*range(9)]
    assert client.stats.sent == 9


FORKING = """
import multiprocessing, os, sys
from tidegauge_client import Client

client = Client("m", sys.argv[1], "t", flush_interval=600)
client.log_prediction(id="parent")
if os.fork() == 0:
    client.log_prediction(id="forked")
    sys.exit()
os.wait()
worker = multiprocessing.get_context("fork").Process(target=client.log_prediction, args=("worker",))
worker.start()
worker.join()
assert not {"numpy", "monitor", "confluent_kafka"} & sys.modules.keys()
"""


def test_each_forked_process_sends_its_own_events_at_its_exit(site):
    subprocess.run([sys.executable, "-c", FORKING, site.url], check=True, timeout=60)
    assert [each["id"] for _, events in site.requests for each in events] == ["forked", "worker", "parent"]
    assert len({headers["Tidegauge-Sender"] for headers, _ in site.requests}) == 3


@pytest.mark.parametrize(
    "arguments",
    [{}, {"url": "monitor:8470", "token": "t"}, {"url": "http://monitor"}, {"kafka": {}, "max_queue": 0}],
)
def test_wrong_arguments_are_refused_at_once(arguments):
    with pytest.raises(ValueError, match=r"url|queue"):
        Client("m", **arguments)


def test_events_go_to_kafka_with_their_models_name(broker, topic):
    topics = {"predictions_topic": topic(), "outcomes_topic": topic()}
    with Client("m", kafka={"bootstrap.servers": broker.address}, exit_timeout=120, **topics) as client:
        client.log_prediction(id="a", features={"x": np.int8(1)}, score=0.5, timestamp=7)
        client.log_prediction(id="b", text="x" * (2 << 20))
        client.log_outcome(id="a", label=0, timestamp=8)
    assert (client.stats.sent, client.dropped) == (2, 1)
    assert [
        [json.loads(value) for value, _ in read_topic(broker.address, name)] for name in topics.values()
    ] == [
        [{"id": "a", "timestamp": 7, "features": {"x": 1}, "model": "m", "score": 0.5}],
        [{"id": "a", "timestamp": 8, "model": "m", "label": 0}],
    ]
