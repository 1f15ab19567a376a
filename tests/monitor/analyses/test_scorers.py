import re
from contextlib import closing

import numpy as np
import pytest
from scipy.stats import ks_2samp
from structlog.testing import capture_logs

from monitor.analyses.scorers import worker
from monitor.common.errors import InputError
from monitor.config.analyses import scorers
from monitor.engine.rebaseline import rebaseline_on_period
from tests.support.engine import DAY, HOUR, START, assert_same, at, by_id, outcome, prediction
from tests.support.plugins import install_scorers
from tests.support.programs import wait_for

QUICK = {"learn_for": "12h", "step": "1h", "outcome_horizon": "6h"}
LENGTH = {"type": "plugin", "plugin": "length", "sample": 1}


@pytest.fixture(autouse=True)
def _plugins(tmp_path, monkeypatch):
    install_scorers(tmp_path / "site", monkeypatch)


@pytest.fixture
def bench(bench):
    return lambda scorers, **more: bench(scorers=scorers, **QUICK | more)


def stream(field, values, hourly=60):
    return [prediction(n, n * HOUR / hourly, score=0.5, **{field: each}) for n, each in enumerate(values)]


def stepped(*levels, hours=24):
    return np.random.default_rng(0).normal(np.repeat(levels, hours * 60)).tolist()


def view(run, name="it"):
    return run.snapshot().analyses["scorers"].scorers[name]


def test_a_field_gets_means_and_drift_scores_against_its_first_hours(bench):
    values = stepped(0, 0.5, hours=12)
    run = bench({"it": {"field": "comet"}}).play(stream("comet", values))
    totals, lines = run.finish()["scorers"]["it"], run.lines("score", scorer="it")
    assert [line["mean"] for line in lines] == pytest.approx(np.reshape(values, (24, 60)).mean(1))
    assert [bool(line["columns"]) for line in lines] == [False] * 12 + [True] * 12
    assert lines[-1]["columns"]["it"]["ks"] == pytest.approx(ks_2samp(values[:720], values[-60:]).statistic)
    assert (totals["scored"], totals["mean"]) == (1440, pytest.approx(np.mean(values)))
    assert view(run).reference_mean == pytest.approx(np.mean(values[:720]))


@pytest.mark.parametrize(
    ("better", "shift", "words"),
    [
        ("higher", -2, "below"),
        ("higher", 2, None),
        ("lower", 2, "above"),
        ("lower", -2, None),
        ("neither", 2, "are"),
    ],
)
def test_only_the_bad_direction_alerts_and_the_alert_clears(bench, better, shift, words):
    run = bench({"it": {"field": "x", "better": better}}).play(stream("x", stepped(0, shift, 0, 0)))
    run.finish()
    alerts = run.lines("alert", name="score_drift")
    if words is None:
        assert not alerts
    else:
        assert (alerts[0]["state"], alerts[-1]["state"]) == ("firing", "resolved")
        assert at(DAY) < alerts[0]["time"] < at(DAY + 6 * HOUR)
        assert re.match(f"it: .* {words} ", alerts[0]["summary"])


def test_silencing_or_removing_a_scorer_ends_its_alert(bench):
    for change in ({"never_alert_on": ["it"]}, {"scorers": {"other": {"field": "y"}}}):
        run = bench({"it": {"field": "x"}}).play(stream("x", stepped(0, -2, hours=16)))
        run.restart(**change)
        assert [line["state"] for line in run.lines("alert", name="score_drift")] == ["firing", "resolved"]


def test_a_new_normal_is_learned_after_a_rebaseline(bench):
    events = stream("x", stepped(0, -2, -2, hours=16))
    run = bench({"it": {"field": "x"}}).play(events[:1920])
    rebaseline_on_period(run.model, (START + 20 * HOUR) * 10**6, (START + 30 * HOUR) * 10**6)
    run.play(events[1920:]).finish()
    assert [line["state"] for line in run.lines("alert", name="score_drift")] == ["firing", "resolved"]
    assert view(run).reference_mean == pytest.approx(-2, abs=0.2)


