"""Hysteresis: a share that has fired is held until it is shown to be back.

There are two ways out, each a CUSUM against the band's edge that must stay positive for some time.
A share that is back at its centre leaves soon. One that is only just inside its band leaves after a day.
"""

import msgspec
import numpy as np

from detectors.alerting.timeline import DAY
from detectors.column import Array

_RETURNS = np.array([[0.0], [0.7]])  # the level that each way out looks for, from centre (0) to edge (1)
_LEAST_HOURS, _MOST_HOURS = 0.4, 3.0  # how long a share must be back at its centre
_SETTLED_HOURS = 24.0  # or just inside its band
# A column that fires again within five days, and takes over 1.5 hours to do so, is held for 12 hours.
_RELAPSE, _SHARP_HOURS, _RELAPSE_HOURS = 5 * DAY, 1.5, 12.0
_LEAST_EVIDENCE, _MOST_EVIDENCE = 1.2, 6.0


def recovery_weights(centre: Array, edge: Array) -> Array:
    """The evidence of recovery in each of k and each of n, of shape (2, ways out, shares)."""
    high = np.clip(edge, 1e-4, 1 - 1e-4)
    low = np.clip(centre + _RETURNS * (high - centre), high / 20, high - 1e-5)
    each_event = np.log((1 - low) / (1 - high))
    return np.array([np.log(low / high) - each_event, each_event], np.float32)


class Hysteresis(msgspec.Struct):
    """The shares that are firing. `progress` and `goal` are (evidence and hours, ways out, shares)."""

    shares: Array = msgspec.field(default_factory=lambda: np.zeros(0, np.int64))
    progress: Array = msgspec.field(default_factory=lambda: np.zeros((2, 2, 0)))
    goal: Array = msgspec.field(default_factory=lambda: np.zeros((2, 2, 0)))
    cleared_at: dict[int, int] = {}  # when each column last stopped firing

    @property
    def returning(self) -> Array:
        """Whether each share has lately been inside its band."""
        inside: Array = self.progress[0, 1] > 0
        return inside

    def add(self, shares: Array, delays: Array, step_hours: float, now: int, group_size: int) -> None:
        """Hold shares that took `delays` hours to fire. A slow one is marginal, and so is held longer."""
        hours = np.clip(delays / 4, _LEAST_HOURS, max(_MOST_HOURS, 3 * step_hours))
        cleared = np.array([self.cleared_at.get(group, -np.inf) for group in (shares // group_size).tolist()])
        relapsed = (now - cleared < _RELAPSE) & (delays > _SHARP_HOURS)
        hours = np.maximum(hours, relapsed * _RELAPSE_HOURS)
        evidence = np.minimum(_LEAST_EVIDENCE * hours / _LEAST_HOURS, _MOST_EVIDENCE)
        settled = np.full(len(shares), max(_SETTLED_HOURS, 14 * step_hours))
        self.shares = np.concatenate([self.shares, shares])
        self.progress = np.dstack([self.progress, np.zeros((2, 2, len(shares)))])
        self.goal = np.dstack([self.goal, [[evidence, evidence], [hours, settled]]])
        # A sharp break also moves some shares only slightly. They must clear when the others do.
        groups = self.shares // group_size
        for group in np.unique(shares // group_size):
            self.goal[..., groups == group] = self.goal[..., groups == group].min(2, keepdims=True)

    def release(self, counts: Array, weights: Array, hours: float) -> Array | None:
        """Take a step's k and n for every share; let go of those that are back, and return them."""
        gains = weights.take(self.shares, 2) * counts.take(self.shares, 1)[:, None]
        self.progress[0] += gains[0] + gains[1]
        self.progress[1] += hours
        _bound(self.progress, 2 * self.goal[0])
        reached = self.progress >= self.goal
        ways = reached[0] & reached[1]
        if not np.count_nonzero(ways):
            return None
        back = ways.any(0)
        released: Array = self.shares[back]
        self.keep(~back)
        return released

    def preview(self, counts: Array, weights: Array, hours: Array) -> tuple[Array, Array]:
        """What `release` would make of many steps: the progress after each, and whether it lets a share go.

        Each argument has the step as its first axis, and `weights` are those of the held shares alone.
        """
        gains = weights * counts.take(self.shares, 2)[:, :, None]
        path = np.empty((len(hours), *self.progress.shape))
        path[:, 0], path[:, 1] = gains[:, 0] + gains[:, 1], hours[:, None, None]
        before, most = self.progress, 2 * self.goal[0]
        for progress in path:
            progress += before
            _bound(before := progress, most)
        return path, np.any(np.all(path >= self.goal, 1), (1, 2))

    def keep(self, kept: Array) -> None:
        """Go on holding only the shares in a mask."""
        self.shares = self.shares[kept]
        self.progress, self.goal = self.progress[..., kept], self.goal[..., kept]


def _bound(progress: Array, most_evidence: Array) -> None:
    """The clock restarts when the evidence is gone. That is capped, so that a relapse soon restarts it."""
    evidence = progress[0]
    progress *= evidence > 0
    np.minimum(evidence, most_evidence, out=evidence)
