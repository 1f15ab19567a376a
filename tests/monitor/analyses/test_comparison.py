import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from monitor.common.errors import InputError
from monitor.config.analyses.registry import ANALYSES
from monitor.engine.periods import period_figures
from sinks.figures_json import figures_as_json
from tests.support.engine import DAY, HOUR, START, Bench, assert_same, by_id, outcome, prediction


@pytest.fixture(autouse=True)
def without_other_analyses(monkeypatch):
    wanted = [each for each in ANALYSES if each.name in ("comparison",)]
    monkeypatch.setattr("monitor.engine.opening.ANALYSES", wanted)


def shadow(labels, scores, seconds, field="score"):
    """`scores` has each version's. Later versions answer a little later."""
    predictions = [
        prediction(name, second + lag / 100, version=version, **{field: own[name]})
        for name, second in enumerate(seconds)
        for lag, (version, own) in enumerate(scores.items())
    ]
    return predictions, [
        outcome(name, second + 600, label=labels[name]) for name, second in enumerate(seconds)
    ]


def canary(versions, wrong, seconds):
    predictions = [
        prediction(name, second, version=str(versions[name]), score=0.9)
        for name, second in enumerate(seconds)
    ]
    return predictions, [
        outcome(name, second + 60, label=int(not wrong[name])) for name, second in enumerate(seconds)
    ]


def scored(size, noises):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=size)
    logits = {version: 2 * labels - 1 + noise * random.normal(size=size) for version, noise in noises.items()}
    return labels.tolist(), {
        version: (1 / (1 + np.exp(-own))).round(3).tolist() for version, own in logits.items()
    }


def test_mcnemar_has_its_worked_value(tmp_path):
    scores = {"old": [0.1] * 30 + [0.9] * 70, "new": [0.9] * 85 + [0.1] * 15}
    [found] = Bench(tmp_path).play(*shadow([1] * 100, scores, range(100))).finish()["comparisons"]
    assert (found["champion"], found["challenger"], found["design"]) == ("old", "new", "shadow")
    expected = {"only_champion_wrong": 30, "only_challenger_wrong": 15, "chi2": 4.3556, "p": 0.03689}
    assert found["mcnemar"] == pytest.approx(expected, abs=5e-5)
    assert found["loss_difference"]["estimate"] == pytest.approx(-0.15)
    # Enough for one look, but not for any number of them.
    assert found["verdict"] == "undecided"


def test_a_better_shadow_wins_with_the_differences_that_scikit_learn_finds(tmp_path):
    labels, scores = scored(1500, {"v1": 1.5, "v2": 0.8})
    bench = Bench(tmp_path).play(*shadow(labels, scores, range(0, 15_000, 10)))
    assert bench.snapshot().analyses["comparison"].trials[0].verdict == "challenger_better"
    assert "differences" in bench.lines("comparison", verdict="challenger_better")[0]
    auc = bench.finish()["comparisons"][0]["differences"]["roc_auc"]
    assert auc["estimate"] == pytest.approx(
        roc_auc_score(labels, scores["v2"]) - roc_auc_score(labels, scores["v1"])
    )
    assert 0 < auc["lower"] < auc["estimate"] < auc["upper"]


def test_named_versions_take_their_roles_and_others_are_left_out(tmp_path):
    random = np.random.default_rng(0)
    values = {
        name: (scale * random.normal(size=500)).tolist() for name, scale in {"a": 2, "b": 1, "c": 1}.items()
    }
    bench = Bench(tmp_path, task="regression", champion="b", challenger="a")
    [found] = bench.play(*shadow([0] * 500, values, range(500), "prediction")).finish()["comparisons"]
    assert (found["champion"], found["challenger"], found["verdict"]) == ("b", "a", "champion_better")
    assert found["loss_difference"]["estimate"] == pytest.approx(
        (np.abs(values["a"]) - np.abs(values["b"])).mean()
    )
    assert "mcnemar" not in found


def test_one_version_cannot_take_both_roles(tmp_path):
    with pytest.raises(InputError, match="name two versions"):
        Bench(tmp_path, champion=1, challenger="1")


def test_a_ramp_that_meets_harder_hours_is_no_difference(tmp_path):
    random, seconds = np.random.default_rng(0), np.arange(0, 4 * HOUR, 3)
    later = seconds >= 2.5 * HOUR
    versions = np.where(random.random(len(seconds)) < np.where(later, 0.8, 0.1), "v2", "v1")
    wrong = random.random(len(seconds)) < np.where(later, 0.5, 0.05)
    assert wrong[versions == "v2"].mean() - wrong[versions == "v1"].mean() > 0.25
    bench = Bench(tmp_path).play(*canary(versions, wrong, seconds.tolist()))
    [found] = bench.finish()["comparisons"]
    assert {line["verdict"] for line in [found, *bench.lines("comparison")]} == {"undecided"}
    assert found["design"] == "canary"
    assert found["differences"]["accuracy"]["lower"] < 0 < found["differences"]["accuracy"]["upper"]


