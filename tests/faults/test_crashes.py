import json
import os
import random
import signal
import sys
import time

from tests.support.campaign import KILLS, MODELS, SIDES, closing_events, events
from tests.support.daemon import COMMAND, replay
from tests.support.engine import assert_same, by_id

COMMIT_STEPS = [
    "monitor.engine.engine:Engine.save",
    "monitor.daemon.outbox:Outbox.save",
    "monitor.state.store:Store.commit",
    "monitor.daemon.process:Daemon._publish",
    "monitor.kafka.consumer:ClusterConsumer.publish_positions",
    "monitor.daemon.outbox:_deliver",
]


def test_the_undisturbed_run_equals_a_replay(undisturbed, run, tmp_path):
    for side in SIDES:
        lines = [json.dumps(event) for own, event in [*events(), *closing_events()] if own == side]
        (tmp_path / side).write_text("\n".join(lines))
    replayed = replay(run.daemon.config_path, *(tmp_path / side for side in SIDES))
    # Only a replay ends, and so reports totals and the window of the closing events.
    ended = [each for each in replayed if each["kind"] == "totals" or each.get("start", "") >= "2025-01-04"]
    assert_same(undisturbed.results, by_id(each for each in replayed if each not in ended))
    assert {"drift", "performance", "change", "alert"} <= {
        each["kind"] for each in undisturbed.results.values()
    }
    for totals in ended[-len(MODELS) :]:
        for name in ("predictions", "outcomes", "matched", "duplicates", "late", "orphaned"):
            series = f"tidegauge_{name}_total", frozenset({"model": totals["model"]}.items())
            assert undisturbed.figures[series] == totals[name]


def test_kills_at_random_moments(undisturbed, run):
    moments, counted = random.Random(os.environ.get("TIDEGAUGE_SEED", "0")), 0
    for kill in range(1, KILLS + 1):
        run.feed(0.95 * kill / KILLS)
        if moments.random() < 0.15:
            run.daemon.spawn()
            time.sleep(moments.uniform(0, 2))
        else:
            run.daemon.start()
            time.sleep(moments.uniform(0, 0.8))
            assert run.figure("predictions_total") >= counted
            counted = run.figure("predictions_total")
        run.daemon.kill()
    run.daemon.start()
    run.finish().assert_equals(undisturbed)


def test_a_kill_after_each_step_of_the_commit(undisturbed, run):
    for number, step in enumerate(COMMIT_STEPS, 1):
        run.feed(0.15 * number)
        run.daemon.command = [sys.executable, "-m", "tests.support.meddle", "crash_after", step]
        run.daemon.spawn()
        assert run.daemon.process.wait(120) == -signal.SIGKILL, run.daemon.log
    run.daemon.command = COMMAND
    run.daemon.start()
    run.finish().assert_equals(undisturbed)


def test_steps_of_the_clock_and_wild_timestamps(undisturbed, run, tmp_path):
    (offsets := tmp_path / "offsets").mkdir()
    run.daemon.command = [sys.executable, "-m", "tests.support.meddle", "clock_offset", offsets]
    run.daemon.start()
    for share, seconds in ((0.3, 30 * 86_400), (0.6, -60 * 86_400)):
        run.feed(share)
        (offsets / str(seconds)).touch()
        run.daemon.settle()
    wild = {"id": "wild", "model": "a", "timestamp": "2100-01-01T00:00:00Z", "score": 0.5, "label": 1}
    run.send([(side, wild) for side in SIDES] * 3)
    ending = run.finish()
    [refused] = [key for key, value in ending.figures.items() if "rejected" in key[0] and value]
    assert ending.figures[refused] == 6
    ending._replace(figures=ending.figures | {refused: 0}).assert_equals(undisturbed)
