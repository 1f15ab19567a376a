"""Events over HTTP, through the real server, loop and store."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from monitor.config.load import build_config
from monitor.daemon import calls
from monitor.events.limits import MAX_ROWS
from sinks.server.gate import MAX_BODY_BYTES
from tests.support.engine import HOUR, START, outcome, prediction
from tests.support.http import call
from tests.support.live import Live, as_lines
from tests.support.programs import free_port, wait_for


def scored(names, seconds=0, apart=1):
    return [prediction(name, seconds + n * apart, {"x": n}, score=0.5) for n, name in enumerate(names)]


def named(prefix, count):
    return [f"{prefix}{n}" for n in range(count)]


@pytest.fixture
def live(tmp_path):
    with Live(tmp_path) as running:
        yield running


def test_one_object_an_array_and_lines_are_read_alike(live):
    bodies = [
        json.dumps(scored("a")[0], indent=2).encode(),
        json.dumps(scored("bc"), indent=2).encode(),
        json.dumps([prediction("d", 0, {"x": float("nan")}, score=0.1)]).encode(),
        b"\xef\xbb\xbf" + as_lines(scored("ef")).replace(b"\n", b"\r\n\r\n") + b"\r\n",
        b"",
        b"[]",
    ]
    receipts = [live.post("predictions", body).json for body in bodies]
    receipts.append(
        live.post(
            "predictions", gzip.compress(as_lines(scored("gh"))), headers={"Content-Encoding": "gzip"}
        ).json
    )
    assert [each["accepted"] for each in receipts] == [1, 2, 1, 2, 0, 0, 2]
    assert live.post("outcomes", [outcome("a", 9, label=1)]).json["accepted"] == 1
    counts = live.counts()
    assert (counts.predictions, counts.matched, sum(counts.rejected.values())) == (8, 1, 0)


def test_a_bad_line_is_reported_by_its_number_and_costs_only_itself(live):
    good = scored(named("a", 6_000))
    lines = [b'{"id": ', b"", {"score": 1}, *good, good[0] | {"timestamp": "soon"}, good[1]]
    receipt = live.post("predictions", lines).json
    errors = [(each["line"], each["reason"]) for each in receipt["errors"]]
    assert errors == [(1, "malformed"), (3, "missing_id"), (6_004, "bad_timestamp")]
    assert (receipt["accepted"], receipt["duplicates"], receipt["rejected"]) == (6_000, 1, 3)
    labels = json.dumps([outcome("a1", 9, label=1), outcome("a2", 9, label=3)]).encode()
    (error,) = live.post("outcomes", labels).json["errors"]
    assert (error["line"], error["reason"]) == (2, "bad_outcome")
    assert sum(live.counts().rejected.values()) == 4


def test_sending_again_changes_nothing_even_without_ids_or_times_and_after_a_restart(tmp_path):
    events = [{"features": {"x": 1}, "score": 0.5}] * 3 + [b'{"timestamp": "ann@example.com"}']
    with Live(tmp_path, outcomes_topic=None) as live:
        first = live.post("predictions", events).json
        before = live.counts()
        live.restart()
        again = live.post("predictions", events).json
        assert (first["repeated"], again["repeated"], again["accepted"]) == (False, True, 3)
        assert again["errors"] == [{"line": 4, "reason": "bad_timestamp", "detail": ""}]
        assert live.counts() == before
        assert live.post("predictions", events, headers={"Idempotency-Key": "2"}).json["accepted"] == 3
        assert live.counts().predictions == 6
        assert "outcomes_topic is null" in live.post("outcomes", events).json["error"]
    assert "ann@example.com" in first["errors"][0]["detail"]
    assert not any(b"ann@example" in path.read_bytes() for path in (tmp_path / "store").iterdir())


def test_an_answer_means_durable_and_an_unanswered_request_may_be_sent_again(tmp_path):
    with Live(tmp_path, {"commit_interval": "1h"}) as live, ThreadPoolExecutor() as pool:
        assert live.post("predictions", scored("ab")).status == 200
        live.pause()
        unanswered = pool.submit(live.post, "predictions", scored("cd"))
        wait_for(lambda: live.calls.any_waiting, "the request")
        live.calls.serve(live.session.ledger.engine)
        live.restart()
        assert (unanswered.result().status, live.snapshot.models[0].counts.predictions) == (503, 2)
        assert live.post("predictions", scored("cd")).json["accepted"] == 2


def test_a_body_past_a_limit_is_refused_whole(live):
    too_long = b" " * (MAX_BODY_BYTES + 1)
    for body, headers, status, words in [
        (too_long, {"Connection": "close"}, 413, "16 MiB"),
        (iter([too_long]), {}, 413, "16 MiB"),
        (gzip.compress(too_long, 1), {"Content-Encoding": "gzip"}, 413, "16 MiB"),
        (b"{}\n" * (MAX_ROWS + 1), {}, 413, "100,000"),
        (b"[" + b"0," * MAX_ROWS + b"0]", {}, 413, "100,000"),
        (b'[{"id": 1}, {', {}, 400, "not a valid JSON array"),
        (b"{}", {"Content-Encoding": "gzip"}, 400, "not valid gzip"),
        (b"id,score", {"Content-Type": "text/csv"}, 415, "tidegauge send"),
    ]:
        response = live.post("predictions", body, headers=headers)
        assert (response.status, words in response.json["error"]) == (status, True), response.text
    assert sum(live.counts().rejected.values()) == 0
    assert 'tidegauge_http_writes_total{code="413"} 5' in call(live.url, "/metrics").text


def test_overload_is_refused_until_the_engine_has_caught_up(live, monkeypatch):
    monkeypatch.setattr(calls, "MAX_WAITING_BYTES", len(as_lines(scored("abc"))))
    live.pause()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(live.post, "predictions", scored("ab"))
        wait_for(lambda: live.calls.any_waiting, "the request")
        refused = live.post("predictions", scored("cd"))
        live.resume()
        assert (refused.status, refused.headers["Retry-After"], first.result().status) == (429, "1", 200)
    assert live.post("predictions", scored("cd")).json["accepted"] == 2


def test_an_event_cannot_reach_another_model_by_naming_it(tmp_path):
    with Live(tmp_path, {"models": {"m": {"task": "binary"}, "other": {"task": "binary"}}}) as live:
        receipt = live.post("predictions", [*scored("a"), scored("b")[0] | {"model": "other"}]).json
        assert (receipt["accepted"], receipt["ignored"], len(receipt["warnings"])) == (1, 1, 1)
        snapshot = live.latest()
        assert ([each.counts.predictions for each in snapshot.models], snapshot.ignored) == (
            [1, 0],
            {"http": 1},
        )
        assert live.post("predictions", scored("c"), model="absent").status == 404


def test_layouts_apply_as_on_a_topic(tmp_path):
    models = {
        "rows": {"task": "binary", "predictions": {"rows": ".", "id": "key", "score": "out.p"}},
        "cloud": {"task": "binary", "predictions": {"preset": "cloudevents", "id": "$event.id"}},
    }
    with Live(tmp_path, {"models": models}) as live:
        rows = json.dumps([{"key": name, "out": {"p": 0.2}} for name in "ab"]).encode()
        assert live.post("predictions", rows, "rows").json["accepted"] == 2
        for name in "ab":
            attributes = {"Ce-Specversion": "1.0", "Ce-Id": name}
            assert live.post("predictions", {"score": 0.2}, "cloud", headers=attributes).json["accepted"] == 1


def test_after_an_outage_no_senders_backlog_is_late(live):
    def backlog(sender, hours):
        events = scored(named(f"{sender}{hours}-", 60), hours * HOUR, 60)
        return live.post("predictions", events, headers={"Tidegauge-Sender": sender}).json["late"]

    assert [backlog(sender, 0) for sender in "ab"] == [0, 0]
    live.restart()
    # The quickest catches up before another has begun, and one that the daemon has never heard comes last.
    assert [backlog(sender, hours) for sender in "abc" for hours in (1, 2, 3)] == [0] * 9
    assert live.counts().late == 0


def test_many_clients_a_few_seconds_apart_lose_nothing(live):
    def client(number):
        events = scored(named(f"{number}-", 400), number)
        return [live.post("predictions", events[n : n + 100]).json["late"] for n in range(0, 400, 100)]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(client, range(8))) == [[0] * 4] * 8
    assert live.counts().predictions == 3_200


def test_time_moves_on_without_a_dead_sender_and_a_backfill_behind_it_is_told_so(tmp_path):
    with Live(tmp_path, idle_after="1s", outcome_horizon="1h") as live:
        live.post("predictions", scored("abc"), headers={"Tidegauge-Sender": "gone"})
        live.post("predictions", scored("def", 9 * HOUR))
        live.post("outcomes", [outcome(name, 9 * HOUR, label=1) for name in "def"])
        live.wait_for_watermarks(START + 9 * HOUR)
        receipt = live.post("predictions", scored("gh", HOUR)).json
        assert (receipt["late"], "lateness (5m)" in receipt["warnings"][0]) == (2, True)
        receipt = live.post("outcomes", [outcome("x", HOUR, label=1)]).json
        assert (receipt["orphaned"], "outcome_horizon (1h)" in receipt["warnings"][0]) == (1, True)


def test_nothing_speaks_of_kafka_when_there_is_none(live):
    live.post("predictions", scored("a"))
    live.latest()
    page, metrics = call(live.url, "/").text, call(live.url, "/metrics").text
    assert ("Kafka" in page, "Posted" in page) == (False, True)
    assert ("broker_connected" in metrics, "topic_missing" in metrics) == (False, False)


def test_while_kafka_is_away_posted_events_count_but_time_stands_still(tmp_path):
    with Live(
        tmp_path, {"kafka": {"bootstrap_servers": f"127.0.0.1:{free_port()}"}}, idle_after="1s"
    ) as live:
        assert live.post("predictions", scored("abcd")).json["accepted"] == 4
        began = live.latest().taken
        wait_for(lambda: live.snapshot.taken > began + 1.5, "longer than idle_after")
        assert (live.snapshot.models[0].watermarks, live.snapshot.daemon.connected) == ({}, False)


def test_a_reload_without_kafka_adds_a_model(live):
    document = yaml.safe_load(live.config_path.read_text())
    document["models"]["new"] = {"task": "binary"}
    live.pause()
    live.session.reconfigure(build_config(document, live.config_path))
    live.resume()
    assert live.post("predictions", scored("a"), "new").json["accepted"] == 1
