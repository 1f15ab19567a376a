import gzip
import json
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import brier_score_loss, confusion_matrix, roc_auc_score

from monitor.config.analyses.registry import ANALYSES
from tests.support.data import FLIGHTS
from tests.support.engine import DAY, HOUR, Bench, assert_same, at, by_id, outcome, prediction

SHOPS = {"big": 0.6, "mid": 0.36, "small": 0.04}


@pytest.fixture(autouse=True)
def without_other_analyses(monkeypatch):
    wanted = [each for each in ANALYSES if each.name in ("segments", "comparison")]
    monkeypatch.setattr("monitor.engine.opening.ANALYSES", wanted)


def traffic(hours, rate, seed=0, first_hour=0):
    """The shops differ in their inputs, and the scores are calibrated."""
    random, size = np.random.default_rng(seed), hours * rate
    shop = random.choice([*SHOPS], size, p=[*SHOPS.values()])
    score = random.beta(0.4, 0.8, size).round(3)
    return pd.DataFrame(
        {
            "second": first_hour * HOUR + np.arange(size) * HOUR // rate,
            "shop": shop,
            "x": (random.normal(size=size) + 2 * (shop == "mid")).round(2),
            "score": score,
            "label": 1 * (random.random(size) < score),
        }
    )


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    rows, path = traffic(8 * 24, 100, 1, -8 * 24), tmp_path_factory.mktemp("segments") / "reference.csv"
    rows.assign(timestamp=rows.pop("second").map(at)).to_csv(path, index=False)
    return str(path)


def events(rows):
    records = list(enumerate(rows.to_dict("records")))
    predictions = [
        prediction(name, row["second"], {"shop": row["shop"], "x": row["x"]}, score=row["score"])
        | {"version": row.get("version")}
        for name, row in records
    ]
    return predictions, [outcome(name, row["second"] + 600, label=row["label"]) for name, row in records]


def alerts(bench):
    return [(line["name"], line["state"], *line["columns"]) for line in bench.lines("alert")]


def own_lines(bench):
    return by_id(line for line in bench.results if line.get("name", line["kind"]).startswith("segment_"))


def cells(rows):
    counts = confusion_matrix(rows.label, rows.score >= 0.5, labels=[0, 1]).ravel().tolist()
    return dict(zip(("tn", "fp", "fn", "tp"), counts, strict=True))


def assert_counts(breakdown, rows, column):
    found = {value: each["metrics"] for value, each in breakdown["values"].items()}
    assert found.keys() == set(rows[column])
    for value, own in rows.groupby(column):
        assert cells(own).items() <= found[value].items()


def test_real_flights_agree_with_pandas_and_scikit_learn(tmp_path):
    with (
        gzip.open(FLIGHTS / "predictions.jsonl.gz") as first,
        gzip.open(FLIGHTS / "outcomes.jsonl.gz") as second,
    ):
        predictions = [json.loads(line) | {"model": "m"} for line in islice(first, 2500)]
        outcomes = [json.loads(line) | {"model": "m"} for line in islice(second, 2500)]
    path = FLIGHTS / "reference.csv.gz"
    # The segment column is not among the scored features.
    bench = Bench(
        tmp_path, reference=str(path), features={"distance": "numeric"}, segments=["origin"], window="1d"
    )
    found = bench.play(predictions, outcomes).finish()["segments"]["origin"]

    stream = pd.DataFrame(each | each["features"] for each in predictions)
    rows = stream.merge(pd.DataFrame(outcomes)[["id", "label"]]).assign(chosen=lambda own: own.score >= 0.5)
    assert_counts(found, rows, "origin")
    for origin, own in rows.groupby("origin"):
        metrics = found["values"][origin]["metrics"]
        assert metrics["roc_auc"] == pytest.approx(roc_auc_score(own.label, own.score))
        assert metrics["brier"] == pytest.approx(brier_score_loss(own.label, own.score))
    assert found["worst"] == (rows.chosen != rows.label).groupby(rows.origin).mean().idxmax()
    for name, among in {
        "selection_rate": rows,
        "tpr": rows[rows.label == 1],
        "fpr": rows[rows.label == 0],
    }.items():
        rate = among.groupby("origin").chosen.mean()
        assert found["gaps"][name]["gap"] == pytest.approx(rate.max() - rate.min())
        assert rate[found["gaps"][name]["highest"]] == rate.max()

    line = bench.lines("segment_drift", value="LGA", reference="own")[0]
    window = stream[(stream.origin == "LGA") & (stream.timestamp < line["end"])]
    normal = pd.read_csv(path).query("origin == 'LGA'")
    assert line["count"] == len(window)
    assert line["columns"]["distance"]["ks"] == pytest.approx(
        ks_2samp(window.distance, normal.distance)[0], abs=2e-3
    )


