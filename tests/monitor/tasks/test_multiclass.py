import numpy as np
import pytest

from detectors.performance.multiclass import MAX_CLASSES, OTHER
from monitor.tasks.multiclass import MulticlassTask
from tests.support.tasks import outputs_of, report_of, summary_of

TASK = MulticlassTask()


def test_the_predicted_class_is_the_one_sent_or_else_the_first_of_the_likeliest():
    scores = [{"b": 0.5, "a": 0.5}, {"a": 0.9}, None, None]
    outputs = outputs_of(TASK, scores=scores, prediction=[None, "b", 7, None])
    assert outputs.columns["prediction"].tolist() == ["a", "b", "7", None]
    assert outputs.payloads == [["a", scores[0]], ["b", scores[1]], ["7", {}], None]
    np.testing.assert_array_equal(outputs.columns["score_b"], [0.5, np.nan, np.nan, np.nan])


def test_a_bad_score_costs_that_score_alone():
    too_many = dict.fromkeys(map(str, range(MAX_CLASSES + 1)), 0.0)
    outputs = outputs_of(TASK, scores=[{"a": 2, "True": "0.25", "c": None}, [0.5, 0.5], too_many])
    assert outputs.payloads == [["true", {"true": 0.25}], None, None]
    assert outputs.invalid == {"scores": 3}


def test_a_table_gathers_the_score_columns():
    table = {"x": np.ones(2), "score_1": np.array([0.2, np.nan]), "score_2": np.array([0.8, np.nan])}
    fields, used = TASK.read_table(table | {"label": np.array([2.0, np.nan])})
    assert used == {"score_1", "score_2", "label"}
    assert TASK.read_predictions(fields).payloads == [["2", {"1": 0.2, "2": 0.8}], None]
    assert TASK.read_outcomes(fields) == [{"label": "2"}, "label is missing"]


def test_figures_for_each_class():
    scores = [{"a": 0.9, "b": 0.1}, {"a": 0.6, "b": 0.4}, {"b": 1.0}]
    report = report_of(summary_of(TASK, ["a", "b", "c"], scores=scores))
    assert report.confusion == {"a": {"a": 1}, "b": {"a": 1}, "c": {"b": 1}}
    assert report.classes["a"] == {"support": 1, "precision": 0.5, "recall": 1, "f1": 2 / 3, "roc_auc": 1}
    assert report.classes["c"] == {"support": 1, "recall": 0, "f1": 0, "roc_auc": 0.5}


def test_stray_labels_are_pooled_in_any_order_and_accuracy_stays_exact():
    labels = ["cat"] * 1000 + [f"request-{number}" for number in range(3000)]
    guesses = ["cat"] * 2000 + labels[:1999:-1]
    whole = summary_of(TASK, labels, prediction=guesses)
    parts = [summary_of(TASK, labels[start::3], prediction=guesses[start::3]) for start in range(3)]
    report = report_of(whole)
    assert report == report_of(parts[2].merged(parts[:2]))
    assert len(report.classes) == MAX_CLASSES
    assert report.confusion["cat"] == {"cat": 1000}
    assert OTHER in report.confusion
    assert report.metrics["accuracy"] == pytest.approx(0.25)
