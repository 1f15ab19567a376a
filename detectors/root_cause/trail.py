"""A model's mean loss over the past year, in a few points, to date a rise that began long ago."""

import msgspec
import numpy as np

from detectors.alerting.timeline import DAY
from detectors.root_cause.onset import Onset, find_onset

_MOST_POINTS = 96
_LONGEST = 366 * DAY


class LossTrail(msgspec.Struct):
    """Whenever there are too many points, each is made twice as long.

    >>> trail = LossTrail(DAY)
    >>> for day in range(300):
    ...     trail.add(day * DAY, 10 * (1 + max(0, day - 100) / 100), 10)
    >>> onset = trail.onset(normal=1.0)
    >>> onset.time // DAY, onset.shape
    (100, 'gradual')
    """

    width: int
    points: dict[int, tuple[float, float]] = {}
    """The total loss and the rows, by the start of the point."""

    def add(self, time: int, total: float, rows: float) -> None:
        start = time - time % self.width
        before = self.points.get(start, (0.0, 0.0))
        self.points[start] = before[0] + total, before[1] + rows
        if len(self.points) > _MOST_POINTS:
            recent = {key: point for key, point in self.points.items() if key > time - _LONGEST}
            self.points, self.width = {}, self.width * (2 if len(recent) > _MOST_POINTS else 1)
            for key, point in recent.items():
                self.add(key, *point)

    def onset(self, normal: float) -> Onset | None:
        starts = sorted(self.points)
        means = np.array([total / rows for total, rows in map(self.points.__getitem__, starts)])
        return find_onset(np.array(starts), means - normal, self.width, 0.0)
