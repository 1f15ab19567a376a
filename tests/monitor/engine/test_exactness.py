"""Every result depends on the events alone: not on cuts, interleaving, commits or restarts."""

import numpy as np
import pytest
from river import drift

from tests.support.engine import assert_same, at, by_id, outcome, prediction, write_reference
from tests.support.streams import SETTINGS, stream


@pytest.mark.parametrize(
    ("task", "more"),
    [
        ("binary", {"thresholds": [{"score": "psi", "above": 0.3}, {"metric": "accuracy", "below": 0.5}]}),
        ("multiclass", {"on_new_version": "relearn"}),
        ("regression", {"detectors": ["ddm", "page_hinkley", "adwin"]}),
    ],
)
def test_results_are_the_same_however_the_input_is_cut(bench, task, more):
    events = stream(task, late=False)
    whole = bench(task=task, **SETTINGS | more).play(*events)
    totals = whole.finish()
    assert all(totals[name] for name in ("duplicates", "orphaned"))
    assert {"drift", "performance", "change", "alert"} <= {each["kind"] for each in whole.results}
    assert len(by_id(whole.results)) == len(whole.results)
    for seed in range(3):
        cut = bench(task=task, **SETTINGS | more).play(*events, seed=seed, restarts=6)
        cut.finish()
        assert len(cut.results) == len(whole.results)
        assert_same(by_id(cut.results), by_id(whole.results))


def test_late_predictions_change_no_windows_figures_however_the_input_is_cut(bench):
    """Only when their errors reach the detectors and the alert rule depends on when they arrive."""

    def figures(seed):
        model = bench(task="regression", **SETTINGS).play(*stream("regression"), seed=seed, restarts=6)
        totals = model.finish()
        assert totals["late"]
        windows = [(each["labelled"], each["metrics"]["mae"]) for each in model.lines("performance")]
        return [by_id(model.lines("drift")), windows, {name: totals[name] for name in ("late", "matched")}]

    assert_same(figures(0), figures(None))


def test_detectors_see_first_errors_in_order_of_time_and_id(bench):
    random = np.random.default_rng(0)
    wrong = random.random(3000) < np.repeat([0.1, 0.5, 0.1], 1000)
    known = np.arange(3000) * 10 + random.integers(0, 30, 3000) * 60 - np.arange(3000) * 10 % 60
    predictions = [prediction(n, n * 10, score=0.9) for n in range(3000)]
    outcomes = [outcome(n, int(known[n]), label=int(not wrong[n])) for n in np.argsort(known).tolist()]
    model = bench(detectors=["ddm"]).play(predictions, outcomes, seed=0, restarts=3)
    model.finish()

    expected, ddm = [], drift.binary.DDM()
    for time, _, error in sorted((max(int(known[n]), n * 10), str(n), wrong[n]) for n in range(3000)):
        ddm.update(bool(error))
        expected += [at(time)] * ddm.drift_detected
    assert expected
    assert [each["time"] for each in model.lines("change", level="drift")] == expected


@pytest.mark.parametrize("labelled_reference", [True, False])
def test_page_hinkley_gives_the_same_signals_in_metres_and_kilometres(bench, tmp_path, labelled_reference):
    random = np.random.default_rng(1)
    normal, errors = random.normal(0, 500, 500), random.normal(0, np.repeat([500, 2000, 300], 500))

    def signals(unit):
        labels = {"label": normal / unit} if labelled_reference else {}
        reference = write_reference(tmp_path, f"{unit}.csv", prediction=np.zeros(500), **labels)
        model = bench(reference, task="regression", detectors=["page_hinkley"])
        predictions = [prediction(n, n, prediction=0) for n in range(1500)]
        model.play(predictions, [outcome(n, n, label=errors[n] / unit) for n in range(1500)]).finish()
        return [each["time"] for each in model.lines("change")]

    assert at(500) < signals(1)[0] < at(560)
    assert signals(1) == signals(1000)
