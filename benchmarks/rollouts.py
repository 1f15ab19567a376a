"""Rollouts of a new version through the whole engine: healthy ones, broken canaries, and real flights."""

import gc
import json
import logging
import shutil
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
_BREAK_DAY = 1.25
_BREAKS = {
    "a shared feature is 0": ("x1", lambda values: 0 * values),
    "a shared feature is in other units": ("x1", lambda values: 1000 * values),
    "the new feature is null": ("x3", lambda values: np.nan * values),
    "the score is stuck": ("score", lambda values: 0 * values + 0.1),
    "the score is inverted": ("score", lambda values: 1 - values),
    "the labels are inverted": ("label", lambda values: 1 - values),
}


class Rollouts:
    """One simulated model. Its references are fitted once, and each rollout starts from a copy of that."""

    def __init__(self, folder, seed, rate, *, declared, segments=False, **settings):
        self._folder, self._rate, self._played = Path(folder), rate, 0
        self._traffic = Traffic.draw([7100, seed], cyclic=True)
        self._rows = rows = self._draw()
        for version, table in (("v1", rows), ("v2", rows.assign(score=_lowered(rows.score)))):
            columns = [*_FEATURES[version], "timestamp", "score", "label"]
            table[table.timestamp < _FIRST][columns].to_parquet(self._folder / f"{version}.parquet")
        v1, v2 = (str(self._folder / f"{version}.parquet") for version in _FEATURES)
        versions = {"v2": {"reference": v2, "threshold": 0.3}} if declared else {}
        self._settings = settings | {"reference": v1, "versions": versions, "segments": ["c0"] * segments}
        # Root causes, detectors and the comparison of versions raise no alert, and are costly.
        self._settings |= {"root_cause": False, "detectors": [], "challenger": "none"}
        bench = AlertsOnly(self._folder / "fitted", **self._settings)
        bench.commit()
        bench.close()

    def play(self, first_day, days, shares, fault=None):
        """The alerts that fire, on newly drawn rows. `shares` has the share of v2 from each day on."""
        rows, start = self._draw() if self._played else self._rows, _FIRST + first_day * DAY
        rows = rows[rows.timestamp < start + days * DAY]
        day = (rows.timestamp - start) / DAY
        share = np.select([day >= each for each in reversed(shares)], list(reversed(shares.values())), 0)
        is_new = self._traffic.rng.random(len(rows)) < share
        scores = rows.score.where(~is_new, _lowered(rows.score))
        rows = rows.assign(score=scores, version=np.where(is_new, "v2", "v1"))
        if fault:
            column, change = fault
            rows[column] = rows[column].where(~is_new | (day < _BREAK_DAY), change(rows[column]))
        stream = rows[day >= 0]
        predictions = pd.concat(
            pd.Series(messages(own[["timestamp", "version", "score"]], own[_FEATURES[version]]), own.index)
            for version, own in stream.groupby("version")
        ).sort_index()
        outcomes = messages(stream[["label"]].assign(timestamp=stream.labelled))
        self._played += 1
        folder = shutil.copytree(self._folder / "fitted", self._folder / str(self._played))
        bench = AlertsOnly(folder, **self._settings).play(predictions, outcomes)
        assert bench.model.versions.monitors["v2"].monitor.state.counts.predictions > 0.9 * is_new.sum() - 10
        bench.close()
        gc.collect()
        return bench.lines("alert", state="firing")

    def _draw(self):
        features, outputs, labels, _ = draw(self._traffic, "binary", self._rate, 5)
        return pd.concat([features, outputs, labels.rename(columns={"timestamp": "labelled"})], axis=1)


def _lowered(scores):
    """The new version ranks alike, but its scores are lower, so that 0.3 decides as 0.5 did."""
    return (3 * scores / (7 - 4 * scores)).round(5)


@click.group(help=__doc__)
def main():
    configure_logs(as_json=False, level=logging.ERROR)
    gc.set_threshold(*GC_THRESHOLDS)  # as the commands do


@main.command()
@click.option("--models", default=20, show_default=True, help="In every second one, v2 is not declared.")
@click.option("--each", type=click.IntRange(1, 5), default=5, show_default=True, help="Rollouts of a model.")
@click.option("--first", default=0, show_default=True, help="The first model's seed.")
@click.option("--rate", default=40, show_default=True, help="Predictions an hour.")
@click.option("--window", default="1d", show_default=True)
@click.option("--step", default="1h", show_default=True)
def healthy(models, each, first, rate, **settings):
    """In ten days, traffic moves from v1 to a healthy v2, which has another feature and other scores.

    Models whose seeds end in 0 or 1 also follow six segments.
    """
    counts = Counter()
    for seed in range(first, first + models):
        with tempfile.TemporaryDirectory() as folder:
            model = Rollouts(folder, seed, rate, declared=seed % 2 == 0, segments=seed % 10 < 2, **settings)
            for first_day in range(0, 5 * each, 5):
                alerts = model.play(first_day, 10, _RAMP)
                others = [alert for alert in alerts if alert["name"] != "new_version"]
                for alert in others:
                    print(f"  seed {seed}:", *map(alert.get, ("time", "severity", "name", "summary")))
                counts["rollouts"] += 1
                counts["critical"] += any(alert["severity"] == "critical" for alert in others)
                counts["any other alert"] += bool(others)
                counts["one notice"] += len(alerts) - len(others) == 1
                print(dict(counts), f"{time.process_time():.0f} CPU-seconds", flush=True)


@main.command()
@click.option("--seed", default=0, show_default=True)
@click.option("--declared/--undeclared", default=True, show_default=True)
@click.option("--rate", default=100, show_default=True, help="Predictions an hour.")
@click.option("--window", default="3h", show_default=True)
@click.option("--step", default="30m", show_default=True)
def breaks(seed, declared, rate, **settings):
    """A canary with 5% of the traffic breaks for a day. Prints the hours until a page names it."""
    began = pd.Timestamp(_FIRST + _BREAK_DAY * DAY, unit="s", tz="UTC")
    with tempfile.TemporaryDirectory() as folder:
        model = Rollouts(folder, seed, rate, declared=declared, **settings)
        for name, fault in _BREAKS.items():
            found = {}
            for alert in model.play(0, _BREAK_DAY + 1, {0.25: 0.05}, fault):
                if alert["name"] != "new_version":
                    hours = (pd.Timestamp(alert["time"]) - began).total_seconds() / HOUR
                    about = alert["name"], alert["severity"], *alert.get("versions", ["unnamed"])
                    found.setdefault(" ".join(about), round(hours, 1))
            print(f"{name}:", found or "missed", flush=True)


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
        pd.read_json(data / f"flights_delay/{side}.jsonl.gz", lines=True, dtype=False, nrows=14_000)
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
