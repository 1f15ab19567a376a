import numpy as np
import pytest

from tests.support.transport import mover_score_by_linear_programming

mover = pytest.importorskip("detectors.scorers.mover", reason="needs the moverscore extra")


@pytest.mark.parametrize("lengths", [(1, 1), (1, 7), (5, 5), (13, 8), (40, 57)])
def test_it_equals_scipys_linear_programme(lengths):
    random = np.random.default_rng(lengths)
    one, other = (random.normal(0.3, 1, (length, 16)).astype(np.float32) for length in lengths)
    expected = mover_score_by_linear_programming(one, other)
    assert mover.mover_score(one, other) == pytest.approx(expected, abs=1e-9)
    assert mover.mover_score(other, one) == pytest.approx(expected, abs=1e-9)


def test_the_longest_texts_reach_the_optimum():
    from scipy.optimize import linear_sum_assignment

    one, other = np.random.default_rng(0).normal(size=(2, 510, 8))
    one, other = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (one, other))
    distances = np.linalg.norm(one[:, None] - other, axis=2)
    expected = 1 - distances[linear_sum_assignment(distances)].mean()
    assert mover.mover_score(one, other) == pytest.approx(expected, abs=1e-9)


def test_a_text_without_words_is_as_bad_as_can_be():
    words = np.ones((3, 4))
    assert mover.mover_score(words[:0], words) == mover.mover_score(-words, words) == -1
