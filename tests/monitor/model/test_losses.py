import numpy as np
import pytest

from monitor.common.reasons import REASONS
from monitor.model.losses import LATE, ORPHANED, REJECTED, UNREADABLE
from tests.support.engine import DAY, HOUR, NOW, Bench, by_id, outcome, prediction

ALERTS = (LATE, ORPHANED, REJECTED, UNREADABLE)
FAULTS = {
    "late": (
        LATE,
        "predictions",
        lambda n: prediction(n, 10 * n - 2400, score=0.5),
        "lateness from 5m to 1h",
    ),
    "backfill": (LATE, "predictions", lambda n: prediction(n, -9 * DAY, score=0.5), "backfill"),
    "unreadable": (UNREADABLE, "predictions", lambda n: prediction(n, 10 * n, score=73), "value in score"),
    "garbage": (
        REJECTED,
        "predictions",
        lambda n: b"{",
        "predictions: over 3% are rejected, mostly as malformed",
    ),
    "bad labels": (REJECTED, "outcomes", lambda n: outcome(n, 10 * n, label="yes?"), "positive_label"),
    "no ids": (
        REJECTED,
        "outcomes",
        lambda n: {"label": 1},
        "outcomes: over 3% are rejected, mostly as missing_id",
    ),
    "other ids": (ORPHANED, "outcomes", lambda n: outcome(f"x{n}", 10 * n, label=1), "outcome_horizon (1h)"),
}


def stream(fault, share):
    """Twelve hours, with a share of one side spoiled from the second hour to the fifth."""
    _, side, spoil, _ = FAULTS[fault]
    sides = {
        "predictions": [prediction(n, 10 * n, score=0.5) for n in range(4320)],
        "outcomes": [outcome(n, 10 * n, label=1) for n in range(4320)],
    }
    for n in np.arange(360, 1800, 1 / share).astype(int).tolist():
        sides[side][n] = spoil(n)
    return sides.values()


def alerts(bench, *names):
    return [line for line in bench.lines("alert") if line["name"] in (names or ALERTS)]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_loss_is_named_with_its_remedy_and_ends_whatever_the_batching(tmp_path, fault):
    name, _, _, words = FAULTS[fault]
    whole = Bench(tmp_path / "whole", outcome_horizon="1h").play(*stream(fault, 0.08))
    cut = Bench(tmp_path / "cut", outcome_horizon="1h").play(*stream(fault, 0.08), seed=1, cuts=9, restarts=2)
    assert [(line["state"], line["severity"]) for line in alerts(whole, name)] == [
        ("firing", "warning"),
        ("resolved", "warning"),
    ]
    assert words in alerts(whole, name)[0]["summary"]
    assert by_id(alerts(cut, name)) == by_id(alerts(whole, name))


@pytest.mark.parametrize("fault", ["late", "garbage", "unreadable", "other ids"])
def test_a_loss_of_two_percent_raises_nothing(tmp_path, fault):
    bench = Bench(tmp_path, outcome_horizon="1h").play(*stream(fault, 0.02))
    bench.finish()
    assert alerts(bench) == []


def test_repeats_of_old_predictions_are_no_loss(tmp_path):
    predictions = [prediction(n, 60 * n, score=0.5) for n in range(300)]
    assert alerts(Bench(tmp_path).play(predictions * 2)) == []


def test_a_side_of_which_nothing_can_be_read_is_named(tmp_path):
    bench = Bench(tmp_path).play([], [b"id,label"] * 30)
    [view] = [each for each in bench.snapshot().alerts if each.causes]
    assert (view.name, view.causes[0].column, view.since) == (REJECTED, "outcomes", NOW.wall / 1e6)


def test_outcomes_that_are_still_waiting_when_a_file_ends_are_reported(tmp_path):
    predictions = [prediction(n, n, score=0.5) for n in range(100)]
    bench = Bench(tmp_path).play(predictions, [outcome(f"0{n}", HOUR, label=1) for n in range(100)])
    bench.finish()
    assert [(line["name"], line["time"]) for line in alerts(bench)] == [(ORPHANED, "2025-01-01T01:00:00Z")]


def test_counters_start_at_zero(tmp_path):
    bench = Bench(tmp_path)
    assert bench.snapshot().counts.rejected == dict.fromkeys(REASONS, 0)
    assert bench.engine.snapshot(NOW.wall).unattributed_rejects == dict.fromkeys(REASONS, 0)
