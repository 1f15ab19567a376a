from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from benchmarks.alerts import flights
from benchmarks.root_cause import run_trials
from monitor.model.alerts import plain_cause
from tests.support.data import dataset
from tests.support.engine import (
    HOUR,
    START,
    Bench,
    assert_same,
    at,
    by_id,
    outcome,
    prediction,
    write_reference,
)

RATE = 250
ONSET = 4 * HOUR + 1200


def draw(seed, hours, rate=RATE):
    """`load` follows the time of day, and the score is calibrated."""
    random, size = np.random.default_rng(seed), hours * rate
    time, score = np.arange(size) * HOUR // rate, random.beta(0.3, 0.3, size)
    return pd.DataFrame(
        {
            "time": time,
            "region": random.choice(["north", "south", "east", "west"], size),
            "amount": random.normal(100, 10, size),
            "age": random.uniform(20, 70, size),
            "load": random.normal(3 * np.sin(time * np.pi / 12 / HOUR), 1),
            "score": score,
            "label": 1 * (random.random(size) < score),
        }
    )


def open_bench(folder, **settings):
    folder.mkdir(exist_ok=True)
    rows = draw(0, 168, 30)
    reference = write_reference(folder, timestamp=START - 168 * HOUR + rows.pop("time"), **rows)
    return Bench(folder, **{"reference": reference, "segments": ["region"], "step": "30m"} | settings)


def events(rows):
    predictions, outcomes = [], []
    for name, row in enumerate(rows.to_dict("records")):
        time, label = row.pop("time"), row.pop("label")
        fields = {key: row.pop(key) for key in ("score", "version") if key in row}
        predictions.append(prediction(name, time, row, **fields))
        outcomes.append(outcome(name, time + 600, label=label))
    return predictions, outcomes


def broken(column, change, where="time >= 0", hours=10):
    rows = draw(1, hours)
    hit = rows.eval(f"time >= {ONSET} and {where}")
    rows.loc[hit, column] = change(rows[column][hit])
    return rows, set(map(str, rows.index[hit]))


def seconds_off(line):
    return abs(datetime.fromisoformat(line["onset"]).timestamp() - START - ONSET)


def test_a_column_broken_in_one_segment(tmp_path):
    rows, hit = broken("amount", lambda x: 100 * x, "region == 'east'")
    bench = open_bench(tmp_path).play(events(rows)[0])
    line = bench.lines("root_cause", alert="input_drift")[-1]
    assert (line["column"], line["shape"]) == ("amount", "sudden")
    assert line["segment"] == {"column": "region", "value": "east"}
    assert [each["column"] for each in line["columns"]] == ["amount"]  # load is normal for its hour
    assert line["segments"][0]["share"] == pytest.approx(1, abs=0.03)
    assert line["segments"][0]["traffic_share"] == pytest.approx(0.25, abs=0.05)
    assert seconds_off(line) < 300
    assert len(hit.intersection(line["examples"])) == 5
    series = {
        metric.name: labels for metric, labels, _ in bench.snapshot().analyses["root_cause"].series("m")
    }
    assert series["tidegauge_root_cause_segment_ratio"][2:] == ("region", "east")


def test_a_fault_in_all_rows_blames_no_segment_and_is_refreshed_ever_less_often(tmp_path):
    bench = open_bench(tmp_path).play(events(broken("age", lambda x: x * np.nan, hours=14)[0])[0])
    lines = bench.lines("root_cause", alert="input_drift")
    assert [line["time"] for line in lines] == [at(hour * HOUR + 300) for hour in (5, 6, 8, 12)]
    assert not any("segment" in line for line in lines)
    assert lines[-1]["columns"][0]["finding"] == "100% of values are missing, normally 0%"


def test_a_version_that_took_over_at_the_onset(tmp_path):
    rows, _ = broken("score", lambda x: x / 10)
    rows["version"] = np.where(rows.time >= ONSET, "v2", "v1")
    line = open_bench(tmp_path).play(events(rows)[0]).lines("root_cause", alert="prediction_drift")[-1]
    assert (line["column"], line["segment"]) == ("score", {"column": "version", "value": "v2"})


@pytest.mark.parametrize(
    ("where", "column", "segment"),
    [
        ("region == 'west'", None, {"column": "region", "value": "west"}),
        ("age > 55", "age", None),
        ("time >= 0", None, None),
    ],
)
def test_extra_loss_is_located(tmp_path, where, column, segment):
    rows, hit = broken("label", lambda x: 1 - x, where)
    bench = open_bench(tmp_path).play(*events(rows))
    for alert in ("performance", "calibration"):
        line = bench.lines("root_cause", alert=alert)[-1]
        assert (line.get("column"), line.get("segment"), line["changed_inputs"]) == (column, segment, [])
        assert seconds_off(line) < 900
        assert len(hit.intersection(line["examples"])) == 5