@pytest.mark.slow
def test_a_fault_in_a_small_segment_alerts_and_clears_while_the_whole_stays_silent(tmp_path, reference):
    rows = traffic(40, 300)
    faulty = (rows.shop == "small") & rows.second.between(2 * HOUR, 14 * HOUR)
    rows.loc[faulty, "x"] += 2
    rows.loc[faulty, "label"] = 1 * (rows.score < 0.5)
    bench = Bench(tmp_path / "on", reference=reference, segments=["shop"]).play(*events(rows))
    assert sorted(alerts(bench)) == [
        (name, state, "shop=small")
        for name in ("segment_drift", "segment_performance")
        for state in ("firing", "resolved")
    ]
    firing = {line["name"]: line for line in bench.lines("alert", state="firing")}
    assert [firing[name]["severity"] for name in sorted(firing)] == ["warning", "critical"]
    assert firing["segment_drift"]["summary"].startswith("shop=small: x: ")

    muted = Bench(tmp_path / "off", reference=reference, segments=["shop"], never_alert_on=["x"])
    assert not muted.play(*events(rows[:4500])).lines("alert", name="segment_drift")


def test_a_fault_everywhere_is_not_repeated_for_each_segment(tmp_path, reference):
    rows = traffic(36, 200)
    faulty = rows.second.between(2 * HOUR, 10 * HOUR)
    rows.loc[faulty, "x"] += 4
    rows.loc[faulty, "label"] = 1 * (rows.score < 0.5)
    bench = Bench(tmp_path, reference=reference, segments=["shop"]).play(*events(rows))
    assert {("input_drift", "resolved", "x"), ("performance", "resolved", "loss")} <= set(alerts(bench))
    assert not [name for name, *_ in alerts(bench) if name.startswith("segment")]


def test_nor_is_one_that_comes_and_goes_within_a_window(tmp_path, reference):
    rows = traffic(13, 300)
    rows.loc[rows.second.between(HOUR, 2 * HOUR), "x"] += 50
    bench = Bench(tmp_path, reference=reference, segments=["shop"], window="6h", step="5m").play(
        *events(rows)
    )
    assert alerts(bench) == [("input_drift", state, "x") for state in ("firing", "resolved")]


@pytest.mark.slow
def test_a_bad_canary_alerts_until_it_is_rolled_back(tmp_path, reference):
    rows = traffic(16, 400)
    canary = (rows.index % 33 == 0) & rows.second.between(1.5 * HOUR, 10 * HOUR)
    rows["version"] = np.where(canary, "v2", "v1")
    rows.loc[canary, "label"] = 1 * (rows.score < 0.5)
    bench = Bench(tmp_path, reference=reference).play(*events(rows))
    assert alerts(bench) == [("segment_performance", state, "version=v2") for state in ("firing", "resolved")]
    assert bench.snapshot().analyses["segments"].breakdowns["version"].worst == "v2"
    assert_counts(bench.finish()["segments"]["version"], rows, "version")


@pytest.mark.parametrize("version", [None, "v1"])
def test_one_version_leaves_no_trace(tmp_path, reference, version):
    bench = Bench(tmp_path, reference=reference).play(*events(traffic(3, 100).assign(version=version)))
    snapshot = bench.snapshot()
    assert not {"segments", "comparison"} & snapshot.analyses.keys()
    assert not [alert for alert in snapshot.alerts if alert.name.startswith("segment")]
    assert not {"segments", "comparisons"} & bench.finish().keys()
    assert not own_lines(bench)


