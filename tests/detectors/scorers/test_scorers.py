import numpy as np
import pytest

from detectors.scorers.encoder import Encoder
from detectors.scorers.mauve import frontier_area, mauve
from detectors.scorers.topics import unit


def sample(seed, shares):
    random, centres = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(4, 32))
    return unit(centres[random.choice(4, 500, p=shares)] + random.normal(size=(500, 32)))


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ([0.25] * 4, 0.971),
        ([0.55, 0.15, 0.15, 0.15], 0.802),
        ([0.5, 0.5, 0, 0], 0.268),
        ([1, 0, 0, 0], 0.063),
    ],
)
def test_mauve_matches_its_authors_package(shares, expected):
    """The mean of five seeds of mauve-text 0.4.0, which differ among themselves by up to 0.03."""
    assert mauve(sample(1, [0.25] * 4), sample(2, shares)) == pytest.approx(expected, abs=0.03)


def test_the_divergence_curve_matches_it_exactly():
    p, q = np.array([0.5, 0.3, 0.2, 0]), np.array([0.1, 0.3, 0.3, 0.3])
    assert frontier_area(p, q) == pytest.approx(0.37156168025190417, abs=1e-12)


def test_one_text_repeated_has_not_drifted():
    assert mauve(unit(np.ones((40, 8))), unit(np.ones((40, 8)))) == pytest.approx(1)


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "t5"},
        {"model_type": "bert", "hidden_act": "relu"},
        {"model_type": "deberta-v2", "conv_kernel_size": 3},
    ],
)
def test_an_architecture_that_would_be_computed_wrongly_is_refused(config):
    with pytest.raises(ValueError, match=f"its {list(config)[-1]} is"):
        Encoder(config, {})
