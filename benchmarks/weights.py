"""Weighted models: a healthy cyclic month, and then two broken days.

By default only the rules that use weights run, on hourly rows. With --engine, everything does.
"""

import gc
import logging
import tempfile
import time
from collections import Counter, defaultdict
from datetime import datetime
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.alerts.traffic import REFERENCE_HOURS, Traffic
from benchmarks.healthy_months import AlertsOnly, draw, messages
from detectors.alerting.calibration import CalibrationRule
from detectors.alerting.drift import DriftRule
from detectors.alerting.loss import LossRule, Occasion
from detectors.alerting.losses import Losses, LossWording
from detectors.alerting.timeline import Timeline
from detectors.weights import RecentWeights, WeightSums
from monitor.common.limits import GC_THRESHOLDS
from monitor.common.logs import configure_logs
from monitor.common.units import SECOND
from monitor.reference.data import Rows, rule_weights
from monitor.state.frame import runs
from tests.support.engine import DAY, HOUR, START

_CHUNK = 20_000
_FEATURES = 4
_BROKEN_HOURS = 48
_FLIPPED_LABELS = (0.25, 0.9)
"""For even and for odd seeds."""
_WORDS = LossWording("error rate", binary=True)


def amounts(rows, scores, rng):
    """Log-normal, and larger where the risk is."""
    return rows["x0"].to_numpy() * rng.lognormal(3, 1.5, len(rows))


def pareto(rows, scores, rng):
    """Their variance is infinite."""
    return 1 + rng.pareto(1.2, len(rows))


def sampled(rows, scores, rng):
    """A log that keeps every high score, and ever fewer of the low ones, down to 1 in 100."""
    return np.clip(0.3 / scores, 1, 100)


def equal(rows, scores, rng):
    return np.ones(len(rows))


KINDS = {kind.__name__: kind for kind in (amounts, pareto, sampled, equal)}


def traffic_of(seed, kind, rate):
    """The reference, the month and the broken days as one table, and the time at which the break begins."""
    traffic = Traffic.draw([7100, seed], cyclic=True)
    rng, end = traffic.rng, START + len(traffic.means) * HOUR
    rows, outputs, labels, _ = draw(traffic, "binary", rate * (4 if kind == "sampled" else 1), _FEATURES)
    table = pd.concat([rows, outputs, labels["label"]], axis=1)
    table["weight"] = KINDS[kind](rows, outputs["score"].to_numpy(), rng).round(3)
    if kind == "sampled":
        table = table[rng.random(len(table)) < 1 / table["weight"]]
    # The same weekdays, four weeks earlier.
    broken = table[(table["timestamp"] + 28 * DAY).between(end, end + _BROKEN_HOURS * HOUR)].copy()
    broken["timestamp"] += 28 * DAY
    broken["label"] ^= rng.random(len(broken)) < _FLIPPED_LABELS[seed % 2]
    broken["x1"] = (broken["x1"] + table["x1"].std()).round(4)
    return pd.concat([table, broken], ignore_index=True), list(rows), end


