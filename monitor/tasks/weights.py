"""Each prediction's `weight`: reading it, and summarising any task's pairs with it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from detectors.column import Array
from detectors.performance.weighted import WeightedSummary
from detectors.weights import MAX_WEIGHT
from monitor.common.values import to_numbers
from monitor.state.frame import boxed
from monitor.tasks.interface import Outcome, Payload, Task

WEIGHT = "weight"
VALID_WEIGHT = f"a number from 0 to {MAX_WEIGHT:.0e}".replace("+", "")
_LEAST_WEIGHT = 1e-30  # Less is taken for 0, which bounds the places of a summary.


class Weights(NamedTuple):
    values: Array
    """1 where a weight is missing or invalid."""
    missing: Array
    invalid: Array


def read_weights(sent: Sequence[Any] | Array) -> Weights:
    numbers, invalid = to_numbers(sent)
    invalid |= (numbers < 0) | (numbers > MAX_WEIGHT)
    missing = np.isnan(numbers) & ~invalid
    values = np.where(missing | invalid, 1.0, np.where(numbers < _LEAST_WEIGHT, 0.0, numbers))
    return Weights(values, missing, invalid)


def summarise(
    task: Task, payloads: Sequence[Payload], outcomes: Sequence[Outcome], signs: Array, weights: Array | None
) -> Any:
    """The task's own summary, or with `weights` a `WeightedSummary` of those. A sign of -1 takes back."""
    if weights is None:
        return task.summarise(payloads, outcomes, signs)
    usable = np.fromiter((payload is not None for payload in payloads), bool, len(payloads))
    kept_payloads, kept_outcomes = boxed(payloads)[usable], boxed(outcomes)[usable]

    def summarise_rows(rows: Array, counts: Array) -> Any:
        return task.summarise(kept_payloads[rows].tolist(), kept_outcomes[rows].tolist(), counts)

    return WeightedSummary.of(summarise_rows, signs[usable], weights[usable])
