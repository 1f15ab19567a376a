from itertools import permutations

import numpy as np
import pytest

from monitor.common.limits import MAX_OUTCOMES_OF_AN_ID, MAX_VERSIONS_OF_AN_ID
from tests.support.engine import DAY, HOUR, at, outcome, prediction

COUNTS = ("predictions", "outcomes", "matched", "duplicates", "late", "orphaned", "rejected")


def counts(totals):
    return {name: totals[name] for name in COUNTS if totals[name]}


def clock(bench, seconds):
    """Move both watermarks with three matched true negatives."""
    names = [f"clock{seconds}-{n}" for n in range(3)]
    bench.feed("predictions", [prediction(name, seconds, score=0.1) for name in names])
    return bench.feed("outcomes", [outcome(name, seconds, label=0) for name in names])


@pytest.mark.parametrize("order", list(permutations(range(4))), ids=str)
def test_a_correction_and_a_duplicate_give_one_result_in_any_order(bench, order):
    events = [
        ("predictions", prediction("a", 0, score=0.9)),
        ("outcomes", outcome("a", 10, label=0)),
        ("outcomes", outcome("a", 2 * HOUR, label=1)),
        ("outcomes", outcome("a", 10, label=0)),
    ]
    model = bench()
    for place in order:
        side, event = events[place]
        model.feed(side, [event], partition=place).commit()
    totals = model.finish()
    assert counts(totals) == {"predictions": 1, "outcomes": 2, "matched": 1, "duplicates": 1}
    assert (totals["metrics"]["tp"], totals["metrics"]["fp"]) == (1, 0)


@pytest.mark.parametrize("labels", [(0, 1), (1, 0)])
def test_a_tie_in_time_goes_to_the_larger_value(bench, labels):
    model = bench().play([prediction("a", 0, score=0.9)], [outcome("a", 5, label=each) for each in labels])
    assert model.finish()["metrics"]["tp"] == 1


def test_a_resent_label_is_a_duplicate_and_still_outranks_an_earlier_correction(bench):
    outcomes = [outcome("a", 1, label=1), outcome("a", 30, label=1), outcome("a", 20, label=0)]
    totals = bench().play([prediction("a", 0, score=0.9)], outcomes).finish()
    assert (totals["duplicates"], totals["metrics"]["tp"], totals["metrics"]["fp"]) == (1, 1, 0)


def test_a_label_may_be_corrected_back(bench):
    outcomes = [outcome("a", time, label=label) for time, label in enumerate([1, 0, 1])]
    totals = bench().play([prediction("a", 0, score=0.9)], outcomes).finish()
    assert (totals["outcomes"], totals["duplicates"], totals["metrics"]["tp"]) == (3, 0, 1)


def test_an_outcome_joins_every_version_of_its_id(bench):
    predictions = [
        prediction(7, 0, score=score, version=v) for v, score in (("a", 0.9), ("b", 0.1), ("a", 0.2))
    ]
    totals = bench().play(predictions, [{"id": 7, "timestamp": at(9), "label": "true"}]).finish()
    assert counts(totals) == {"predictions": 2, "outcomes": 1, "matched": 2, "duplicates": 1}
    assert (totals["metrics"]["tp"], totals["metrics"]["fn"]) == (1, 1)


def test_an_outcome_belongs_to_its_predictions_window(bench):
    model = bench(task="regression")
    predictions = [prediction(n, 10, prediction=value) for n, value in enumerate([2, 9, 6])]
    model.play(predictions, [outcome(0, 3 * DAY, label=1), outcome(2, 5 * DAY, label=4)]).finish()
    [line] = model.lines("performance")
    assert (line["start"], line["predictions"], line["labelled"], line["metrics"]["mse"]) == (
        at(0),
        3,
        2,
        2.5,
    )


@pytest.mark.parametrize(("delay", "expected"), [(2 * HOUR - 1, "matched"), (2 * HOUR, "orphaned")])
@pytest.mark.parametrize("sides", [("predictions", "outcomes"), ("outcomes", "predictions")])
def test_the_horizon_runs_from_the_end_of_the_window(bench, sides, delay, expected):
    events = {"predictions": [prediction("a", 0, score=0.9)], "outcomes": [outcome("a", delay, label=1)]}
    model = bench(outcome_horizon="1h")
    for side in sides:
        model.feed(side, events[side])
    assert counts(model.finish()) == {"predictions": 1, "outcomes": 1, expected: 1}