def through_rules(table, first):
    """Yields the time, severity and name of each alert that starts, with its sentence."""
    times = (table["timestamp"].to_numpy() * SECOND).astype(np.int64)
    x, scores, labels, weights = (table[name].to_numpy(float) for name in ("x1", "score", "label", "weight"))
    errors, normal = 1.0 * ((scores >= 0.5) != labels), slice(first)
    fitted = rule_weights(Rows({}, {}, times[normal], event_weights=weights[normal]), HOUR * SECOND)
    timeline, ones = Timeline(first, times[normal], fitted, "UTC"), np.ones(first)
    loss = LossRule.fit(
        Losses(errors[normal], ones, (scores[normal], ones, labels[normal])), timeline, "UTC", 0.5
    )
    calibration = CalibrationRule.fit(scores[normal], labels[normal], timeline)
    drift = DriftRule.fit({"x1": x[normal]}, times[normal], fitted)
    evidence, recent, standing = [rule.start() for rule in (loss, calibration, drift)], RecentWeights(), set()
    for rows in runs(times // (HOUR * SECOND)):
        if rows.start < first:
            continue
        counts = recent.as_evidence(weights[rows], WeightSums.of(weights[rows]))
        start = int(times[rows.start]) // (HOUR * SECOND) * HOUR * SECOND
        when, scored = Occasion(start, start + HOUR * SECOND), (scores[rows], counts, counts * labels[rows])
        [binned] = drift.count({"x1": x[rows]}, np.zeros(len(counts)), 1, counts)
        found = {
            ("critical", "performance"): loss.update(
                evidence[0], Losses(errors[rows], counts, scored), when, _WORDS
            ),
            ("critical", "calibration"): calibration.update(evidence[1], scored, when),
            ("warning", "input_drift"): drift.update(evidence[2], binned, when.start, when.end, "normal"),
        }
        firing = {alert for alert, causes in found.items() if causes}
        yield from ((when.end / SECOND, *alert, found[alert][0].summary) for alert in firing - standing)
        standing = firing


def through_engine(table, first, features, **settings):
    with tempfile.TemporaryDirectory() as scratch:
        table[:first].to_parquet(path := Path(scratch, "reference.parquet"))
        bench = AlertsOnly(Path(scratch), reference=path.name, weighted=True, **settings)
        for start in range(first, len(table), _CHUNK):
            chunk = table[start : start + _CHUNK]
            outcomes = chunk[["label"]].assign(timestamp=chunk["timestamp"] + HOUR / 2)
            bench.play(messages(chunk[["timestamp", "score", "weight"]], chunk[features]), messages(outcomes))
        assert bench.finish()["matched"] == len(table) - first
        assert not bench.model.faults
        bench.close()
    for alert in bench.lines("alert", state="firing"):
        yield (
            datetime.fromisoformat(alert["time"]).timestamp(),
            *map(alert.get, ("severity", "name", "summary")),
        )


def run_month(seed, kind, rate, engine_settings):
    """The month's alerts, the hours until each alert saw the break, and an hour's effective rows."""
    table, features, end = traffic_of(seed, kind, rate)
    first = int(table["timestamp"].searchsorted(START + REFERENCE_HOURS * HOUR))
    run = partial(through_engine, features=features, **engine_settings) if engine_settings else through_rules
    healthy, delays = [], {}
    for moment, *alert in run(table, first):
        if (hours := (moment - end) / HOUR) <= 0.5:
            healthy.append(alert)
        else:
            delays.setdefault(alert[1], hours)
    hourly = (
        table.assign(square=table["weight"] ** 2)
        .groupby(table["timestamp"] // HOUR)[["weight", "square"]]
        .sum()
    )
    return healthy, delays, (hourly["weight"] ** 2 / hourly["square"]).median()


@click.command(help=__doc__)
@click.argument("kinds", nargs=-1, required=True, type=click.Choice(list(KINDS)))
@click.option("--months", default=34, show_default=True, help="For each kind of weight.")
@click.option("--first", default=0, show_default=True, help="The first month's seed.")
@click.option("--rate", default=100, show_default=True, help="Predictions an hour, about.")
@click.option("--engine", is_flag=True, help="Run the whole engine, at many times the cost.")
@click.option("--step", default="1h", show_default=True, help="For the engine. Longer steps are cheaper.")
@click.option("--segments", is_flag=True, help="For the engine: follow the six values of one column.")
def main(kinds, months, first, rate, engine, step, segments):
    configure_logs(as_json=False, level=logging.ERROR)
    gc.set_threshold(*GC_THRESHOLDS)  # as the commands do
    for kind in kinds:
        severities, delays, shares = Counter(), defaultdict(list), []
        for seed in range(first, first + months):
            seed += 1000 * list(KINDS).index(kind)
            alerts, delay, share = run_month(
                seed, kind, rate, engine and {"step": step, "segments": ["c0"] * segments}
            )
            for alert in alerts:
                print(f"  seed {seed}:", *alert, flush=True)
            severities.update({alert[0] for alert in alerts})
            delays["a shifted feature"].append(delay.get("input_drift", np.inf))
            paged = min(delay.get(name, np.inf) for name in ("performance", "calibration"))
            delays[f"{_FLIPPED_LABELS[seed % 2]:.0%} of labels flipped"].append(paged)
            shares.append(share)
        print(
            f"{kind}: {np.median(shares):.0f} effective rows an hour; of {months} months, alerts in:",
            dict(severities),
        )
        for name, own in delays.items():
            print(f"  {name}: caught {np.isfinite(own).sum()} of {len(own)}, median {np.median(own):.1f} h")
    print(f"{time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    main()
