"""Seeded faults in real flights, through the engine: python -m benchmarks.root_cause DATA_FOLDER

The reference and the stream differ only by chance and by the fault: either single flights are shuffled among
the days, or whole days are, which keeps storms and the weather that an hour's flights share.
"""

import argparse
import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.alerts import flights
from detectors.alerting.timeline import DAY, HOUR
from detectors.column import Array
from monitor.common.units import SECOND
from tests.support.engine import START, Bench

NUMERIC = ("distance", "sched_minutes", "temp", "humid", "wind_speed", "pressure", "visib")
CATEGORICAL = ("carrier", "origin", "dest")
FEATURES = [*NUMERIC, *CATEGORICAL, "weekday", "hour", "precip"]
KINDS = (
    "null",
    "scale",
    "shift",
    "constant",
    "recode",
    "one segment",
    "one version",
    "labels",
    "scores",
    "noise",
)
SHAPES = ("sudden", "gradual", "recurring")
REFERENCE_DAYS, STREAM_DAYS = 14, 2
SETTINGS: dict[str, Any] = {"reference": "reference.csv", "segments": ["origin", "carrier"], "step": "30m"}
_TRIALS_A_REFERENCE = 20


class Fault(NamedTuple):
    kind: str
    column: str | None
    segment: dict[str, str] | None
    onset: int
    shape: str


class Trial(NamedTuple):
    fault: Fault
    lines: list[dict[str, Any]]
    """The explanations, after the onset, of the first alert to start or gain a cause after it."""

    def is_right(self, which: int) -> bool:
        """The column must be right, and the segment too, which means none for a fault in all rows."""
        line = self.lines[which] if self.lines else None
        return line is not None and (
            line.get("segment") == self.fault.segment and self.fault.column in (None, line.get("column"))
        )