def test_an_outcome_stamped_before_its_prediction_still_joins(bench):
    model = bench().feed("outcomes", [outcome("a", 0, label=1)]).restart()
    totals = model.feed("predictions", [prediction("a", DAY, score=0.9)]).finish()
    assert counts(totals) == {"predictions": 1, "outcomes": 1, "matched": 1}


def test_orphans_are_counted_at_their_horizon(bench):
    model = bench(outcome_horizon="1h").feed("outcomes", [outcome("nobody", 0, label=1)])
    assert clock(model, HOUR).snapshot().counts.orphaned == 0
    assert clock(model, 3 * HOUR).snapshot().counts.orphaned == 1


@pytest.mark.slow
def test_a_backlog_of_weeks_on_one_topic_expires_nothing(bench):
    model = bench(outcome_horizon="1h")
    model.feed("predictions", [prediction(n, n * HOUR, score=0.9) for n in range(700)]).restart()
    assert model.snapshot().pending == 700
    totals = model.feed("outcomes", [outcome(n, n * HOUR + 60, label=1) for n in range(700)]).finish()
    assert counts(totals) == {"predictions": 700, "outcomes": 700, "matched": 700}


def test_expired_entries_leave_the_store(bench):
    model = bench(outcome_horizon="1h")
    for hour in range(30):
        clock(model, hour * HOUR).commit()
    assert len(model.store.space("models").child("m").child("join").keys()) <= 3 * 6


def test_an_id_may_be_used_again_after_its_horizon(bench):
    predictions = [prediction("a", 0, score=0.9), prediction("a", 3 * HOUR, score=0.1)]
    outcomes = [outcome("a", 60, label=1), outcome("a", 3 * HOUR + 60, label=0)]
    totals = bench(outcome_horizon="1h").play(predictions, outcomes).finish()
    assert counts(totals) == {"predictions": 2, "outcomes": 2, "matched": 2}
    assert totals["metrics"]["accuracy"] == 1


@pytest.mark.parametrize("first", ["predictions", "outcomes"])
def test_a_reused_id_joins_each_time_though_one_topic_is_far_behind(bench, first):
    times = [n * 4 * HOUR + 6_600 for n in range(40)]
    events = {
        "predictions": [prediction("a", time, score=0.9) for time in times],
        "outcomes": [outcome("a", time + 1_800, label=1) for time in times],
    }
    model = bench(outcome_horizon="1h").feed(first, events.pop(first)).restart().feed(*events.popitem())
    assert counts(model.finish()) == {"predictions": 40, "outcomes": 40, "matched": 40}


def test_a_late_prediction_joins_but_a_duplicate_is_not_late(bench):
    model = clock(bench(), HOUR)
    model.feed("predictions", [prediction("a", 0, score=0.9)] * 2).feed(
        "outcomes", [outcome("a", HOUR, label=1)]
    )
    assert counts(model.finish()) == {
        "predictions": 4,
        "outcomes": 4,
        "matched": 4,
        "duplicates": 1,
        "late": 1,
    }


@pytest.mark.parametrize("wild", [-50 * 365 * DAY, 900 * DAY])
def test_one_wild_timestamp_costs_no_other_event(bench, wild):
    predictions = [prediction(n, n * 60, score=0.9) for n in range(300)]
    outcomes = [outcome(n, n * 60 + 600, label=1) for n in range(300)]
    predictions.insert(100, prediction(99, wild, score=0.9))
    outcomes.insert(100, outcome("stray", wild, label=1))
    totals = bench(outcome_horizon="1h").play(predictions, outcomes, seed=1).finish()
    assert (totals["matched"], totals["orphaned"], totals["late"]) == (300, 1, int(wild < 0))


def test_a_bad_label_is_rejected_and_a_bad_score_costs_only_itself(bench):
    predictions = [
        prediction("a", 0, score=0.9),
        prediction("b", 0, score="high"),
        prediction("c", 0, score=0.9),
    ]
    outcomes = [outcome("a", 1, label="maybe"), outcome("b", 1, label=1), outcome("c", 1, label=1)]
    model = bench().play(predictions, outcomes)
    totals = model.finish()
    assert counts(totals) == {"predictions": 3, "outcomes": 2, "matched": 2, "rejected": 1}
    assert (totals["invalid_values"], totals["metrics"]["tp"]) == ({"score": 1}, 1)
    assert [(each.reason, each.record) for each in model.rejects] == [("bad_outcome", 0)]


