"""How evidence builds: its size, its independence of the step, and what is said about it."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import binom

from detectors.alerting.band import Band
from detectors.alerting.bins import BINS, add_counts
from detectors.alerting.cause import Cause
from detectors.alerting.cusum import Evidence, ShareCusum
from detectors.alerting.drift import DriftEvidence, DriftRule, Outputs
from detectors.alerting.timeline import DAY, HOUR, MINUTE
from detectors.codec import decode, encode

START = 28 * DAY
CLASSIFIER = Outputs(("score",), 0.5)


def arrivals(start, span, rate, seed=0):
    rng = np.random.default_rng([seed, start])
    return start + np.sort(rng.integers(0, span, round(rate * span / HOUR)))


def noise(times, daily=0.0, hourly=0.0):
    rng = np.random.default_rng(times[0])
    days, hours = (rng.normal(0, size, 2000) for size in (daily, hourly))
    return rng.normal(size=len(times)) + days[times // DAY] + hours[times // HOUR]


def steps(rule, evidence, columns, times, step):
    numbers, places = np.unique(times // step, return_inverse=True)
    for start, counts in zip(
        (numbers * step).tolist(), rule.count(columns, places, len(numbers)), strict=True
    ):
        yield start + step, rule.update(evidence, counts, start, start + step, "normal")


def first_cause(rule, columns, times, step=HOUR):
    found = ((end, causes[0]) for end, causes in steps(rule, rule.start(), columns, times, step) if causes)
    return next(found, None)


def test_evidence_is_the_binomial_likelihood_ratio_against_the_edge():
    band = Band(*(np.full((25, 1), value, np.float32) for value in (0.1, 0.2, 0.0)))
    watch, evidence = ShareCusum(band, 1, 1000.0, 300.0, "UTC"), Evidence.empty(1)
    for hour, k in enumerate([2, 30, 45]):
        counts = np.array([[k], [100]], np.float32)
        watch.update(evidence, counts, hour * HOUR, (hour + 1) * HOUR, "normal", lambda _: None)
    shifted = expit(logit(0.2) + np.array([0.04, 0.14, 0.45, 1.5, 4.5]))
    latest = (45, 100), (75, 200), (77, 300)
    expected = max((binom.logpmf(k, n, shifted) - binom.logpmf(k, n, 0.2)).max() for k, n in latest)
    assert watch.ratios(evidence, "normal") == [pytest.approx(expected / 1000, rel=1e-4)]


@pytest.mark.parametrize(("rate", "shift"), [(1, 1.5), (13, 0.9), (2000, 0.45)])
def test_evidence_after_each_hour_is_the_same_for_every_step(rate, shift):
    reference, times = arrivals(0, START, min(rate, 50)), arrivals(START, 6 * HOUR, rate)
    rule = DriftRule.fit({"x": noise(reference, 0.05, 0.1)}, reference, None)
    columns, found = {"x": noise(times) + shift}, []
    for step in (HOUR, 20 * MINUTE, 5 * MINUTE, MINUTE):
        evidence = rule.start()
        for _ in steps(rule, evidence, columns, times, step):
            pass
        rule.update(evidence, np.zeros(BINS), START + DAY, START + DAY + step, "normal")
        found.append(evidence.sums)
    assert found[0].max() > 1
    for sums in found[1:]:
        np.testing.assert_allclose(sums, found[0], atol=0.01)


def test_a_sparse_stream_fires_and_clears_in_the_same_hours_at_any_step():
    reference, times = np.arange(0, START, HOUR), np.arange(START, START + 3 * DAY, HOUR)
    rule = DriftRule.fit({"x": noise(reference)}, reference, None)
    columns = {"x": noise(times) + 100 * (times < START + DAY)}
    hourly, short = (
        [(end - 1) // HOUR for end, causes in steps(rule, rule.start(), columns, times, step) if causes]
        for step in (HOUR, 5 * MINUTE)
    )
    assert hourly == short
    assert len(hourly) > 12


def test_an_empty_step_completes_the_hour_of_a_batch():
    reference = np.repeat(np.arange(0, START, DAY), 2000)
    rule = DriftRule.fit({"x": noise(reference)}, reference, None)
    evidence, times = rule.start(), np.full(2000, START)
    [(end, causes)] = steps(rule, evidence, {"x": noise(times) + 0.8}, times, 5 * MINUTE)
    assert not causes
    assert evidence.last_end == end
    assert rule.update(evidence, np.zeros(0), end, START + HOUR, "normal")


def test_a_total_break_of_scores_fires_though_the_reference_had_stormy_days():
    reference, times = arrivals(0, START, 50), arrivals(START, DAY, 50)
    scores = expit(noise(reference, daily=0.6, hourly=0.4) - 2)
    rule = DriftRule.fit({"score": scores}, reference, None, outputs=CLASSIFIER)
    end, cause = first_cause(rule, {"score": np.random.default_rng(0).uniform(0.55, 0.8, len(times))}, times)
    assert end <= START + 6 * HOUR
    assert cause.summary.startswith("score: 100% of values are")


def test_a_norm_for_the_hour_is_named_as_one():
    def values(times, cycle):
        return {"x": noise(times) + cycle * np.cos(2 * np.pi * times / DAY)}

    reference, times = arrivals(0, START, 50), arrivals(START, 3 * HOUR, 200)
    cyclic, steady = (DriftRule.fit(values(reference, cycle), reference, None) for cycle in (1, 0))
    assert first_cause(cyclic, values(times, -0.5), times)[1].summary.endswith("at this time of day")
    assert first_cause(steady, {"x": np.full(len(times), np.nan)}, times)[1].summary.endswith("normally 0%")


def test_the_norm_is_that_of_the_hours_which_were_counted():
    band = Band(*(np.full((25, 1), value, np.float32) for value in (0.1, 0.5, 0.0)))
    band.centre[1] = 0.4
    watch, evidence, readings = ShareCusum(band, 1, 30.0, 300.0, "UTC"), Evidence.empty(1), []

    def describe(reading):
        readings.append(reading)
        return Cause("x", "", 0, False, 0)

    for hour, n in enumerate([30, 60]):
        watch.update(
            evidence, np.full((2, 1), n, np.float32), hour * HOUR, (hour + 1) * HOUR, "normal", describe
        )
    assert [reading.normally() for reading in readings] == ["normally 30% at this time of day"]


def test_a_flag_that_turns_is_described_by_its_value():
    reference, times = arrivals(0, START, 20), arrivals(START, 3 * HOUR, 200)
    rule = DriftRule.fit({"flag": 1.0 * (np.arange(len(reference)) % 20 > 0)}, reference, None)
    _, cause = first_cause(rule, {"flag": np.zeros(len(times))}, times)
    assert cause.summary == "flag: 100% of values are at most 0, normally 5.0%"


def test_the_ratio_climbs_from_zero_and_is_one_when_the_column_fires():
    reference, times = arrivals(0, START, 50), arrivals(START, 12 * HOUR, 50)
    rule = DriftRule.fit({"x": noise(reference), "y": -noise(reference)}, reference, None)
    evidence = rule.start()
    assert rule.ratios(evidence, "normal") == {"x": 0, "y": 0}
    for _, causes in steps(rule, evidence, {"x": noise(times) + 1, "y": noise(times)}, times, 10 * MINUTE):
        ratios = rule.ratios(evidence, "normal")
        assert (ratios["x"] == 1) == bool(causes)
        assert ratios["y"] < 0.3
    assert ratios["x"] == 1


def test_a_blind_spot_is_a_column_that_indeed_cannot_fire():
    reference, times = arrivals(0, START, 20), arrivals(START, 7 * DAY, 20)
    columns = {"temp": noise(reference, daily=5), "amount": noise(reference), "one": np.ones(len(reference))}
    rule = DriftRule.fit(columns, reference, None)
    assert list(rule.blind_spots("normal")) == ["temp"]
    high = {name: np.full(len(times), np.quantile(values, 0.95)) for name, values in columns.items()}
    fired = {cause.column for _, causes in steps(rule, rule.start(), high, times, HOUR) for cause in causes}
    assert fired == {"amount"}


def test_a_refitted_rule_keeps_a_firing_cause_and_takes_counts_made_before_it():
    reference, times = arrivals(0, START, 20), arrivals(START, 2 * HOUR, 200)
    columns, missing = {"score": expit(noise(reference))}, {"score": np.full(len(times), np.nan)}
    old = DriftRule.fit(columns, reference, None)
    evidence = old.start()
    *_, (end, causes) = steps(old, evidence, missing, times, HOUR)
    # As the first release stored it.
    evidence.sums, evidence.hour, evidence.outputs = evidence.sums[:4], None, None
    evidence.tally = evidence.tally[:2]
    evidence = decode(encode(evidence), DriftEvidence)
    new = DriftRule.fit(columns, reference, None, outputs=CLASSIFIER, known_bins=old.column_bins)
    counts = add_counts(*(rule.count(missing, 0 * times, 1)[0] for rule in (old, new)))
    assert counts[[BINS - 1, -1]].tolist() == [800, 400]
    [cause] = new.update(evidence, counts, end, end + HOUR, "normal")
    assert (cause.summary, cause.since) == (causes[0].summary, causes[0].since)
    assert new.ratios(evidence, "normal") == {"score": 1}
