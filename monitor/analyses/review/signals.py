"""What tells a bad case from a good one before any label has come."""

import numpy as np

from detectors.column import Array
from monitor.common.values import to_numbers
from monitor.config.analyses.review import CONFIDENCE
from monitor.events.batch import Events
from monitor.model.view import ModelView


def read_signal(name: str, events: Events, model: ModelView) -> Array:
    """A number or NaN for each prediction: from a scorer's field, else a column of the task, else a field."""
    if scorer := model.settings.scorers.get(name):
        return to_numbers(events.fields[scorer.field])[0]
    columns = model.task.read_predictions(events.fields).columns
    if name == CONFIDENCE and model.task.abilities.has_confidence:
        return _confidence(columns, model.settings.threshold, len(events))
    return to_numbers(columns[name] if name in columns else events.fields.get(name, [None] * len(events)))[0]


def _confidence(columns: dict[str, Array], threshold: float, count: int) -> Array:
    """A binary score's distance from the threshold, or the top class's probability."""
    classes = [column for name, column in columns.items() if name.startswith("score_")]
    confidences: Array = (
        np.fmax.reduce(classes)
        if classes
        else np.abs(columns.get("score", np.full(count, np.nan)) - threshold)
    )
    return confidences
