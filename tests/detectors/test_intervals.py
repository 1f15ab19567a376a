import numpy as np
import pytest
from scipy import stats

from benchmarks.decisions import SOURCES, coverage
from detectors.intervals import intervals, wilson
from detectors.performance.binary import BinarySummary
from detectors.performance.multiclass import MulticlassSummary
from detectors.performance.regression import RegressionSummary

ONE = np.ones(1, int)


@pytest.mark.parametrize(("part", "whole"), [(0, 10), (40, 100), (7, 7)])
def test_wilson_is_scipys(part, whole):
    assert wilson(part, whole) == pytest.approx(stats.binomtest(part, whole).proportion_ci(method="wilson"))


@pytest.mark.parametrize("name", ["binary", "four classes", "regression"])
def test_intervals_hold_the_truth_about_as_often_as_they_claim(name):
    held = coverage(SOURCES[name], 400, 200, population=60_000)
    assert held.min() >= 0.9
    conservative = ["ece", "roc_auc"] if name == "four classes" else ["ece"]
    assert held.drop(conservative, errors="ignore").mean() < 0.975


@pytest.mark.parametrize(
    "summary",
    [
        BinarySummary.of(np.array([1.0]), np.array([True]), np.array([True]), ONE),
        BinarySummary.of(np.array([np.nan]), np.array([True]), np.array([False]), ONE),
        BinarySummary.of(
            np.array([0.0, 1.0]), np.array([False, True]), np.array([False, True]), ONE.repeat(2)
        ),
        MulticlassSummary.of([{}], ["a"], ["b"], ONE),
        MulticlassSummary.of([{"a": 1.0}] * 2, ["a", "a"], ["a", "b"], ONE.repeat(2)),
        RegressionSummary.of(np.zeros(3), np.zeros(3), ONE.repeat(3)),
        RegressionSummary.of(np.array([1e100, 0, 1e-100]), np.zeros(3), ONE.repeat(3)),
    ],
)
@pytest.mark.filterwarnings("error")
def test_degenerate_pairs_give_finite_intervals(summary):
    metrics = summary.report(1, None, curves=False).metrics
    found = intervals(summary, metrics)
    assert found
    assert all(-np.inf < low <= metrics[name] <= high < np.inf for name, (low, high) in found.items())
