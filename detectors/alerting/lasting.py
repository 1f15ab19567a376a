"""The rule for a shift that is too small to show in one day, but lasts for weeks.

A band must be wide enough for the reference's wildest days. Here each day is one observation instead,
and the mean of the last one, two or three weeks is held against the mean of the reference's days.
Days are compared on the arcsine scale, so that one storm does not outweigh a week. Memory is 170 bytes
a share.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from detectors.alerting.band import ASSUMED_DAILY_VARIANCE
from detectors.alerting.cause import Sensitivity
from detectors.alerting.cusum import SENSITIVITY
from detectors.alerting.timeline import DAY, Timeline
from detectors.column import Array

_DAYS_KEPT = 21
_SPANS = (7, 14, 21)  # whole weeks, so that a weekly cycle cancels out
_LEAST_DAYS = 4  # with traffic, in a span
# A shift must be large enough to matter: this factor on the odds, and a percentage point. Decisions need
# no percentage point, because positive ones may be rarer than that.
_ODDS, _POINTS = 1.75, 0.01
# It must also be this many standard errors. A rise of the rarer decision is costly to miss, and is one
# share where the others are dozens, so it needs fewer once it has ten days behind it.
_ERRORS, _DECISION_ERRORS, _DECISION_DAYS = 4.5, 2.35, 10
_TINY = 1e-9


class LastingShift(msgspec.Struct, frozen=True):
    """A share that has stayed high."""

    position: int
    share: float
    normal: float
    days: int
    since: int
    strength: float


class RecentDays(msgspec.Struct):
    counts: Array
    """k and n, of shape (days, 2, shares). The last day is the open one."""
    day: int | None = None  # the open day, counted from the epoch
    ratios: Array | None = None
    shifts: list[LastingShift] = []


class _Span(NamedTuple):
    """Each share over some days. Distances are from the reference, on the arcsine scale."""

    share: Array
    distance: Array
    median_distance: Array
    error: Array
    days: Array


class LastingRule(msgspec.Struct, frozen=True):
    """Arrays have an item for each share that is watched."""

    positions: Array  # among all the shares of a step
    decision: Array  # whether it is the share of positive or of negative decisions
    normal: Array
    mean_angle: Array
    daily_variance: Array  # of the angle, beyond sampling
    reference_error: Array  # the variance of `mean_angle`
    daily_events: Array
    caution: Array  # a factor on the standard errors needed
    reference_days: Array

    @classmethod
    def fit(cls, k: Array, n: Array, timeline: Timeline, positions: Array, *, decision: bool) -> Self:
        """Learn from hourly counts, with a column for each of `positions`."""
        rows = n / np.maximum(timeline.row_weight[:, None], _TINY)  # a sample is as noisy as its own rows
        hourly = k / np.maximum(n, _TINY) * rows, rows, n
        day_k, day_rows, day_n = (
            timeline.rolling_days(part) if not timeline.short else part.sum(0, keepdims=True)
            for part in hourly
        )
        weights = day_n / np.maximum(day_n.sum(0), _TINY)
        angles, noise = _angle(day_k, day_rows), (weights / (day_rows + 0.5)).sum(0)
        mean = (weights * angles).sum(0)
        days = 1 if timeline.short else len(np.unique(timeline.hours // 24))
        variance = (weights * (angles - mean) ** 2).sum(0) * days / max(days - 1, 1)
        excess = np.maximum(variance - noise, ASSUMED_DAILY_VARIANCE * timeline.short)
        normal = k.sum(0) / np.maximum(n.sum(0), _TINY)
        kinds = np.full(len(positions), decision)
        error, counted = (excess + noise) / days, np.full(len(positions), days)
        return cls(
            positions, kinds, normal, mean, excess, error, n.sum(0) / days, np.ones(len(positions)), counted
        )

    @classmethod
    def join(cls, rules: Sequence["LastingRule"]) -> Self:
        return cls(*map(np.concatenate, zip(*map(msgspec.structs.astuple, rules), strict=True)))

    def stricter(self, factor: float) -> Self:
        """A rule that needs `factor` times the standard errors, with no lower bar for decisions."""
        return msgspec.structs.replace(
            self, decision=np.zeros_like(self.decision), caution=self.caution * factor
        )

    def start(self) -> RecentDays:
        return RecentDays(np.zeros((_DAYS_KEPT, 2, len(self.positions)), np.float32))

    def update(
        self, recent: RecentDays, counts: Array, start: int, end: int, sensitivity: Sensitivity
    ) -> bool:
        """Take a step's k and n for the watched shares. Returns whether a UTC day ended and was judged."""
        judged = self._advance(recent, start // DAY, sensitivity)
        recent.counts[-1] += counts
        return self._advance(recent, end // DAY, sensitivity) or judged

    def can_fire(self, sensitivity: Sensitivity) -> Array:
        """Whether each share would fire if it stood at 100% for three weeks."""
        events = np.broadcast_to(self.daily_events, (_DAYS_KEPT, 2, len(self.positions)))
        able: Array = self._ratios(self._span(events), sensitivity) >= 1
        return able

    def _advance(self, recent: RecentDays, day: int, sensitivity: Sensitivity) -> bool:
        if recent.day is None:
            recent.day = day
        if day <= recent.day:
            return False
        self._judge(recent, recent.day + 1, sensitivity)
        passed = min(day - recent.day, len(recent.counts))
        recent.counts = np.pad(recent.counts[passed:], ((0, passed), (0, 0), (0, 0)))
        recent.day = day
        return True

    def _judge(self, recent: RecentDays, today: int, sensitivity: Sensitivity) -> None:
        counts = recent.counts.astype(float)
        spans = [self._span(counts[-days:]) for days in _SPANS]
        ratios = np.array([self._ratios(span, sensitivity) for span in spans])
        # Back to normal is within half of the least shift that matters: for a week, or clearly for two days.
        near = (_angle_of(self._least_share(sensitivity)) - _angle_of(self.normal)) / 2
        week, latest = spans[0], self._span(counts[-2:])
        back = (week.days >= _LEAST_DAYS) & (week.distance < near)
        back |= (latest.days == 2) & (latest.distance + 3 * latest.error < near)
        held = {shift.position: shift for shift in recent.shifts}
        was_firing = np.isin(self.positions, list(held))
        # The days of a shift that has ended must not fire again.
        recent.counts[:, :, was_firing & back] = 0
        firing = (was_firing | (ratios.max(0) >= 1)) & ~back
        recent.ratios = np.where(firing, 1, np.minimum(ratios.max(0), 1) * ~back)
        recent.shifts = []
        for index in np.flatnonzero(firing).tolist():
            best, position = int(ratios[:, index].argmax()), int(self.positions[index])
            days = _SPANS[best] - int((counts[-_SPANS[best] :, 1, index] > 0).argmax())
            share, normal = float(spans[best].share[index]), float(self.normal[index])
            strength = float(np.arcsin(np.sqrt(share)) - np.arcsin(np.sqrt(normal)))
            shift = LastingShift(position, share, normal, days, (today - days) * DAY, strength)
            recent.shifts.append(held.get(position, shift))

    def _span(self, counts: Array) -> _Span:
        k, n = counts[:, 0], counts[:, 1]
        weights = (n > 0) / (self.daily_variance + 1 / (n + 0.5))
        total, days = np.maximum(weights.sum(0), _TINY), (n > 0).sum(0)
        distances = _angle(k, n) - self.mean_angle
        ordered = np.sort(np.where(n > 0, distances, np.inf), 0)
        median = np.take_along_axis(ordered, np.maximum(days - 1, 0)[None] // 2, 0)[0]
        return _Span(
            share=np.minimum(k.sum(0) / np.maximum(n.sum(0), _TINY), 1),
            distance=(weights * distances).sum(0) / total,
            median_distance=np.where(days > 0, median, 0),
            error=np.sqrt(1 / total + self.reference_error),
            days=days,
        )

    def _ratios(self, span: _Span, sensitivity: Sensitivity) -> Array:
        """How far each share has come towards firing: the least of its three conditions, each met at 1."""
        lenient = self.decision & (self.normal < 0.5) & (span.days >= _DECISION_DAYS)
        errors = np.where(lenient, _DECISION_ERRORS, _ERRORS) * self.caution * SENSITIVITY[sensitivity][0]
        # Student's t, to first order, since few days give a rough variance. A short reference's is assumed.
        errors *= 1 + (errors**2 + 1) / (4 * np.maximum(self.reference_days - 1, 6))
        least = self._least_share(sensitivity)
        certain = span.distance / (errors * span.error)
        large = (span.share - self.normal) / np.maximum(least - self.normal, _TINY)
        # Most days must be high, so that a day or two of trouble are not taken for weeks of it.
        needed = np.maximum(errors * span.error, _angle_of(least) - _angle_of(self.normal))
        lasting = span.median_distance / (needed / 2)
        ratios: Array = np.minimum(np.minimum(certain, large), lasting).clip(0) * (span.days >= _LEAST_DAYS)
        return ratios

    def _least_share(self, sensitivity: Sensitivity) -> Array:
        """The least share that is far enough above normal to matter."""
        width = SENSITIVITY[sensitivity][0]
        raised = self.normal * _ODDS**width
        least: Array = np.maximum(
            raised / (raised + 1 - self.normal), self.normal + width * _POINTS * ~self.decision
        )
        return least


def _angle(k: Array, n: Array) -> Array:
    """Anscombe's transform (Biometrika 35, 1948), whose variance is near 1 / (n + 0.5) at any share."""
    return _angle_of((k + 0.375) / (n + 0.75))


def _angle_of(share: Array) -> Array:
    angle: Array = 2 * np.arcsin(np.sqrt(share.clip(0, 1)))
    return angle