def test_bad_values_and_duplicates_cost_only_themselves(bench):
    events = stream("x", [1, "3", None, "high", [1], {"a": 1}, 1e200])
    totals = bench({"it": {"field": "x"}}).play(events * 2).finish()
    assert totals["scorers"]["it"] == {
        "scored": 2,
        "missing": 1,
        "failed": 4,
        "skipped": 0,
        "lost": 0,
        "mean": 2,
    }
    assert totals["predictions"] == 7


def test_a_late_score_needs_no_label_and_leaves_labels_alone(bench):
    run = bench({"it": {"field": "judge", "side": "outcomes"}})
    late = [outcome(0, 4000, judge=2), outcome(0, 4000, judge=2), outcome(1, 4100, judge=4, label=1)]
    totals = run.play(stream("x", [0, 0, 0]), [*late, outcome(2, 4200, label=0)]).finish()
    assert (totals["matched"], totals["rejected"], totals["orphaned"]) == (2, 0, 0)
    [line] = run.lines("score")
    assert (line["start"], line["count"], line["mean"]) == (at(HOUR), 2, 3)


def subjects(*mixes, hours=14):
    random = np.random.default_rng(0)
    centres = random.normal(size=(4, 16))
    chosen = np.concatenate([random.choice(4, hours * 60, p=mix) for mix in mixes])
    return (centres[chosen] + 0.4 * random.normal(size=(len(chosen), 16))).round(3).tolist()


@pytest.mark.parametrize(("mix", "column"), [([0.2, 0.2, 0.1, 0.5], "it"), ([0, 0, 1, 0], "it_topic")])
def test_supplied_vectors_show_a_new_subject_and_a_new_mix(bench, monkeypatch, mix, column):
    monkeypatch.setattr(scorers, "find_spec", lambda name: None)
    monkeypatch.setattr(worker, "_start", None)
    vectors = [*subjects([0.4, 0.4, 0.2, 0], mix), [1, 2], [0] * 16, ["a"] * 16, None]
    run = bench({"it": {"type": "vector", "field": "v", "dimensions": 16}}).play(stream("v", vectors))
    run.finish()
    alerts = run.lines("alert", name="score_drift")
    assert alerts[0]["time"] > at(14 * HOUR + 300)
    assert column in alerts[-1]["columns"]
    before, after = (run.lines("score", start=at(hour * HOUR))[0]["columns"]["it"] for hour in (13, 20))
    assert before["mauve"] > 0.8 > 0.5 > after["mauve"]
    assert after["centroid_distance"] > 3 * before["centroid_distance"]
    assert (view(run).cases["failed"], view(run).cases["missing"]) == (3, 1)


@pytest.mark.slow
def test_results_do_not_depend_on_cuts_or_restarts(bench):
    values, vectors = stepped(0, -2, hours=14), subjects([0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5])
    events = [
        each | {"v": vector, "text": "a b c"}
        for each, vector in zip(stream("x", values), vectors, strict=True)
    ]
    late = [outcome(n, n * 60 + 900, judge=-value, gold="a b c"[: n % 6]) for n, value in enumerate(values)]
    scorers = {
        "own": {"field": "x"},
        "late": {"field": "judge", "side": "outcomes", "better": "lower"},
        "vectors": {"type": "vector", "field": "v", "dimensions": 16},
        "paired": {"type": "plugin", "plugin": "overlap", "sample": 0.3, "outcome_fields": ["gold"]},
    }
    whole, cut = bench(scorers).play(events, late), bench(scorers).play(events, late, seed=1, restarts=2)
    whole.finish(), cut.finish()
    assert {line["scorer"] for line in whole.lines("score")} == set(scorers)
    assert whole.lines("alert", name="score_drift")
    assert_same(by_id(cut.results), by_id(whole.results))


def test_a_plugin_scores_the_stated_sample_with_its_options(bench):
    scorers = {"it": LENGTH | {"sample": 0.25, "options": {"scale": 10}}}
    totals = bench(scorers).play(stream("text", ["four"] * 2000)).finish()["scorers"]["it"]
    assert 440 < totals["scored"] < 560
    assert (totals["mean"], totals["skipped"]) == (40, 0)


