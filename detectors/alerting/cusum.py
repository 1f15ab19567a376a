"""Evidence builds while a share is above its band.

Evidence is Page's CUSUM (Biometrika 41, 1954) of the binomial likelihood ratio against the band's
edge, at several sizes of shift. It is settled once a clock hour, from the hour's totals, so it is the
same for every step that divides an hour. Shorter steps only allow earlier looks at the open hour.
Memory is 84 bytes a share, and 72 more while it fires.
"""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import msgspec
import numpy as np

from detectors.alerting.band import ALL_DAY, Band
from detectors.alerting.cause import Cause, Sensitivity, percent
from detectors.alerting.hysteresis import Hysteresis, recovery_weights
from detectors.alerting.timeline import DAY, HOUR, MINUTE, hour_of_day
from detectors.column import Array

# In log odds, from a slight shift to a total break.
SHIFTS = np.array([[0.04], [0.14], [0.45], [1.5], [4.5]], np.float32)
SENSITIVITY: dict[Sensitivity, tuple[float, float]] = {
    "low": (1.3, 1.3),
    "normal": (1.0, 1.0),
    "high": (0.85, 0.8),
}
"""The factors on the band's width and on the evidence needed."""
ONSET_EVIDENCE = 1.0  # less than this is no sign yet of an onset
NO_ONSET = np.iinfo(np.int64).max
_REWORD_EVENTS = 300
_MOST_RUN_HOURS, _RUN_SCALE = 3.0, 0.04


class FiringShare(NamedTuple):
    """A share that is firing, for a rule to put into words."""

    position: int
    share: float
    normal: float
    events: float
    since: int
    strength: float
    hourly: bool = False
    """Whether `normal` is the norm for the times of day counted, and differs from the whole day's."""

    def normally(self, *, complement: bool = False) -> str:
        """
        >>> FiringShare(0, 0.9, 0.13, 50, 0, 1.0, hourly=True).normally()
        'normally 13% at this time of day'
        """
        normal = percent(1 - self.normal if complement else self.normal)
        return f"normally {normal}{' at this time of day' if self.hourly else ''}"


class OpenHour(msgspec.Struct):
    """The steps so far of a clock hour, or one longer step. Each event counts in full here."""

    start: int
    events: Array
    gain: Array  # the log likelihood ratio of all its steps
    recent_gain: Array  # that of its best run of latest steps, for a shift that began within the hour


class Evidence(msgspec.Struct):
    """What a rule remembers between steps. The first three arrays have a column for each share."""

    sums: Array  # as at the start of `hour`, with a row for each size of shift
    tally: Array  # since the onset: k, n, and the k that is normal at those times of day
    onset: Array
    hold: Hysteresis
    causes: dict[int, Cause] = {}  # by the share that each tells of, strongest first
    last_end: int = 0
    unreviewed: float = 0.0  # events since the causes were worded
    reviewed_at: int = 0
    hour: OpenHour | None = None

    @classmethod
    def empty(cls, shares: int) -> Self:
        return cls(
            sums=np.zeros((len(SHIFTS), shares), np.float32),
            tally=np.zeros((3, shares), np.float32),
            onset=np.full(shares, NO_ONSET),
            hold=Hysteresis(),
        )

    def __post_init__(self) -> None:
        if lacking := len(SHIFTS) - len(self.sums):  # stored before the largest shift was added
            self.sums = np.pad(self.sums, ((0, lacking), (0, 0)))

    def count(self, counts: Array, centre: Array) -> None:
        if len(self.tally) == 2:  # stored before the third row was added
            self.tally = np.vstack([self.tally, self.tally[1] * centre])
        self.tally[:2] += counts
        self.tally[2] += counts[1] * centre

    def forget(self, shares: Array | slice) -> None:
        self.sums[:, shares] = 0
        if self.hour:
            self.hour.gain[:, shares] = self.hour.recent_gain[:, shares] = 0

    def resize(self, kept: int, shares: int) -> None:
        """Keep what is known of the first `kept` shares, and start afresh on the rest of `shares`."""

        def fitted(values: Array, fill: int = 0) -> Array:
            widths = [(0, 0)] * (values.ndim - 1) + [(0, shares - kept)]
            return np.pad(values[..., :kept], widths, constant_values=fill)

        self.sums, self.tally = fitted(self.sums), fitted(self.tally)
        self.onset = fitted(self.onset, NO_ONSET)
        if hour := self.hour:
            self.hour = OpenHour(hour.start, *map(fitted, (hour.events, hour.gain, hour.recent_gain)))
        self.hold.keep(self.hold.shares < kept)
        self.causes = {position: cause for position, cause in self.causes.items() if position < kept}


