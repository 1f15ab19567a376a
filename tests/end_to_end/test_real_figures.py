"""`replay` on real data, against scipy and scikit-learn on the raw rows."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats
from sklearn import metrics

from tests.support.daemon import replay
from tests.support.data import dataset, outside

TOLERANCES = {"roc_auc": 0.001, "average_precision": 0.005}


def events(path):
    with gzip.open(path) as lines:
        rows = pd.json_normalize([json.loads(line) for line in lines])
    return rows.rename(columns=lambda name: name.removeprefix("features.").replace("scores.", "score_"))


def binary(rows):
    y, score = rows["label"].astype(int), rows["score"]
    tn, fp, fn, tp = metrics.confusion_matrix(y, score >= 0.5).ravel()
    return {"tn": tn, "fp": fp, "fn": fn, "tp": tp} | {
        "f1": metrics.f1_score(y, score >= 0.5),
        "brier": metrics.brier_score_loss(y, score),
        "log_loss": metrics.log_loss(y, score),
        "roc_auc": metrics.roc_auc_score(y, score),
        "average_precision": metrics.average_precision_score(y, score),
    }


def multiclass(rows):
    scores = (
        rows.filter(like="score_").sort_index(axis=1).rename(columns=lambda name: name.removeprefix("score_"))
    )
    y, predicted = rows["label"], scores.idxmax(axis=1)
    return {
        "accuracy": metrics.accuracy_score(y, predicted),
        "f1_macro": metrics.f1_score(y, predicted, average="macro"),
        "f1_weighted": metrics.f1_score(y, predicted, average="weighted"),
        "roc_auc": np.mean(
            [metrics.roc_auc_score(y == name, scores[name]) for name in scores if (y == name).any()]
        ),
    }


def regression(rows):
    pair = rows["label"], rows["prediction"]
    return {
        "mae": metrics.mean_absolute_error(*pair),
        "rmse": metrics.root_mean_squared_error(*pair),
        "mape": metrics.mean_absolute_percentage_error(*pair),
        "r2": metrics.r2_score(*pair),
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    [("flights", binary), outside("flights_status", multiclass), outside("bike_sharing", regression)],
)
def test_windows_and_totals_match_the_raw_rows(tmp_path, name, expected):
    folder, bikes = dataset(name), name == "bike_sharing"
    stride = 1 if name == "flights" else 15
    model = {
        "task": expected.__name__,
        "reference": str(folder / "reference.csv.gz"),
        "window": "1d",
        "min_count": 20,
    }
    (tmp_path / "c.yaml").write_text(
        yaml.safe_dump({"models": {"flights_delay" if name == "flights" else name: model}})
    )
    files = folder / "predictions.jsonl.gz", folder / "outcomes.jsonl.gz"
    *results, totals = replay(tmp_path / "c.yaml", *files)
    reference, made, known = pd.read_csv(folder / "reference.csv.gz"), *map(events, files)
    pairs = made.merge(known[["id", "label"]], on="id")

    def check_metrics(found, rows):
        for metric, value in expected(rows).items():
            assert found[metric] == pytest.approx(value, rel=1e-9, abs=TOLERANCES.get(metric, 1e-9)), metric

    def within(rows, line):
        return rows[rows["timestamp"].between(line["start"], line["end"], inclusive="left")]

    assert (totals["predictions"], totals["outcomes"], totals["matched"]) == (
        len(made),
        len(known),
        len(pairs),
    )
    check_metrics(totals["metrics"], pairs)
    for line in [each for each in results if each["kind"] == "performance"][1:-1:stride]:
        assert (line["predictions"], line["labelled"]) == (len(within(made, line)), len(within(pairs, line)))
        check_metrics(line["metrics"], within(pairs, line))

    windows = [each for each in results if each["kind"] == "drift"]
    assert sum(each["count"] for each in windows) == len(made)
    for line in windows[1::stride]:
        rows = within(made, line)
        for column, normal in (
            reference.select_dtypes("number").drop(columns="label", errors="ignore").items()
        ):
            scores, normal, values = line["columns"][column], normal.dropna(), rows[column].dropna()
            assert scores["missing_share"] == pytest.approx(1 - len(values) / len(rows))
            if len(values) >= 20:
                assert scores["ks"] == pytest.approx(
                    stats.ks_2samp(normal, values, method="asymp")[0], abs=0.002
                )
                distance = stats.wasserstein_distance(normal, values)
                assert abs(scores["wasserstein"] - distance) <= 0.03 * distance + 0.002 * normal.std()

    if bikes:
        fired = [each["time"] for each in results if each.get("name") == "performance"]
        assert fired[0] < "2012-04-30", "the drop in quality must be raised by day 120"
