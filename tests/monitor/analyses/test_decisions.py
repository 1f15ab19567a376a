import numpy as np
import pytest
from scipy import stats

from detectors.costs import cost_figures, review
from detectors.performance.binary import BinarySummary
from monitor.common.errors import InputError
from tests.support.engine import (
    DAY,
    HOUR,
    assert_same,
    at,
    by_id,
    outcome,
    prediction,
    write_reference,
)

RANDOM = np.random.default_rng(0)
SCORES = RANDOM.beta(1, 4, 1200).round(4)
LABELS = RANDOM.random(1200) < SCORES
EVENTS = (
    [prediction(n, n * 216, score=score) for n, score in enumerate(SCORES.tolist())],
    [outcome(n, n * 216 + HOUR, label=label) for n, label in enumerate(LABELS.tolist())],
)
PRICED = {"costs": {"false_positive": 10, "false_negative": 500}, "review_capacity": {"per_window": 7}}


@pytest.fixture
def bench(bench, tmp_path):
    file = write_reference(tmp_path, score=[0.2, 0.8] * 200, label=[0, 1] * 190 + [1, 0] * 10)
    return lambda **settings: bench(file, window="6h", step="6h", outcome_horizon="6h", **settings)


def cost_at(threshold):
    flagged = threshold <= SCORES
    return 10 * (flagged & ~LABELS).sum() + 500 * (~flagged & LABELS).sum()


def test_costs_and_capacity_equal_brute_force(bench):
    model = bench(**PRICED).play(*EVENTS)
    totals = model.finish()
    costs, least = totals["costs"], min(map(cost_at, SCORES))
    assert (costs["cost"], costs["mean_cost"]) == (cost_at(0.5), cost_at(0.5) / 1200)
    assert cost_at(costs["best_threshold"]) == least == costs["cost"] - costs["best_saving"]
    assert round(costs["calibrated_threshold"], 4) == 0.0196
    assert costs["calibrated_saving"] == cost_at(0.5) - cost_at(10 / 510)
    top = SCORES.reshape(12, 100).argsort(1)[:, -7:]
    found = np.take_along_axis(LABELS.reshape(12, 100), top, 1).sum()
    assert totals["capacity"] == pytest.approx(
        {"reviewed": 84, "precision": found / 84, "recall": found / LABELS.sum()}
    )
    assert sum(line["costs"]["cost"] for line in model.lines("decision")) == costs["cost"]


def test_by_default_each_quality_window_has_intervals_and_gaps_but_no_costs(bench):
    model = bench().play(*EVENTS)
    model.finish()
    lines = model.lines("intervals")
    assert [(line["start"], line["labelled"]) for line in lines] == [(at(n * DAY), 400) for n in range(3)]
    right = int(((SCORES >= 0.5) == LABELS)[:400].sum())
    accuracy = lines[0]["intervals"]["accuracy"]
    assert accuracy["interval"] == pytest.approx(stats.binomtest(right, 400).proportion_ci(method="wilson"))
    assert accuracy["gap"] == pytest.approx(right / 400 - 0.95)
    low, high = accuracy["gap_interval"]
    assert high < 0
    assert high - low > np.ptp(accuracy["interval"])
    assert not model.lines("decision")


def test_results_and_gauges_do_not_depend_on_cuts_or_restarts(bench):
    whole, cut = bench(**PRICED).play(*EVENTS), bench(**PRICED).play(*EVENTS, seed=3, restarts=4)
    shown = whole.snapshot()
    view = shown.analyses["decisions"]
    assert view == cut.snapshot().analyses["decisions"]
    assert view.figures["recall"].value == shown.performance.report.metrics["recall"]
    assert view.capacity["reviewed"] == pytest.approx(28)
    whole.finish(), cut.finish()
    assert_same(by_id(cut.results), by_id(whole.results))


def test_it_can_be_turned_off(bench):
    assert "decisions" not in bench(intervals=False).model.analyses.running


@pytest.mark.parametrize(
    "settings",
    [
        {"costs": {"false_positive": 1}},
        {"costs": {"false_positive": -1, "false_negative": 1}},
        {"review_capacity": {"per_window": 5, "share": 0.1}},
    ],
)
def test_bad_settings_are_refused(bench, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        bench(**settings)


def summarised(scores, labels):
    return BinarySummary.of(
        np.array(scores), np.array(scores) >= 0.5, np.array(labels, bool), np.ones(len(labels), int)
    )


@pytest.mark.parametrize(
    ("scores", "labels", "best"),
    [([0.1, 0.9], [0, 1], 0.5), ([0.6, 0.9], [0, 0], np.nextafter(0.9, 1)), ([0.6, 1.0], [0, 0], 1)],
)
def test_the_best_threshold_stays_put_on_a_tie_and_can_be_set(scores, labels, best):
    assert cost_figures(summarised(scores, labels), 1, 1, 0.5)["best_threshold"] == best


def test_ties_at_the_capacity_count_pro_rata():
    assert review(summarised([0.9, 0.5, 0.5, 0.1], [1, 1, 0, 1]), 0.5).tolist() == [2, 1.5, 3]
