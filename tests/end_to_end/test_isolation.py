"""The real daemon, without Kafka: stopping, reloading and forgetting."""

import random
import sys

import pytest

from tests.support.daemon import Daemon, tidegauge
from tests.support.engine import prediction, write_reference
from tests.support.http import call
from tests.support.live import TOKEN, accepting_events, as_lines

NEVER_ENDING_FITS = """
import time
from monitor.cli import main
from monitor.reference.drift import DriftReference

def fit(*_):
    print("fitting", flush=True)
    time.sleep(3600)

DriftReference.fit = fit
main()
"""


def post(daemon, model, events):
    url, headers = f"http://127.0.0.1:{daemon.port}", {"Content-Type": "application/x-ndjson"}
    return call(url, f"/api/v1/models/{model}/predictions", as_lines(events), TOKEN, headers=headers)


def test_sigterm_does_not_wait_for_the_references(tmp_path):
    reference = write_reference(tmp_path, x=range(50), score=[0.5] * 50)
    models = {f"m{n}": {"task": "binary", "reference": reference} for n in range(40)}
    config = accepting_events(tmp_path) | {"models": models}
    daemon = Daemon(tmp_path, config, [sys.executable, "-c", NEVER_ENDING_FITS])
    daemon.spawn()
    try:
        daemon.wait_for(lambda: "fitting" in daemon.log, "a fit to begin")
        assert daemon.get("/healthz")
        daemon.stop()
    finally:
        daemon.kill()
    assert daemon.log.count("fitting") <= 2


def test_a_typo_in_one_file_does_not_hold_back_another_teams_change(tmp_path):
    for team in "ab":
        (tmp_path / f"team-{team}.yaml").write_text(f"models: {{{team}: {{task: binary}}}}")
    with Daemon(tmp_path, accepting_events(tmp_path) | {"include": ["team-*.yaml"]}) as daemon:
        (tmp_path / "team-a.yaml").write_text("models: {a: {task: binary, windwo: 1d}}")
        (tmp_path / "team-b.yaml").write_text("models: {b: {task: binary}, c: {task: binary}}")
        daemon.reload()
        daemon.wait_until("predictions_total", 0, model="c")
        assert post(daemon, "a", [prediction(1, 0, score=0.5)]).json["accepted"] == 1
        assert daemon.value("config_last_reload_successful") == 0
        assert "did you mean window" in daemon.log


@pytest.mark.parametrize("running", [True, False])
def test_forgotten_bytes_are_in_neither_the_files_nor_a_new_backup(tmp_path, running):
    def holds(text):
        files = [
            path for name in ("state", "backup") for path in (tmp_path / name).rglob("*") if path.is_file()
        ]
        return any(text.encode() in path.read_bytes() for path in files)

    # Texts that share no part with another stay whole in a compressed file.
    texts = [random.Random(n).randbytes(8).hex() for n in range(208)]
    ids, people, lone_id = texts[:200], texts[200:207], texts[207]
    events = [prediction(ids[n], n * 60, {"who": people[n % 7]}, score=0.5) for n in range(200)]
    config = accepting_events(tmp_path) | {"models": {"m": {"task": "binary"}, "gone": {"task": "binary"}}}
    with Daemon(tmp_path, config) as daemon:
        assert post(daemon, "m", events).json["accepted"] == 200
        assert post(daemon, "gone", [prediction(lone_id, 0, score=0.5)]).json["accepted"] == 1
        if not running:
            daemon.stop()
        forgotten = (*ids[1:4], people[3], lone_id)
        assert all(map(holds, forgotten))
        path = daemon.config_path
        answer = tidegauge("forget", path, "m", "--id", *ids[1:3], "--where", f"who={people[3]}")
        assert "31 predictions" in answer.stdout
        tidegauge("forget", path, "gone")
        tidegauge("state", "backup", path, tmp_path / "backup")
        assert not any(map(holds, forgotten))
        assert all(map(holds, (ids[4], people[4])))
        if not running:
            daemon.start()
        assert post(daemon, "m", events[:4]).json["duplicates"] == 1
