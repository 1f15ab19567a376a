"""One suite for every registered detector."""

import subprocess
import sys

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import drift

from detectors import DDM, PageHinkley, codec
from detectors.sequential.registry import DETECTORS, create, restore

RIVER = {
    "ddm": drift.binary.DDM,
    "page_hinkley": lambda **options: drift.PageHinkley(**{"delta": 0.1} | options),
    "adwin": drift.ADWIN,
    "kswin": lambda **options: drift.KSWIN(**{"seed": 0} | options),
    "eddm": drift.binary.EDDM,
    "hddm_a": drift.binary.HDDMA,
    "hddm_w": drift.binary.HDDMW,
}
every_detector = pytest.mark.parametrize("name", DETECTORS)


def river_signals(name, options, values):
    detector, signals, level = RIVER[name](**options), [], None
    for index, value in enumerate(values.tolist()):
        if np.isnan(value):
            continue
        detector.update(value)
        before = level
        level = (
            "drift" if detector.drift_detected else getattr(detector, "warning_detected", None) and "warning"
        )
        if level == "drift" or (level and before != "warning"):
            signals.append((index, level))
    return signals


def signals_across_restarts(name, options, values, cuts):
    detector, signals, start = create(name, options), [], 0
    for batch in np.split(values, sorted(cuts)):
        signals += [(start + index, level) for index, level in detector.update(batch)]
        start += len(batch)
        detector = restore(name, detector.save())
    return signals


def changing(name, rng, length):
    rates = np.repeat([0.1, 0.8, 0.05, 0.6], length // 4)
    values = rng.random(len(rates)) < rates if DETECTORS[name].binary_input else rng.normal(4 * rates)
    return np.where(rng.random(len(rates)) < 0.02, np.nan, values)


@every_detector
def test_signals_are_rivers_across_batches_and_restarts(name):
    rng = np.random.default_rng(3)
    values = changing(name, rng, 600 if name == "kswin" else 4000)
    expected = river_signals(name, {}, values)
    assert "drift" in dict(expected).values()
    assert create(name, {}).update(values) == expected
    around_signals = [index + step for index, _ in expected for step in (0, 1, 2)]
    assert (
        signals_across_restarts(name, {}, values, [*around_signals, *rng.integers(0, len(values), 30)])
        == expected
    )


OPTIONS = {
    "ddm": {
        "warm_start": st.integers(0, 40),
        "warning_threshold": st.sampled_from([0.0, 1.0, 2.0, 4.0]),
        "drift_threshold": st.sampled_from([1.0, 2.0, 3.0]),
    },
    "page_hinkley": {
        "min_instances": st.integers(0, 40),
        "delta": st.sampled_from([0.0, 0.005, 0.1, 0.25]),
        "threshold": st.sampled_from([0.5, 1.0, 5.0, 50.0]),
        "alpha": st.sampled_from([0.9, 0.9999, 1.0]),
        "mode": st.sampled_from(["up", "down", "both"]),
    },
}


@pytest.mark.parametrize("name", OPTIONS)
@settings(derandomize=True, max_examples=150, deadline=None)
@given(data=st.data(), seed=st.integers(0, 2**32), cuts=st.lists(st.integers(0, 1200), max_size=10))
def test_our_own_detectors_match_river_in_any_settings_and_on_ties(name, data, seed, cuts):
    options = data.draw(st.fixed_dictionaries(OPTIONS[name]))
    rng = np.random.default_rng(seed)
    periodic = np.resize(rng.integers(0, 2, rng.integers(2, 9)), 600)
    values = np.concatenate([periodic, changing(name, rng, 600)])
    assert signals_across_restarts(name, options, values, cuts) == river_signals(name, options, values)


@every_detector
@pytest.mark.parametrize("values", [[], [0] * 150, [1] * 150, [np.nan] * 150, [0, np.inf] * 75])
def test_empty_constant_and_missing_input_is_silent(name, values):
    assert create(name, {}).update(np.array(values, float)) == []


@every_detector
def test_state_stays_small(name):
    detector = create(name, {})
    detector.update(np.resize([0.0, 1.0], 400 if name == "kswin" else 20_000))
    assert len(detector.save()) < 6000


@every_detector
def test_an_unknown_or_bad_setting_is_named(name):
    with pytest.raises(ValueError, match="no setting 'state'"):
        create(name, {"state": None})
    for key in set(DETECTORS[name].__struct_fields__) - {"state"}:
        for value in (-1, float("nan"), "many", None):
            with pytest.raises(ValueError, match=key):
                create(name, {key: value})


def test_an_unknown_detector_is_named():
    with pytest.raises(ValueError, match="'cusum'; choose from ddm"):
        create("cusum", {})


def test_settings_that_contradict_each_other_are_refused():
    with pytest.raises(ValueError, match="twice `stat_size`"):
        create("kswin", {"window_size": 50})
    with pytest.raises(ValueError, match="at least `beta`"):
        create("eddm", {"alpha": 0.5})


def test_state_from_another_release_of_river_is_dropped():
    detector = create("eddm", {})
    fresh = detector.save()
    detector.update(np.ones(50))
    detector.save()
    detector.state = msgspec.structs.replace(detector.state, release="0.1")
    assert restore("eddm", codec.encode(detector)).save() == fresh


def test_ddm_signals_at_the_first_error_after_a_perfect_start():
    assert DDM().update(np.append(np.zeros(40), 1)) == [(40, "drift")]


def test_page_hinkley_sees_a_fall():
    [(index, _)] = PageHinkley().update(np.repeat([5.0, 0.0], 100))
    assert 100 < index < 115


def test_checking_settings_imports_neither_river_nor_scipy():
    code = (
        "import sys, detectors.drift.grid; from detectors.sequential import registry;"
        "[registry.create(name, {}) for name in registry.DETECTORS];"
        "assert not {'river', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
