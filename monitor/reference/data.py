"""The rows from which a reference is fitted, whether they come from a file or from the stream."""

from typing import Literal

import msgspec
import numpy as np

from detectors.column import Array
from detectors.weights import as_evidence_in_turn
from monitor.common.vectors import looks_like_vectors

ColumnKind = Literal["numeric", "categorical"]
FeatureKind = Literal["numeric", "categorical", "vector"]
_UNTIMED_STEP_ROWS = 200


class Rows(msgspec.Struct):
    """Columns are float64 with NaN, or object arrays of raw values."""

    features: dict[str, Array]
    outputs: dict[str, Array]
    """As in `Outputs.columns`."""
    times: Array | None = None
    weights: Array | None = None
    """How many events each row stands for, where the rows are a sample."""
    keys: Array | None = None
    """uint64; a labelled row has the key of its row here. In a file, it is the row's number."""
    event_weights: Array | None = None
    """Each prediction's own `weight`, if the model is weighted."""
    fields: dict[str, Array] = {}
    """The packed vectors that a file holds for `vector` scorers, by their fields."""

    def __len__(self) -> int:
        return max(map(len, (self.features | self.outputs).values()), default=0)


class Labelled(msgspec.Struct):
    """The rows that have both an output and an outcome, as object arrays of what the task read."""

    payloads: Array
    outcomes: Array
    times: Array | None = None
    weights: Array | None = None
    keys: Array | None = None
    event_weights: Array | None = None


class ReferenceData(msgspec.Struct):
    rows: Rows
    labelled: Labelled | None


def all_weights(source: Rows | Labelled) -> Array | None:
    """Both kinds of weight together, for figures."""
    own = source.event_weights
    if own is None or not own.any():
        return source.weights
    weights: Array = own / own.mean()
    return weights if source.weights is None else weights * source.weights


def rule_weights(source: Rows | Labelled, span: int) -> Array | None:
    """Likewise, for fitting an alert rule that will take the traffic one `span` of time after another."""
    own = source.event_weights
    if own is None or not own.any():
        return source.weights
    steps = np.arange(len(own)) // _UNTIMED_STEP_ROWS if source.times is None else source.times // span
    weights = as_evidence_in_turn(own, steps)
    return weights if source.weights is None else weights * source.weights


def infer_kind(column: Array) -> FeatureKind:
    """A column is numeric if most of its values are numbers, so one stray word does not decide it."""
    if column.dtype != object:
        return "numeric"
    if set(map(type, column[: len(column) // 2 + 1].tolist())) == {str}:
        return "categorical"
    present = [value for value in column.tolist() if value is not None and value == value]
    numbers = sum(type(value) in (int, float) or isinstance(value, np.number) for value in present)
    if 2 * numbers > len(present):
        return "numeric"
    return "vector" if looks_like_vectors(present) else "categorical"
