"""Rollouts of a new version through the whole engine: healthy ones, broken canaries, and real flights."""

import gc
import json
import logging
import tempfile
import time
from collections import Counter
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.alerts.traffic import REFERENCE_HOURS, Traffic
from benchmarks.healthy_months import AlertsOnly, draw, messages
from monitor.common.limits import GC_THRESHOLDS
from monitor.common.logs import configure_logs
from tests.support.engine import DAY, HOUR, START

_FIRST = START + REFERENCE_HOURS * HOUR
_FEATURES = {"v1": ["x0", "x1", "x2", "c0"], "v2": ["x0", "x1", "x3", "c0"]}
_RAMP = {0.5: 0.05, 2: 0.2, 4: 0.5, 6: 1.0}
_BREAK_DAY = 1.5
_BREAKS = {
    "a shared feature is 0": ("x1", lambda values: 0 * values),
    "a shared feature is in other units": ("x1", lambda values: 1000 * values),
    "the new feature is null": ("x3", lambda values: np.nan * values),
    "the score is stuck": ("score", lambda values: 0 * values + 0.1),
    "the score is inverted": ("score", lambda values: 1 - values),
    "the labels are inverted": ("label", lambda values: 1 - values),
}


def rollout(seed, rate, days, shares, *, declared, window, segments=False, fault=None):
    """The alerts that fire. `shares` has the share of v2 from each day on."""
    traffic = Traffic.draw([7100, seed], cyclic=True)
    features, outputs, labels, first = draw(traffic, "binary", rate, 5)
    rows = pd.concat([features, outputs, labels.label], axis=1)
    rows = rows[rows.timestamp < _FIRST + days * DAY]
    # The new version ranks alike, but its scores are lower, so that 0.3 decides as 0.5 did.
    lowered = (3 * rows.score / (7 - 4 * rows.score)).round(5)
    day = (rows.timestamp - _FIRST) / DAY
    share = np.select([day >= start for start in reversed(shares)], list(reversed(shares.values())), 0)
    is_new = traffic.rng.random(len(rows)) < share
    with tempfile.TemporaryDirectory() as scratch:
        for version, table in (("v1", rows), ("v2", rows.assign(score=lowered))):
            columns = [*_FEATURES[version], "timestamp", "score", "label"]
            table[:first][columns].to_parquet(Path(scratch, f"{version}.parquet"))
        rows = rows.assign(score=rows.score.where(~is_new, lowered), version=np.where(is_new, "v2", "v1"))
        if fault:
            column, change = fault
            rows[column] = rows[column].where(~is_new | (day < _BREAK_DAY), change(rows[column]))
        stream = rows[first:]
        predictions = pd.concat(
            pd.Series(messages(own[["timestamp", "version", "score"]], own[_FEATURES[version]]), own.index)
            for version, own in stream.groupby("version")
        ).sort_index()
        outcomes = messages(stream[["label"]].assign(timestamp=labels.timestamp))
        versions = {"v2": {"reference": "v2.parquet", "threshold": 0.3}} if declared else {}
        settings = {"reference": "v1.parquet", "versions": versions, "segments": ["c0"] * segments}
        # Root causes, detectors and the comparison of versions raise no alert, and are costly.
        settings |= {"root_cause": False, "detectors": [], "challenger": "none"}
        bench = AlertsOnly(Path(scratch), window=window, step="1h", **settings).play(predictions, outcomes)
        assert bench.finish()["versions"]["v2"]["predictions"] >= is_new.sum() - 10
        bench.close()
    gc.collect()
    return bench.lines("alert", state="firing")


@click.group(help=__doc__)
def main():
    configure_logs(as_json=False, level=logging.ERROR)
    gc.set_threshold(*GC_THRESHOLDS)  # as the commands do


