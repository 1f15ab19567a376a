"""A labelled reference, in the form in which estimators are fitted on it."""

from dataclasses import dataclass

import numpy as np

from detectors.alerting.timeline import Timeline
from detectors.column import Array
from monitor.config.model import ModelSettings
from monitor.reference.data import Labelled
from monitor.tasks.interface import Errors


@dataclass(frozen=True, slots=True)
class Reference:
    pairs: Labelled
    settings: ModelSettings

    def take(self, rows: Array) -> "Reference":
        pairs = self.pairs
        optional = (None if part is None else part[rows] for part in (pairs.times, pairs.weights, pairs.keys))
        return Reference(Labelled(pairs.payloads[rows], pairs.outcomes[rows], *optional), self.settings)

    def __len__(self) -> int:
        return len(self.pairs.payloads)

    def errors(self) -> Errors:
        return self.settings.create_task().errors(self.pairs.payloads.tolist(), self.pairs.outcomes.tolist())

    def weights(self) -> Array:
        return np.ones(len(self)) if self.pairs.weights is None else self.pairs.weights

    def windows(self) -> Array:
        """A number for each row's window. Without times, no two rows are known to share one."""
        if self.pairs.times is None:
            return np.arange(len(self))
        return np.unique(self.pairs.times // self.settings.window, return_inverse=True)[1]

    def timeline(self) -> Timeline:
        return Timeline(len(self), self.pairs.times, self.pairs.weights, self.settings.timezone)