def test_waiting_texts_are_deleted_at_the_horizon(bench):
    run = bench({"it": {"type": "plugin", "plugin": "overlap", "sample": 1, "outcome_fields": ["gold"]}})

    def stored():
        run.commit()
        return b"".join(run.store.get_committed(run.store.keys(b"", b"\xff")))

    run.play(stream("text", ["my words"]))
    assert b"my words" in stored()
    later = range(DAY, DAY + 3)
    run.play([prediction(n, n, score=0.5) for n in later], [outcome(n, n, label=1) for n in later])
    assert b"my words" not in stored()


def test_the_worker_outlives_errors_deaths_and_hangs_and_logs_no_text(bench):
    run = bench({"it": LENGTH | {"timeout": "2s"}})
    with capture_logs() as logs:
        run.play(stream("text", ["ab", "a secret", "die", None, "hang", "abcd"]))
    assert run.snapshot().analyses["scorers"].worker_deaths == 2
    totals = run.finish()["scorers"]["it"]
    assert totals == {"scored": 2, "missing": 1, "failed": 3, "skipped": 0, "lost": 0, "mean": 3}
    error, *others = [line["cause"] for line in logs if "cause" in line]
    assert re.fullmatch(r"ValueError at .*acme_scorers.py:\d+", error)
    assert others == ["the worker ended with status 3", "no answer within 2 seconds"]


def test_a_slow_worker_holds_up_nothing_but_its_own_windows(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "MAX_WAITING", 50)
    gate = tmp_path / "gate"
    run = bench({"it": LENGTH | {"options": {"gate": str(gate)}}}, backtest=False)
    run.play(stream("text", ["abc"] * 200))
    assert run.snapshot().counts.predictions == 200
    assert (view(run).backlog, view(run).cases["skipped"], run.lines("score")) == (50, 150, [])
    gate.touch()
    wait_for(lambda: view(run).backlog == 0, "the queue to empty")
    assert [(line["count"], line["mean"]) for line in run.lines("score")] == [(50, 3)]


def test_a_restart_counts_the_queue_as_lost_once(bench, tmp_path):
    run = bench({"it": LENGTH | {"options": {"gate": str(tmp_path / "never")}}}, backtest=False)
    run.play(stream("text", ["abc"] * 7)).restart().restart()
    assert (view(run).cases["lost"], view(run).backlog) == (7, 0)


def test_a_scorer_that_cannot_load_stops_a_backtest_and_costs_a_daemon_only_itself(bench):
    scorers, events = {"it": LENGTH | {"plugin": "broken"}, "other": LENGTH}, stream("text", ["abc"] * 3)
    with pytest.raises(InputError, match="scorer it of m cannot be loaded: OSError: no such weights"):
        bench(scorers).play(events)
    run = bench(scorers, backtest=False).play(events)
    wait_for(lambda: view(run, "other").cases["scored"] == 3, "the other scorer")
    assert view(run).cases["failed"] == 3


def test_an_oversized_case_is_skipped():
    with closing(worker.Worker({})) as own:
        assert not own.submit("it", {"text": "x" * worker.MAX_CASE_BYTES}, None)


@pytest.mark.parametrize(
    ("scorer", "message"),
    [
        ({"type": "faithfulness", "sample": 1}, r"needs the neural extra: pip install 'tidegauge\[neural\]'"),
        ({"type": "faithfulness"}, "needs sample"),
        ({"field": "x", "sample": 0.1}, "type field does not take sample"),
        ({"type": "embedding", "sample": 1, "model": "./absent"}, "absent is not a folder"),
        (LENGTH | {"plugin": "lenght"}, "entry point lenght; installed: broken, length, overlap"),
        ({"field": "x", "side": "outcomes"}, "needs an outcomes_topic"),
    ],
)
def test_a_scorer_that_cannot_run_is_refused(bench, monkeypatch, scorer, message):
    monkeypatch.setattr(scorers, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=message):
        bench({"it": scorer}, outcomes_topic=None)
