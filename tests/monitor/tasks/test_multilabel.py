import msgspec
import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from detectors import codec
from monitor.tasks.multilabel import MultilabelTask
from tests.support.engine import DAY, HOUR, Bench, at, outcome, prediction, write_reference
from tests.support.labels_and_forecasts import as_events, assert_figures, label_scores, multilabel_metrics
from tests.support.tasks import report_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TASK = MultilabelTask()


def summary_of(scores, labels, task=TASK):
    payloads = task.read_predictions({"scores": scores}).payloads
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(payloads)) == payloads
    return task.summarise(payloads, task.read_outcomes({"labels": labels}), np.ones(len(labels), np.int64))


@pytest.mark.slow
def test_a_thousand_labels_equal_scikit_learn_in_bounded_space():
    scores, truth = label_scores(np.random.default_rng(0), 60, 1000)
    truth[:, 7], scores[:, 7] = False, 0.01  # never true and never predicted
    names = [f"t{n}" for n in range(1000)]
    summary = summary_of(*as_events(names, scores, truth))
    report = report_of(summary)
    assert_figures(report.metrics, multilabel_metrics(scores, truth))
    expected = precision_recall_fscore_support(truth, scores >= 0.5, zero_division=0)
    for figure, values in zip(("precision", "recall", "f1", "support"), expected, strict=True):
        assert [report.classes[name].get(figure, 0) for name in names] == pytest.approx(values, abs=1e-12)
    assert len(codec.encode(summary.merged([summary] * 4))) < 3_300_000


def test_a_label_without_a_score_has_the_score_zero():
    scores, truth = label_scores(np.random.default_rng(1), 300)
    objects, lists = as_events("abcd", scores, truth)
    high = [{name: score for name, score in row.items() if score >= 0.3} for row in objects]
    assert {} in high
    expected = multilabel_metrics(scores * (scores >= 0.3), truth)
    assert_figures(report_of(summary_of(high, lists)).metrics, expected)


def test_labels_may_have_thresholds_of_their_own():
    scores, truth = label_scores(np.random.default_rng(2), 300)
    summary = summary_of(*as_events("abcd", scores, truth), MultilabelTask(0.4, {"b": 0.8}))
    assert_figures(report_of(summary).metrics, multilabel_metrics(scores, truth, [0.4, 0.8, 0.4, 0.4]))


def test_labels_past_the_limit_are_pooled_and_micro_averages_stay_exact():
    report = report_of(
        summary_of([{f"t{n}": 0.9} for n in range(1200)], [[f"t{n - n % 2}"] for n in range(1200)])
    )
    assert (len(report.classes), report.classes["(other)"]["support"]) == (1001, 200)
    assert report.metrics["f1_micro"] == report.metrics["subset_accuracy"] == 0.5


def test_the_forms_of_an_outcome():
    same = [["b", "a", "a "], {"a": 1, "b": True, "c": 0}, '["a", "b"]']
    assert TASK.read_outcomes({"labels": same}) == [{"labels": ["a", "b"]}] * 3
    assert TASK.read_outcomes({"labels": [7.0, []]}) == [{"labels": ["7"]}, {"labels": []}]
    problems = TASK.read_outcomes({"labels": [None, [["a"]], {"a": 0.5}, list(range(1001))]})
    for problem, words in zip(problems, ("send []", "neither", "not 0, 1", "limit is 1,000"), strict=True):
        assert words in problem


def test_a_bad_score_costs_only_itself_and_many_scores_get_no_column_each():
    many = {f"t{n}": 0.1 for n in range(51)}
    outputs = TASK.read_predictions({"scores": [{"a": 0.2, "b": 7}, {"b": "x"}, [0.1], None, many]})
    assert (outputs.payloads[:4], outputs.invalid) == ([{"a": 0.2}, None, None, None], {"scores": 3})
    assert list(outputs.columns) == ["score_a", "top_label", "expected_labels"]
    assert "score_t3" in MultilabelTask(watched=["t3"]).read_predictions({"scores": [many]}).columns


@pytest.mark.parametrize("weighted", [False, True])
def test_figures_are_exact_with_corrections_and_restarts(tmp_path, weighted):
    random = np.random.default_rng(3)
    scores, truth = label_scores(random, 400)
    objects, lists = as_events("abcd", scores, truth)
    weights = random.lognormal(size=400).round(3)
    predictions = [prediction(n, 30 * n, scores=row, weight=weights[n]) for n, row in enumerate(objects)]
    outcomes = [outcome(n, 30 * n + 60, labels=["typo"] if n % 5 == 0 else lists[n]) for n in range(400)]
    outcomes += [outcome(n, 30 * n + 4000, labels=lists[n]) for n in range(0, 400, 5)]
    outcomes.sort(key=lambda each: each["timestamp"])
    bench = Bench(tmp_path, task="multilabel", weighted=weighted)
    totals = bench.play(predictions, outcomes, seed=1, cuts=5, restarts=3).finish()
    expected = multilabel_metrics(scores, truth, weights=weights if weighted else None)
    assert totals["metrics"].keys() == expected.keys()
    assert_figures(totals["metrics"], expected)
    assert sorted(totals["classes"]) == list("abcd")


@pytest.mark.parametrize("silenced", [[], pytest.param(["label=t17"], marks=pytest.mark.slow)])
def test_one_label_of_many_that_is_never_predicted_is_named(tmp_path, silenced):
    random, names = np.random.default_rng(4), [f"t{n}" for n in range(60)]
    scores, truth = label_scores(random, 2000, 60)
    times = np.append(np.linspace(-8 * DAY, -1, 1000), np.linspace(0, 20 * HOUR, 1000)).round()
    scores[times >= 10 * HOUR, 17] = 0
    objects, lists = as_events(names, scores, truth)
    columns = {"timestamp": list(map(at, times[:1000])), "scores": objects[:1000], "labels": lists[:1000]}
    reference = write_reference(tmp_path, **columns)
    bench = Bench(tmp_path, task="multilabel", reference=reference, step="1h", never_alert_on=silenced)
    rows = range(1000, 2000)
    bench.play(
        [prediction(n, times[n], scores=objects[n]) for n in rows],
        [outcome(n, times[n] + 60, labels=lists[n]) for n in rows],
    ).restart().finish()
    alerts = bench.lines("alert", state="firing")
    assert [alert["name"] for alert in alerts] == ([] if silenced else ["performance"])
    for alert in alerts:
        assert alert["summary"].startswith("label=t17: recall is ")
        assert at(10 * HOUR) < alert["time"] < at(18 * HOUR)
