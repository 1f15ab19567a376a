"""Real flights with whole days shuffled, so that the reference and the month are alike but for chance."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.alerts.labels import WORDING, LabelRules, classified
from benchmarks.alerts.traffic import STEP
from detectors.alerting.cause import Sensitivity
from detectors.alerting.drift import DriftRule, Outputs
from detectors.alerting.loss import Occasion
from detectors.alerting.timeline import DAY, HOUR, Timeline
from detectors.column import Categories, Column

KINDS = ("input_drift", "prediction_drift", "performance", "calibration")
OUTPUTS = Outputs(("score",), threshold=0.5)
_NOT_COLUMNS = {"id", "model", "timestamp", "label", "labelled", "time", "day", "learn"}


def load(folder: Path) -> pd.DataFrame:
    """The reference, marked `learn`, then the stream. `time` and `labelled` are in microseconds."""
    stream, outcomes = (
        pd.read_json(folder / f"{name}.jsonl.gz", lines=True) for name in ("predictions", "outcomes")
    )
    stream = stream.join(pd.DataFrame(stream.pop("features").tolist()))
    outcomes["labelled"] = _microseconds(outcomes.timestamp)
    stream = stream.merge(outcomes[["id", "label", "labelled"]], on="id", how="left")
    reference = pd.read_csv(folder / "reference.csv.gz")
    rows = pd.concat([reference.assign(learn=True), stream.assign(learn=False)], ignore_index=True)
    return rows.assign(time=_microseconds(rows.timestamp)).sort_values("time", kind="stable")


def _microseconds(stamps: pd.Series) -> pd.Series:
    return pd.to_datetime(stamps).dt.as_unit("us").astype("int64")


def columns(rows: pd.DataFrame) -> dict[str, Column]:
    return {
        name: values.to_numpy(float) if pd.api.types.is_numeric_dtype(values) else Categories.of(values)
        for name, values in rows.items()
        if name not in _NOT_COLUMNS
    }


def shuffled(
    rows: pd.DataFrame, seed: Sequence[int], reference_days: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A reference and a month of days drawn without replacement, each keeping its local clock times."""
    local = pd.to_datetime(rows.time, unit="us", utc=True).dt.tz_convert("America/New_York")
    day, clock = np.divmod(_microseconds(local.dt.tz_localize(None)).to_numpy(), DAY)
    day -= day.min()
    day = np.random.default_rng(seed).permutation(day.max() + 1)[day]
    moved = rows.assign(day=day, time=day * DAY + clock).sort_values("time", kind="stable")
    return moved[moved.day < reference_days], moved[moved.day.between(reference_days, reference_days + 29)]


def drifting(rule: DriftRule, stream: pd.DataFrame, sensitivity: Sensitivity) -> set[str]:
    """The columns that fire at any time."""
    numbers, steps = np.unique(stream.time.to_numpy() // STEP, return_inverse=True)
    evidence, counts = rule.start(), rule.count(columns(stream), steps, len(numbers))
    return {
        cause.column
        for start, row in zip((numbers * STEP).tolist(), counts, strict=True)
        for cause in rule.update(evidence, row, start, start + STEP, sensitivity)
    }


def pages(reference: pd.DataFrame, stream: pd.DataFrame, sensitivity: Sensitivity) -> list[bool]:
    """Whether each of `KINDS` fires. A cohort is judged on the first 90% of its labels to arrive."""
    rule = DriftRule.fit(columns(reference), reference.time.to_numpy(), None, outputs=OUTPUTS)
    drifted = drifting(rule, stream, sensitivity)
    known = reference.dropna(subset="label")
    timeline = Timeline(len(known), known.time.to_numpy(), None, "UTC")
    rules = LabelRules(known.score.to_numpy(), known.label.to_numpy(), timeline)
    loss, calibration = rules.loss.start(), rules.calibration.start()
    worse = miscalibrated = False
    fields = stream[["score", "label", "labelled"]].to_numpy()
    hours, firsts = np.unique(stream.time.to_numpy() // HOUR, return_index=True)
    for hour, cohort in zip(hours.tolist(), np.split(fields, firsts[1:]), strict=True):
        arrived = cohort[~np.isnan(cohort[:, 1])]
        # The reference's labels have no times of arrival, so those days are judged on all of them.
        if not np.isnan(arrived[:, 2]).any():
            arrived = arrived[np.argsort(arrived[:, 2])][: int(np.ceil(0.9 * len(cohort)))]
        if len(arrived) >= len(cohort) / 2:
            scores, labels, _ = arrived.T
            losses = classified(scores, labels)
            when = Occasion(hour * HOUR, (hour + 1) * HOUR, sensitivity, len(arrived) / len(cohort))
            worse |= bool(rules.loss.update(loss, losses, when, WORDING))
            miscalibrated |= bool(
                rules.calibration.update(calibration, (scores, losses.counts, labels), when)
            )
    return [bool(drifted - {"score"}), "score" in drifted, worse, miscalibrated]
