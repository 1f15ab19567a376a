"""The job and the daemon together give what one daemon gives."""

import numpy as np
import pytest

from monitor.spark_merge import parts
from tests.support.engine import HOUR, Bench, assert_same, by_id, outcome, prediction
from tests.support.staged import Staged, assert_like_one_daemon, in_batches
from tests.support.task_streams import TASKS, task_stream, write_task_reference

pytestmark = pytest.mark.slow


def both(folder, settings, predictions, outcomes, batches=12, seed=0):
    single = Bench(folder / "single", backtest=False, **settings)
    staged = Staged(folder / "staged", **settings)
    for some_predictions, some_outcomes in in_batches(predictions, outcomes, batches, seed):
        single.feed("predictions", some_predictions).feed("outcomes", some_outcomes)
        staged.batch(some_predictions, some_outcomes).read()
    return staged.daemon, single


def kinds(bench):
    return {each["kind"] for each in bench.results} | {each["name"] for each in bench.lines("alert")}


@pytest.mark.parametrize("task", TASKS)
def test_every_result_and_gauge_is_the_same(tmp_path, task):
    settings = write_task_reference(tmp_path, task) | {"data_quality": {"required": ["x"]}}
    merged, single = both(tmp_path, settings, *task_stream(task))
    assert_like_one_daemon(merged, single)
    assert "late_predictions" in kinds(merged) & kinds(single)
    counts = single.snapshot().counts
    assert min(counts.duplicates, counts.late, counts.orphaned, sum(counts.rejected.values())) > 3
    assert {"input_drift", "performance", "data_quality", "change", "root_cause"} <= kinds(single)
    assert {"segment_drift", "segment_performance", "quality"} <= kinds(single)


@pytest.mark.parametrize("task", ["binary", "ranking"])
def test_so_are_missing_outcomes_taken_as_negative(tmp_path, task):
    settings = write_task_reference(tmp_path, task) | {"missing_outcome": "negative", "min_positives": 0.1}
    merged, single = both(tmp_path, settings, *task_stream(task, hours=16))
    assert_like_one_daemon(merged, single)
    assert any(line["mature"] for line in single.lines("performance"))
    assert single.lines("segment_performance")


def test_normal_performance_is_learned_where_the_reference_has_no_labels(tmp_path):
    settings = write_task_reference(tmp_path, "binary", labelled=False) | {"learn_for": "3h"}
    merged, single = both(tmp_path, settings, *task_stream("binary", rate=250, hours=12))
    assert_like_one_daemon(merged, single)
    assert single.snapshot().reference.metrics
    assert "estimate" in kinds(single)


def test_a_model_without_outcomes_needs_no_ids(tmp_path):
    predictions, _ = task_stream("binary", hours=12)
    for event in predictions[::3]:
        if isinstance(event, dict):
            event.pop("id", None)
    settings = write_task_reference(tmp_path, "binary") | {"outcomes_topic": None}
    merged, single = both(tmp_path, settings, predictions, [])
    assert_like_one_daemon(merged, single)
    assert single.snapshot().counts.duplicates


def test_serving_figures_costs_and_declared_rules_are_the_same(tmp_path):
    predictions, outcomes = task_stream("binary", hours=12)
    for n, event in enumerate(each for each in predictions if isinstance(each, dict)):
        event |= {"latency": n % 17 / 10 if n % 90 else "slow", "inter_token_latency": [0.01, n % 5 / 100]}
        event.get("features", {}).update({"session": f"u{n}"} if n > 500 else {})
    settings = write_task_reference(tmp_path, "binary") | {
        "serving": True,
        "costs": {"false_positive": 1, "false_negative": 5},
        "data_quality": {"required": ["x"], "ranges": {"y": [0, 2]}, "formats": {"region": "[ns]"}},
        "thresholds": [{"score": "psi", "above": 0.3}, {"metric": "accuracy", "below": 0.5}],
    }
    merged, single = both(tmp_path, settings, predictions, outcomes)
    assert_like_one_daemon(merged, single)
    assert {"serving", "decision", "drift_threshold"} <= kinds(single)
    assert single.snapshot().analyses["data_quality"].new_columns == ("session",)


