import numpy as np
import pytest

from detectors.root_cause.onset import find_onset

TIMES = np.arange(4800)
ONSET = 2030
SHAPES = {
    "sudden": (TIMES >= ONSET, 30),
    "gradual": (((TIMES - ONSET) / 2000).clip(0, 1), 400),
    "recurring": ((TIMES >= ONSET) & ((TIMES - ONSET) % 900 < 400), 30),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shape_and_onset_are_found_in_noisy_errors(shape):
    strength, tolerance = SHAPES[shape]
    right = 0
    for seed in range(20):
        errors = np.random.default_rng(seed).random(len(TIMES)) < 0.1 + 0.5 * strength
        found = find_onset(TIMES, errors - 0.1, 100, 0.0)
        right += found.shape == shape and abs(found.time - ONSET) <= tolerance
    assert right >= 18


@pytest.mark.parametrize("residuals", [np.zeros(0), np.zeros(500), -np.ones(500)])
def test_there_is_no_onset_without_a_rise(residuals):
    assert find_onset(np.arange(len(residuals)), residuals, 100, 0.0) is None
