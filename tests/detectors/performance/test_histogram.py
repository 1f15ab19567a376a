import numpy as np
import pytest

from detectors.performance.histogram import MAX_CELLS, Histogram, ProbabilityHistogram


def counted(kind, values):
    return kind.of(values, [np.ones(len(values), int)])


@pytest.mark.parametrize("kind", [Histogram, ProbabilityHistogram])
def test_few_distinct_values_are_kept_exactly(kind):
    distinct = np.append(np.random.default_rng(0).random(MAX_CELLS - 3), [0, 0.5, 1])
    values, (counts,) = counted(kind, np.append(distinct.repeat(3), -0.0)).occupied()
    np.testing.assert_array_equal(values, np.sort(distinct))
    assert counts.tolist() == [4, *[3] * (MAX_CELLS - 1)]


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (1e9, 0.001), (-5, 1), (0, 1e-200)])
def test_many_values_keep_their_distribution(centre, spread):
    raw = np.sort(np.random.default_rng(0).normal(centre, spread, 100_000))
    values, (counts,) = counted(Histogram, raw).occupied()
    assert MAX_CELLS / 2 <= len(values) <= MAX_CELLS
    np.testing.assert_array_equal(raw.searchsorted(values), counts.cumsum() - counts)
    assert counts.max() < 0.005 * len(raw)


def test_zero_keeps_a_cell_of_its_own_among_many_values():
    raw = np.append(np.zeros(500), np.random.default_rng(0).lognormal(0, 3, 50_000))
    values, (counts,) = counted(Histogram, raw).occupied()
    assert (values[0], counts[0]) == (0, 500)
