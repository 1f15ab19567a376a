"""Multi-label and forecast tables, in the shapes in which people save them."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

import tidegauge
from monitor.cli.init import init
from monitor.common.errors import InputError
from tests.support.labels_and_forecasts import (
    as_events,
    assert_figures,
    by_level,
    forecast_metrics,
    forecasts,
    label_scores,
    multilabel_metrics,
)

ROWS, FIRST = 240, 120
NAMES = ["art", "law", "sport", "world news"]
SCORES, TRUTH = label_scores(np.random.default_rng(0), ROWS)
OBJECTS, LISTS = as_events(NAMES, SCORES, TRUTH)
QUANTILES, LABELS, HORIZONS = forecasts(np.random.default_rng(0), ROWS)
TIMES = pd.date_range("2025-01-01", periods=ROWS, freq="1min")
BASE = {"timestamp": TIMES, "size": np.random.default_rng(1).normal(size=ROWS).round(2)}


def spread(pattern, values, names=NAMES):
    return {pattern.format(name): column for name, column in zip(names, values.T, strict=True)}


def saved(folder, columns, suffix="csv", **options):
    frame, path = pd.DataFrame(BASE | columns), folder / f"table.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        getattr(frame, f"to_{suffix}")(path, index=False, **options)
    return path


def totals(table, **options):
    return tidegauge.backtest(table, reference_until=str(TIMES[FIRST]), window="1h", **options).totals


def drafted(path, *options):
    result = CliRunner().invoke(init, ["--reference", str(path), *options], catch_exceptions=False)
    [model] = yaml.safe_load(result.stdout[result.stdout.index("# Written") :])["models"].values()
    return model


EACH = spread("score_{}", SCORES)
MULTILABEL = {
    "json": (EACH | {"labels": list(map(json.dumps, LISTS))}, "csv"),
    "python": ({"scores": OBJECTS, "labels": LISTS}, "csv"),
    "numpy": (EACH | {"y_true": [str(np.array(row)) for row in LISTS]}, "csv"),
    "pipes": (spread("prob_{}", SCORES) | {"tags": list(map("|".join, LISTS))}, "csv"),
    "commas": (EACH | {"Labels": list(map(", ".join, LISTS))}, "csv"),
    "flags": (EACH | spread("label_{}", 1 * TRUTH), "csv"),
    "bare flags": (
        spread("{}_proba", SCORES) | spread("{}", TRUTH) | spread("{}_pred", SCORES >= 0.5),
        "csv",
    ),
    "vectors": ({"y_pred_proba": list(SCORES), "y_true": list(1 * TRUTH)}, "csv"),
    "nested": ({"scores": OBJECTS, "labels": LISTS}, "parquet"),
    "lines": ({"scores": OBJECTS, "labels": LISTS}, "jsonl"),
}
FORECAST = {
    "q": (spread("q{}", QUANTILES, (10, 50, 90)) | {"label": LABELS, "horizon": HORIZONS}, "csv"),
    "bare": (spread("{}", QUANTILES, (0.1, 0.5, 0.9)) | {"actual": LABELS, "hours_ahead": HORIZONS}, "csv"),
    "named": (
        spread("{}", QUANTILES, ("pred_p10", "y_pred", "pred_p90")) | {"y": LABELS, "h": HORIZONS},
        "csv",
    ),
    "bounds": (spread("ETS{}", QUANTILES, ("-lo-80", "", "-hi-80")) | {"y": LABELS, "h": HORIZONS}, "csv"),
    "python": ({"quantiles": by_level(QUANTILES), "label": LABELS, "horizon": HORIZONS}, "csv"),
    "nested": ({"quantiles": by_level(QUANTILES), "label": LABELS, "horizon": HORIZONS}, "parquet"),
    "lines": ({"quantiles": by_level(QUANTILES), "label": LABELS, "horizon": HORIZONS}, "jsonl"),
}


@pytest.mark.parametrize("shape", MULTILABEL)
def test_every_shape_of_multilabel_table_gives_the_same_figures(tmp_path, shape):
    path = saved(tmp_path, *MULTILABEL[shape])
    found = totals(path)
    assert found["matched"] == ROWS - FIRST
    assert_figures(found["metrics"], multilabel_metrics(SCORES[FIRST:], TRUTH[FIRST:]))
    model = drafted(path)
    assert (model["task"], model["features"]) == ("multilabel", {"size": "numeric"})


@pytest.mark.parametrize("shape", FORECAST)
def test_every_shape_of_forecast_table_gives_the_same_figures(tmp_path, shape):
    path = saved(tmp_path, *FORECAST[shape])
    found = totals(path)
    assert_figures(found["metrics"], forecast_metrics(QUANTILES[FIRST:], LABELS[FIRST:]))
    assert list(found["horizons"]) == ["1", "2", "3"]
    model = drafted(path)
    assert (model["task"], model["features"]) == ("forecast", {"size": "numeric"})


def test_a_forecast_with_decimal_commas_and_one_id_for_its_horizons(tmp_path):
    columns = FORECAST["q"][0] | {"id": np.arange(ROWS) // 2, "horizon": np.arange(ROWS) % 2}
    path = saved(tmp_path, columns | {"timestamp": TIMES[::2].repeat(2)}, sep=";", decimal=",")
    found = totals(path, files={"decimal": ","})
    assert_figures(found["metrics"], forecast_metrics(QUANTILES[FIRST:], LABELS[FIRST:]))


@pytest.mark.parametrize("labels", [{"tags": list(map(";".join, LISTS))}, spread("is_{}", TRUTH)])
def test_labels_in_a_table_of_their_own(labels):
    ids = {"id": np.arange(ROWS)}
    found = totals(pd.DataFrame(BASE | ids | EACH), outcomes=pd.DataFrame(ids | labels)[:-10])
    assert_figures(found["metrics"], multilabel_metrics(SCORES[FIRST:-10], TRUTH[FIRST:-10]))


def test_beside_lists_in_brackets_an_empty_cell_is_not_labelled_yet(tmp_path):
    found = totals(saved(tmp_path, EACH | {"labels": LISTS[:-30] + [None] * 30}))
    assert_figures(found["metrics"], multilabel_metrics(SCORES[FIRST:-30], TRUTH[FIRST:-30]))


def test_columns_that_are_named_by_options(tmp_path):
    path = saved(tmp_path, spread("{}", QUANTILES, ("yhat_lower", "yhat", "yhat_upper")) | {"y": LABELS})
    assert drafted(path)["task"] == "regression"
    with pytest.raises(InputError, match=r"does not say its level.*quantiles.0.1=yhat_lower"):
        drafted(path, "--task", "forecast")
    model = drafted(path, "--column", "quantiles.0.1=yhat_lower", "--column", "quantiles.0.9=yhat_upper")
    assert model["columns"]["quantiles"] == {"0.1": "yhat_lower", "0.9": "yhat_upper", "0.5": "yhat"}
    model = drafted(saved(tmp_path, EACH | {"checked": LISTS}), "--label", "checked")
    assert (model["task"], model["columns"]) == ("multilabel", {"labels": "checked"})


def test_lists_of_quantiles_need_their_levels():
    table = pd.DataFrame(BASE | {"quantiles": list(QUANTILES), "label": LABELS})
    with pytest.raises(InputError, match="set quantile_levels"):
        totals(table)
    found = totals(table, quantile_levels=[0.1, 0.5, 0.9])
    assert_figures(found["metrics"], forecast_metrics(QUANTILES[FIRST:], LABELS[FIRST:]))


def test_what_cannot_be_right_is_refused(tmp_path):
    shouted = [[name.upper() for name in row] for row in LISTS]
    with pytest.raises(InputError, match="no true label has a score"):
        drafted(saved(tmp_path, EACH | {"labels": shouted}))
    two = spread("a_p{}", QUANTILES, (10, 50, 90)) | spread("b_p{}", QUANTILES, (10, 50, 90))
    with pytest.raises(InputError, match="could each be the quantiles"):
        drafted(saved(tmp_path, two))
    wide = pd.DataFrame({f"score_{n}": [0.5] * 3 for n in range(1001)} | {"labels": [["1", "2"]] * 3})
    wide.to_csv(tmp_path / "wide.csv", index=False)
    with pytest.raises(InputError, match="1,001 labels; the limit is 1,000"):
        drafted(tmp_path / "wide.csv")


def test_tables_of_other_tasks_keep_their_columns(tmp_path):
    binary = {"score": SCORES[:, 0], "label": 1 * TRUTH[:, 0]}
    features = {"horizon": HORIZONS, "labels": HORIZONS + 1, "quantiles": LABELS}
    features |= spread("latency_p{}", QUANTILES, (10, 50, 90))
    model = drafted(path := saved(tmp_path, binary | features))
    assert model["task"] == "binary"
    assert model["features"].keys() >= features.keys() - {"labels"}
    declared = dict.fromkeys(features, "numeric")
    result = tidegauge.backtest(path, reference_until=str(TIMES[FIRST]), window="1h", features=declared)
    assert set(result.drift["column"].to_pylist()) >= features.keys()

    model = drafted(saved(tmp_path, {"score": SCORES[:, 0], "labels": 1 * TRUTH[:, 0]}))
    assert (model["task"], model["columns"]) == ("binary", {"label": "labels"})
    shares = (SCORES + 0.01) / (SCORES + 0.01).sum(axis=1, keepdims=True)
    model = drafted(
        saved(tmp_path, spread("score_{}", shares) | {"labels": np.take(NAMES, SCORES.argmax(1))})
    )
    assert (model["task"], model["columns"]) == ("multiclass", {"label": "labels"})


def test_percentiles_beside_any_other_output_are_features(tmp_path):
    percentiles = spread("latency_p{}", QUANTILES, (10, 50, 90))
    shares = spread("prob_{}", (SCORES + 0.01) / (SCORES + 0.01).sum(axis=1, keepdims=True))
    outputs = {"multiclass": shares, "ranking": {"ranking": [["a", "b"]] * ROWS}, "text": {"text": "Yes"}}
    for task, columns in outputs.items():
        model = drafted(saved(tmp_path, percentiles | columns, "jsonl"))
        assert (model["task"], model["features"].keys() >= percentiles.keys()) == (task, True)


def test_a_forecaster_may_take_its_horizon_as_a_feature_too(tmp_path):
    found = totals(saved(tmp_path, *FORECAST["q"]), features={"horizon": "numeric"}, segments=["horizon"])
    assert list(found["horizons"]) == ["1", "2", "3"]
