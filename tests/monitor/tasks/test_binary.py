import numpy as np

from monitor.tasks.binary import BinaryTask
from tests.support.tasks import outputs_of, report_of, summary_of


def test_labels_in_every_spelling():
    outcomes = BinaryTask().read_outcomes({"label": [1, 1.0, True, "1", "True", 0, False, "false", "0.0"]})
    assert outcomes == [{"label": 1}] * 5 + [BinaryTask().negative_outcome] * 4


def test_an_unusable_label_says_why():
    missing, word = BinaryTask().read_outcomes({"label": [None, "fraud"]})
    assert missing == "label is missing"
    assert word == "label 'fraud' is not 0, 1, true or false; set positive_label"


def test_with_a_positive_label_every_other_is_negative():
    outcomes = BinaryTask(positive_label="fraud").read_outcomes({"label": ["fraud", "ok", 1, None]})
    assert outcomes == [{"label": 1}, {"label": 0}, {"label": 0}, "label is missing"]


def test_a_score_outside_the_unit_interval_is_invalid_and_a_missing_one_is_not():
    outputs = outputs_of(BinaryTask(), score=[0, 1.5, "high", None, "0.25", -0.1, float("nan")])
    assert outputs.payloads == [0, None, None, None, 0.25, None, None]
    assert outputs.invalid == {"score": 3}
    assert outputs.columns.keys() == {"score"}


def test_classes_without_scores_count_in_the_confusion_matrix_alone():
    fields = {"score": [0.3, None, None], "prediction": [None, True, "0"]}
    assert outputs_of(BinaryTask(), **fields).columns["prediction"].tolist() == [None, "1", "0"]
    summary = summary_of(BinaryTask(threshold=0.3), [0, 1, 1], **fields)
    report = report_of(summary)
    assert report.confusion == {"0": {"0": 0, "1": 1}, "1": {"0": 1, "1": 1}}
    assert report.classes["1"] == {"support": 2, "precision": 0.5, "recall": 0.5, "f1": 0.5}
    assert report.metrics["brier"] == 0.3**2
    labels, counts = summary.labels()
    assert (labels.names, counts.tolist()) == (["0", "1"], [1, 2])


def test_a_table_gives_both_sides():
    table = {"age": np.ones(2), "score": np.array([0.2, 0.7]), "label": np.array([1, np.nan])}
    fields, used = BinaryTask().read_table(table)
    assert fields == {"score": [0.2, 0.7], "prediction": [None, None], "label": [1, None]}
    assert used == {"score", "label"}
