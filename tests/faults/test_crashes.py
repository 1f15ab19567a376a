import json
import os
import random
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.campaign import KILLS, MODELS, SIDES, closing_events, events
from tests.support.campaign_steps import BusyRun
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


def test_kills_at_random_moments(undisturbed, broker, tmp_path):
    moments, counted, start_seconds = random.Random(os.environ.get("TIDEGAUGE_SEED", "0")), 0, 0
    with ThreadPoolExecutor(1) as client, BusyRun(broker, tmp_path) as run:
        for kill in range(1, KILLS + 1):
            run.feed(0.95 * kill / KILLS)
            began = time.monotonic()
            if start_seconds and moments.random() < 0.15:
                run.daemon.spawn()
                time.sleep(moments.uniform(0, start_seconds))
                run.daemon.kill()
                continue
            run.daemon.start()
            start_seconds = time.monotonic() - began
            run.assert_answered_steps_survived()
            assert run.figure("predictions_total") >= counted
            run.add_round()
            steps = client.submit(run.take_steps)
            time.sleep(
                moments.uniform(0, 1 + start_seconds)
            )  # A slow machine also needs longer for the steps.
            counted = run.figure("predictions_total")
            run.daemon.kill()
            steps.result()
        print(f"Between the kills, steps done: {dict(run.done)}; cut short: {dict(run.interrupted)}")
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