class Limits(NamedTuple):
    """The band at one time of day, in the form in which steps use it."""

    centre: Array
    edge: Array
    cost: Array  # the evidence that each event takes away, for each size of shift
    overdispersion: Array
    watched: Array  # 0 where the band reaches 100%: any share is then normal, and is evidence of nothing
    recovery: Array


class ShareCusum(msgspec.Struct, frozen=True, dict=True):
    """Watches shares, which come in equal groups. Each column has at most one cause."""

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
        hour = self._open_hour(evidence, start if end - start >= HOUR else start - start % HOUR, sensitivity)
        limits = self.limits(hour.start, end, sensitivity)
        # Empty steps are never reported, so the time since the last one counts too, up to an hour.
        hours = max(end - start, min(end - evidence.last_end, HOUR)) / HOUR
        evidence.last_end = end
        gain = SHIFTS * counts[0]
        gain -= limits.cost * counts[1]
        hour.events += counts[1]
        hour.gain += gain
        hour.recent_gain += gain
        np.maximum(hour.recent_gain, 0, out=hour.recent_gain)
        evidence.count(counts if seen is None else seen, limits.centre)
        np.minimum(evidence.onset, start, out=evidence.onset)

        hold = evidence.hold
        released = hold.release(counts, limits.recovery, hours) if evidence.causes else None
        if released is not None:
            self._forget(evidence, released)
        peak = self._peak(evidence, hour, limits)
        peak[hold.shares] = ONSET_EVIDENCE
        fired = (peak > self.threshold * SENSITIVITY[sensitivity][1]).nonzero()[0]
        if len(fired):
            hold.add(fired, (end - evidence.onset[fired]) / HOUR, hours, end, self.group_size)
        calm = peak < ONSET_EVIDENCE
        np.putmask(evidence.onset, calm, NO_ONSET)
        evidence.tally *= ~calm

        if evidence.causes:
            evidence.unreviewed += counts.item(1, -1)
        due = rewording_is_due(evidence.unreviewed, end - evidence.reviewed_at)
        if due or len(fired) or released is not None:
            self._word_causes(evidence, limits, describe)
        return tuple(evidence.causes.values())

    def ratios(self, evidence: Evidence, sensitivity: Sensitivity) -> list[float]:
        """Each group's evidence over the evidence needed: 0 when calm, and 1 while it fires."""
        if hour := evidence.hour:
            peak = self._peak(evidence, hour, self.limits(hour.start, evidence.last_end, sensitivity))
        else:
            peak = evidence.sums.max(0)
        ratios = np.minimum(peak / (self.threshold * SENSITIVITY[sensitivity][1]), 1)
        ratios[evidence.hold.shares] = 1
        return [float(ratio) for ratio in ratios.reshape(-1, self.group_size).max(1)]

    def can_fire(self, sensitivity: Sensitivity, traffic: Array | None = None) -> Array:
        """Whether each share would fire within a week if it stood at 100%.

        `traffic` holds the events in each hour of the day. By default every hour is busy.
        """
        width, needed = SENSITIVITY[sensitivity]
        edge, overdispersion = self._by_hour(slice(ALL_DAY), width)
        events = (np.full(24, self.hourly_cap) if traffic is None else traffic)[:, None]
        counted = np.minimum(events / (1 + events * overdispersion), self.hourly_cap)
        gains = (SHIFTS[-1] - np.log1p(edge * np.expm1(SHIFTS[-1]))) * counted
        able: Array = 7 * gains.sum(0) > self.threshold * needed
        return able

    def _open_hour(self, evidence: Evidence, start: int, sensitivity: Sensitivity) -> OpenHour:
        """The hour that begins at `start`. The one before it is settled first."""
        hour = evidence.hour
        if hour and hour.start == start:
            return hour
        if hour:
            limits = self.limits(hour.start, evidence.last_end, sensitivity)
            span = max(evidence.last_end - hour.start, HOUR)
            evidence.sums += hour.gain * self._weight(hour.events, span, limits)
            np.maximum(evidence.sums, 0, out=evidence.sums)
        gains = (np.zeros(evidence.sums.shape, evidence.sums.dtype) for _ in range(2))
        evidence.hour = OpenHour(start, np.zeros(self.shares, np.float32), *gains)
        return evidence.hour

    def _weight(self, events: Array, span: int, limits: Limits) -> Array:
        """What each of the events in a span of time counts for, where an independent event counts 1."""
        capped = events * (HOUR / span / self.hourly_cap)
        dependent = 1 + events * (limits.overdispersion * min(HOUR / span, 1))
        weight: Array = limits.watched / np.maximum(capped, dependent)
        return weight

    def _peak(self, evidence: Evidence, hour: OpenHour, limits: Limits) -> Array:
        """Each share's evidence now, the open hour included, at its most likely size of shift."""
        weight = self._weight(hour.events, evidence.last_end - hour.start, limits)
        sums = hour.gain * weight
        sums += evidence.sums
        peak: Array = np.maximum(sums.max(0), hour.recent_gain.max(0) * weight)
        return peak

    def _forget(self, evidence: Evidence, released: Array) -> None:
        """Drop the evidence gathered during a break, so that the same break cannot fire again."""
        evidence.forget(released)
        size = self.group_size
        for group in np.setdiff1d(released // size, evidence.hold.shares // size).tolist():
            evidence.forget(slice(group * size, (group + 1) * size))
            evidence.hold.cleared_at[group] = evidence.last_end

    def _word_causes(
        self, evidence: Evidence, limits: Limits, describe: Callable[[FiringShare], Cause]
    ) -> None:
        """Word each firing column by the share that is furthest from normal."""
        held = evidence.hold.shares
        k, n, expected = evidence.tally[:, held].astype(float)
        share, normal = np.clip([k, expected] / np.maximum(n, 1e-9), 0, 1)
        strength = np.arcsin(np.sqrt(share)) - np.arcsin(np.sqrt(normal))
        hourly = np.abs(normal - self.band.centre[ALL_DAY, held]) >= 0.005
        fields = held, share, normal, n, evidence.onset[held], strength, hourly
        readings = map(FiringShare._make, zip(*(field.tolist() for field in fields), strict=True))
        earlier = {cause.column: cause for cause in evidence.causes.values()}
        found = []
        returning = (share <= limits.edge[held]) | evidence.hold.returning
        for reading, back in zip(readings, returning.tolist(), strict=True):
            cause, own = describe(reading), reading.position in evidence.causes
            before = earlier.get(cause.column)
            # On its way back, a column keeps the words that say why it fired.
            if before:
                cause = before if back else msgspec.structs.replace(cause, since=before.since)
            found.append((own or not back, cause.strength, -reading.position, cause))
        best = {cause.column: (-position, cause) for *_, position, cause in sorted(found)}
        evidence.causes = dict(sorted(best.values(), key=lambda pair: -pair[1].strength))
        # Older events fade, so that the next wording describes recent traffic.
        evidence.tally[:, held] *= np.minimum(1, _REWORD_EVENTS / 3 / np.maximum(n, 1))
        evidence.unreviewed, evidence.reviewed_at = 0.0, evidence.last_end

    @cached_property
    def _known_limits(self) -> dict[tuple[tuple[int, ...], Sensitivity], Limits]:
        return {}

    def limits(self, start: int, end: int, sensitivity: Sensitivity) -> Limits:
        rows = (ALL_DAY,) if end - start >= DAY else _rows(start // HOUR, (end - 1) // HOUR, self.timezone)
        if (rows, sensitivity) not in self._known_limits:
            self._known_limits[rows, sensitivity] = self._widest(list(rows), SENSITIVITY[sensitivity][0])
        return self._known_limits[rows, sensitivity]

    def _by_hour(self, rows: list[int] | slice, width: float) -> tuple[Array, Array]:
        """The edge and the overdispersion that apply, for some rows of the band."""
        centres, edges = self.band.centre[rows].astype(float), self.band.edge[rows]
        # A band that reaches 100% says that anything is normal, at any sensitivity.
        edges = np.where(edges >= 1, 1, np.minimum(centres + width * (edges - centres), 1))
        overdispersion = self.band.hourly_overdispersion[rows]
        # Where hours differ much, as with weather, unusual hours come several in a row.
        return edges, overdispersion * np.minimum(_MOST_RUN_HOURS, 1 + overdispersion / _RUN_SCALE)

    def _widest(self, rows: list[int], width: float) -> Limits:
        centres = self.band.centre[rows].astype(float)
        edge, overdispersion = (part.max(0) for part in self._by_hour(rows, width))
        return Limits(
            centre=centres.mean(0).astype(np.float32),
            edge=edge,
            cost=np.log1p(edge * np.expm1(SHIFTS)).astype(np.float32),
            overdispersion=overdispersion,
            watched=(edge < 1).astype(np.float32),
            recovery=recovery_weights(centres.max(0), edge),
        )


@lru_cache(maxsize=256)
def _rows(first_hour: int, last_hour: int, timezone: str) -> tuple[int, ...]:
    return tuple(hour_of_day(hour, timezone) for hour in range(first_hour, last_hour + 1))


def rewording_is_due(events: float, time: int) -> bool:
    """Given what has passed since the causes were worded."""
    return events >= _REWORD_EVENTS and abs(time) >= 30 * MINUTE


def threshold_for(shares: int) -> float:
    """The evidence needed, so that more shares do not mean more false pages.

    If hours were independent and at the band's edge, about one 720-hour month in twenty would page.
    """
    return math.log(len(SHIFTS) * max(shares, 1) * 720 / 0.05)
