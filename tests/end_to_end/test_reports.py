"""A saved report covers its whole run, and agrees with the `totals` line."""

import gzip
import json
import re
import subprocess

import pytest
import yaml
from click.testing import CliRunner

from monitor.cli import cli
from sinks.page.wording import number
from tests.sinks.page.reading import section, text, tiles
from tests.support.daemon import COMMAND
from tests.support.data import dataset


def arguments(folder, data, rows, *, outcomes=True, **settings):
    """For `replay`, on the first predictions of a data set."""
    source = dataset(data)
    lines = gzip.decompress((source / "predictions.jsonl.gz").read_bytes()).splitlines()[:rows]
    (folder / "predictions.jsonl").write_bytes(b"\n".join(lines))
    # A run's totals do not depend on its windows, and long ones are much cheaper.
    model = {"reference": str(source / "reference.csv.gz"), "window": "1d", "step": "1d"} | settings
    (folder / "config.yaml").write_text(yaml.safe_dump({"models": {json.loads(lines[0])["model"]: model}}))
    given = ["replay", folder / "config.yaml", "--predictions", folder / "predictions.jsonl"]
    if outcomes:
        ids = {json.loads(line)["id"] for line in lines}
        labels = gzip.decompress((source / "outcomes.jsonl.gz").read_bytes()).splitlines()
        (folder / "outcomes.jsonl").write_bytes(
            b"\n".join(each for each in labels if json.loads(each)["id"] in ids)
        )
        given += ["--outcomes", folder / "outcomes.jsonl"]
    return list(map(str, [*given, "--report", folder / "report.html"]))


def replay(folder, *given, **settings):
    done = CliRunner().invoke(cli, [*arguments(folder, *given, **settings), "--json"], catch_exceptions=False)
    results = list(map(json.loads, done.stdout.splitlines()))
    (totals,) = (each for each in results if each["kind"] == "totals")
    return (folder / "report.html").read_text(), totals


def test_segments_and_intervals_cover_the_same_run_as_performance(tmp_path):
    html, totals = replay(tmp_path, "flights_status", 20_000, task="multiclass", segments=["carrier"])
    accuracy = number(totals["metrics"]["accuracy"])
    assert tiles(html, "Performance")["Accuracy"] == accuracy == "0.698"
    assert f"Accuracy {accuracy} " in section(html, "How sure the figures are")
    assert "Worst F9 error rate 0.511" in section(html, "Segments")
    assert f"{totals['predictions']:,} predictions" in section(html, "Data quality")


def test_without_outcomes_the_estimate_is_the_runs_and_has_a_line(tmp_path):
    html, totals = replay(tmp_path, "flights_status", 20_000, outcomes=False, task="multiclass")
    estimate = number(totals["estimated_metrics"]["accuracy"])
    assert tiles(html, "Estimated performance")["Accuracy"] == estimate == "0.729"
    assert len(re.findall('title="estimated 0', html)) > 20


def test_costs_are_the_runs(tmp_path):
    costs = {"false_positive": 10, "false_negative": 50}
    html, totals = replay(tmp_path, "flights_delay", 12_000, task="binary", costs=costs)
    shown, metrics = tiles(html, "Costs and thresholds"), totals["metrics"]
    assert shown["Cost of mistakes"] == number(10 * metrics["fp"] + 50 * metrics["fn"]) == "134,270"
    assert float(shown["Cheapest threshold, in hindsight"]) == pytest.approx(0.152, abs=0.002)


# The first prediction is at 05:00 UTC, and a run begins with the window that holds it.
@pytest.mark.parametrize(("window", "rows", "start"), [("1d", None, "00:00"), ("1h", 2600, "05:00")])
def test_a_long_run_of_small_windows_is_pooled_and_whole(tmp_path, window, rows, start):
    html, totals = replay(tmp_path, "bike_sharing", rows, task="regression", window=window, step=window)
    assert f"Every section covers the whole run, 2012-01-01 {start}" in text(html)
    assert f"{totals['predictions']:,} predictions, 2012-01-01 {start}" in section(html, "Timeline")
    assert "Each point pools" in section(html, "Timeline")
    assert 'class="lane heat"' in html
    assert tiles(html, "Performance")["MAE"] == number(totals["metrics"]["mae"])
    assert "No alerts" not in text(html)
    assert "in the run" in section(html, "fleet")
    assert "began suddenly at 2012-06" not in text(html)


def test_both_of_two_breaks_are_explained(tmp_path):
    given = arguments(tmp_path, "flights", None, outcomes=False, task="binary", window="3h", step="1h")
    events = list(map(json.loads, (tmp_path / "predictions.jsonl").read_text().splitlines()))
    days = sorted({each["timestamp"][:10] for each in events})
    for event in events:
        event["features"]["distance"] *= 1609 if event["timestamp"][:10] in (days[1], days[6]) else 1
    (tmp_path / "predictions.jsonl").write_text("\n".join(map(json.dumps, events)))
    CliRunner().invoke(cli, given, catch_exceptions=False)
    html = (tmp_path / "report.html").read_text()
    told = [
        text(each)
        for each in re.findall('<section class="alert incident critical.*?</section>', html, re.DOTALL)
    ]
    assert len(told) == 2
    for words, day in zip(told, (days[1], days[6]), strict=True):
        assert re.search(f"{day}.* What happened distance.* What to do next \\w", words)
    assert f"{len(events):,} predictions" in section(html, "Data quality")


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_the_report_is_written_though_the_reader_leaves(tmp_path, flags):
    given = arguments(tmp_path, "flights", 1500, task="binary")
    with subprocess.Popen(
        [*COMMAND, *given, *flags], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert "1,500 predictions" in section((tmp_path / "report.html").read_text(), "Timeline")
