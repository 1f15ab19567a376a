"""Declaring a metric."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal


class Rank(IntEnum):
    """Under `max_series`, the highest rank is dropped first and `ESSENTIAL` never."""

    ESSENTIAL = 0
    MAIN = 1
    """A model's main metric, its PSI and its evidence."""
    HEADLINE = 2
    SCORE = 3
    DETAIL = 4
    CELL = 5


@dataclass(frozen=True, slots=True, eq=False)
class Metric:
    name: str
    kind: Literal["counter", "gauge"]
    labels: tuple[str, ...]
    help: str
    rank: Rank


METRICS: list[Metric] = []


def declare(name: str, labels: str, text: str, rank: Rank = Rank.ESSENTIAL) -> Metric:
    kind: Literal["counter", "gauge"] = "counter" if name.endswith("_total") else "gauge"
    METRICS.append(Metric(f"tidegauge_{name}", kind, tuple(labels.split()), text, rank))
    return METRICS[-1]
