import gzip
import io
import json
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn import metrics

import tidegauge
from monitor.cli import cli
from sinks.page.wording import number
from tests.support import shop_traffic as shop
from tests.support.data import dataset
from tests.support.engine import HOUR, START, assert_same, at
from tests.support.http import call
from tests.support.live import Live

MODEL = "/api/v1/models/m"


def test_the_routes_and_the_command_give_the_same_rows(tmp_path):
    stream = shop.stream(600).assign(shop=lambda table: table.shop.replace("west", "=west"))
    stream["second"] = 36 * stream.index
    live = Live(tmp_path, reference=shop.reference(tmp_path), **shop.SETTINGS)
    period, rows = f"from={at(HOUR)}&to={at(3 * HOUR)}", stream[stream.second.between(HOUR, 3 * HOUR - 1)]
    with live:
        for side, events in zip(("predictions", "outcomes"), shop.events(stream), strict=True):
            live.post(side, events)
        live.wait_for_watermarks(START + 5 * HOUR)
        figures = call(live.url, f"{MODEL}/figures?{period}").json
        assert (figures["predictions"], figures["labelled"]) == (len(rows), rows.answered.sum())
        column = call(live.url, f"{MODEL}/column?name=shop&{period}").json
        assert column["new_categories"] == rows.shop[rows.shop.str.startswith("=")].value_counts().to_dict()
        text = call(live.url, f"{MODEL}/rows?{period}").text
        assert pd.read_csv(io.StringIO(text)).shop.tolist() == rows.shop.str.replace("=", "'=").tolist()
        records = call(live.url, f"{MODEL}/rows?{period}&format=json").json["rows"]
        assert [each["amount"] for each in records] == rows.amount.tolist()
        with urlopen(f"{live.url}{MODEL}/rows?{period}&format=parquet") as answer:
            table = pd.read_parquet(io.BytesIO(answer.read()))
        assert table.shop.tolist() == rows.shop.tolist()
        for path, status in (
            ("figures?from=soon", 400),
            ("figures?from=2025-01-02&to=2025-01-01", 400),
            ("rows?format=xls", 400),
            ("column?name=price", 404),
            ("../nobody/figures", 404),
        ):
            assert call(live.url, f"{MODEL}/{path}").status == status, path

    with live.config_path.open("a") as config:
        config.write("state_dir: .\n")
    command = ["export", str(live.config_path), "m", "--from", at(HOUR), "--to", at(3 * HOUR)]
    assert CliRunner().invoke(cli, command).stdout_bytes.decode() == text
    CliRunner().invoke(cli, [*command, "-o", str(tmp_path / "rows.parquet")])
    assert pd.read_parquet(tmp_path / "rows.parquet").equals(table)


def read_events(folder, side):
    lines = gzip.decompress((folder / f"{side}.jsonl.gz").read_bytes()).splitlines()
    return [{key: value for key, value in json.loads(line).items() if key != "model"} for line in lines]


REAL = {
    "flights": {
        "task": "binary",
        "window": "3h",
        "segments": ["origin"],
        "costs": {"false_positive": 10, "false_negative": 50},
    },
    "bike_sharing": {"task": "regression", "window": "1d", "step": "1d", "history": "400d"},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_json_python_the_report_and_pandas_agree_on_real_periods(tmp_path, name):
    folder, settings = dataset(name), REAL[name]
    predictions = read_events(folder, "predictions")[:3000]
    ids = {each["id"] for each in predictions}
    outcomes = [each for each in read_events(folder, "outcomes") if each["id"] in ids]
    labels = pd.DataFrame(outcomes).rename(columns={"timestamp": "label_timestamp"})
    table = pd.json_normalize(predictions).rename(columns=lambda each: each.removeprefix("features."))
    table = table.merge(labels, "left", "id")
    times, reference = pd.to_datetime(table.timestamp), str(folder / "reference.csv.gz")
    # In the order in which the config is written, since a regression's estimate depends on it.
    features = {
        name: "categorical" if isinstance(value, str) else "numeric"
        for name, value in sorted(predictions[0]["features"].items())
    }
    result = tidegauge.backtest(table, reference=reference, features=features, quiet=True, **settings)

    result.save_report(tmp_path / "report.html")
    main = "accuracy" if name == "flights" else "mae"
    assert result.figures()["metrics"] == result.totals["metrics"]
    for figure in (result.totals["metrics"][main], result.totals["estimated_metrics"][main]):
        assert number(figure) in (tmp_path / "report.html").read_text()

    with Live(tmp_path, reference=reference, features=features, **settings) as live:
        live.post("predictions", predictions)
        live.post("outcomes", outcomes)
        live.wait_for_watermarks(times.max().timestamp() - 2 * HOUR)
        edges = pd.date_range(
            times.min().floor("D"),
            times.max() - pd.Timedelta("18h"),
            freq=settings["window"].replace("d", "D"),
        )
        for seed in range(8):
            start, end = edges[np.sort(np.random.default_rng(seed).choice(len(edges) - 1, 2, replace=False))]
            found = call(live.url, f"{MODEL}/figures?from={start:%FT%TZ}&to={end:%FT%TZ}").json
            python = result.figures(start, end)
            for key in found.keys() - {"model", "kept", "notes", "root_cause"}:
                assert_same(found[key], python[key], where=key)
            assert_agrees_with_pandas(found, table[(times >= start) & (times < end)], features)


def assert_agrees_with_pandas(found, rows, features):
    pairs = rows.dropna(subset="label")
    assert (found["predictions"], found["labelled"]) == (len(rows), len(pairs))
    if "score" in rows and len(pairs):
        wrong = (pairs.score >= 0.5) != pairs.label
        assert found["metrics"]["accuracy"] == pytest.approx(1 - wrong.mean())
        assert found["metrics"]["roc_auc"] == pytest.approx(
            metrics.roc_auc_score(pairs.label, pairs.score), abs=1e-3
        )
        assert found["decisions"]["costs"]["cost"] == np.where(pairs.label, 50, 10) @ wrong
        segments = found["segments"]["breakdowns"]["origin"]["values"]
        assert {name: each["mean_loss"] for name, each in segments.items()} == pytest.approx(
            wrong.groupby(pairs.origin).mean().to_dict()
        )
    elif len(pairs):
        assert found["metrics"]["mae"] == pytest.approx((pairs.prediction - pairs.label).abs().mean())
    for name, kind in features.items() if len(rows) else ():
        column, values = found["columns"][name], rows[name]
        assert column["missing_share"] == pytest.approx(values.isna().mean())
        if kind == "categorical":
            assert found["data_quality"]["columns"][name]["distinct"] == values.nunique()
        elif values.notna().any():
            assert (column["min"], column["max"]) == (values.min(), values.max())
            assert column["median"] == pytest.approx(values.median(), rel=0.002)
