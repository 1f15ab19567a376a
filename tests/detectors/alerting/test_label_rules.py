import numpy as np
import pytest
from scipy.special import expit

from benchmarks.alerts import flights, losses
from benchmarks.alerts.labels import LabelRules, classified, summed
from benchmarks.alerts.traffic import MONTH_HOURS, REFERENCE_HOURS, Traffic
from detectors.alerting.calibration import CalibrationEvidence, CalibrationRule
from detectors.alerting.loss import LossEvidence, LossRule, Occasion
from detectors.alerting.losses import Losses, LossWording
from detectors.alerting.timeline import DAY, HOUR, MINUTE, Timeline
from detectors.codec import decode, encode
from tests.support.data import dataset

TIMES = np.arange(14 * 24 * 200) * (HOUR // 200)
SCORES = np.linspace(0.05, 0.95, 10)
ERRORS, SIZES = LossWording("error rate", binary=True), LossWording("absolute error")


def rows(values, **more):
    return Losses(np.asarray(values, float), np.ones(len(values)), **more)


def fit(reference, times, **options):
    rule = LossRule.fit(reference, Timeline(len(reference.values), times, None, "UTC"), **options)
    return decode(encode(rule), LossRule)


def flags(right, wrong):
    return Losses(np.array([0.0, 1.0]), np.array([right, wrong]))


@pytest.fixture(scope="module")
def error_rule():
    return fit(rows(np.random.default_rng(0).random(len(TIMES)) < 0.1), TIMES)


@pytest.fixture(scope="module")
def wild_rule():
    """Errors are 15% on most days, and 70% on one day in seven."""
    chance = np.where(TIMES // DAY % 7 == 3, 0.7, 0.15)
    return fit(rows(np.random.default_rng(0).random(len(TIMES)) < chance), TIMES)


def judge(update, evidence, cohorts, window=HOUR, expected=0, places=None, weight=1.0):
    """The causes after each cohort of (right, wrong) labels, with a restart after each."""
    verdicts = []
    for place, counts in zip(places or range(len(cohorts)), cohorts, strict=True):
        coverage = sum(counts) / max(expected, sum(counts))
        when = Occasion(place * window, (place + 1) * window, "normal", coverage, weight)
        verdicts.append(update(evidence, flags(*counts), when, ERRORS))
        evidence = decode(encode(evidence), LossEvidence)
    return verdicts


def pages(rule, cohorts, **options):
    return judge(rule.update, rule.start(), cohorts, **options)


def warnings(rule, cohorts, window=DAY, **options):
    return judge(rule.update_trend, rule.start(), cohorts, window, **options)


def first(verdicts):
    """How many cohorts it took to fire."""
    return next((place for place, causes in enumerate(verdicts, 1) if causes), None)


def test_a_doubled_error_rate_fires_and_clears(error_rule):
    verdicts = pages(error_rule, [(900, 100)] * 5 + [(720, 180)] * 50 + [(900, 100)] * 3, expected=1000)
    assert not any(verdicts[:5])
    assert all(verdicts[6:55])
    assert not any(verdicts[56:])
    (cause,) = verdicts[10]
    assert (cause.column, cause.since, cause.broken) == ("loss", 5 * HOUR, False)
    assert cause.summary == "loss: error rate is 20%, normally 10%"


@pytest.mark.parametrize("cohort", [(1000, 0), (800, 100), (400, 100), (0, 100)])
def test_fewer_errors_or_errors_that_arrive_first_are_quiet(error_rule, cohort):
    assert not any(pages(error_rule, [cohort] * 50, expected=1000))
    assert not any(warnings(error_rule, [cohort] * 30, expected=1000))


def test_onset_is_the_earliest_bad_cohort_in_any_order(error_rule):
    assert pages(error_rule, [(840, 160)] * 4, places=[9, 7, 8, 10])[-1][0].since == 7 * HOUR


@pytest.mark.parametrize(("size", "hours"), [(10, 12), (100_000, 6)])
def test_a_gross_rise_pages_within_hours_though_the_reference_has_wild_days(wild_rule, size, hours):
    assert first(pages(wild_rule, [(0.1 * size, 0.9 * size)] * 24)) <= hours
    assert not any(pages(wild_rule, [(0.3 * size, 0.7 * size)] * 24))


def test_a_gross_rise_pages_at_one_row_an_hour():
    times = np.arange(28 * 24) * HOUR
    rule = fit(rows(np.arange(len(times)) % 10 == 0), times)
    assert first(pages(rule, [(0, 1)] * 24)) <= 11


def test_a_gross_rise_clears_within_hours_however_long_it_lasted(wild_rule):
    def hours_to_clear(length):
        verdicts = pages(wild_rule, [(0, 100)] * length + [(85, 15)] * 12)
        return sum(map(bool, verdicts[length:]))

    assert max(hours_to_clear(6), hours_to_clear(100)) <= 2


def test_evidence_of_a_gross_rise_is_the_same_for_any_window(wild_rule):
    def evidence_after_two_hours(window):
        evidence, size = wild_rule.start(), 120 * window / HOUR
        for start in range(DAY, DAY + 2 * HOUR, window):
            if start == DAY:  # The cohort before was calm.
                wild_rule.update(evidence, flags(size, 0), Occasion(start - window, start), ERRORS)
            wild_rule.update(evidence, flags(0.1 * size, 0.9 * size), Occasion(start, start + window), ERRORS)
        return evidence.gross.ratio

    # Two hours of 120 rows count for 2 * 120 / 13 rows, and five beyond the limit are needed.
    expected = 2 * 120 / 13 * (0.9 - wild_rule.gross.shares[0].limit) / 5
    assert 0 < expected < 1
    for window in (5 * MINUTE, HOUR, 2 * HOUR):
        assert evidence_after_two_hours(window) == pytest.approx(expected)


def test_a_holiday_needs_more_evidence(wild_rule):
    cohorts = [(0, 100)] * 24
    assert first(pages(wild_rule, cohorts)) < first(pages(wild_rule, cohorts, weight=1 / 3)) < 12


def test_false_positives_page_though_storms_have_as_many_errors():
    rng = np.random.default_rng(0)
    scores = expit(rng.normal(-2, 0.8, len(TIMES)))
    labels = 1.0 * (rng.random(len(TIMES)) < np.where(TIMES // DAY % 7 == 3, 0.85, scores))
    rule = fit(classified(scores, labels), TIMES, threshold=0.5)
    evidence, cohort = rule.start(), classified(np.full(100, 0.6), 1.0 * (np.arange(100) < 25))
    verdicts = [rule.update(evidence, cohort, Occasion(t, t + HOUR), ERRORS) for t in (0, HOUR)]
    assert verdicts[1][0].summary.startswith("loss: 75% of predictions are false positives, normally 0.")


def test_shuffled_labels_are_a_gross_rise_where_a_day_of_equally_large_errors_is_not():
    rng, times = np.random.default_rng(0), np.arange(28 * 24 * 3) * (HOUR // 3)
    predictions = 100 + 50 * np.sin(times / DAY)
    labels = predictions + rng.normal(0, 4, len(times)) + 60 * (times // DAY % 14 == 5)

    def paired(places, labels):
        return rows(np.abs(predictions - labels)[places], pairs=np.array([predictions, labels])[:, places])

    rule = fit(paired(slice(None), labels), times)

    def day(labels):
        evidence = rule.start()
        cohorts = (
            (paired(slice(3 * h, 3 * h + 3), labels), Occasion(h * HOUR, h * HOUR + HOUR)) for h in range(24)
        )
        return [rule.update(evidence, *cohort, SIZES) and evidence.gross.causes for cohort in cohorts]

    assert not any(day(labels + 45))
    assert "labels do not follow the predictions" in day(rng.permutation(predictions))[-1][0].summary


def test_a_small_lasting_rise_warns_and_clears(error_rule):
    verdicts = warnings(error_rule, [(900, 100)] * 3 + [(865, 135)] * 20 + [(900, 100)] * 10)
    assert first(verdicts) == 3 + 5
    assert all(verdicts[7:23])
    assert not any(verdicts[28:])
    (cause,) = verdicts[10]
    assert cause.since == 3 * DAY
    assert cause.summary.startswith(
        "loss: error rate has averaged 14% for days, against 10% in the reference (1.3"
    )


def test_a_few_terrible_days_are_no_trend(error_rule):
    assert not any(warnings(error_rule, ([(100, 900)] * 3 + [(900, 100)] * 4) * 4))


@pytest.mark.parametrize("window", [HOUR, 6 * HOUR, DAY, 3 * DAY])
def test_evidence_of_a_trend_is_the_same_for_any_window(error_rule, window):
    evidence, size = error_rule.start(), 240 * window / DAY
    for start in range(0, 3 * DAY, window):
        error_rule.update_trend(
            evidence, flags(0.87 * size, 0.13 * size), Occasion(start, start + window), ERRORS
        )
    trend = error_rule.mean.rule
    deviation = np.sqrt(trend.row_variance / 240 + trend.daily_variance)
    assert evidence.trend.ratio == pytest.approx((3 * (0.13 - trend.limit("normal")) / deviation / 5).item())
    assert 0 < evidence.trend.ratio < 1


def test_one_absurd_loss_in_the_reference_does_not_hide_a_trend():
    sizes = np.random.default_rng(0).exponential(1, len(TIMES))
    rule = fit(rows(np.append(1e12, sizes[1:])), TIMES)
    evidence, day = rule.start(), rows(1.35 * sizes[:1000])
    assert [rule.update_trend(evidence, day, Occasion(t, t + DAY), SIZES) for t in range(0, 7 * DAY, DAY)][-1]


def test_rare_clicks_that_halve_page_and_a_fall_by_a_third_warns():
    rule = fit(rows(np.random.default_rng(0).random(len(TIMES)) > 0.08), TIMES)
    assert first(pages(rule, [(40, 960)] * 24)) <= 6
    assert first(warnings(rule, [(55, 945)] * 14)) <= 7


def test_a_rule_says_when_it_cannot_fire(error_rule):
    hopeless = fit(rows(np.ones(500)), None)
    assert [hopeless.can_page(ERRORS, "normal"), hopeless.can_warn(ERRORS, "normal")] == [False, False]
    assert [error_rule.can_page(ERRORS, "normal"), error_rule.can_warn(ERRORS, "normal")] == [True, True]


@pytest.mark.slow
def test_bike_sharing_warns_by_day_35_and_pages_by_day_120():
    table = flights.load(dataset("bike_sharing"))
    table["loss"] = (table.label - table.prediction).abs()
    reference, stream = table[table.learn], table[~table.learn]
    rule = fit(rows(reference.loss), reference.time.to_numpy())
    evidence, paging, warning = rule.start(), [], []
    for day, cohort in stream.groupby(stream.time // DAY):
        about = evidence, rows(cohort.loss), Occasion(day * DAY, (day + 1) * DAY), SIZES
        paging.append(rule.update(*about))
        warning.append(rule.update_trend(*about))
    assert 14 < first(warning) <= 35
    assert all(warning[35:350])
    assert 60 < first(paging) < 120
    assert all(paging[120:330])


@pytest.mark.slow
def test_retail_orders_warn_within_21_days_of_a_loss_of_135_percent_and_not_otherwise():
    table = flights.load(dataset("retail_orders"))
    table["loss"] = 1.0 * ((table.score >= 0.5) != table.label)
    reference, stream = table[table.learn], table[~table.learn]
    rule = fit(rows(reference.loss), reference.time.to_numpy())
    days, errors, rng = stream.time.to_numpy() // DAY, stream.loss.to_numpy(), np.random.default_rng(1000)

    def days_to_warn(errors, start, length):
        evidence = rule.start()
        for day in np.unique(days[(days >= start) & (days < start + length)]).tolist():
            if rule.update_trend(
                evidence, rows(errors[days == day]), Occasion(day * DAY, day * DAY + DAY), ERRORS
            ):
                return day + 1 - start
        return np.inf

    assert days_to_warn(errors, days[0], 365) == np.inf
    delays = []
    for start in range(days[0], days[-1] - 21, 8):
        own = errors[(days >= start) & (days < start + 21)].mean()
        added = rng.random(len(errors)) < (1.35 * reference.loss.mean() - own) / (1 - own)
        delays.append(days_to_warn(np.maximum(errors, added), start, 42))
    print(f"{len(delays)} starts: median {np.median(delays)} days, at most {max(delays)}")
    assert max(delays) <= 21


@pytest.fixture(scope="module")
def calibration_rule():
    """Fitted on a model that promises 4 points too much."""
    rng = np.random.default_rng(0)
    scores = rng.choice(SCORES, len(TIMES))
    hits = 1.0 * (rng.random(len(TIMES)) < scores - 0.04)
    rule = CalibrationRule.fit(scores, hits, Timeline(len(TIMES), TIMES, None, "UTC"))
    return decode(encode(rule), CalibrationRule)


def judge_scores(rule, scores, truth, positives_kept=1.0, negatives_kept=1.0, trend=False):
    rng, evidence, verdicts = np.random.default_rng(1), rule.start(), []
    update, window = (rule.update_trend, DAY) if trend else (rule.update, HOUR)
    for start in range(0, 48 * window, window):
        positives = rng.binomial(100, truth)
        hits, misses = rng.binomial(positives, positives_kept), rng.binomial(100 - positives, negatives_kept)
        when = Occasion(start, start + window, coverage=(hits + misses).sum() / 1000)
        verdicts.append(update(evidence, (scores, hits + misses, hits), when))
        evidence = decode(encode(evidence), CalibrationEvidence)
    return verdicts


@pytest.mark.parametrize("trend", [False, True])
@pytest.mark.parametrize("kept", [(1, 1), (1, 0.8), (0.8, 1), (1, 0.1)])
def test_the_references_own_gap_is_quiet_whichever_class_arrives_first(calibration_rule, kept, trend):
    assert not any(judge_scores(calibration_rule, SCORES, SCORES - 0.04, *kept, trend))


@pytest.mark.parametrize("trend", [False, True])
def test_scores_that_move_and_stay_true_are_quiet(calibration_rule, trend):
    scores = np.linspace(0.86, 0.99, 10)
    assert not any(judge_scores(calibration_rule, scores, scores - 0.04, trend=trend))


@pytest.mark.parametrize(("power", "direction"), [(0.5, 1), (2.5, -1)])
def test_a_gap_on_either_side_fires(calibration_rule, power, direction):
    verdicts = judge_scores(calibration_rule, SCORES, SCORES**power)
    assert all(verdicts[2:])
    (cause,) = verdicts[-1]
    assert cause.column == "score"
    assert cause.summary.startswith("score: scores near 0.")
    now, normal = (float(word[:-1]) for word in cause.summary.split() if word.endswith("%"))
    assert direction * (now - normal) > 15


def test_a_gap_that_lasts_warns_but_one_that_closes_does_not(calibration_rule):
    assert first(judge_scores(calibration_rule, SCORES, np.maximum(SCORES - 0.14, 0), trend=True)) <= 10
    assert not any(judge_scores(calibration_rule, SCORES, SCORES, trend=True))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [0, 1, 1000])
@pytest.mark.parametrize("value", [0.0, 1.0])
@pytest.mark.parametrize("labels", [0, 500])
def test_degenerate_references_fit_and_accept_their_own_like(count, value, labels):
    values, times = np.full(count, value), np.arange(count) * HOUR
    cohort, counts = np.array([value]), np.array([labels])
    loss = fit(rows(values, pairs=np.array([values, values])), times)
    calibration = CalibrationRule.fit(values, values, Timeline(count, None, None, "UTC"))
    of_loss, scores = loss.start(), calibration.start()
    for start in range(0, 10 * DAY, DAY):
        when = Occasion(start, start + DAY, "high")
        for update in (loss.update, loss.update_trend):
            assert update(of_loss, Losses(cohort, counts), when, SIZES) == ()
        for update in (calibration.update, calibration.update_trend):
            assert update(scores, (cohort, counts, cohort * counts), when) == ()


@pytest.mark.slow
def test_the_benchmarks_shortcuts_agree_with_the_long_way():
    months, expected = [], []
    for seed, flipped in enumerate([0, 0.02, 0.125]):
        run = Traffic.draw([seed], cyclic=True)
        rules = LabelRules.simulated(run, 200)
        negatives, positives = cohorts = run.cohorts(200, REFERENCE_HOURS, MONTH_HOURS, flipped)
        months.append((rules.loss, rules.calibration, summed(negatives + positives, positives)))
        expected.append(np.any(list(rules.verdicts(cohorts, REFERENCE_HOURS, "normal")), 0).tolist())
    assert losses.alerts_in(months, "normal").tolist() == expected
    assert (expected[0], expected[-1]) == ([False] * 3, [True] * 3)