@main.command()
@click.option("--runs", default=100, show_default=True, help="In every second one, v2 is not declared.")
@click.option("--first", default=0, show_default=True, help="The first run's seed.")
@click.option("--rate", default=40, show_default=True, help="Predictions an hour.")
@click.option("--days", type=click.IntRange(2, 30), default=10, show_default=True)
@click.option("--window", default="1d", show_default=True)
def healthy(runs, first, rate, days, window):
    """Traffic moves from v1 to a healthy v2, which has another feature and other scores.

    One run in five also follows six segments.
    """
    counts = Counter()
    for done, seed in enumerate(range(first, first + runs), 1):
        alerts = rollout(
            seed, rate, days, _RAMP, declared=seed % 2 == 0, window=window, segments=seed % 10 < 2
        )
        others = [alert for alert in alerts if alert["name"] != "new_version"]
        for alert in others:
            print(f"  seed {seed}:", *map(alert.get, ("time", "severity", "name", "summary")))
        counts["critical"] += any(alert["severity"] == "critical" for alert in others)
        counts["any other alert"] += bool(others)
        counts["one notice"] += len(alerts) - len(others) == 1
        print(f"of {done}:", dict(counts), f"{time.process_time() / done:.1f} CPU-seconds each", flush=True)


@main.command()
@click.option("--runs", default=3, show_default=True)
@click.option("--rate", default=200, show_default=True, help="Predictions an hour.")
@click.option("--window", default="1h", show_default=True)
def breaks(runs, rate, window):
    """A canary with 5% of the traffic breaks for a day and a half. Prints the hours until a page names it."""
    began = pd.Timestamp(_FIRST + _BREAK_DAY * DAY, unit="s", tz="UTC")
    for name, fault in _BREAKS.items():
        for declared in (True, False):
            delays = []
            for seed in range(runs):
                alerts = rollout(seed, rate, 3, {0.25: 0.05}, declared=declared, window=window, fault=fault)
                pages = [each for each in alerts if each["severity"] == "critical" and "versions" in each]
                page = min(pages, key=lambda each: each["time"], default=None)
                hours = page and (pd.Timestamp(page["time"]) - began).total_seconds() / HOUR
                delays.append(f"{hours:.1f} ({page['name']})" if page else "missed")
            print(f"{name}, {'declared' if declared else 'undeclared'}:", ", ".join(delays), flush=True)


@main.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(path_type=Path))
def flights(data, folder):
    """Write two weeks of DATA/flights_delay for `tidegauge replay`, with and without a canary.

    From the fourth day, 20% of the flights go to v2, which sends `speed` in place of `sched_minutes`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    reference = pd.read_csv(data / "flights_delay/reference.csv.gz")
    reference.to_csv(folder / "v1.csv", index=False)
    reference["speed"] = (60 * reference.distance / reference.pop("sched_minutes")).round()
    reference.to_csv(folder / "v2.csv", index=False)
    predictions, outcomes = (
        pd.read_json(data / f"flights_delay/{side}.jsonl.gz", lines=True, convert_dates=False, nrows=14_000)
        for side in ("predictions", "outcomes")
    )
    predictions = predictions[predictions.timestamp < "2013-04-15"].assign(version="v1")
    outcomes[outcomes.id.isin(predictions.id)].to_json(
        folder / "outcomes.jsonl", orient="records", lines=True
    )
    predictions.to_json(folder / "plain.jsonl", orient="records", lines=True)
    is_new = (np.random.default_rng(0).random(len(predictions)) < 0.2) & (
        predictions.timestamp > "2013-04-04"
    )
    predictions.loc[is_new, "version"] = "v2"
    for features in predictions.features[is_new]:
        features["speed"] = round(60 * features["distance"] / features.pop("sched_minutes"))
    predictions.to_json(folder / "canary.jsonl", orient="records", lines=True)
    model = {"task": "binary", "reference": "v1.csv", "segments": ["origin"], "timezone": "America/New_York"}
    for name, keys in (("undeclared", {}), ("declared", {"versions": {"v2": {"reference": "v2.csv"}}})):
        (folder / f"{name}.yaml").write_text(json.dumps({"models": {"flights_delay": model | keys}}))


if __name__ == "__main__":
    main()