def test_ever_new_values_and_versions_are_pooled(tmp_path):
    rows = traffic(10, 200)
    rows["shop"] = rows["version"] = rows.index.astype(str)
    bench = Bench(tmp_path, segments=["shop"], max_segments=3, window="1d").play(*events(rows), seed=1)
    for breakdown in bench.finish()["segments"].values():
        labelled = {value: each["labelled"] for value, each in breakdown["values"].items()}
        assert labelled == {"0": 1, "1": 1, "2": 1, "(other)": 1997}


def test_a_value_that_has_gone_gives_up_its_place(tmp_path):
    rows = traffic(6 * 24, 2)
    rows["shop"] = np.where(rows.index % 2, "stays", np.where(rows.second < DAY, "old", "new"))
    bench = Bench(tmp_path, segments=["shop"], max_segments=2, window="1d").play(*events(rows))
    bench.finish()
    named = [sorted(line["values"])[0] for line in bench.lines("segment_performance")]
    assert named == ["old", "(other)", "(other)", "(other)", "new", "new"]


@pytest.mark.parametrize(
    "settings", [{}, {"missing_outcome": "negative"}, {"reference": None, "learn_for": "2h"}]
)
@pytest.mark.slow
def test_results_do_not_depend_on_cuts_or_restarts(tmp_path, reference, settings):
    rows = traffic(8, 150)
    rows["shop"] = np.where(rows.index % 7 == 0, rows.index.astype(str), rows.shop)
    rows["version"] = np.where((rows.index % 3 == 0) & (rows.second > 2.4 * HOUR), "v2", "v1")
    rows.loc[rows.version == "v2", "x"] += 9
    predictions, outcomes = events(rows)
    outcomes += [outcome(name, rows.second[name] + 4000, label=1) for name in range(0, len(rows), 11)]
    outcomes.sort(key=lambda each: each["timestamp"])
    settings = {
        "reference": reference,
        "segments": ["shop"],
        "max_segments": 5,
        "outcome_horizon": "2h",
    } | settings
    found = []
    for seed in (None, 1):
        bench = Bench(tmp_path / str(seed), **settings).play(predictions, outcomes, seed, cuts=12, restarts=3)
        view = bench.snapshot().analyses["segments"]
        series = {(metric.name, *labels): value for metric, labels, value in view.series("m")}
        found.append([series, bench.finish()["segments"], own_lines(bench)])
    assert bench.lines("segment_drift", value="v2")
    assert_same(*found)


def test_missing_outcomes_count_as_negatives_in_their_segments(tmp_path):
    rows = traffic(6, 100).assign(version=lambda own: np.where(own.index % 4, "v1", "v2"))
    predictions, outcomes = events(rows)
    predictions.insert(200, predictions.pop(10))  # Too late for the rows' lane.
    bench = Bench(tmp_path, segments=["shop"], missing_outcome="negative", outcome_horizon="1h")
    bench.play(predictions, [each for each in outcomes if each["label"]]).finish()
    assert bench.model.state.counts.late == 1
    for column in ("shop", "version"):
        assert_counts(bench.lines("segment_performance", column=column)[0], rows[:100], column)


def test_regression_with_missing_values_and_another_case(tmp_path):
    rows = [("a", 1.0), ("a", 3.0), (None, 5.0), (7, 0.5), ("7", 1.5)]
    predictions = [
        prediction(name, name, {"Shop": shop}, prediction=0) for name, (shop, _) in enumerate(rows)
    ]
    outcomes = [outcome(name, 60, label=label) for name, (_, label) in enumerate(rows)]
    bench = Bench(tmp_path, task="regression", segments=["shop"], min_count=1).play(predictions, outcomes)
    found = bench.finish()["segments"]["shop"]
    assert {value: each["mean_loss"] for value, each in found["values"].items()} == {
        "a": 2,
        "(none)": 5,
        "7": 1,
    }
    assert (found["worst"], found.get("gaps")) == ("(none)", None)


def test_a_change_of_columns_starts_afresh(tmp_path, reference):
    rows = traffic(5, 100)
    predictions, outcomes = events(rows)
    bench = Bench(tmp_path, reference=reference, segments=["x"]).play(predictions[:250], outcomes[:150])
    bench.restart(segments=["shop"]).play(predictions[250:], outcomes[150:])
    found = bench.finish()["segments"]
    assert list(found) == ["shop"]
    assert_counts(found["shop"], rows[300:], "shop")
