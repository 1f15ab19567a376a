"""A float32 is the same value whether it is spelled short, as in CSV, or widened, as in most JSON."""

from itertools import product

import numpy as np
import pytest

from monitor.common.values import shorten_float32
from monitor.config.model import ModelSettings
from monitor.reference.data import Rows
from monitor.reference.drift import DriftReference

SHORT = np.array([0.7, 0.7, 0.7, 0.2, 0.5] * 10)
WIDENED = SHORT.astype(np.float32).astype(float)


@pytest.mark.parametrize(("normal", "live"), list(product([SHORT, WIDENED], repeat=2)))
def test_the_spelling_is_no_drift(normal, live):
    reference = DriftReference.fit(Rows({"x": normal}, {}), ModelSettings(task="binary"))
    grid = reference.grid
    found = grid.scores(grid.summarise(grid.locate(reference.convert({"x": live})[0])), 1)["x"]
    assert (found["ks"], found["psi"]) == (0, 0)


def test_it_agrees_with_numpys_shortest_spelling_and_leaves_other_numbers_alone():
    rng = np.random.default_rng(0)
    doubles = rng.normal(size=20_000) * 10.0 ** rng.integers(-9, 5, 20_000)
    singles = doubles.astype(np.float32)
    assert (shorten_float32(singles.astype(float)) == singles.astype(str).astype(float)).all()
    others = np.append(doubles, [0, 1e300, 123456792, np.nan])
    assert np.array_equal(shorten_float32(others), others, equal_nan=True)
