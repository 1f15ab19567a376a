import numpy as np
import pytest
from scipy.special import expit, logit

from benchmarks.alerts import flights
from detectors.alerting.drift import DriftEvidence, DriftRule, Outputs
from detectors.alerting.timeline import DAY, HOUR
from detectors.codec import decode, encode
from detectors.segments import one_of_many
from tests.support.data import dataset

START = 28 * DAY
CLASSIFIER = Outputs(("score",), 0.5)


def scores(first_day, shifts):
    """Forty rows an hour. Days differ by 0.25 sigma, and each is moved by its item of `shifts`."""
    times = first_day * DAY + np.arange(len(shifts) * 960) * (DAY // 960)
    rng = np.random.default_rng(first_day)
    days = rng.normal(0, 0.25, len(shifts)) + shifts
    return expit(rng.normal(size=len(times)) + days.repeat(960) - 1.5), times


def follow(rule, values, times, step=6 * HOUR, restart=False):
    """The sentence at the end of each step in which the score fires, by days since the start."""
    numbers, places = np.unique(times // step, return_inverse=True)
    evidence, firing = rule.start(), {}
    counts = rule.count({"score": values}, places, len(numbers))
    for start, row in zip((numbers * step).tolist(), counts, strict=True):
        for cause in rule.update(evidence, row, start, start + step, "normal"):
            firing[(start + step - times[0]) / DAY] = cause.summary
        if restart:
            evidence = decode(encode(evidence), DriftEvidence)
    return firing


def fit(outputs=CLASSIFIER):
    values, times = scores(0, np.zeros(28))
    return DriftRule.fit({"score": values}, times, None, outputs=outputs)


def test_healthy_weeks_are_quiet():
    assert not follow(fit(), *scores(28, np.zeros(60)))


def test_a_shift_inside_the_band_fires_once_it_has_lasted_and_clears_within_a_week():
    values, times = scores(28, np.repeat([0.45, 0], [25, 20]))
    assert len(follow(fit(Outputs()), values, times)) < 25, "the band alone holds for under a quarter of it"
    firing = follow(fit(), values, times)
    days = min(firing)
    assert 4 <= days <= 14
    assert 25 < max(firing) <= 32
    assert len(firing) == 4 * (max(firing) - days) + 1, "it fires once"
    share = (values[times < START + days * DAY] >= 0.5).mean()
    assert firing[days].startswith(
        f"score: over {days:.0f} days, {share:.0%} of values are positive decisions"
    )


def test_a_fall_is_worded_by_the_positive_decisions_too():
    sentences = follow(fit(), *scores(28, np.full(21, -0.6))).values()
    assert any("positive decisions (at least 0.5), normally 6.6%" in sentence for sentence in sentences)


def test_one_bad_day_leaves_no_alert_behind():
    firing = follow(fit(), *scores(28, np.repeat([0, 4, 0], [8, 1, 14])), step=HOUR)
    assert 8 < min(firing) < max(firing) < 9.5


def test_neither_the_step_nor_restarts_change_the_day():
    traffic = scores(28, np.full(14, 0.45))
    daily, restarted = follow(fit(), *traffic, step=DAY), follow(fit(), *traffic, restart=True)
    assert daily
    assert daily == {day: sentence for day, sentence in restarted.items() if day % 1 == 0}


def test_one_segment_of_many_needs_more():
    traffic = scores(28, np.full(21, 0.3))
    assert min(follow(fit(), *traffic)) < min(follow(one_of_many(fit(), 20), *traffic), default=np.inf)


@pytest.mark.slow
def test_a_doubled_share_of_delayed_flights_is_reported_within_three_weeks():
    rows = flights.load(dataset("flights_delay"))
    march, stream = rows[rows.learn], rows[~rows.learn]
    april = stream[stream.time < stream.time.min() + 21 * DAY]
    rule = DriftRule.fit(
        {"score": march.score.to_numpy()}, march.time.to_numpy(), None, "America/New_York", CLASSIFIER
    )
    values, times = april.score.to_numpy(), april.time.to_numpy()
    assert not follow(rule, values, times, HOUR)
    for usual in (march, april):
        cut = np.quantile(values, 1 - 2 * (usual.score >= 0.5).mean())
        firing = follow(rule, expit(logit(values) - logit(cut)), times, HOUR)
        assert "positive decisions" in firing[min(firing)]
