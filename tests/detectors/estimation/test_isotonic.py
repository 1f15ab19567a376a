import numpy as np
import pytest
from scipy.optimize import isotonic_regression

from detectors.estimation.isotonic import isotonic_steps


@pytest.mark.parametrize("size", [1, 2, 50, 5_000])
def test_the_fit_is_scipys(size):
    rng = np.random.default_rng(size)
    counts = rng.integers(1, 5, size).astype(float)
    hits = rng.binomial(counts.astype(int), np.linspace(0.1, 0.9, size)).astype(float)
    starts, rates = isotonic_steps(hits, counts)
    expected = isotonic_regression(hits / counts, weights=counts).x
    np.testing.assert_allclose(rates.repeat(np.diff([*starts, size])), expected, atol=1e-12)
    assert (np.diff(rates) > 0).all()
