import numpy as np
import pytest

from benchmarks.alerts import flights
from detectors.alerting.calibration import CalibrationEvidence, CalibrationRule
from detectors.alerting.loss import LossEvidence, LossRule
from detectors.alerting.timeline import DAY, HOUR
from detectors.codec import decode, encode
from tests.support.data import dataset

TIMES = np.arange(14 * 24 * 500) * (HOUR // 500)
SCORES = np.linspace(0.05, 0.95, 10)


@pytest.fixture(scope="module")
def error_rule():
    errors = 1.0 * (np.random.default_rng(0).random(len(TIMES)) < 0.1)
    return decode(encode(LossRule.fit(errors, TIMES, None, True, "error rate")), LossRule)


def judge_errors(rule, cohorts, hours=None):
    """The causes after each cohort of (right, wrong) labels out of 1,000, with a restart after each."""
    evidence, verdicts = rule.start(), []
    for hour, counts in zip(hours or range(len(cohorts)), cohorts, strict=True):
        when = hour * HOUR, (hour + 1) * HOUR
        verdicts.append(rule.update(evidence, np.array([0.0, 1.0]), np.array(counts), 1000, *when, "normal"))
        evidence = decode(encode(evidence), LossEvidence)
    return verdicts


def test_a_doubled_error_rate_fires_and_clears(error_rule):
    verdicts = judge_errors(error_rule, [(900, 100)] * 5 + [(720, 180)] * 50 + [(900, 100)] * 3)
    assert not any(verdicts[:5])
    assert all(verdicts[6:55])
    assert not any(verdicts[56:])
    (cause,) = verdicts[10]
    assert (cause.column, cause.since, cause.broken) == ("loss", 5 * HOUR, False)
    assert cause.summary == "loss: error rate is 20%, normally 10%"


@pytest.mark.parametrize("cohort", [(1000, 0), (800, 100), (400, 100)])
def test_fewer_errors_or_errors_that_arrive_first_are_quiet(error_rule, cohort):
    assert not any(judge_errors(error_rule, [cohort] * 100))


def test_onset_is_the_earliest_bad_cohort_in_any_order(error_rule):
    assert judge_errors(error_rule, [(840, 160)] * 4, hours=[9, 7, 8, 10])[-1][0].since == 7 * HOUR


@pytest.mark.slow
def test_bike_sharing_loses_quality_by_day_120_and_pages_once():
    rows = flights.load(dataset("bike_sharing"))
    rows["loss"] = (rows.label - rows.prediction).abs()
    reference, stream = rows[rows.learn], rows[~rows.learn]
    rule = LossRule.fit(reference.loss.to_numpy(), reference.time.to_numpy(), None, False, "absolute error")
    evidence, firing = rule.start(), []
    for day, cohort in stream.groupby(stream.time // DAY):
        losses, counts = np.unique(cohort.loss, return_counts=True)
        firing.append(
            bool(rule.update(evidence, losses, counts, len(cohort), day * DAY, (day + 1) * DAY, "normal"))
        )
    assert 60 < firing.index(True) < 120
    assert all(firing[120:330])


@pytest.fixture(scope="module")
def calibration_rule():
    """Fitted on a model that promises 4 points too much."""
    rng = np.random.default_rng(0)
    scores = rng.choice(SCORES, len(TIMES))
    rule = CalibrationRule.fit(scores, rng.random(len(TIMES)) < scores - 0.04, TIMES, None)
    return decode(encode(rule), CalibrationRule)


def judge_scores(rule, scores, truth, positives_kept=1.0, negatives_kept=1.0):
    rng, evidence, verdicts = np.random.default_rng(1), rule.start(), []
    for start in range(0, 2 * DAY, HOUR):
        positives = rng.binomial(100, truth)
        hits, misses = rng.binomial(positives, positives_kept), rng.binomial(100 - positives, negatives_kept)
        verdicts.append(
            rule.update(evidence, scores, hits + misses, hits, 1000, start, start + HOUR, "normal")
        )
        evidence = decode(encode(evidence), CalibrationEvidence)
    return verdicts


@pytest.mark.parametrize("kept", [(1, 1), (1, 0.8), (0.8, 1), (1, 0.1)])
def test_the_references_own_gap_is_quiet_whichever_class_arrives_first(calibration_rule, kept):
    assert not any(judge_scores(calibration_rule, SCORES, SCORES - 0.04, *kept))


def test_scores_that_move_and_stay_true_are_quiet(calibration_rule):
    scores = np.linspace(0.86, 0.99, 10)
    assert not any(judge_scores(calibration_rule, scores, scores - 0.04))


@pytest.mark.parametrize(("power", "direction"), [(0.5, 1), (2.5, -1)])
def test_a_gap_on_either_side_fires(calibration_rule, power, direction):
    verdicts = judge_scores(calibration_rule, SCORES, SCORES**power)
    assert all(verdicts[2:])
    (cause,) = verdicts[-1]
    assert cause.column == "score"
    assert cause.summary.startswith("score: scores near 0.")
    now, normal = (float(word[:-1]) for word in cause.summary.split() if word.endswith("%"))
    assert direction * (now - normal) > 15


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [0, 1, 1000])
@pytest.mark.parametrize("value", [0.0, 1.0])
@pytest.mark.parametrize("labels", [0, 500])
def test_degenerate_references_fit_and_accept_their_own_like(rows, value, labels):
    values, times = np.full(rows, value), np.arange(rows) * HOUR
    cohort, counts, when = np.array([value]), np.array([labels]), (labels, 0, HOUR, "high")
    for binary in (True, False):
        loss = LossRule.fit(values, times, None, binary, "loss")
        assert loss.update(loss.start(), cohort, counts, *when) == ()
    calibration = CalibrationRule.fit(values, values, None, None)
    assert calibration.update(calibration.start(), cohort, counts, cohort * counts, *when) == ()
