"""Crashes, repeats, changes of config and floods, between the job and the daemon."""

from dataclasses import replace

import numpy as np
import pytest

from detectors import codec
from monitor.common.errors import InputError
from monitor.kafka.interface import Outgoing
from monitor.spark import shuffle
from monitor.spark.joining import MAX_EVENTS_OF_AN_ID
from monitor.spark_merge import batch
from tests.support.engine import DAY, HOUR, Bench, outcome, prediction
from tests.support.staged import Staged, assert_like_one_daemon, in_batches
from tests.support.task_streams import task_stream, write_task_reference

pytestmark = pytest.mark.slow


@pytest.fixture
def settings(tmp_path):
    return write_task_reference(tmp_path, "binary")


def minutes(first, last, **fields):
    return [prediction(n, 60 * n, {"x": n % 7 / 7}, **({"score": 0.7} | fields)) for n in range(first, last)]


def labels(first, last, label=1, delay=60):
    return [outcome(n, 60 * n + delay, label=label) for n in range(first, last)]


def trouble(daemon):
    [alert] = [each for each in daemon.snapshot().alerts if each.name == "spark"]
    return alert.causes[0].summary if alert.causes else None


@pytest.mark.parametrize("seed", range(2))
def test_no_crash_of_either_changes_a_result(tmp_path, settings, monkeypatch, seed):
    monkeypatch.setattr(batch, "PIECE_BYTES", 3_000)
    random = np.random.default_rng(seed)
    single, staged = Bench(tmp_path / "a", backtest=False, **settings), Staged(tmp_path / "b", **settings)
    for number, sides in enumerate(in_batches(*task_stream("binary", hours=12), 8, seed)):
        single.feed("predictions", sides[0]).feed("outcomes", sides[1])
        if number % 3:
            # The driver dies after publishing all of the batch, or a part of it.
            sent = len(staged.sent)
            staged.batch(*sides, commit=False).restart()
            if number % 3 == 1:
                del staged.sent[random.integers(sent, len(staged.sent)) :]
        staged.batch(*sides)
        unread, staged.delivered = staged.sent[staged.delivered :], len(staged.sent)
        cut = random.integers(len(unread))
        staged.read(unread[:cut]).restart()
        staged.read(unread[cut:])
    assert len(staged.sent) > 40
    assert_like_one_daemon(staged.daemon, single)


def test_a_new_checkpoint_starts_the_model_afresh_but_for_its_counters(tmp_path, settings):
    staged = Staged(tmp_path, **settings)
    before = staged.batch(minutes(0, 300), labels(0, 300)).read().snapshot()
    staged.new_checkpoint("second")
    after = staged.batch(minutes(0, 300), labels(0, 300)).read().snapshot()
    assert (after.counts.predictions, after.counts.late, after.counts.duplicates) == (600, 0, 0)
    assert after.performance_history == before.performance_history
    assert [point.count for point in after.drift_history] == [60] * 4


def test_moving_a_model_to_spark_and_back_starts_it_afresh(tmp_path, settings):
    model = Bench(tmp_path, backtest=False, **settings).feed("predictions", minutes(0, 300))
    moved = model.restart(spark={"summaries_topic": "summaries", "checkpoint": "c"}).snapshot()
    assert (moved.counts.predictions, moved.pending, moved.drift_history) == (300, 0, ())
    assert moved.spark.last_batch == 0
    back = model.restart(spark=None).feed("predictions", minutes(0, 300)).snapshot()
    assert (back.counts.duplicates, back.pending, back.spark) == (0, 300, None)


