from detectors.estimation.estimate import Estimate
from sinks.analyses.estimation import EstimateGap, EstimationView


def sample_view():
    estimates = {"accuracy": Estimate(0.78, 0.75, 0.81), "roc_auc": Estimate(0.7, 0.66, 0.74)}
    return EstimationView(
        1_749_913_200.0, 1_749_999_600.0, 940, estimates, EstimateGap("accuracy", 0.79, 0.74, 910)
    )
