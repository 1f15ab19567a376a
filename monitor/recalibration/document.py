"""The JSON that `tidegauge recalibrate` writes: a map, and the evidence for it."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

import msgspec

from detectors.recalibration import (
    METHODS,
    Map,
    Method,
    MethodComparison,
    Scored,
    choose,
    learning_curve,
    validate,
)
from monitor.common.errors import InputError
from monitor.common.units import format_time
from monitor.config.model import ModelSettings
from monitor.model.performance.cohorts import Cohorts
from monitor.recalibration.slices import Slice, read_slices

FORMAT = 1
_SLICES_IN_FOLD = 8


def recalibrate(
    name: str, settings: ModelSettings, cohorts: Cohorts, start: int | None, folds: int, method: Method | None
) -> dict[str, Any]:
    """Without a `method`, the best is chosen. The map that is returned is fitted on all the cohorts."""
    most = _SLICES_IN_FOLD * (folds + 1)
    slices, classes = read_slices(cohorts, start, most, binary=settings.abilities.has_threshold)
    parts = [each.rows for each in slices]
    labels, needed = sum(part.labels for part in parts), (folds + 1) * settings.min_count
    if len(slices) <= folds or labels < needed:
        raise InputError(
            f"{folds} folds need {needed:,} labels with scores, in {folds + 1} mature windows or more; "
            f"{name} has {labels:,}, in {len(slices)} periods"
        )
    rows = Scored.join(parts)
    if (rows.hits == rows.hits[0]).all():
        raise InputError(f"every label of {name} is the same, so there is nothing to calibrate on")
    trials = validate(parts, folds)
    return {
        "format": FORMAT,
        "model": name,
        "task": settings.task,
        **({"classes": classes} if classes else {}),
        **msgspec.to_builtins(Map.fit(method or choose(trials), rows)),
        "fitted_on": _period(slices),
        "validation": {each: _spread([trial.metrics[each] for trial in trials]) for each in METHODS},
        "folds": [_trial(slices, trial) for trial in trials],
        "learning_curve": [_trial(slices, trial) for trial in learning_curve(parts, trials[-1])],
    }


def _period(slices: Sequence[Slice]) -> dict[str, Any]:
    labels = sum(each.rows.labels for each in slices)
    return {"start": format_time(slices[0].start), "end": format_time(slices[-1].end), "labels": labels}


def _trial(slices: Sequence[Slice], trial: MethodComparison) -> dict[str, Any]:
    train, test = (_period(slices[part.start : part.stop]) for part in (trial.train, trial.test))
    return {"train": train, "test": test, "metrics": trial.metrics}


def _spread(folds: Sequence[dict[str, float]]) -> dict[str, dict[str, float]]:
    columns = {name: [fold[name] for fold in folds] for name in folds[0]}
    return {name: {"mean": fmean(values), "deviation": stdev(values)} for name, values in columns.items()}
