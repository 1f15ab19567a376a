"""What versions change about predictions as they arrive."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from detectors.column import Array
from monitor.common.values import fold_name
from monitor.model.analysis import ArrivalHooks
from monitor.model.performance.apart import CHANCE
from monitor.model.versions.newcomers import NULL_FIELDS
from monitor.reference.features import FeatureTable, is_present
from monitor.reference.rows import FEATURE, UNWATCHED
from monitor.state.frame import boxed

if TYPE_CHECKING:
    from monitor.events.batch import Events
    from monitor.model.monitor import ModelMonitor
    from monitor.tasks.interface import Outputs

PAYLOAD = "payload"
FOR_VERSIONS = frozenset({PAYLOAD, CHANCE, NULL_FIELDS})
"""Columns of queued rows that no tracker reads."""


def read_outputs(model: ModelMonitor, events: Events) -> Outputs[Any]:
    """A score under a version's own threshold carries its decision, so that every figure uses that."""
    outputs = model.context.task.read_predictions(events.fields)
    for version, own in model.settings.versions.items():
        if own.threshold is None or version not in events.versions:
            continue
        rows = [row for row, each in enumerate(events.versions) if each == version]
        fields = {name: [values[row] for row in rows] for name, values in events.fields.items()}
        read = model.performance.cohorts.task_at(own.threshold).read_predictions(fields)
        for row, score in zip(rows, read.payloads, strict=True):
            outputs.payloads[row] = [score, int(score >= own.threshold)] if type(score) is float else score
        if outputs.conflicts is not None:
            conflicts = outputs.conflicts.copy()
            conflicts[rows] = False if read.conflicts is None else read.conflicts
            outputs = replace(outputs, conflicts=conflicts)
    return outputs


def version_columns(
    model: ModelMonitor, events: Events, table: FeatureTable, payloads: list[Any]
) -> dict[str, Array]:
    """More columns for the queued rows, which a version may turn out to need when their step closes."""
    versions, names = model.versions, set(events.versions)
    newcomers, columns = versions.newcomers.among(names), dict[str, Array]()
    if not (newcomers or versions.monitors):
        return columns
    if model.performance.cohorts.fills_missing:
        columns[PAYLOAD] = boxed(payloads)
    for chances in model.analyses.send(ArrivalHooks.outcome_chances, events).values():
        if chances is not None:
            columns[CHANCE] = chances
    if newcomers and not (versions.state.fields or versions.state.alike or "" in names):
        newcomers.discard(events.versions[int(events.times.argmin())])
    is_new = np.array([each in newcomers for each in events.versions])
    if newcomers:
        columns[NULL_FIELDS] = boxed(
            [table.null_fields(row) if new else None for row, new in enumerate(is_new)]
        )
    learning = {name for name, own in versions.monitors.items() if own.learns_its_features}
    is_learning = np.array([each in learning for each in events.versions])
    is_usual = np.array([each not in versions.monitors for each in events.versions]) & ~is_new
    for name, column in table.unwatched.items() if model.settings.features is None else ():
        # What the other versions send too is no feature of a new one, so its values are still not stored.
        valued = is_present(column)
        is_own = fold_name(name) not in versions.state.fields and not (valued & is_usual).any()
        if table.as_sent is not None and (kept := valued & (is_learning | (is_new & is_own))).any():
            columns[FEATURE + name] = np.where(kept, column, np.nan)
            columns[UNWATCHED + name] = np.where(valued & ~kept, 0.5, np.nan)
    return columns
