"""Pairs, each a prediction with an outcome, as a frame."""

from typing import Any

from detectors.column import Array
from monitor.reference.rows import PredictionFrame
from monitor.state.frame import FrameColumn
from monitor.tasks.interface import Task
from monitor.tasks.weights import summarise

APART = "apart"
"""While a version has a reference of its own, rows and pairs have a column that marks its predictions."""


class PairFrame(PredictionFrame):
    """`times` are those at which both halves were known. A sample of pairs has only some of the columns."""

    predicted = FrameColumn()
    """The prediction's time."""
    delay = FrameColumn()
    """From the prediction to its outcome."""
    payload = FrameColumn()
    """What the task kept of the prediction."""
    outcome = FrameColumn()
    tags = FrameColumn()
    """None, or what `ArrivalHooks.tags` returned, by the name of the analysis."""
    weight = FrameColumn()
    """1, or -1 to take back a pair whose outcome has been corrected. See also `event_weights`."""
    first = FrameColumn()
    """Whether the pair is about the prediction's first outcome."""
    revision = FrameColumn()
    """Of two pairs of one prediction, the one with the higher revision stands."""


def summarise_pairs(task: Task, pairs: PairFrame, signs: Array | None = None) -> Any:
    """A `CohortSummary`, weighted if the pairs are. `signs` stand in for their column `weight`."""
    signs = pairs.weight if signs is None else signs
    return summarise(task, pairs.payload.tolist(), pairs.outcome.tolist(), signs, pairs.event_weights)
