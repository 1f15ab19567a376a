from monitor.tasks.regression import RegressionTask
from tests.support.tasks import outputs_of, report_of, summary_of


def test_a_huge_label_taken_back_leaves_the_variance_exact():
    task = RegressionTask()
    summary = summary_of(task, [1e9, 1, 2, 3], prediction=[0.1, 2, 2, 3])
    corrected = summary.merged([summary_of(task, [1e9], weight=-1, prediction=[0.1])])
    assert report_of(corrected).metrics["r2"] == 0.5


def test_unusable_values():
    outputs = outputs_of(RegressionTask(), prediction=[1, "2.5", "many", None, 1e300])
    assert (outputs.payloads, outputs.invalid) == ([1, 2.5, None, None, None], {"prediction": 2})
    good, bad = RegressionTask().read_outcomes({"label": ["3", "three"]})
    assert good == {"label": 3}
    assert bad.startswith("label 'three' is not a number")