@pytest.mark.parametrize(
    "change", [{"window": "2h"}, {"outcome_horizon": "3h"}, {"missing_outcome": "negative"}]
)
def test_a_checkpoint_refuses_settings_that_change_its_meaning(tmp_path, settings, change):
    staged, [key] = Staged(tmp_path, **settings), change
    with pytest.raises(InputError, match=f"was made with {key}: .*new spark.checkpoint"):
        staged.restart(**change)
    staged.new_checkpoint("second", **change)
    daemon = staged.batch(minutes(0, 100)).read()
    assert trouble(daemon) == f"the Spark job: its summaries are skipped, since it runs with another {key}"
    assert daemon.snapshot().counts.predictions == 0
    daemon.restart(**change)
    assert trouble(staged.batch(minutes(100, 200)).read()) is None


def test_another_reference_alerts_and_costs_only_the_drift_scores(tmp_path, settings):
    staged = Staged(tmp_path, **settings)
    other = write_task_reference(tmp_path / "other", "binary", seed=2)["reference"]
    daemon = staged.restart(reference=other).batch(minutes(0, 130), labels(0, 130)).read()
    assert "another reference" in trouble(daemon)
    assert [(line["count"], line["columns"]) for line in daemon.lines("drift")] == [(60, {})] * 2
    assert daemon.snapshot().performance.labelled == 119

    daemon.restart(reference=other)
    assert trouble(staged.batch(minutes(130, 250), labels(130, 250)).read()) is None
    assert daemon.lines("drift")[-1]["columns"]["x"]["psi"] > 0


def test_a_correction_is_taken_back_under_the_threshold_that_its_cohort_began_with(tmp_path, settings):
    staged = Staged(tmp_path, **settings).batch(minutes(0, 60), labels(0, 60))
    staged.read().restart(threshold=0.9)
    staged.restart(threshold=0.9).batch()
    staged.batch(minutes(60, 400), labels(0, 30, label=0, delay=HOUR) + labels(60, 400))
    first, second = (line["metrics"] for line in staged.read().lines("performance")[:2])
    assert [first[cell] for cell in ("tp", "fp", "fn", "tn")] == [30, 30, 0, 0]
    assert [second[cell] for cell in ("tp", "fp", "fn", "tn")] == [0, 0, 60, 0]


def test_a_topic_that_lags_for_weeks_loses_no_match_and_then_the_state_shrinks(tmp_path, settings):
    made = [prediction(n, n * HOUR, score=0.9) for n in range(400)]
    known = [outcome(n, n * HOUR + 60, label=1) for n in range(400)]
    staged = Staged(tmp_path, **settings).batch(made, known[:5]).batch().batch()
    assert len({name for name, _ in staged.state}) == 400
    assert staged.batch([], known[5:]).batch().read().snapshot().counts.matched == 400
    assert len({name for name, _ in staged.state}) < 20


def test_no_sweep_is_due_before_a_generation_has_expired(tmp_path, settings):
    staged = Staged(tmp_path, **settings).batch()
    for hours, due in ((2, False), (20, True)):
        driver = staged.batch(minutes(0, 60 * hours), labels(0, 60 * hours)).restart().driver
        assert (staged.plan.generations.expired_by(driver.times.settled) > driver.swept) is due


def test_time_passes_on_silent_topics_only_while_the_job_knows_them_to_be_read(tmp_path, settings):
    staged = Staged(tmp_path, **settings).batch(minutes(0, 50), labels(0, 50))
    for _ in range(3):
        staged.batch(lag=5, seconds=HOUR)
    assert not staged.read().lines("drift")
    staged.restart().batch(lag=0, seconds=DAY).batch(lag=0, seconds=10)
    assert not staged.read().lines("drift")
    for _ in range(4):
        staged.batch(lag=0, seconds=600)
    assert [line["count"] for line in staged.read().lines("drift")] == [50]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"hello", "is no summary"),
        (codec.encode({"format": 2}), "format 2, and this release reads up to 1"),
        (codec.encode(batch.Piece(1, "other", 0, "a", 0, 1, b"not zstd")), "is damaged"),
        (codec.encode(batch.Piece(1, "other", 0, "a", 0, 10**9, b"")), "over 1,000 messages"),
    ],
    ids=["text", "later format", "damaged", "endless"],
)
def test_a_message_that_cannot_be_read_alerts_and_loses_nothing_else(tmp_path, settings, value, cause):
    staged = Staged(tmp_path, **settings)
    staged.batch(minutes(0, 100)).read()
    assert cause in trouble(staged.read([Outgoing("summaries", value, b"m")]))
    snapshot = staged.batch(minutes(100, 200)).read().snapshot()
    assert (snapshot.pending, len(snapshot.drift_history), trouble(staged.daemon)) == (200, 3, None)


