"""The tasks multilabel and forecast on real data, from the client to the page, and in a drill."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

import tidegauge
from benchmarks.labels_and_forecasts.real import DELAYS, bike_forecasts, flight_delays
from monitor.cli import cli
from tests.support.data import FLIGHTS, dataset
from tests.support.engine import DAY, HOUR, at, write_reference
from tests.support.http import call
from tests.support.labels_and_forecasts import (
    LEVELS,
    as_events,
    assert_figures,
    by_level,
    forecast_metrics,
    forecasts,
    label_scores,
    multilabel_metrics,
)
from tests.support.live import TOKEN, Live
from tests.support.programs import wait_for
from tidegauge_client import Client


def test_bike_forecasts_lose_their_coverage_in_2012():
    reference, table = bike_forecasts(dataset("bike_sharing"))
    table = table[table["timestamp"] < "2012-04-15"]
    result = tidegauge.backtest(table, reference=reference, window="1d", step="1d")
    expected = forecast_metrics(table[["q10", "q50", "q90"]].to_numpy(), table["label"].to_numpy())
    assert_figures(result.totals["metrics"], expected)
    [alert] = result.alerts.query("name == 'calibration' and state == 'firing'").to_dict("records")
    assert "they promise 80%" in alert["summary"]


def test_delays_of_flights_as_labels():
    reference, table = flight_delays(FLIGHTS, rounds=10)
    result = tidegauge.backtest(table, reference=reference, threshold=0.3, window="1d", step="6h")
    scores, truth = (table[[f"{kind}_late_{n}" for n in DELAYS]].to_numpy() for kind in ("score", "label"))
    assert_figures(result.totals["metrics"], multilabel_metrics(scores, truth == 1, 0.3))


def test_from_the_client_to_the_page_and_the_gauges(tmp_path):
    random = np.random.default_rng(0)
    (scores, truth), (quantiles, labels, horizons) = label_scores(random, 200), forecasts(random, 200)
    names = np.array(["<b>", "law", "art", "sport"])
    models = {
        name: {"task": name, "lateness": "0s", "idle_after": "1s", "step": "30m"}
        for name in ("multilabel", "forecast")
    }
    with Live(tmp_path, top={"models": models}) as live:
        with (
            Client("multilabel", live.url, TOKEN) as tagger,
            Client("forecast", live.url, TOKEN) as forecaster,
        ):
            for n in range(200):
                now, later = at(120 * n), at(120 * n + 60)
                tagger.log_prediction(n, scores=dict(zip(names, scores[n], strict=True)), timestamp=now)
                tagger.log_outcome(n, labels=set(names[truth[n]]), timestamp=later)
                sent = dict(zip(np.array(LEVELS), quantiles[n], strict=True))
                forecaster.log_prediction(n, quantiles=sent, horizon=horizons[n], timestamp=now)
                forecaster.log_outcome(n, labels[n], timestamp=later)
            assert all(client.flush(60) for client in (tagger, forecaster))

        def get(path):
            return call(live.url, path)

        period = f"from={at(0)}&to={at(6 * HOUR)}"
        expected = {
            "multilabel": multilabel_metrics(scores[:180], truth[:180]),
            "forecast": forecast_metrics(quantiles[:180], labels[:180]),
        }
        for name, metrics in expected.items():
            path = f"/api/v1/models/{name}/figures?{period}"
            wait_for(lambda path=path: get(path).json["labelled"] == 180, "the steps to close")
            assert_figures(get(path).json["metrics"], metrics)
            assert len(get(f"/api/v1/models/{name}/rows?{period}&format=csv").text.splitlines()) == 181
        for name, texts in {
            "forecast": ("By horizon", "By quantile"),
            "multilabel": ("By label", "&lt;b"),
        }.items():
            page = get(f"/?model={name}&{period}").text
            assert [text for text in texts if text not in page] == []
        for series in (
            'class_performance{model="multilabel",class="law",metric="f1"}',
            'horizon_performance{model="forecast",horizon="2",metric="coverage"}',
            'quantile_performance{model="forecast",level="0.9",metric="observed_share"}',
            'alert_firing{model="forecast",alert="calibration"',
        ):
            wait_for(lambda series=series: series in get("/metrics").text, series)


@pytest.mark.parametrize(("task", "own"), [("multilabel", "label_lost"), ("forecast", "narrowed")])
def test_check_and_drill(tmp_path, task, own):
    random, times = np.random.default_rng(0), np.arange(-8 * DAY, 9 * DAY, 240)
    if task == "multilabel":
        columns = dict(
            zip(("scores", "labels"), as_events("abcd", *label_scores(random, len(times))), strict=True)
        )
    else:
        quantiles, labels, horizons = forecasts(random, len(times))
        columns = {"quantiles": by_level(quantiles), "horizon": horizons, "label": labels}
    table = pd.DataFrame({"id": range(len(times)), "timestamp": list(map(at, times.tolist()))} | columns)
    model = {
        "task": task,
        "window": "3h",
        "step": "3h",
        "reference": write_reference(tmp_path, **table[times < 0]),
    }
    (config := tmp_path / "config.yaml").write_text(yaml.safe_dump({"models": {"m": model}}))
    table[times >= 0].to_csv(events := tmp_path / "events.csv", index=False)

    def run(*arguments):
        return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False).stdout

    assert "2,880 rows, 2,880 labelled" in run("check", config, "--offline")
    lines = run("drill", config, "--predictions", events, "--outcomes", events, "--json").splitlines()
    caught = {line["break"]: line["caught"] for line in map(json.loads, lines) if line["kind"] == "drill"}
    assert caught == dict.fromkeys(["constant", "inverted", "shifted", "labels", own], True)
