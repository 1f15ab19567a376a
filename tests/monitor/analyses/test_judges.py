import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from monitor.analyses.scorers import asking
from monitor.common.errors import InputError
from monitor.llm import budget
from tests.support.chat import Raw, data_of
from tests.support.engine import HOUR, outcome, prediction
from tests.support.programs import wait_for

TEXT = {"task": "text", "text": {"metrics": []}, "quality": "label", "step": "1h", "outcome_horizon": "6h"}


@pytest.fixture
def judge(chat, monkeypatch):
    """The stand-in's grade is the text itself."""
    monkeypatch.setattr(budget, "today", lambda: 100)
    chat.answer = lambda request: data_of(request)["text"]
    return lambda **keys: {
        "it": {"type": "judge", "rubric": "factual", "sample": 1, "endpoint": chat.endpoint} | keys
    }


def stream(texts, first=0):
    return [prediction(n, n * 600, text=text, input="Why?") for n, text in enumerate(texts, first)]


def view(run):
    return run.snapshot().analyses["scorers"].scorers["it"]


def series(run):
    found = run.snapshot().analyses["scorers"].series("m")
    return {(metric.name.removeprefix("tidegauge_"), *labels[2:]): value for metric, labels, value in found}


def test_an_unreadable_reply_is_failed_and_in_no_mean(bench, judge):
    run = bench(scorers=judge(), **TEXT).play(stream(["yes", "no", "yes", "yes", None, "Perhaps"]))
    assert view(run).problem == "the reply is not a grade"
    totals = run.finish()["scorers"]["it"]
    assert [totals[key] for key in ("scored", "missing", "failed", "mean")] == [4, 1, 1, 0.75]
    assert totals["budget"]["calls"] == 5


def test_a_spent_budget_shows_and_survives_restarts_and_changes(bench, judge, chat, monkeypatch):
    run = bench(scorers=judge(budget={"calls": 4}), **TEXT).play(stream(["yes"] * 3))
    assert series(run)["scorer_budget_spent",] == 0
    run.restart().play(stream(["yes"] * 3, 3))
    found = series(run)
    assert [found["scorer_cases_total", state] for state in ("scored", "over_budget", "failed")] == [4, 2, 0]
    assert (found["scorer_budget_spent",], found["scorer_budget_used_ratio", "calls"]) == (1, 1)
    run.restart(scorers=judge(budget={"calls": 5}, timeout="5m")).play(stream(["yes"] * 2, 6))
    assert (view(run).cases["scored"], len(chat.requests)) == (5, 5)
    run.restart(scorers=judge(budget={"calls": 5}, rubric="relevant")).play(stream(["yes"], 8))
    assert (view(run).cases["scored"], len(chat.requests)) == (0, 5)
    monkeypatch.setattr(budget, "today", lambda: 101)
    run.play(stream(["yes"], 9))
    assert (view(run).budget.calls, view(run).budget.spent) == (1, False)


@pytest.mark.parametrize("seed", [None, 1, 2])
def test_kappa_equals_scikit_learn_whichever_side_comes_first(bench, judge, seed):
    random = np.random.default_rng(0)
    grades = random.integers(2, size=80)
    labels = np.where(random.random(80) < 0.8, grades, 1 - grades)[:60].tolist()
    outcomes = [outcome(n, n * 600 + HOUR, label=label) for n, label in enumerate([*labels, 4.5])]
    run = bench(scorers=judge(), **TEXT)
    run.play(stream([["no", "yes"][each] for each in grades]), outcomes, seed=seed, cuts=6, restarts=2)
    expected = {"cases": 60, "agreed": (grades[:60] == labels).sum(), "unusable_labels": 1}
    kappa = pytest.approx(cohen_kappa_score(grades[:60], labels))
    assert run.finish()["scorers"]["it"]["agreement"] == expected | {"kappa": kappa}
    assert series(run)["scorer_kappa",] == kappa


@pytest.mark.parametrize(
    ("keys", "model", "texts", "labels"),
    [
        ({"rubric": "refused"}, {}, ["yes", "no"], [{"label": 0}, {"label": True}]),
        (
            {"rubric": "refused", "label_field": "no_help"},
            {},
            ["yes", "no"],
            [{"no_help": "Yes"}, {"no_help": 0}],
        ),
        ({}, {"positive_label": "up"}, ["yes", "no"], [{"label": "up"}, {"label": "down"}]),
        ({"rubric": "How kind is it?", "scale": 3}, {}, ["1", "3"], [{"label": 1.0}, {"label": "3"}]),
    ],
)
def test_labels_are_read_as_the_rubric_means_them(bench, judge, keys, model, texts, labels):
    run = bench(scorers=judge(**keys), **TEXT | model)
    run.play(stream(texts), [outcome(n, HOUR, **label) for n, label in enumerate(labels)])
    assert run.finish()["scorers"]["it"]["agreement"]["kappa"] == 1
    assert not run.rejects


def test_q2_runs_as_a_scorer_for_which_lower_is_better(bench, chat):
    chat.script = ["Who?\nAnswer: Ann", "Ann", "Who?\nAnswer: Bo", "Unknown"]
    run = bench(scorers={"it": {"type": "q2", "sample": 1, "endpoint": chat.endpoint}}, **TEXT)
    predictions = [prediction(n, n, text=text, context="Ann won.") for n, text in enumerate(["Ann.", "Bo."])]
    totals = run.play(predictions, [outcome(n, 9, label=1 - n) for n in range(2)]).finish()["scorers"]["it"]
    assert (totals["mean"], totals["agreement"]["kappa"]) == (0.5, 1)


def test_a_backtest_stops_when_the_endpoint_is_down(bench, judge, chat):
    chat.answer = lambda _: Raw(401)
    with pytest.raises(InputError, match="cannot use its endpoint: the endpoint answered 401"):
        bench(scorers=judge(), **TEXT).play(stream(["yes"] * 9))
    assert len(chat.requests) == 3


def test_the_daemon_rests_an_endpoint_that_is_down_and_then_tries_again(bench, judge, chat, monkeypatch):
    chat.script = [Raw(404)] * 3
    run = bench(scorers=judge(), backtest=False, **TEXT).play(stream(["yes"] * 9))
    wait_for(lambda: view(run).cases["failed"] == 9, "the failures")
    assert (len(chat.requests), "404" in view(run).problem) == (3, True)
    clock = asking.time.monotonic
    monkeypatch.setattr(asking.time, "monotonic", lambda: clock() + asking.REST_SECONDS)
    run.play(stream(["yes"], 9))
    wait_for(lambda: view(run).cases["scored"] == 1, "the recovery")
    assert view(run).problem is None


def test_a_hung_endpoint_holds_up_neither_reading_nor_a_restart(bench, judge, chat):
    chat.answer = chat.hang
    run = bench(scorers=judge(timeout="1h"), backtest=False, **TEXT).play(stream(["yes"] * 4))
    wait_for(lambda: chat.requests, "the request")
    assert view(run).backlog == 4
    after = view(run.restart())
    assert (after.cases["lost"], after.budget.calls) == (4, 1)


def test_a_missing_key_is_refused_at_the_start(bench, judge, chat):
    with pytest.raises(InputError, match="NO_SUCH_KEY"):
        bench(scorers=judge(endpoint=chat.endpoint | {"key": {"env": "NO_SUCH_KEY"}}), **TEXT)
