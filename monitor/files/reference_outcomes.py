"""A reference's outcomes. Rows of one class share one, since a dict for each row would fill the memory."""

import numpy as np

from detectors.column import Array, Categories
from monitor.state.frame import boxed
from monitor.tasks.interface import Fields, Task


def read_outcomes(task: Task, fields: Fields) -> tuple[Array, Array]:
    """What the task reads from each row, and a mask of the rows for which that is no complaint."""
    rows: Array | slice = slice(None)
    if task.outcome_fields == ("label",) and set(map(type, fields["label"])) <= {str, type(None)}:
        labels = Categories.of(fields["label"])
        fields, rows = {"label": [*labels.names, None]}, labels.codes
    outcomes = task.read_outcomes(fields)
    return boxed(outcomes)[rows], np.array([not isinstance(each, str) for each in outcomes], bool)[rows]
