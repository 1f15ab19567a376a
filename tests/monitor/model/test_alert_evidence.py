"""Evidence and blind spots, from the engine to everything that shows them."""

import numpy as np
import pytest
from click.testing import CliRunner

from detectors.alerting.drift import Outputs
from monitor.cli import cli
from sinks.page.render import render_report
from sinks.prometheus.exposition import render
from sinks.table import Tables
from tests.support.engine import DAY, HOUR, START, Bench, prediction, write_reference

SENTENCE = "input_drift has a blind spot in temp: "


@pytest.fixture
def bench(tmp_path):
    rng, seconds = np.random.default_rng(0), np.arange(0, 14 * DAY, 360)
    noise = rng.normal(size=(4, len(seconds)))
    weather = 5 * rng.normal(size=14)[seconds // DAY]
    columns = {"amount": noise[0], "temp": weather + noise[1], "rain": weather + noise[2]}
    shop = rng.choice(["a", "b"], len(seconds))
    reference = write_reference(
        tmp_path, timestamp=START - 14 * DAY + seconds, score=rng.random(len(seconds)), shop=shop, **columns
    )
    bench = Bench(
        tmp_path, reference=reference, never_alert_on=["rain"], outcomes_topic=None, segments=["shop"]
    )
    yield bench
    bench.close()


def traffic(seconds, shift=0.0):
    rng = np.random.default_rng(len(seconds))
    return [
        prediction(
            f"{second}-{row}",
            second,
            {"amount": rng.normal() + shift, "temp": rng.normal(), "rain": 0.0, "shop": "ab"[row % 2]},
            score=rng.random(),
        )
        for row, second in enumerate(seconds)
    ]


def evidence(bench, name):
    return next(alert.evidence for alert in bench.snapshot().alerts if alert.name == name)


def test_the_ratio_rises_to_one_survives_a_restart_and_is_exported(bench):
    bench.play(traffic(range(0, 2 * HOUR, 120), shift=1))
    before = evidence(bench, "input_drift")
    assert before.keys() == {"amount", "temp", "shop"}
    assert 0.1 < before["amount"] < 1
    assert evidence(bench, "prediction_drift")["score"] < 0.3
    assert evidence(bench, "segment_drift").keys() == {"shop=a", "shop=b"}
    assert evidence(bench.restart(), "input_drift") == before
    bench.play(traffic(range(2 * HOUR, 12 * HOUR, 120), shift=1))
    text = render(bench.engine.snapshot(0), 10_000).decode()
    assert 'tidegauge_alert_evidence_ratio{model="m",alert="input_drift",column="amount"} 1' in text


def test_a_batch_in_one_step_is_judged_when_its_hour_ends(bench):
    bench.play(traffic([60] * 1000, shift=0.8) + traffic([DAY] * 5))
    assert [line["time"] for line in bench.lines("alert", name="input_drift")] == ["2025-01-01T01:05:00Z"]


def test_a_new_threshold_refits_the_rule_and_keeps_the_alert(bench):
    bench.play(traffic(range(0, 3 * HOUR + 1200, 30), shift=1.2))
    alerts, version = bench.lines("alert"), bench.snapshot().reference.version
    assert [line["name"] for line in alerts] == ["input_drift"]
    bench.restart(threshold=0.9).play(traffic(range(3 * HOUR + 1200, 6 * HOUR, 30), shift=1.2))
    assert bench.model.drift.inputs.rule.outputs == Outputs(("score",), 0.9)
    assert (bench.lines("alert"), bench.snapshot().reference.version) == (alerts, version)


def test_the_totals_the_table_and_the_page_name_a_blind_spot(bench, capsys):
    bench.play(traffic(range(0, 2 * HOUR, 120)))
    assert {alert: list(spots) for alert, spots in bench.finish()["blind_spots"].items()} == {
        "input_drift": ["temp"]
    }
    snapshot, tables = bench.engine.snapshot(0), Tables()
    for result in bench.results:
        tables(result)
    tables.print(snapshot)
    assert f"No alerts, but not everything could raise one:\n{SENTENCE}" in capsys.readouterr().out
    page = render_report(snapshot)
    assert SENTENCE in page
    assert "No alerts, 1 blind spot<" in page


def test_check_names_a_blind_spot(bench):
    config = bench.folder / "config.yaml"
    config.write_text("models: {m: {task: binary, reference: reference.csv, never_alert_on: [rain]}}")
    assert SENTENCE in CliRunner().invoke(cli, ["check", "--offline", str(config)]).output
