"""Percentile bootstrap intervals for the differences between two versions' metrics.

Pairs are dealt into random blocks, and the blocks' summaries are resampled, so each pair is scored once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from detectors.comparison.sequence import ALPHA, Interval

Block = TypeVar("Block")
REPLICATES = 200


@dataclass(frozen=True, slots=True)
class Difference(Interval):
    champion: float
    challenger: float


def differences(
    champion: Sequence[Block],
    challenger: Sequence[Block],
    metrics: Callable[[Sequence[Block]], Mapping[str, float]],
    *,
    paired: bool,
) -> dict[str, Difference]:
    """The challenger less the champion. Paired blocks hold the same ids, and are drawn together."""
    random = np.random.default_rng(0)
    old, new = metrics(champion), metrics(challenger)
    draws: dict[str, list[float]] = {name: [] for name in old if name in new}
    for _ in range(REPLICATES):
        first = random.integers(len(champion), size=len(champion)).tolist()
        second = first if paired else random.integers(len(challenger), size=len(challenger)).tolist()
        before, after = metrics([champion[at] for at in first]), metrics([challenger[at] for at in second])
        for name in draws.keys() & before.keys() & after.keys():
            draws[name].append(after[name] - before[name])
    return {
        name: Difference(new[name] - old[name], lower, upper, old[name], new[name])
        for name, drawn in draws.items()
        if len(drawn) >= (1 - ALPHA) * REPLICATES
        for lower, upper in [np.quantile(drawn, [ALPHA / 2, 1 - ALPHA / 2], method="weibull").tolist()]
    }
