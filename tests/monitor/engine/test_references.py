"""Learning, replacing and undoing references, alerts against them, and changes of settings."""

import numpy as np
import pytest
from scipy import stats
from structlog.testing import capture_logs

from monitor.common.errors import InputError
from monitor.engine.rebaseline import rebaseline_on_period, undo_rebaseline
from tests.support.engine import DAY, HOUR, START, at, outcome, prediction, write_reference


def traffic(first_hour, last_hour, rate=240, version="v1", **changes):
    """Features x and y are standard normal, except as `changes` map them."""
    random = np.random.default_rng(first_hour)
    predictions, outcomes = [], []
    for n in range(first_hour * rate, last_hour * rate):
        features = {name: changes.get(name, float)(random.normal()) for name in "xy"}
        predictions.append(prediction(n, n * HOUR // rate, features, score=0.9, version=version))
        outcomes.append(outcome(n, n * HOUR // rate + 60, label=int(random.random() < 0.9)))
    return predictions, outcomes


def micros(hours):
    return (START + hours * HOUR) * 1_000_000


def firing(model):
    return {
        each.name: [cause.column for cause in each.causes] for each in model.snapshot().alerts if each.causes
    }


@pytest.fixture
def reference(tmp_path):
    random, count = np.random.default_rng(0), 14 * 24 * 30
    times = [at(n * 120 - 14 * DAY) for n in range(count)]
    x, y = random.normal(size=(2, count))
    labels = (random.random(count) < 0.9).astype(int)
    return write_reference(tmp_path, timestamp=times, x=x, y=y, score=0.9, label=labels)


def test_a_learned_reference_is_the_streams_first_period(bench):
    predictions, outcomes = traffic(0, 4)
    model = bench(learn_for="2h").play(predictions[:400], outcomes[:400])
    assert (model.snapshot().status, model.snapshot().drift) == ("learning", None)
    assert at(2 * HOUR) in model.snapshot().notes["reference"]

    totals = model.restart().play(predictions[400:], outcomes[400:]).finish()
    x = [each["features"]["x"] for each in predictions]
    first, _ = model.lines("drift")
    assert first["start"] == at(2 * HOUR)
    assert first["columns"]["x"]["ks"] == pytest.approx(
        stats.ks_2samp(x[:480], x[480:720]).statistic, abs=0.002
    )
    assert totals["matched"] == sum(each["labelled"] for each in model.lines("performance")) == 960
    accuracy = np.mean([each["label"] for each in outcomes if each["timestamp"] < at(2 * HOUR)])
    assert model.snapshot().reference.metrics["accuracy"] == pytest.approx(accuracy)


def test_a_stray_old_timestamp_does_not_begin_the_period(bench):
    predictions, outcomes = traffic(0, 3)
    model = bench(learn_for="2h").play([prediction("old", -9000 * DAY, {"x": 0}), *predictions], outcomes)
    assert model.snapshot().reference.rows == 480


def test_a_new_version_is_learned_anew_without_an_alert(bench):
    model = bench(learn_for="2h", on_new_version="relearn").play(*traffic(0, 3))
    model.play(*traffic(3, 5, version="v2"))
    assert model.snapshot().status == "learning"
    model.play(*traffic(5, 7, version="v2"))
    assert (model.snapshot().reference.version, firing(model)) == (2, {})


def test_gauges_cover_the_last_window_and_move_every_step(bench, reference):
    model = bench(reference).play(*traffic(0, 2, x=lambda _: None))
    model.feed("predictions", traffic(2, 3)[0][:143])
    view = model.snapshot().drift
    assert (view.end - START, view.count) == (2 * HOUR + 1800, 240)
    assert view.columns["x"].scores["missing_share"] == 0.5


def test_an_alert_survives_a_restart_names_a_new_cause_and_resolves(bench, reference):
    model = bench(reference).play(*traffic(0, 2)).play(*traffic(2, 3, x=lambda _: None)).restart()
    assert firing(model)["input_drift"] == ["x"]
    model.play(*traffic(3, 5, x=lambda _: None, y=lambda y: 1000 * y + 5000)).play(*traffic(5, 12))
    alerts = model.lines("alert", name="input_drift")
    assert list(dict.fromkeys(each["columns"][0] for each in alerts if each["state"] == "firing")) == [
        "x",
        "y",
    ]
    assert at(2 * HOUR) < alerts[0]["time"] <= at(2 * HOUR + 1800)
    assert (alerts[1]["severity"], alerts[-1]["state"], firing(model)) == ("critical", "resolved", {})


def test_a_reset_resolves_the_alerts_that_stood(bench, reference):
    model = bench(reference).play(*traffic(0, 2, x=lambda _: None))
    assert "input_drift" in firing(model)
    model.restart(positive_label=1)
    assert (firing(model), model.lines("alert", name="input_drift")[-1]["state"]) == ({}, "resolved")


def test_the_end_of_the_input_raises_no_alert(bench, reference):
    model = bench(reference).play([prediction(n, n // 10, {"y": 0}, score=0.9) for n in range(2000)])
    model.finish()
    assert [each["columns"]["x"] for each in model.lines("drift")] == [{"missing_share": 1}]
    assert not model.lines("alert")


def test_never_alert_on_scores_a_column_and_stays_quiet(bench, reference):
    limits = [{"score": "ks", "above": 0.5}]
    model = bench(reference, never_alert_on=["x"], thresholds=limits).play(*traffic(0, 3, x=lambda x: x + 3))
    assert model.snapshot().drift.columns["x"].scores["ks"] > 0.7
    assert firing(model) == {}
    model.restart(never_alert_on=[]).play(*traffic(3, 4, x=lambda x: x + 3))
    assert firing(model) == {"input_drift": ["x"], "drift_threshold": ["x"]}
    assert firing(model.restart(thresholds=[])) == {"input_drift": ["x"]}


def test_rebaselining_accepts_a_new_normal_and_can_be_undone(bench, reference):
    shifted = {"x": lambda x: x + 3}
    model = bench(reference).play(*traffic(0, 6, **shifted))
    assert "input_drift" in firing(model)
    assert "reference 2: 800 rows" in rebaseline_on_period(model.model, micros(1), micros(5))
    model.restart().play(*traffic(6, 9, **shifted))
    assert (firing(model), model.snapshot().reference.version) == ({}, 2)
    assert model.snapshot().reference.metrics["accuracy"] == pytest.approx(0.9, abs=0.04)

    assert "reference 1" in undo_rebaseline(model.model)
    assert "input_drift" in firing(model.play(*traffic(9, 11, **shifted)))
    with pytest.raises(InputError, match="no earlier reference"):
        undo_rebaseline(model.model)
    with pytest.raises(InputError, match=f"the history covers {at(0)} to"):
        rebaseline_on_period(model.model, micros(50), micros(60))


def test_an_unreadable_reference_disables_the_model_until_it_is_mended(bench, tmp_path):
    model = bench("later.csv", backtest=False).play(*traffic(0, 1))
    assert (model.snapshot().status, firing(model)) == ("disabled", {"reference": ["reference"]})
    write_reference(tmp_path, "later.csv", x=range(100), score=0.9)
    assert (model.restart().snapshot().status, firing(model)) == ("monitoring", {})
    assert model.snapshot().counts.matched == 240


def test_feature_names_match_the_reference_whatever_their_case(bench, tmp_path):
    model = bench(write_reference(tmp_path, X=range(100), score=0.9)).play(*traffic(0, 2))
    assert model.lines("drift")[0]["columns"]["X"]["missing_share"] == 0


@pytest.mark.parametrize(
    ("change", "says", "labelled"),
    [
        ({"min_count": 5, "step": "10m", "outcome_horizon": "30d"}, None, 960),
        ({"features": {"x": "numeric"}}, "refit the reference", 960),
        ({"threshold": 0.95}, "refit the reference", 960),
        ({"window": "2h"}, "a change of window resets performance", 480),
        ({"positive_label": 1}, "resets everything but the counters", 480),
    ],
)
def test_a_change_of_settings_resets_only_what_it_must_and_says_so(bench, reference, change, says, labelled):
    predictions, outcomes = traffic(0, 4)
    model = bench(reference).play(predictions[:480], outcomes[:300])
    with capture_logs() as logs:
        model.restart(**change)
    warnings = " ".join(each["event"] for each in logs if each["log_level"] == "warning")
    assert says in warnings if says else not warnings
    totals = model.play(predictions[480:], outcomes[300:]).finish()
    assert totals["predictions"] == totals["outcomes"] == 960
    assert sum(totals["metrics"][cell] for cell in ("tp", "fp", "fn", "tn")) == labelled
    assert model.lines("drift")[-1]["columns"].keys() == {"score", *change.get("features", "xy")}