def test_a_range_follows_values_that_creep_and_not_those_that_jump(tmp_path):
    settings = write_task_reference(tmp_path, "binary") | {"outcomes_topic": None}
    values = [n / 20 if n < 3000 else 1e6 for n in range(3400)]
    predictions = [prediction(n, 30 * n, {"y": y}, score=0.5) for n, y in enumerate(values)]
    merged, single = both(tmp_path, settings, predictions, [])
    assert_like_one_daemon(merged, single)
    shares = [line["columns"].get("y") for line in single.lines("quality")]
    assert shares[:25] == [None] * 25
    assert shares[-1] == {"out_of_range_share": 1.0}


def test_both_sides_may_share_a_topic(tmp_path):
    predictions, outcomes = (
        [each for each in side if isinstance(each, dict) and "wild" not in each["id"]]
        for side in task_stream("binary", hours=8)
    )
    events = sorted(predictions + outcomes, key=lambda each: each["timestamp"])
    settings = write_task_reference(tmp_path, "binary") | {"outcomes_topic": "predictions"}
    single = Bench(tmp_path / "single", backtest=False, **settings).feed("predictions", events)
    single.model.watermarks["outcomes"].follow_file()
    single.model.drain()
    assert_like_one_daemon(Staged(tmp_path / "staged", **settings).batch(events).read(), single)
    assert single.lines("performance")


def test_each_version_has_its_own_figures(tmp_path):
    predictions, outcomes = task_stream("binary", hours=12)
    shadows = [
        each | {"version": "v2", "score": 0.3} if isinstance(each, dict) and "version" in each else None
        for each in predictions
    ]
    predictions = [each for pair in zip(predictions, shadows, strict=True) for each in pair if each]
    merged, single = both(tmp_path, write_task_reference(tmp_path, "binary"), predictions, outcomes)
    assert_like_one_daemon(merged, single)
    assert single.lines("segment_performance", column="version")[3]["values"].keys() == {"v1", "v2"}
    assert single.lines("comparison")
    assert not merged.lines("comparison")


@pytest.mark.parametrize("seed", range(4))
def test_ids_meet_across_generations_whichever_side_comes_first(tmp_path, seed):
    """Events lie up to twice the horizon from their predictions, before and after, and repeat."""
    random, predictions, outcomes = np.random.default_rng(seed), [], []
    for n in range(500):
        time = int(random.integers(0, 40 * HOUR))
        times = [time, *(time + random.integers(1, HOUR, random.integers(2))).tolist()]
        predictions += [prediction(n, each, score=0.7) for each in times]
        offsets = random.integers(-4 * HOUR, 4 * HOUR, random.integers(4)).tolist()
        outcomes += [outcome(n, time + each, label=int(random.integers(2))) for each in offsets]
    for events in (predictions, outcomes):
        events.sort(key=lambda each: each["timestamp"])
    settings = write_task_reference(tmp_path, "binary") | {"segments": []}
    merged, single = both(tmp_path, settings, predictions, outcomes, batches=25, seed=seed)
    assert_like_one_daemon(merged, single)
    assert single.snapshot().counts.orphaned > 30


def test_partitions_are_judged_each_in_its_own_order(tmp_path):
    settings = write_task_reference(tmp_path, "binary")
    predictions, outcomes = task_stream("binary", hours=10, late=False)
    runs = []
    for batches in (2, 9):
        staged = Staged(tmp_path / str(batches), chunk_rows=batches * 7, **settings)
        cuts = [in_batches(predictions[n::3], outcomes[n::3], batches, seed=n) for n in range(3)]
        for parts_of_batch in zip(*cuts, strict=True):
            staged.batch(*(dict(enumerate(side)) for side in zip(*parts_of_batch, strict=True))).read()
        runs.append(staged.daemon)
    kept = ("drift", "performance", "change")
    # A wild old time gets a cohort only if it comes before anything has settled.
    lines = [
        [each for each in run.results if each["kind"] in kept and "1971" not in each.get("start", "")]
        for run in runs
    ]
    assert_same(*map(by_id, lines))
    assert runs[0].snapshot().counts.late == runs[1].snapshot().counts.late == 1


def test_a_crowded_step_gives_the_detectors_the_same_sample_however_it_is_batched(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "MAX_ERRORS_IN_STEP", 20)
    settings, stream = (
        write_task_reference(tmp_path, "binary"),
        task_stream("binary", rate=400, hours=6, late=False),
    )
    few, single = both(tmp_path / "few", settings, *stream, batches=2)
    many, _ = both(tmp_path / "many", settings, *stream, batches=15)
    assert few.lines("change") == many.lines("change") != single.lines("change")
    assert few.lines("change", level="drift")
    assert_same(few.lines("performance"), single.lines("performance"))