def test_a_corrected_typo_leaves_no_trace(bench):
    predictions = [prediction(n, 0, prediction=2) for n in range(3)]
    model = bench(task="regression").play(
        predictions, [outcome(n, 1, label=y) for n, y in enumerate([1e9, 2, 3])]
    )
    metrics = model.restart().feed("outcomes", [outcome(0, DAY, label=1)]).finish()["metrics"]
    assert (metrics["mse"], metrics["r2"]) == (pytest.approx(2 / 3, abs=1e-15), pytest.approx(0, abs=1e-15))


def test_what_is_kept_of_one_id_is_bounded(bench):
    model = bench(task="regression")
    model.feed("predictions", [prediction("a", 0, prediction=0, version=n) for n in range(100)])
    model.feed("outcomes", [outcome("a", n, label=n) for n in range(1, 41)])
    [(predictions, outcomes)] = model.model.entries.changed.values()
    assert (len(predictions), len(outcomes)) == (MAX_VERSIONS_OF_AN_ID, MAX_OUTCOMES_OF_AN_ID)
    assert model.finish()["metrics"]["mae"] == 40


def test_a_model_without_outcomes_needs_no_ids_and_still_drops_redeliveries(bench):
    unnamed = {"timestamp": at(0), "score": 0.5}
    named = prediction("a", 0, score=0.5)
    totals = bench(outcomes_topic=None).play([unnamed, named, unnamed, named]).finish()
    assert counts(totals) == {"predictions": 3, "duplicates": 1}


@pytest.mark.parametrize("seed", range(10))
def test_any_order_of_arrival_gives_what_a_plain_join_does(bench, seed):
    random = np.random.default_rng(seed)

    def draw(count, *limits):
        return [tuple(row) for row in random.integers(0, limits, (count, len(limits))).tolist()]

    made = {(name, version): time * DAY for name, version, time in draw(40, 25, 2, 6)}
    told = [(name, time * DAY, label) for name, time, label in draw(60, 30, 6, 4)]
    events = [("predictions", prediction(n, t, prediction=v, version=v)) for (n, v), t in made.items()] * 2
    events += [("outcomes", outcome(name, time, label=label)) for name, time, label in told]
    model = bench(task="regression", lateness="30d", detectors=[])
    for place in random.permutation(len(events)):
        model.feed(events[place][0], [events[place][1]])
        if random.random() < 0.2:
            model.commit()
    totals = model.finish()

    final = {name: label for name, _, label in sorted(told)}
    errors = [abs(final[name] - version) for name, version in made if name in final]
    assert (totals["predictions"], totals["matched"]) == (len(made), len(errors))
    assert totals["metrics"]["mae"] == pytest.approx(np.mean(errors))
    assert totals["predictions"] + totals["outcomes"] + totals["duplicates"] == len(events)


@pytest.mark.parametrize("shuffled", [False, True])
def test_an_outcome_makes_at_most_two_pairs_for_each_version_however_often_its_id_has_come(bench, shuffled):
    random = np.random.default_rng(0)
    model = bench(task="regression", lateness="1d", detectors=[])
    model.feed("predictions", [prediction("unknown", 0, prediction=v, version=v) for v in range(3)])
    told = [(time // 2, int(random.integers(5))) for time in range(400)]
    told = [told[place] for place in random.permutation(400)] if shuffled else told
    model.feed("outcomes", [outcome("unknown", time, label=label) for time, label in told[:100]])
    pairs, add = [], model.model.join.add_outcomes
    model.model.join.add_outcomes = lambda *batch: pairs.append(joined := add(*batch)) or joined
    model.feed("outcomes", [outcome("unknown", time, label=label) for time, label in told[100:]])
    assert len(pairs[0].pairs) <= 2 * 3 * 300
    totals = model.finish()
    assert totals["matched"] == 3
    assert totals["metrics"]["mae"] == pytest.approx(np.mean([abs(max(told)[1] - v) for v in range(3)]))
