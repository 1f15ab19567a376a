import numpy as np
import pytest
from scipy.stats import chi2

from benchmarks.comparison import CASES, first_verdict
from detectors.comparison.bootstrap import differences
from detectors.comparison.sequence import arm_moments, cohort_terms, mcnemar


@pytest.mark.parametrize(("design", "loss"), CASES)
@pytest.mark.slow
def test_equal_versions_are_rarely_called_different_in_a_month(design, loss):
    assert sum(first_verdict(seed, design, loss, 0)[0] != 0 for seed in range(20)) <= 1


@pytest.mark.parametrize(("design", "loss"), CASES)
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_real_difference_is_found(design, loss, sign):
    assert first_verdict(0, design, loss, 0.4 * sign, hours=240)[0] == sign


def test_split_traffic_agrees_with_a_regression_on_the_strata():
    random = np.random.default_rng(0)
    stratum = random.integers(4, size=500)
    arm = random.random(500) < 0.2 * stratum
    losses = random.exponential(1 + stratum)
    strata = [
        [arm_moments(losses[(stratum == each) & (arm == role)]).sum(1) for role in (0, 1)]
        for each in range(4)
    ]
    terms = cohort_terms(np.array(strata), np.zeros(5), np.zeros(2))
    coefficients = np.linalg.lstsq(np.column_stack([arm, np.eye(4)[stratum]]), losses)[0]
    assert terms.score / terms.weight == pytest.approx(coefficients[0])


def test_mcnemar_follows_the_chi_square_distribution():
    assert mcnemar(3, 40).p == pytest.approx(chi2.sf(36**2 / 43, 1))
    assert mcnemar(0, 0).p == mcnemar(7, 7).p == 1


@pytest.mark.parametrize("paired", [False, True])
def test_bootstrap_intervals_are_as_wide_as_normal_theory_says(paired):
    random = np.random.default_rng(0)
    old = random.normal(size=100)
    new = old + random.normal(1, 0.3, size=100)
    found = differences(old, new, lambda blocks: {"mean": np.mean(blocks)}, paired=paired)["mean"]
    error = np.sqrt(((new - old).var() if paired else new.var() + old.var()) / 100)
    assert found.estimate == pytest.approx((new - old).mean())
    assert found.upper - found.lower == pytest.approx(2 * 1.96 * error, rel=0.15)
