"""Producers that pause, through the engine on a fake clock."""

from contextlib import closing

import numpy as np
import pytest

from benchmarks.producers import PRODUCERS, Delivery, FakeDaemon, simulate
from monitor.common.units import DAY, HOUR, MINUTE, SECOND
from tests.support.engine import Bench, assert_same, by_id, write_reference


@pytest.fixture
def daemon(tmp_path):
    made = []

    def start(partitions=1, **settings):
        reference = write_reference(tmp_path, score=np.linspace(0, 1, 200))
        made.append(FakeDaemon(tmp_path, partitions, reference=reference, **settings))
        return made[-1]

    yield start
    made[-1].close()


def deliver(daemon, arrives, times, partition=0):
    daemon.deliver(Delivery(arrives, np.array(times), np.full(len(times), partition)))


def steady(daemon, start, end):
    for time in range(start, end, 5 * MINUTE):
        deliver(daemon, time + 5 * MINUTE, range(time, time + 5 * MINUTE, 15 * SECOND))


def counts(daemon):
    return [line["count"] for line in daemon.lines("drift")]


def test_a_nightly_job_has_a_window_every_night_however_long_it_takes(daemon):
    run = daemon(outcomes_topic=None)
    for night, minutes in enumerate([120, 90, 120, 300, 20, 120]):
        deliver(run, night * DAY + 2 * HOUR + minutes * MINUTE, [night * DAY + 2 * HOUR] * 50)
        run.restart()
        run.run_until(night * DAY + 12 * HOUR)
        assert counts(run) == [50] * (night + 1)
    assert {line["start"][11:16] for line in run.lines("drift")} == {"02:00"}


def test_an_export_is_carried_once_and_then_waited_for(daemon):
    run = daemon(outcomes_topic=None)
    for cut in range(80 * MINUTE, 7 * HOUR, HOUR):
        deliver(run, cut, range(cut - HOUR, cut, MINUTE))
    run.run_until(DAY)
    assert counts(run) == [40, 20, 100, 60, 60, 60, 20]
    assert (run.model.state.counts.late, run.model.state.counts.carried) == (0, 40)


def test_an_export_beside_a_live_producer_is_waited_for(daemon):
    run = daemon(2, outcomes_topic=None, idle_after="6m")
    carried = []
    for hour in range(0, 5 * HOUR, HOUR):
        steady(run, hour, hour + HOUR)
        deliver(run, hour + HOUR, range(hour, hour + HOUR, MINUTE), partition=1)
        carried.append(run.model.state.counts.carried)
    assert carried[1] == carried[-1] > 0 == run.model.state.counts.late


def test_a_backlog_that_follows_an_alarm_is_counted_as_in_a_replay(daemon, tmp_path):
    run = daemon(outcomes_topic=None)
    for day in range(3):
        steady(run, day * DAY, day * DAY + DAY) if day < 2 else steady(run, 2 * DAY, 2 * DAY + HOUR)
    run.run_until(2 * DAY + 4 * HOUR)
    run.restart()
    [alarm] = run.lines("alert", name="data_quality")
    assert (alarm["severity"], alarm["seen"]) == ("critical", 2 * DAY + HOUR + 20 * MINUTE)
    deliver(run, run.now, range(2 * DAY + HOUR, run.now, 15 * SECOND))
    steady(run, run.now, run.now + 2 * HOUR)
    assert [line["state"] for line in run.lines("alert", name="data_quality")] == ["firing", "resolved"]
    assert counts(run) == [240] * 53


