from detectors.comparison.bootstrap import Difference
from detectors.comparison.sequence import Interval, mcnemar
from sinks.analyses.comparison import ComparisonView, TrialView


def sample_view():
    trial = TrialView(
        "v1",
        "v2",
        1_735_689_600.0,
        "shadow",
        {"champion": 5000, "challenger": 5000},
        "challenger_better",
        Interval(-0.03, -0.045, -0.015),
        mcnemar(300, 150),
        {"accuracy": Difference(0.03, 0.016, 0.043, 0.76, 0.79)},
    )
    return ComparisonView((trial,), "error rate")
