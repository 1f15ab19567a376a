"""What is normal for one score, and the rule that judges its windows."""

from typing import Any, Literal, Self

import msgspec
import numpy as np

from detectors.alerting.cause import Cause, Sensitivity, number, percent
from detectors.alerting.cusum import FiringShare
from detectors.alerting.drift import DriftEvidence, DriftRule
from detectors.alerting.loss import LossEvidence, LossRule
from detectors.column import Array, Column
from detectors.drift.grid import Grid
from detectors.scorers.topics import Topics

Better = Literal["higher", "lower", "neither"]


class WorseRule(LossRule, frozen=True):
    """The rule for a loss, in a score's own words. A score that should be high is negated."""

    negated: bool = False

    def _describe(self, reading: FiringShare) -> Cause:
        cut = self.cuts[reading.position]
        side = f"below {number(0 - cut)}" if self.negated else f"above {number(cut)}"
        shares = f"{percent(reading.share)} of scores are {side}, normally {percent(reading.normal)}"
        return Cause(self.name, f"{self.name}: {shares}", reading.since, False, reading.strength)


class ScoreEvidence(msgspec.Struct):
    worse: LossEvidence | None = None
    shifted: DriftEvidence | None = None


class Standard(msgspec.Struct, frozen=True):
    """Values are numbers, or rows of unit vectors. One of the two rules is there."""

    name: str
    mean: float
    grid: Grid
    topics: Topics | None
    worse: WorseRule | None
    shifted: DriftRule | None

    @classmethod
    def fit(
        cls, name: str, values: Array, times: Array, weights: Array, better: Better, timezone: str
    ) -> Self:
        """The rows come in random order."""
        topics = worse = shifted = None
        if values.ndim == 2:
            # Vectors lie closer to centres that were fitted on them, so the other half says what is normal.
            topics, better = Topics.fit(values[::2]), "neither"
            values, times, weights = values[1::2], times[1::2], 2 * weights[1::2]
        columns = _columns(name, topics, values)
        if better == "neither":
            shifted = DriftRule.fit(columns, times, weights, timezone)
        else:
            negated = better == "higher"
            worse = WorseRule.fit(-values if negated else values, times, weights, False, name, timezone)
            worse = msgspec.structs.replace(worse, negated=negated)
        mean = float(np.average(columns[name], weights=weights))
        return cls(name, mean, Grid.fit(columns, weights), topics, worse, shifted)

    def start(self) -> ScoreEvidence:
        return ScoreEvidence(
            self.worse.start() if self.worse else None, self.shifted.start() if self.shifted else None
        )

    def columns(self, values: Array) -> dict[str, Any]:
        return _columns(self.name, self.topics, values)

    def judge(
        self, evidence: ScoreEvidence, columns: dict[str, Any], start: int, end: int, sensitivity: Sensitivity
    ) -> tuple[Cause, ...]:
        """Take one window's `columns`, and return the causes now firing."""
        values = columns[self.name]
        if self.worse and evidence.worse:
            losses, counts = np.unique(-values if self.worse.negated else values, return_counts=True)
            return self.worse.update(evidence.worse, losses, counts, 0, start, end, sensitivity)
        assert self.shifted is not None
        assert evidence.shifted is not None
        counts = self.shifted.count(columns, np.zeros(len(values), int), 1)[0]
        return self.shifted.update(evidence.shifted, counts, start, end, sensitivity)


def _columns(name: str, topics: Topics | None, values: Array) -> dict[str, Any]:
    if topics is None:
        return {name: values}
    columns: tuple[Column, Column] = topics.locate(values)
    return dict(zip((name, f"{name}_topic"), columns, strict=True))
