import numpy as np
import pytest
from msgspec.structs import replace

from detectors.alerting.loss import Occasion
from detectors.scorers.standard import Standard
from monitor.model.performance.cohorts import Cohort
from monitor.model.performance.rules import PerformanceRules
from tests.support.engine import DAY, HOUR, Bench, at, outcome, prediction, write_reference

QUIET = {"data_quality": None, "estimate_performance": False, "root_cause": False, "detectors": {}}


def reference(folder):
    """Four weeks of scores of 0.9, one in ten of them wrong."""
    rows = np.arange(28 * 100)
    times = [at(row * DAY // 100 - 28 * DAY) for row in rows.tolist()]
    return str(folder / write_reference(folder, timestamp=times, score=0.9, label=1 * (rows % 10 > 0)))


def traffic(times, is_wrong, delay=lambda wrong: 60):
    predictions = [prediction(row, time, score=0.9) for row, time in enumerate(times)]
    labels = sorted((time + delay(is_wrong(row)), row) for row, time in enumerate(times))
    return predictions, [outcome(row, time, label=int(not is_wrong(row))) for time, row in labels]


def alerts(model, name):
    return [(line["state"], line["severity"], line["time"]) for line in model.lines("alert", name=name)]


def test_slow_decay_warns_whatever_the_cuts_and_restarts(tmp_path):
    events = traffic(range(0, 12 * DAY, DAY // 100), lambda row: row % 100 < 16)
    models = []
    for seed in (None, 1):
        (folder := tmp_path / str(seed)).mkdir()
        model = Bench(folder, reference=reference(folder), window="1d", step="1d", **QUIET)
        models.append(model.play(*events, seed=seed, cuts=4, restarts=2))
    whole, cut = models
    assert whole.lines("alert") == cut.lines("alert")
    line = whole.lines("alert", name="performance_trend")[0]
    assert (line["severity"], line["since"]) == ("warning", at(0))
    assert line["summary"].startswith(
        "loss: error rate has averaged 16% for days, against 10% in the reference"
    )
    views = {view.name: view for view in whole.snapshot().alerts}
    assert views["performance_trend"].evidence["loss"] == 1
    assert 0 <= views["performance"].evidence["loss"] < 1
    for model in models:
        model.close()


def test_at_one_row_an_hour_a_gross_rise_pages_within_half_a_day(bench, tmp_path):
    model = bench(reference=reference(tmp_path), step="1h", **QUIET)
    model.play(*traffic(range(0, DAY, HOUR), lambda row: True))
    (state, severity, time), *_ = alerts(model, "performance")
    assert (state, severity) == ("firing", "critical")
    assert time < at(13 * HOUR)


def test_at_one_row_an_hour_errors_that_are_labelled_days_earlier_do_not_page(bench, tmp_path):
    model = bench(reference=reference(tmp_path), step="1h", **QUIET)
    events = traffic(
        range(0, 6 * DAY, HOUR), lambda row: row % 10 == 0, lambda wrong: 60 if wrong else 6 * DAY
    )
    model.play(*events)
    assert not any(alerts(model, name) for name in ("performance", "calibration", "performance_trend"))
    assert model.snapshot().label_coverage > 0.9


def test_a_segment_does_not_take_outcomes_without_a_loss_for_good_ones(bench, tmp_path):
    model = bench(reference=reference(tmp_path), **QUIET).model
    task = model.context.task
    rules = PerformanceRules(model.performance.alerter.baseline, model.settings, task, among=10)
    payloads = task.read_predictions({"score": [0.9] * 20, "prediction": [None] * 20}).payloads
    summary = task.summarise(payloads, [{"label": 0}] * 20, np.ones(20, np.int64))

    def coverage(labelled):
        """Of a segment with 100 predictions and 20 losses, in a cohort of 1,000."""
        return rules.read(Cohort(0, 1, 0.5, 1000, labelled=labelled), summary, 100).when.coverage

    assert [coverage(1000), coverage(950), coverage(900)] == pytest.approx([1, 0.5, 0.2])


def test_a_baseline_from_before_the_new_rules_gains_them_from_its_stored_pairs(bench, tmp_path):
    references = bench(reference=reference(tmp_path), **QUIET).model.context.references
    fitted = references.baseline(references.current)
    old = replace(
        fitted,
        loss_rule=replace(fitted.loss_rule, gross=None, mean=None),
        calibration_rule=replace(fitted.calibration_rule, trend=None),
    )
    references._save(references.current.baseline, "baseline", old)
    opened = references.baseline(references.current)
    assert opened.loss_rule.gross == fitted.loss_rule.gross
    assert opened.loss_rule.mean.unclipped == pytest.approx(0.1)
    assert opened.calibration_rule.trend.normal == pytest.approx(fitted.calibration_rule.trend.normal)


def test_a_scorers_earlier_standard_gains_the_trend_from_its_grid():
    values = np.random.default_rng(0).normal(5, 1, 5000)
    fitted = Standard.fit("s", values, np.zeros(5000, np.int64), np.ones(5000), "higher", "UTC")
    standard = replace(fitted, worse=replace(fitted.worse, gross=None, mean=None)).completed("higher")
    assert standard.worse.mean.unclipped == pytest.approx(-values.mean())
    evidence, day = standard.start(), DAY * 1_000_000
    for start in range(0, 10 * day, day):
        standard.judge(evidence, {"s": values[:500] - 0.4}, "higher", Occasion(start, start + day))
    assert evidence.worse.trend.causes[0].summary.startswith("s: the score has averaged 4.5")


def test_a_reference_that_is_always_wrong_is_a_blind_spot(bench, tmp_path):
    model = bench(reference=str(tmp_path / write_reference(tmp_path, score=[0.9] * 100, label=0)), **QUIET)
    blind = {view.name for view in model.snapshot().alerts if "loss" in view.blind_spots}
    assert blind == {"performance", "performance_trend"}


@pytest.mark.parametrize(("holidays", "pages"), [(None, True), ("us", False)])
def test_silence_on_a_holiday_does_not_page(bench, holidays, pages):
    """The stream starts on Saturday 15 June 2024, and is silent on the 19th."""
    first = -200 * DAY
    times = [time for time in range(0, 6 * DAY, 15 * 60) if time // DAY != 4]
    model = bench(holidays=holidays, window="6h", step="1h", outcomes_topic=None)
    model.feed("predictions", [prediction(time, first + time, score=0.5) for time in times])
    assert bool(model.lines("alert", name="data_quality", severity="critical")) == pages
