from fractions import Fraction

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from detectors.performance.sums import Sums, exact_squares


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(st.floats(-1e200, 1e200), st.integers(-(10**6), 10**6)), min_size=1, max_size=40))
def test_sums_are_exact_whole_or_merged(terms):
    values, weights = map(np.array, zip(*terms, strict=True))
    expected = sum(Fraction(value) * weight for value, weight in terms)
    singles = [Sums.of(np.array([[value]]), np.array([weight])) for value, weight in terms]
    for sums in (Sums.of(values[None], weights), Sums.merge(singles)):
        assert sums.exact(slice(1)) == expected
        assert sums.rounded() == [float(expected)]


@settings(derandomize=True)
@given(st.floats(1e-100, 1e100))
def test_squares_are_exact(value):
    assert sum(Fraction(part[0]) for part in exact_squares(np.array([value]))) == Fraction(value) ** 2
