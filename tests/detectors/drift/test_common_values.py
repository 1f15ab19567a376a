"""A value that holds a tenth of the reference has a bin to itself."""

import numpy as np
import pytest

from detectors.drift.grid import Grid


def scores(reference, window):
    grid = Grid.fit({"x": np.array(reference, float)})
    return grid.scores(grid.summarise(grid.locate({"x": np.array(window, float)})), 1)["x"]


def test_a_flag_and_its_mirror_get_equal_scores():
    first, mirror = scores([1] * 950 + [0] * 50, [0] * 100), scores([0] * 950 + [1] * 50, [1] * 100)
    assert first == pytest.approx(mirror)
    assert first["psi"] > 7


@pytest.mark.parametrize("sign", [1, -1])
def test_leaving_a_common_value_is_seen_in_either_direction(sign):
    assert scores([0] * 1000, [sign] * 100)["js"] == pytest.approx(1)


def test_the_bins_say_which_value_is_alone():
    grid = Grid.fit({"x": np.array([0.0] * 6 + [1.0] * 14)})
    labels, shares, _ = grid.distributions(grid.reference)["x"]
    assert labels == ("< 0", "0", "0 to under 1", "1", "> 1", "missing")
    assert shares == (0, 0.3, 0, 0.7, 0, 0)
