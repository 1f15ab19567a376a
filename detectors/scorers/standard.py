"""What is normal for one score, and the rule that judges its windows."""

from typing import Any, Literal, Self

import msgspec
import numpy as np

from detectors.alerting.cause import Cause, Sensitivity
from detectors.alerting.drift import DriftEvidence, DriftRule
from detectors.alerting.loss import LossEvidence, LossRule, Occasion
from detectors.alerting.losses import Losses, LossWording
from detectors.alerting.timeline import Timeline
from detectors.column import Array, Column
from detectors.drift.grid import Grid
from detectors.drift.numeric import NumericAxis
from detectors.scorers.topics import Topics

Better = Literal["higher", "lower", "neither"]


class ScoreEvidence(msgspec.Struct):
    worse: LossEvidence | None = None
    shifted: DriftEvidence | None = None


class Standard(msgspec.Struct, frozen=True):
    """Values are numbers, or rows of unit vectors. One of the two rules is there."""

    name: str
    mean: float
    grid: Grid
    topics: Topics | None
    worse: LossRule | None
    shifted: DriftRule | None

    @classmethod
    def fit(
        cls, name: str, values: Array, times: Array | None, weights: Array, better: Better, timezone: str
    ) -> Self:
        """The rows come in random order."""
        topics = worse = shifted = None
        if values.ndim == 2:
            # Vectors lie closer to centres that were fitted on them, so the other half says what is normal.
            topics, better = Topics.fit(values[::2]), "neither"
            values, times, weights = values[1::2], None if times is None else times[1::2], 2 * weights[1::2]
        columns = _columns(name, topics, values)
        if better == "neither":
            shifted = DriftRule.fit(columns, times, weights, timezone)
        else:
            losses = Losses(_as_losses(values, better), np.ones(len(values)))
            worse = LossRule.fit(losses, Timeline(len(values), times, weights, timezone), timezone)
        mean = float(np.average(columns[name], weights=weights))
        return cls(name, mean, Grid.fit(columns, weights), topics, worse, shifted)

    def completed(self, better: Better) -> Self:
        """With the tests that an earlier release did not fit. The grid's fine cells stand in for the rows."""
        axis, cells = self.grid.axes[self.name], self.grid.reference
        if self.worse is None or self.worse.gross or not isinstance(axis, NumericAxis):
            return self
        values = axis.edges.take(cells.cells, mode="clip") + cells.offsets / cells.counts
        losses = Losses(_as_losses(values, better), np.ones(len(values)))
        refitted = LossRule.fit(losses, Timeline(len(values), None, cells.counts, "UTC"))
        return msgspec.structs.replace(self, worse=self.worse.completed(refitted))

    def start(self) -> ScoreEvidence:
        return ScoreEvidence(
            self.worse.start() if self.worse else None, self.shifted.start() if self.shifted else None
        )

    def columns(self, values: Array) -> dict[str, Any]:
        return _columns(self.name, self.topics, values)

    def judge(
        self, evidence: ScoreEvidence, columns: dict[str, Any], better: Better, when: Occasion
    ) -> tuple[Cause, ...]:
        """Take one window's `columns`, and return the causes now firing."""
        values = columns[self.name]
        if self.worse and evidence.worse:
            losses = Losses(_as_losses(values, better), np.ones(len(values)))
            wording = LossWording("the score", best=0 if better == "higher" else None, column=self.name)
            sudden = self.worse.update(evidence.worse, losses, when, wording)
            return (sudden + self.worse.update_trend(evidence.worse, losses, when, wording))[:1]
        assert self.shifted is not None
        assert evidence.shifted is not None
        counts = self.shifted.count(columns, np.zeros(len(values), int), 1)[0]
        return self.shifted.update(evidence.shifted, counts, when.start, when.end, when.sensitivity)

    def ratios(self, evidence: ScoreEvidence, sensitivity: Sensitivity) -> dict[str, float]:
        """How near each column is to firing, from 0 to 1."""
        if self.worse and evidence.worse:
            return {self.name: max(self.worse.ratio(evidence.worse, sensitivity), evidence.worse.trend.ratio)}
        return self.shifted.ratios(evidence.shifted, sensitivity) if self.shifted and evidence.shifted else {}


def _as_losses(values: Array, better: Better) -> Array:
    return -values if better == "higher" else values


def _columns(name: str, topics: Topics | None, values: Array) -> dict[str, Any]:
    if topics is None:
        return {name: values}
    columns: tuple[Column, Column] = topics.locate(values)
    return dict(zip((name, f"{name}_topic"), columns, strict=True))
