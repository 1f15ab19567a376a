"""False pages from segments' rules, and how soon they catch a fault in one small segment.

Run as `python -m benchmarks.segments steady|cyclic|faults|FLIGHTS_FOLDER [RUNS]`. A segment's alert counts
here even where the whole model's would have hidden it.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.alerts import flights
from benchmarks.alerts.labels import WORDING, LabelRules, classified
from benchmarks.alerts.traffic import MONTH_HOURS, REFERENCE_HOURS, Traffic
from detectors.alerting.drift import DriftRule
from detectors.alerting.loss import Occasion
from detectors.alerting.timeline import HOUR, Timeline
from detectors.segments import Rule, one_of_many
from monitor.analyses.segments.alert_state import most_segments
from monitor.analyses.segments.slices import MIN_ROWS
from monitor.config.model import ModelSettings
from monitor.model.performance.rules import SEGMENT_STRICTNESS

_FIRST_SEED = 1000  # the rules were tuned on lower ones
KINDS = {"drift", "performance"}
RATES = (600, 250, 90, 40, 20)  # events an hour in each simulated segment


def first_alerts(reference: pd.DataFrame, stream: pd.DataFrame, columns: list[str]) -> dict[str, int]:
    """The first hour in which each kind of rule fires. With no segment `columns`, as for a whole model."""
    among = most_segments(ModelSettings(task="binary", segments=tuple(columns)))

    def shared(rule: Rule) -> Rule:
        return one_of_many(rule, among) if columns else rule

    known = reference.dropna(subset="label")
    scores, labels, times = (known[name].to_numpy() for name in ("score", "label", "time"))
    drift = shared(
        DriftRule.fit(flights.columns(reference), reference.time.to_numpy(), None, outputs=flights.OUTPUTS)
    )
    rules = LabelRules(scores, labels, Timeline(len(times), times, None, "UTC"))
    strictness = SEGMENT_STRICTNESS if columns else 1
    loss, calibration = (
        shared(rules.loss).stricter(strictness),
        shared(rules.calibration).stricter(strictness),
    )
    drifts, losses, calibrations = drift.start(), loss.start(), calibration.start()

    hours, firsts, steps = np.unique(stream.time.to_numpy() // HOUR, return_index=True, return_inverse=True)
    counts = drift.count(flights.columns(stream), steps, len(hours))
    cohorts = np.split(stream[["score", "label"]].to_numpy(float), firsts[1:])
    found: dict[str, int] = {}
    for hour, row, cohort in zip(hours.tolist(), counts, cohorts, strict=True):
        scores, labels = cohort[~np.isnan(cohort[:, 1])].T
        start, end = hour * HOUR, (hour + 1) * HOUR
        if drift.update(drifts, row, start, end, "normal"):
            found.setdefault("drift", hour)
        rows, when = (
            classified(scores, labels),
            Occasion(start, end, coverage=max(len(scores), 1) / len(cohort)),
        )
        worse = loss.update(losses, rows, when, WORDING)
        if calibration.update(calibrations, (scores, rows.counts, labels), when) or worse:
            found.setdefault("performance", hour)
    return found


def simulate(seed: list[int], rate: int, hours: int, *, cyclic: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A segment's reference and stream: four features and a calibrated score, with cycles of their own."""
    traffic = Traffic.draw(seed, cyclic)
    times = traffic.times(rate, 0, REFERENCE_HOURS + hours)
    rows = pd.DataFrame({name: traffic.latent(name, times) for name in ("x0", "x1", "x2", "x3")})
    rows["time"], rows["score"] = times, expit(-2.85 + 1.4 * traffic.latent("x4", times))
    rows["label"] = 1.0 * (traffic.rng.random(len(rows)) < rows.score)
    return rows[: rate * REFERENCE_HOURS], rows[rate * REFERENCE_HOURS :].copy()


def simulated_month(seed: int, *, cyclic: bool) -> set[str]:
    segments = (simulate([seed, rate], rate, MONTH_HOURS, cyclic=cyclic) for rate in RATES)
    return {kind for reference, stream in segments for kind in first_alerts(reference, stream, ["segment"])}


def flights_month(rows: pd.DataFrame, seed: int) -> set[str]:
    reference, stream = flights.shuffled(rows, [seed], 28)
    columns, found = ["origin", "carrier"], {f"whole {kind}" for kind in first_alerts(reference, stream, [])}
    for column in columns:
        for value, own in reference.groupby(column):
            if own.label.count() >= MIN_ROWS:
                later = stream[stream[column] == value]
                kinds = first_alerts(own.drop(columns=column), later.drop(columns=column), columns)
                found.update(kinds, (f"{column} {kind}" for kind in kinds))
    return found | {f"{kind} in segments alone" for kind in found & KINDS if f"whole {kind}" not in found}


def faults(runs: int) -> None:
    """In the smallest segment, a feature moves by 2 sigma and a quarter of the labels flip, for 3 days."""
    delays: dict[str, list[int]] = {}
    for seed in range(runs):
        references, streams = zip(
            *(simulate([seed, rate], rate, 72, cyclic=True) for rate in RATES), strict=True
        )
        broken = streams[-1]
        broken["x0"] += 2
        broken.loc[broken.index % 4 == 0, "label"] = 1 - broken.label
        whole = (pd.concat(parts).sort_values("time") for parts in (references, streams))
        alerts = {"segment": first_alerts(references[-1], broken, ["segment"])}
        for who, found in (alerts | {"whole": first_alerts(next(whole), next(whole), [])}).items():
            for kind, hour in found.items():
                delays.setdefault(f"{who} {kind}", []).append(hour + 1 - REFERENCE_HOURS)
    for name, hours in delays.items():
        print(f"{name}: {len(hours)} of {runs}, in a median of {np.median(hours):.0f} hours")


def false_pages(scenario: str, runs: int) -> None:
    rows = None if scenario in ("steady", "cyclic") else flights.load(Path(scenario))
    pages: Counter[str] = Counter()
    for seed in range(runs):
        pages.update(
            simulated_month(_FIRST_SEED + seed, cyclic=scenario == "cyclic")
            if rows is None
            else flights_month(rows, _FIRST_SEED + seed)
        )
        print(f"months with a false alert, of {seed + 1}: {dict(pages)}", flush=True)


if __name__ == "__main__":
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 50
    faults(count) if sys.argv[1] == "faults" else false_pages(sys.argv[1], count)