def test_a_challenger_whose_errors_are_reported_first_is_not_blamed(tmp_path):
    names = np.arange(6000)
    versions, wrong = np.where(names % 10 == 9, "v2", "v1"), names // 10 % 5 == 0
    predictions, outcomes = canary(versions, wrong, (2 * names).tolist())
    early = [
        each for each, name in zip(outcomes, names, strict=True) if versions[name] == "v1" or wrong[name]
    ]
    bench = Bench(tmp_path, min_count=10).play(predictions, early)
    assert bench.lines("comparison")[-1]["loss_difference"]["estimate"] > 0.7
    assert not bench.lines("comparison", verdict="champion_better")


def test_corrections_take_a_verdict_back(tmp_path):
    scores = {"v1": [0.1] * 400, "v2": [0.9] * 400}
    predictions, outcomes = shadow([1] * 400, scores, range(0, 12_000, 30))
    outcomes += [outcome(name, 13_000, label=0) for name in range(0, 400, 2)]
    bench = Bench(tmp_path).play(predictions, outcomes)
    assert bench.lines("comparison")[-1]["verdict"] == "challenger_better"
    [found] = bench.finish()["comparisons"]
    assert (found["verdict"], found["mcnemar"]["only_champion_wrong"]) == ("undecided", 200)
    assert found["differences"]["accuracy"]["estimate"] == 0


def test_the_next_challenger_meets_the_version_that_took_over(tmp_path):
    days = [["v1"], ["v1", "v2"], *[["v2"]] * 4, *[["v2", "v3"]] * 3]
    versions = [day[place % len(day)] for day in days for place in range(96)]
    seconds = range(0, len(days) * DAY, 900)
    bench = Bench(tmp_path, window="1d", outcome_horizon="1d").play(
        *canary(versions, [0] * len(versions), seconds)
    )
    assert [trial.challenger for trial in bench.snapshot().analyses["comparison"].trials] == ["v3"]
    assert [line["challenger"] for line in bench.lines("comparison", final=True)] == ["v2"]
    pairs = [(each["champion"], each["challenger"]) for each in bench.finish()["comparisons"]]
    assert pairs == [("v1", "v2"), ("v2", "v3")]


def test_missing_outcomes_count_as_negatives(tmp_path):
    labels, scores = scored(600, {"v1": 1.5, "v2": 0.8})
    predictions, outcomes = shadow(labels, scores, range(0, 18_000, 30))
    bench = Bench(tmp_path, missing_outcome="negative", outcome_horizon="1h")
    line = bench.play(predictions, [each for each in outcomes if each["label"]]).lines("comparison")[0]
    # The champion's very first prediction came before there was a challenger.
    old, new = ((np.array(own[1:120]) >= 0.5) != labels[1:120] for own in scores.values())
    assert line["mcnemar"]["only_champion_wrong"] == (old & ~new).sum()
    assert line["loss_difference"]["estimate"] == pytest.approx(new.mean() - old.mean())


@pytest.mark.parametrize("settings", [{}, {"missing_outcome": "negative"}])
@pytest.mark.slow
def test_results_do_not_depend_on_cuts_or_restarts(tmp_path, settings):
    labels, scores = scored(700, {"v1": 1.5, "v2": 0.6, "v3": 1.5})
    predictions, outcomes = shadow(labels, scores, range(0, 28_000, 40))
    predictions = [each for each in predictions if each["version"] == "v1" or int(each["id"]) > 111]
    outcomes += [outcome(name, 40 * name + 5000, label=1) for name in range(0, 700, 9)]
    outcomes.sort(key=lambda each: each["timestamp"])
    found = []
    for seed in (None, 1):
        bench = Bench(tmp_path / str(seed), outcome_horizon="2h", **settings)
        totals = bench.play(predictions, outcomes, seed, restarts=4).finish()
        found.append([totals["comparisons"], by_id(bench.lines("comparison"))])
    assert [each["verdict"] for each in totals["comparisons"]] == ["challenger_better", "undecided"]
    assert_same(*found)


def test_a_period_compares_its_own_cohorts_and_the_whole_run_agrees_with_the_totals(tmp_path):
    labels, scores = scored(900, {"v1": 1.5, "v2": 0.8})
    bench = Bench(tmp_path).play(*shadow(labels, scores, range(0, 18_000, 20)))
    [total] = bench.finish()["comparisons"]
    [whole] = figures_as_json(period_figures(bench.model))["comparison"]["trials"]
    assert all(whole[key] == total[key] for key in ("labelled", "verdict", "since"))
    assert whole["loss_difference"] == pytest.approx(total["loss_difference"])
    assert whole["differences"] == total["differences"]

    hours = ((START + hour * HOUR) * 1_000_000 for hour in (1, 3))
    [part] = period_figures(bench.model, *hours).sections["comparison"].view.trials
    old, new = ((np.array(scores[name]) >= 0.5)[180:540] != labels[180:540] for name in ("v1", "v2"))
    assert (part.labelled["challenger"], part.differences) == (360, {})
    assert part.loss_difference.estimate == pytest.approx(new.mean() - old.mean())
