"""The mechanism that all rules share: evidence builds while a share is above its band.

Evidence is Page's CUSUM (Biometrika 41, 1954) of the binomial likelihood ratio against the band's
edge, at several sizes of shift. Memory is 32 bytes a share, and 72 more while it fires.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Self

import msgspec
import numpy as np

from detectors.alerting.band import ALL_DAY, Band
from detectors.alerting.cause import Cause, Sensitivity
from detectors.alerting.hysteresis import Hysteresis, recovery_weights
from detectors.alerting.timeline import DAY, HOUR, MINUTE, hour_of_day
from detectors.column import Array

_SHIFTS = np.array([[0.04], [0.14], [0.45], [1.5]], np.float32)  # in log odds
# The factors on the band's width and on the evidence needed.
_SENSITIVITY: dict[Sensitivity, tuple[float, float]] = {
    "low": (1.3, 1.3),
    "normal": (1.0, 1.0),
    "high": (0.85, 0.8),
}
_STIRRING = 1.0  # evidence below this is no sign yet of an onset
_UNREACHABLE = 100.0  # an edge that not even an adjusted share can pass
_NO_ONSET = np.iinfo(np.int64).max
_REVIEW_EVENTS = 300


class FiringShare(NamedTuple):
    """A share that is firing, for a rule to put into words."""

    position: int
    share: float
    normal: float
    events: float
    since: int
    strength: float


class Evidence(msgspec.Struct):
    """What a rule remembers between steps. The first three arrays have a column for each share."""

    sums: Array  # a row for each size of shift
    tally: Array  # k and n since the onset
    onset: Array
    hold: Hysteresis
    causes: dict[int, Cause] = {}  # by the share that each tells of, strongest first
    last_end: int = 0
    unreviewed: float = 0.0  # events since the causes were worded
    reviewed_at: int = 0

    @classmethod
    def empty(cls, shares: int) -> Self:
        return cls(
            sums=np.zeros((len(_SHIFTS), shares), np.float32),
            tally=np.zeros((2, shares), np.float32),
            onset=np.full(shares, _NO_ONSET),
            hold=Hysteresis(),
        )


class _Limits(NamedTuple):
    """The band at one time of day, in the form in which steps use it."""

    centre: Array
    edge: Array
    cost: Array  # the evidence that each event takes away, for each size of shift
    clumping: Array
    recovery: Array


class ShareCusum(msgspec.Struct, frozen=True, dict=True):
    """Watches shares, which come in equal groups: one group, and at most one cause, for each column."""

    band: Band
    group_size: int
    threshold: float
    hourly_cap: float  # no hour counts for more events than this
    timezone: str

    @property
    def shares(self) -> int:
        return int(self.band.centre.shape[1])

    def update(
        self,
        evidence: Evidence,
        counts: Array,
        start: int,
        end: int,
        sensitivity: Sensitivity,
        describe: Callable[[FiringShare], Cause],
        seen: Array | None = None,
    ) -> tuple[Cause, ...]:
        """Take one step's k and n, of shape (2, shares), and return the causes now firing.

        Where `counts` allow for labels still to come, `seen` has those without, for the sentences.
        """
        if not self.shares:
            return ()
        limits = self._limits(start, end, sensitivity)
        threshold = self.threshold * _SENSITIVITY[sensitivity][1]
        # Steps of a few seconds are often empty, so one step's rate would overstate the traffic.
        hours = max(end - start, min(end - evidence.last_end, 5 * MINUTE)) / HOUR
        evidence.last_end = end
        rate = counts[1] / hours
        weighted = counts / np.maximum(rate / self.hourly_cap, 1 + rate * limits.clumping)
        sums, hold = evidence.sums, evidence.hold
        sums += _SHIFTS * weighted[0]
        sums -= limits.cost * weighted[1]
        np.maximum(sums, 0, out=sums)
        evidence.tally += counts if seen is None else seen
        np.minimum(evidence.onset, start, out=evidence.onset)

        released = hold.release(counts, limits.recovery, hours) if evidence.causes else None
        if released is not None:
            self._forget(evidence, released)
        peak = sums.max(0)
        peak[hold.shares] = _STIRRING
        fired = (peak > threshold).nonzero()[0]
        if len(fired):
            hold.add(fired, (end - evidence.onset[fired]) / HOUR, hours, end, self.group_size)
        calm = peak < _STIRRING
        np.putmask(evidence.onset, calm, _NO_ONSET)
        evidence.tally *= ~calm

        if evidence.causes:
            evidence.unreviewed += counts.item(1, -1)
        due = evidence.unreviewed >= _REVIEW_EVENTS and abs(end - evidence.reviewed_at) >= 30 * MINUTE
        if due or len(fired) or released is not None:
            self._review(evidence, limits, describe)
        return tuple(evidence.causes.values())

    def _forget(self, evidence: Evidence, released: Array) -> None:
        """Drop what was gathered during a break, so that it leaves no debt and cannot fire again."""
        evidence.sums[:, released] = 0
        size = self.group_size
        for group in np.setdiff1d(released // size, evidence.hold.shares // size).tolist():
            evidence.sums[:, group * size : (group + 1) * size] = 0
            evidence.hold.cleared_at[group] = evidence.last_end

    def _review(self, evidence: Evidence, limits: _Limits, describe: Callable[[FiringShare], Cause]) -> None:
        """Word each firing column by its most telling share."""
        held = evidence.hold.shares
        k, n = evidence.tally[:, held].astype(float)
        share, normal = np.clip(k / np.maximum(n, 1e-9), 0, 1), limits.centre[held]
        strength = np.arcsin(np.sqrt(share)) - np.arcsin(np.sqrt(normal))
        fields = held, share, normal, n, evidence.onset[held], strength
        readings = map(FiringShare._make, zip(*(field.tolist() for field in fields), strict=True))
        earlier = {cause.column: cause for cause in evidence.causes.values()}
        found = []
        returning = (share <= limits.edge[held]) | evidence.hold.returning
        for reading, back in zip(readings, returning.tolist(), strict=True):
            cause, own = describe(reading), reading.position in evidence.causes
            before = earlier.get(cause.column)
            # On its way back, a column keeps the words that say why it fired.
            if before and (back or (own and before.broken > cause.broken)):
                cause = before
            elif before and before.broken >= cause.broken:
                cause = msgspec.structs.replace(cause, since=before.since)
            found.append((own or not back, cause.broken, cause.strength, reading.position, cause))
        best = {cause.column: (position, cause) for *_, position, cause in sorted(found)}
        evidence.causes = dict(sorted(best.values(), key=lambda pair: -pair[1].strength))
        evidence.tally[:, held] *= np.minimum(1, _REVIEW_EVENTS / 3 / np.maximum(n, 1))
        evidence.unreviewed, evidence.reviewed_at = 0.0, evidence.last_end

    @cached_property
    def _known_limits(self) -> dict[tuple[tuple[int, ...], Sensitivity], _Limits]:
        return {}

    def _limits(self, start: int, end: int, sensitivity: Sensitivity) -> _Limits:
        rows: tuple[int, ...] = (ALL_DAY,)
        if end - start < DAY:
            rows = tuple(hour_of_day(h, self.timezone) for h in range(start // HOUR, (end - 1) // HOUR + 1))
        if (rows, sensitivity) not in self._known_limits:
            self._known_limits[rows, sensitivity] = self._widest(list(rows), _SENSITIVITY[sensitivity][0])
        return self._known_limits[rows, sensitivity]

    def _widest(self, rows: list[int], width: float) -> _Limits:
        centres, edges = self.band.centre[rows].astype(float), self.band.edge[rows]
        # A band that reaches 100% says that anything is normal, at any sensitivity.
        edge = np.where(edges >= 1, 1, np.minimum(centres + width * (edges - centres), 1)).max(0)
        clumping = self.band.clumping[rows].max(0)
        return _Limits(
            centre=centres.mean(0),
            edge=edge,
            cost=np.log1p(np.where(edge >= 1, _UNREACHABLE, edge) * np.expm1(_SHIFTS)).astype(np.float32),
            # Where hours differ much, as with weather, odd hours come several in a row.
            clumping=clumping * np.minimum(3, 1 + clumping / 0.04),
            recovery=recovery_weights(centres.max(0), edge),
        )


def threshold_for(shares: int) -> float:
    """The evidence needed, so that more shares do not mean more false pages."""
    return math.log(len(_SHIFTS) * max(shares, 1) * 720 / 0.05)