def test_summaries_of_other_models_are_passed_over(tmp_path, settings):
    staged = Staged(tmp_path, **settings).batch(minutes(0, 100))
    daemon = staged.read([replace(each, key=key) for each in staged.sent for key in (b"other", None)])
    assert (daemon.snapshot().counts.predictions, trouble(daemon)) == (0, None)


def test_what_is_kept_of_one_id_is_bounded_and_the_rest_are_duplicates(tmp_path, settings):
    staged = Staged(tmp_path, **settings).batch(minutes(0, 1), labels(0, 1))
    counts = staged.batch(minutes(0, 1) * 500, labels(0, 1) * 500).read().snapshot().counts
    assert (counts.predictions, counts.outcomes, counts.matched, counts.duplicates) == (1, 1, 1, 1000)
    assert max(map(len, staged.state.values())) == MAX_EVENTS_OF_AN_ID


def test_a_flood_of_versions_or_segment_values_does_not_swell_the_summaries(tmp_path, settings):
    sizes = []
    for name in ("clean", "flood"):
        values = [f"value{n}" if name == "flood" else "n" for n in range(3000)]
        made = [
            prediction(n, n / 10, {"region": value, "x": 0.0}, score=0.7, version=value)
            for n, value in enumerate(values)
        ]
        staged = Staged(tmp_path / name, chunk_rows=1000, **settings)
        staged.batch(made, [outcome(n, 400, label=1) for n in range(3000)])
        sizes.append(sum(len(each.value) for each in staged.sent))
        assert staged.read().snapshot().counts.matched == 3000
    assert sizes[1] < 1.5 * sizes[0]


def test_rejects_are_all_counted_and_the_first_of_them_dead_lettered(tmp_path, settings, monkeypatch):
    monkeypatch.setattr(shuffle, "MAX_DEAD_LETTERS", 250)
    staged = Staged(tmp_path, kafka={"dead_letter_topic": "dead"}, **settings)
    staged.batch([*minutes(0, 1), *[b"{not json"] * 600, minutes(1, 2)[0] | {"model": "other"}])
    assert staged.read().snapshot().counts.rejected["malformed"] == 600
    assert staged.daemon.engine.snapshot(0).ignored["predictions"] == 1
    assert [(each.topic, each.value) for each in staged.dead_letters] == [("dead", b"{not json")] * 250
    assert dict(staged.dead_letters[0].headers)["tidegauge.reason"] == b"malformed"


def test_a_chunk_with_no_usable_outcome_is_only_counted(tmp_path, settings):
    counts = Staged(tmp_path, **settings).batch([], labels(0, 5, label="maybe")).read().snapshot().counts
    assert (counts.rejected["bad_outcome"], counts.outcomes, counts.duplicates) == (5, 0, 0)


def test_values_that_no_column_expects_cross_the_stages(tmp_path, settings):
    odd = [10**30, -(10**30), {"a": [1, {"b": None}]}, [], "\U0001f30a", True, 1e308, None]
    made = [prediction(n, 60 * n, {"x": each, "region": each}, score=each) for n, each in enumerate(odd * 20)]
    single = Bench(tmp_path / "a", backtest=False, **settings).play(made, labels(0, 160))
    assert_like_one_daemon(Staged(tmp_path / "b", **settings).batch(made, labels(0, 160)).read(), single)
