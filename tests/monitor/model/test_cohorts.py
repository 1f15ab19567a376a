import numpy as np
import pytest

from tests.support.engine import HOUR, at, outcome, prediction, write_reference


def hour_of(hour, labelled, count=100, wrong=0, delay=60):
    """Predictions of 0.9, with outcomes for the first few."""
    names = [f"{hour}-{n}" for n in range(count)]
    predictions = [prediction(name, hour * HOUR + n, score=0.9) for n, name in enumerate(names)]
    outcomes = [outcome(names[n], hour * HOUR + n + delay, label=int(n >= wrong)) for n in range(labelled)]
    return predictions, outcomes


def pass_time(model, hours):
    """Both watermarks move, on outcomes that match nothing and predictions that get none."""
    names = [f"tick{hours}-{n}" for n in range(3)]
    model.feed("predictions", [prediction(name, hours * HOUR, score=0.5) for name in names])
    return model.feed("outcomes", [outcome(f"no-{name}", hours * HOUR, label=0) for name in names]).snapshot()


def test_gauges_wait_for_ninety_percent_of_the_labels_and_later_ones_revise_them(bench):
    predictions, outcomes = hour_of(0, 100, wrong=10)
    model = bench().play(predictions, outcomes[11:])
    early = pass_time(model, 2)
    assert (early.performance, early.pending, early.label_coverage) == (None, 11 + 3, 0.89)
    assert "89% of recent predictions" in early.notes["performance"]
    assert early.label_delay_seconds[50] == pytest.approx(60, rel=0.05)

    model.feed("outcomes", outcomes[10:11])
    assert pass_time(model, 3).performance.report.metrics["accuracy"] == 1
    model.feed("outcomes", outcomes[:10])
    assert pass_time(model, 4).performance.report.metrics["accuracy"] == 0.9


@pytest.mark.parametrize(("labelled", "mature"), [(49, False), (50, True)])
def test_at_its_horizon_a_cohort_needs_half_its_labels(bench, labelled, mature):
    model = bench(outcome_horizon="2h").play(*hour_of(0, labelled))
    assert pass_time(model, 3).performance is None
    assert not model.lines("performance")
    assert (pass_time(model, 4).performance is not None) == mature
    [line] = model.lines("performance")
    assert (line["labelled"], line["mature"], line["metrics"]["tp"]) == (labelled, mature, labelled)


def test_expected_coverage_lowers_the_bar(bench):
    model = bench(expected_coverage=0.4).play(*hour_of(0, 36))
    assert pass_time(model, 2).performance.labelled == 36


def test_the_quality_window_rolls_and_goes_stale(bench):
    model = bench(quality_window="2h", outcome_horizon="2h")
    for hour, wrong in enumerate([50, 10, 20]):
        model.play(*hour_of(hour, 100, wrong=wrong))
    assert pass_time(model, 4).performance.report.metrics["accuracy"] == 0.85
    assert pass_time(model, 9).performance is None


def test_label_drift_and_mase_come_from_the_references_labels(bench, tmp_path):
    reference = write_reference(tmp_path, prediction=[0] * 40, label=[0, 2] * 20)
    model = bench(reference, task="regression")
    model.play(
        [prediction(n, n, prediction=0) for n in range(40)], [outcome(n, 50, label=3) for n in range(40)]
    )
    view = pass_time(model, 2).performance
    assert (view.label_drift.scores["ks"], view.label_drift.scores["wasserstein"]) == (1, 2)
    assert view.report.metrics["mase"] == 1.5


def test_missing_outcomes_become_negatives_unless_the_label_feed_has_failed(bench, tmp_path):
    reference = write_reference(tmp_path, score=[0.9] * 100, label=[1] * 20 + [0] * 80)
    model = bench(reference, missing_outcome="negative", outcome_horizon="1h")
    model.play(*hour_of(0, 20)).restart().play(*hour_of(1, 15))
    view = pass_time(model, 4).performance
    assert (view.labelled, view.report.metrics["tp"], view.report.metrics["fp"]) == (100, 20, 80)
    assert [(each["labelled"], each["mature"]) for each in model.lines("performance")] == [
        (100, True),
        (15, False),
    ]


def test_a_users_threshold_fires_at_maturity_and_resolves(bench):
    limit = {"metric": "accuracy", "below": 0.8, "severity": "critical"}
    model = bench(quality_window="1h", thresholds=[limit])
    for hour, wrong in enumerate([0, 30, 40, 0]):
        model.play(*hour_of(hour, 100, wrong=wrong))
    pass_time(model, 5)
    fired, resolved = model.lines("alert", name="performance_threshold")
    assert (fired["time"], fired["severity"]) == (at(2 * HOUR + 300), "critical")
    assert "accuracy is 0.7, below 0.8" in fired["summary"]
    assert (resolved["time"], resolved["state"]) == (at(4 * HOUR + 300), "resolved")


def test_one_early_error_signals_ddm_and_pages_nobody(bench, tmp_path):
    reference = write_reference(tmp_path, score=[0.9] * 1000, label=(np.arange(1000) % 50 > 0).astype(int))
    predictions, outcomes = hour_of(0, 41, count=41)
    outcomes[-1]["label"] = 0
    model = bench(reference).play(predictions, outcomes)
    pass_time(model, 2)
    assert len(model.lines("change", detector="ddm", level="drift")) == 1
    assert not model.lines("alert")