def test_outcomes_that_are_read_more_than_the_history_behind_are_still_explained(tmp_path):
    predictions, outcomes = events(broken("label", lambda x: 1 - x, hours=14)[0])
    settings = {"history": "4h", "learn_for": "1h", "backtest": False}
    level = open_bench(tmp_path / "level", **settings)
    for start in range(0, len(predictions), RATE):
        level.play(predictions[start : start + RATE], outcomes[start : start + RATE])
    behind = open_bench(tmp_path / "behind", **settings).play(predictions).restart().play([], outcomes)
    assert level.lines("root_cause", alert="performance")
    assert_same(by_id(behind.lines("root_cause")), by_id(level.lines("root_cause")))
    behind.commit()
    assert not behind.model.drift.history.recent_window((START + 7 * HOUR) * 1_000_000)


def test_healthy_traffic_leaves_no_trace(tmp_path):
    bench = open_bench(tmp_path).play(*events(draw(2, 6)))
    assert not bench.lines("root_cause")
    assert "root_cause" not in bench.snapshot().analyses


def test_an_ended_alert_keeps_its_explanation_and_loses_its_gauges(tmp_path):
    rows, _ = broken("age", lambda x: x * np.nan, f"time < {6 * HOUR}", hours=12)
    view = open_bench(tmp_path).play(events(rows)[0]).snapshot().analyses["root_cause"]
    assert {each.column for each in view.ended} == {"age"}
    assert not list(view.series("m"))


@pytest.mark.parametrize("settings", [{}, {"reference": None, "learn_for": "3h"}])
@pytest.mark.slow
def test_results_do_not_depend_on_cuts_or_restarts(tmp_path, settings):
    rows, _ = broken("label", lambda x: 1 - x, "region != 'west'")
    rows.loc[rows.time > 6.2 * HOUR, "amount"] = np.nan
    whole = open_bench(tmp_path / "whole", **settings).play(*events(rows))
    cut = open_bench(tmp_path / "cut", **settings).play(*events(rows), seed=1, restarts=4)
    assert {"input_drift", "performance"} <= {line["alert"] for line in whole.lines("root_cause")}
    assert_same(by_id(cut.lines("root_cause")), by_id(whole.lines("root_cause")))


@pytest.mark.slow
def test_faults_in_real_flights():
    trials = run_trials(flights.load(dataset("flights_delay")), range(3, 8), "rows")
    assert [trial.is_right(0) for trial in trials] == [True] * 5


def test_a_regression_with_a_reference_without_times(tmp_path):
    def priced(rows):
        return rows.assign(label=rows.amount + rows.load - 3 * np.sin(rows.time * np.pi / 12 / HOUR))

    reference = priced(draw(0, 24, 100))
    name = write_reference(tmp_path, prediction=reference.amount, **reference[["region", "age", "label"]])
    rows = priced(draw(1, 8))
    rows.loc[(rows.time >= ONSET) & (rows.region == "north"), "label"] += 20
    predictions, outcomes = events(rows)
    predictions = [each | {"prediction": each["features"]["amount"]} for each in predictions]
    bench = Bench(tmp_path, task="regression", reference=name, segments=["region"], step="1h")
    line = bench.play(predictions, outcomes).lines("root_cause")[-1]
    assert line["segment"] == {"column": "region", "value": "north"}
    assert line["segments"][0]["now"] == pytest.approx(20, abs=0.5)
    assert line["segments"][0]["normal"] == pytest.approx(np.sqrt(2 / np.pi), abs=0.15)


def test_a_change_in_all_rows_is_not_blamed_on_the_segment_that_alerted_first(tmp_path):
    predictions, _ = events(broken("age", lambda x: x + 100, hours=7)[0])
    bench = open_bench(tmp_path).play(predictions[: 6 * RATE])
    cause = plain_cause("region=east", "age has moved", (START + ONSET) * 1_000_000)
    bench.model.analyses.running["root_cause"].on_alert("drift_threshold", [cause], cause.since)
    line = bench.play(predictions[6 * RATE :]).lines("root_cause", alert="drift_threshold")[0]
    assert (line["column"], line.get("segment")) == ("age", None)


def test_a_slow_decay_is_dated_from_its_beginning_though_the_samples_begin_later(tmp_path):
    random = np.random.default_rng(0)
    reference = write_reference(tmp_path, prediction=np.zeros(2000), label=random.normal(size=2000))
    limit = [{"metric": "mae", "above": 2.0}]
    bench = Bench(
        tmp_path,
        task="regression",
        reference=reference,
        step="1h",
        history="12h",
        thresholds=limit,
        quality_window="1h",
    )
    seconds = np.arange(0, 60 * HOUR, 60)
    labels = random.normal(0, 1 + np.maximum(0, seconds / HOUR - 10) / 20)
    bench.play(
        [prediction(second, second, prediction=0) for second in seconds.tolist()],
        [
            outcome(second, second + 1, label=label)
            for second, label in zip(seconds.tolist(), labels, strict=True)
        ],
    )
    line = bench.lines("root_cause", alert="performance_threshold")[0]
    assert line["time"] > at(30 * HOUR)
    assert line["shape"] == "gradual"
    assert at(5 * HOUR) < line["onset"] < at(15 * HOUR)
