"""The loss rule, for a model that is judged by a score."""

from typing import Self

import numpy as np
from msgspec.structs import replace

from detectors.alerting.cause import Cause, number, percent
from detectors.alerting.cusum import FiringShare
from detectors.alerting.loss import LossRule
from detectors.column import Array
from monitor.tasks.interface import Quality, Task


class ScoreRule(LossRule, frozen=True):
    """Speaks of the score, where the loss is the score's shortfall. Otherwise it is the plain rule."""

    quality: Quality | None = None

    @classmethod
    def for_task(
        cls, task: Task, losses: Array, times: Array | None, weights: Array | None, timezone: str
    ) -> Self:
        rule = cls.fit(losses, times, weights, task.loss_is_binary, task.loss_name, timezone)
        worst = losses.max()
        if task.quality and rule.cuts[0] == worst > losses.min():
            # Where nine in ten have the worst score, as with rare clicks, no decile has anything above it.
            rule = cls.fit(1.0 * (losses == worst), times, weights, True, task.loss_name, timezone)
            rule = replace(rule, binary=False, cuts=np.array([np.nextafter(worst, -np.inf)]))
        return replace(rule, quality=task.quality)

    def _describe(self, reading: FiringShare) -> Cause:
        cause = super()._describe(reading)
        if self.quality is None:
            return cause
        score = self.quality.best - self.cuts[reading.position]
        bound = f"below {number(score)}" if abs(score) > 1e-12 else "0"
        shares = f"{percent(reading.share)} of predictions, normally {percent(reading.normal)}"
        return replace(cause, summary=f"loss: {self.quality.name} is {bound} for {shares}")