def inject(stream: pd.DataFrame, seed: int) -> Fault:
    """Breaks the stream in place, from some time around noon of its first day."""
    random = np.random.default_rng([seed, 1])
    kind, shape = KINDS[seed % len(KINDS)], str(random.choice(SHAPES, p=[0.5, 0.25, 0.25]))
    onset = int(stream.time.min() // DAY * DAY + random.uniform(9, 13) * HOUR)
    hours = (stream.time.to_numpy() - onset) / HOUR
    chance = {"sudden": 1.0, "gradual": hours / 10, "recurring": hours % 8 < 4}[shape]
    rows = (hours >= 0) & (random.random(len(stream)) < chance)
    segment = None
    if kind in ("one segment", "labels"):
        by = str(random.choice(["origin", "carrier"]))
        segment = {"column": by, "value": str(random.choice(stream[by].value_counts().index[:4]))}
    elif kind == "one version":
        stream["version"] = np.where(random.random(len(stream)) < 0.3, "v2", "v1")
        segment = {"column": "version", "value": "v2"}
    if segment:
        rows &= (stream[segment["column"]] == segment["value"]).to_numpy()
    if kind == "labels":
        stream.loc[rows, "label"] = 1 - stream.label[rows]
        return Fault(kind, None, segment, onset, shape)

    how = str(random.choice(["null", "scale", "shift"])) if segment else kind
    columns = {"null": NUMERIC + CATEGORICAL, "constant": NUMERIC[:2] + CATEGORICAL, "recode": CATEGORICAL}
    column = "score" if kind == "scores" else str(random.choice(columns.get(how, NUMERIC)))
    stream[column] = stream[column].mask(rows, broken(stream[column], how, random))
    return Fault(kind, column, segment, onset, shape)


def broken(values: pd.Series, how: str, random: np.random.Generator) -> pd.Series | Array | float | str:
    match how:
        case "null":
            return np.nan
        case "scale":
            return values * random.choice([0.01, 10, 1000])
        case "shift":
            return values + np.ptp(values.dropna()) * random.uniform(1, 3) + 3 * values.std() + 1
        case "noise":
            return values + random.normal(0, 5 * values.std() + 5, len(values))
        case "constant":
            return values.dropna().iloc[random.integers(values.count())]
        case "recode":
            return values.str.lower()
        case _:
            return values ** random.choice([0.3, 3])


def deal_rows(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Move each flight to a random day, at its own time of day."""
    days = np.random.default_rng([seed, 2]).permutation(rows.day.to_numpy())
    return rows.assign(day=days, time=days * DAY + rows.time % DAY).sort_values("time", kind="stable")


def run_trials(rows: pd.DataFrame, seeds: range, shuffle: str) -> Iterator[Trial]:
    """The trials share one reference, fitted once. Each has its own two days of stream."""
    shuffled = pd.concat(flights.shuffled(rows, [seeds[0]], REFERENCE_DAYS))
    if shuffle == "rows":
        shuffled = deal_rows(shuffled, seeds[0])
    shuffled = shuffled.assign(time=shuffled.time + START * SECOND, version=None)
    shuffled["timestamp"] = shuffled.time
    with tempfile.TemporaryDirectory() as scratch:
        fitted = Path(scratch, "fitted")
        fitted.mkdir()
        reference = shuffled[shuffled.day < REFERENCE_DAYS]
        reference[["timestamp", *FEATURES, "score", "label"]].to_csv(fitted / "reference.csv", index=False)
        bench = Bench(fitted, **SETTINGS)
        bench.commit()
        bench.close()
        for place, seed in enumerate(seeds):
            first = REFERENCE_DAYS + place * STREAM_DAYS % 30
            stream = shuffled[shuffled.day.between(first, first + STREAM_DAYS - 1)].copy()
            yield _run_trial(shutil.copytree(fitted, Path(scratch, str(seed))), stream, seed)


def _run_trial(folder: Path, stream: pd.DataFrame, seed: int) -> Trial:
    fault = inject(stream, seed)
    stream["features"] = json.loads(stream[FEATURES].to_json(orient="records"))
    labelled = stream.dropna(subset="label").astype({"label": int})
    labelled["timestamp"] += HOUR
    bench = Bench(folder, **SETTINGS).play(
        _events(stream, "id", "timestamp", "version", "features", "score"),
        _events(labelled, "id", "timestamp", "label") if fault.kind == "labels" else [],
    )
    bench.close()
    alerts = [each for each in bench.lines("alert", state="firing") if _micros(each["time"]) > fault.onset]
    lines = [each for each in bench.lines("root_cause") if _micros(each["time"]) > fault.onset]
    for alert in sorted(alerts, key=lambda each: each["time"]):
        if own := [
            each for each in lines if each["alert"] == alert["name"] and each["time"] >= alert["time"]
        ]:
            return Trial(fault, own)
    return Trial(fault, [])


def _events(rows: pd.DataFrame, *fields: str) -> list[bytes]:
    return rows[list(fields)].to_json(orient="records", lines=True).encode().splitlines()


def _micros(time: str) -> int:
    return int(datetime.fromisoformat(time).timestamp()) * SECOND


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=5000)
    parser.add_argument("--shuffle", choices=["rows", "days"], default="rows")
    options = parser.parse_args()
    rows, trials = flights.load(options.data / "flights_delay"), []
    seeds = range(options.seed, options.seed + options.faults)
    batches = (
        seeds[first : first + _TRIALS_A_REFERENCE] for first in range(0, len(seeds), _TRIALS_A_REFERENCE)
    )
    for trial in chain.from_iterable(run_trials(rows, batch, options.shuffle) for batch in batches):
        trials.append(trial)
        if not trial.is_right(0):
            print(trial.fault, *(f"{each['alert']}: {each['summary']}" for each in trial.lines[:1]))
    detected = [trial for trial in trials if trial.lines]
    print(f"{len(trials)} faults, {len(detected)} followed by an explained alert")
    for name, which in (("first", 0), ("last", -1)):
        right = Counter(trial.fault.kind for trial in trials if trial.is_right(which))
        print(f"right in the {name} explanation: {right.total()} {dict(right)}")
    for shape in SHAPES:
        own = [trial for trial in detected if trial.fault.shape == shape]
        errors = [abs(_micros(trial.lines[-1]["onset"]) - trial.fault.onset) / HOUR * 60 for trial in own]
        called = Counter(trial.lines[-1]["shape"] for trial in own)
        median, high = np.quantile(errors or [np.nan], [0.5, 0.9])
        print(f"{shape}: last called {dict(called)}; onset off by {median:.0f} min (90%: {high:.0f})")


if __name__ == "__main__":
    main()