def test_a_daily_dump_of_labels_near_their_horizon_loses_none(daemon, tmp_path):
    run, delay = daemon(), 7 * DAY - HOUR
    times = np.arange(0, 3 * DAY, HOUR // 2)
    for day in range(1, 11):
        run.run_until(day * DAY + day % 2 * HOUR)
        for topic, at, fields in (
            ("predictions", times, {"score": 0.5}),
            ("outcomes", times + delay, {"label": 1}),
        ):
            if len(rows := np.flatnonzero(at // DAY == day - 1)):
                run.send(topic, [{"id": row} | fields for row in rows.tolist()], at[rows])
    run.run_until(20 * DAY)
    assert (run.model.state.counts.matched, run.model.state.counts.orphaned) == (len(times), 0)
    assert [line["labelled"] for line in run.lines("performance")] == [2] * 72


def test_labels_are_scored_while_the_nightly_job_sleeps(daemon):
    run = daemon()
    deliver(run, 3 * HOUR, [2 * HOUR] * 50)
    run.run_until(9 * HOUR)
    run.send("outcomes", [{"id": row, "label": 1} for row in range(50)], [9 * HOUR] * 50)
    run.run_until(12 * HOUR)
    assert [cohort.mature for cohort in run.model.performance.cohorts.between()] == [True]


def test_silence_completes_the_learning_of_a_reference(tmp_path):
    with closing(FakeDaemon(tmp_path, outcomes_topic=None, learn_for="6h")) as run:
        steady(run, 0, HOUR)
        run.run_until(7 * HOUR)
        assert run.model.drift.inputs.rows == 240


def test_a_carried_prediction_stays_a_negative_of_its_own_cohort(daemon):
    run = daemon(segments=["g"], missing_outcome="negative", outcome_horizon="1d")
    for cut in (80 * MINUTE, 140 * MINUTE):
        run.run_until(cut)
        times = range(cut - HOUR, cut, MINUTE)
        run.send("predictions", [{"id": time, "score": 0.5, "features": {"g": "a"}} for time in times], times)
    run.run_until(3 * DAY)
    assert run.model.state.counts.carried == 40
    assert [line["values"]["a"]["labelled"] for line in run.lines("segment_performance")] == [40, 60, 20]


def test_batches_with_pauses_give_the_results_of_a_replay(daemon, tmp_path):
    run = daemon(3)
    sent = {"predictions": [], "outcomes": []}
    for day in range(3):
        run.run_until(day * DAY + (4 + day % 2) * HOUR)
        ids = range(60 * day, 60 * day + 60)
        for topic, fields in (("predictions", {"score": 0.7}), ("outcomes", {"label": 1})):
            events = [{"id": row} | fields for row in ids]
            run.send(topic, events, [day * DAY + 2 * HOUR] * 60, np.arange(60) % 3)
            sent[topic] += [each | {"timestamp": f"2025-01-{6 + day:02}T02:00:00Z"} for each in events]
    run.run_until(15 * DAY)
    replay = Bench(tmp_path / "replay", reference=str(tmp_path / "reference.csv")).play(*sent.values())
    replay.finish()
    for kind in ("drift", "performance", "quality"):
        found = [{key: value for key, value in line.items() if key != "seen"} for line in run.lines(kind)]
        assert len(found) == 3
        assert_same(by_id(found), by_id(replay.lines(kind)))
    replay.close()


@pytest.mark.slow
@pytest.mark.parametrize("partitions", [1, 64])
@pytest.mark.parametrize("name", PRODUCERS)
def test_a_month_loses_nothing_and_alerts_only_on_the_outage(name, partitions):
    month = simulate(name, partitions, seed=1)
    assert (month.late, month.false_alerts, month.in_windows) == (0, [], month.predictions)
    assert month.alerted_after <= {"skewed": 2 * HOUR}.get(name, 8 * HOUR)


def test_the_rest_of_a_job_that_paused_for_hours_is_reported_the_same_day(daemon):
    run = daemon(outcomes_topic=None)
    for arrives in (3 * HOUR, 6 * HOUR):
        deliver(run, arrives, [2 * HOUR] * 50)
    run.run_until(18 * HOUR)
    assert (counts(run), run.model.state.counts.late) == ([50, 50], 0)


@pytest.mark.parametrize(("settings", "alerts"), [({}, 1), ({"lateness": "1h"}, 0)])
def test_an_unsorted_export_alerts_until_lateness_covers_it(daemon, settings, alerts):
    run, random = daemon(outcomes_topic=None, **settings), np.random.default_rng(0)
    for cut in range(HOUR, 4 * HOUR, HOUR):
        deliver(run, cut, random.permutation(np.arange(cut - HOUR, cut, MINUTE)))
    lines = run.lines("alert", name="late_predictions")
    assert ["lateness from 5m to 1h" in line["summary"] for line in lines] == [True] * alerts


def test_a_daily_window_scores_a_run_as_one_at_midnight(daemon):
    run = daemon(window="1d", quality_window="7d", outcome_horizon="45d")
    for day in range(0, 3 * DAY, DAY):
        deliver(run, day + 5 * HOUR, range(day + 2 * HOUR, day + 5 * HOUR, 3 * MINUTE))
    run.run_until(3 * DAY + 2 * HOUR)
    assert (counts(run), run.model.state.counts.carried) == ([60] * 3, 0)
