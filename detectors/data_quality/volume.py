"""Whether the number of events is usual for the time of day and week.

Counts are kept for four weeks, in slots of about five minutes. The counts of the last ten minutes, half
hour and so on are compared with the same spans on earlier days, moved by up to an hour either way, which
forgives daylight saving and jobs that run late. Holidays are not judged for a fall, and are left out of
what is usual.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from statistics import median
from typing import Literal, Self

import msgspec
import numpy as np

from detectors.alerting.timeline import DAY, HOUR, MINUTE
from detectors.column import Array
from detectors.days_off import DaysOff, Period

_SLOT = 5 * MINUTE
_SPANS = (10 * MINUTE, 30 * MINUTE, 2 * HOUR, 6 * HOUR, DAY)
_SHORTEST_SURGE = 30 * MINUTE
_NIGHT = 2 * HOUR
_WEEKS = 4
_RECENT_DAYS = range(2, 9)  # Yesterday, moved an hour later, would reach into today.
_FACTOR = 4
_RECOVERED_FACTOR = 2
_LEAST_EVENTS = 10
_TELLING_EVENTS = 4
# Events that come in bursts, such as the lines of an order, count as fewer. Past these sizes they count in
# full, or a model that scores in large batches could never be found silent.
_LARGEST_BURST = {"silent": 10.0, "low": 20.0, "high": 20.0}
_LARGEST_REGULAR_BURST = 4
_NO_DAYS_OFF = DaysOff()


class VolumeFault(msgspec.Struct, frozen=True):
    kind: Literal["silent", "low", "high"]
    since: int
    span: int
    count: int
    bound: int
    """The least, or the most, that is usual in such a span."""


class Volume(msgspec.Struct, dict=True):
    slot: int
    end: int | None = None
    """The end of the open slot; None until there are events."""
    count: int = 0
    totals: Array = msgspec.field(default_factory=lambda: np.zeros(1, np.int64))
    """Running totals at the slots' edges, with room for the rest of the day. Days start with the stream."""
    filled: int = -1
    """The place of the latest total. The first slot is partial, so no span includes it."""
    fault: VolumeFault | None = None
    recovered: int = 0
    """No span that starts before this time is judged, since it holds a fault that is over."""
    excluded: list[Period] = []
    """Periods that are judged like any other, but say nothing about what is usual."""

    @classmethod
    def for_steps(cls, step: int) -> Self:
        return cls(-(-_SLOT // step) * step)

    def copy(self) -> Self:
        return msgspec.structs.replace(self, totals=self.totals.copy())

    def add(self, start: int, count: int) -> None:
        """Slots that end by `start` must have been closed."""
        if self.end is None:
            self.end = start - start % self.slot + self.slot
        self.count += count

    def exclude(self, periods: Sequence[Period]) -> None:
        """Keep these periods, past or future, out of what is usual, in place of any given before."""
        if self.excluded != list(periods):
            self.excluded = list(periods)
            self._bounds_by_days_off.clear()

    def close_slot(self, end: int, threshold: float, days_off: DaysOff = _NO_DAYS_OFF) -> None:
        count, self.count, self.end = self.count, 0, end + self.slot
        self.filled += 1
        self.totals[self.filled] = count + (self.totals[self.filled - 1] if self.filled else 0)
        if self.filled > self._day:
            self._judge(end, count, threshold, days_off)
        elif count:
            self.fault = None
        if self.filled == len(self.totals) - 1:
            self._begin_day()

    def next_days_off(self, now: int, days_off: DaysOff) -> Period | None:
        """The run of days off that is under way or comes within a week."""
        knows_weekdays = self.filled > self._week + self._day
        return next(
            (days_off.holidays_only() if knows_weekdays else days_off).periods(now, now + 7 * DAY), None
        )

    def against_usual(self, span: int) -> tuple[int, float] | None:
        """The latest span's count, and its median on this weekday, or in the first week on every day."""
        slots = self._slots(span)
        for period, most in ((self._week, _WEEKS), (self._day, 7)):
            if ends := range(self.filled - period, slots - 1, -period)[:most]:
                now, *then = (
                    int(self.totals[end] - self.totals[end - slots]) for end in (self.filled, *ends)
                )
                return now, float(median(then))
        return None

    def _begin_day(self) -> None:
        self._bounds_by_days_off.clear()
        kept = self.totals[-(_WEEKS * self._week + 2 * self._day + 1) :]
        # A batch job's whole first run may lie in the first slot, and it is no stray.
        events = kept[-1] - (kept[0] if len(kept) < len(self.totals) else 0)
        if self.filled and events < min(_LEAST_EVENTS, self._day):
            # A stray early timestamp, or weeks of silence: start again with the next event.
            self.end, self.filled, self.totals = None, -1, np.zeros(1, np.int64)
        else:
            self.filled = len(kept) - 1
            self.totals = np.append(kept, np.zeros(self._day, np.int64))

    def _judge(self, end: int, latest: int, threshold: float, days_off: DaysOff) -> None:
        if (bounds := self._bounds_by_days_off.get(days_off)) is None:
            bounds = self._bounds_by_days_off[days_off] = self._bounds(end, days_off)
        floors, ceilings = bounds[self.filled - len(self.totals)].tolist()
        filled, total_at = self.filled, self.totals.item
        total = total_at(filled)
        counts = [total - total_at(filled - span) for span in self._spans]
        if self.fault and self._is_over(self.fault, latest, counts, floors, ceilings):
            self.fault, self.recovered = None, end
        for slots, count, floor, ceiling in zip(self._spans, counts, floors, ceilings, strict=True):
            if _FACTOR * count < floor:
                kind: Literal["silent", "low", "high"] = "low" if count else "silent"
            elif (
                count > _FACTOR * ceiling
                and ceiling >= _LEAST_EVENTS
                and slots >= self._slots(_SHORTEST_SURGE)
            ):
                kind = "high"
            else:
                continue
            span, bound = slots * self.slot, ceiling if kind == "high" else floor
            is_news = self.fault is None or (kind == "silent" and self.fault.kind != "silent")
            if not is_news or end - span < self.recovered or _surprise(count, bound) <= threshold:
                continue
            largest = _LARGEST_BURST[kind]
            if kind != "high":
                # Silence depends on the mean burst, which may be half of what the variance suggests.
                size = self._irregular_burst_size(slots) / (2 if kind == "silent" else 1)
                largest = min(largest, max(_LARGEST_REGULAR_BURST, size))
            if _surprise(count, bound) / min(self._burst_size(), largest) > threshold:
                self.fault = VolumeFault(kind, end - span, span, count, int(bound))

    def _irregular_burst_size(self, span: int) -> float:
        """Batches on a schedule give a span the same count every day or week. Bursts at random do not."""
        past = self.totals[: -self._day]
        counts = (past[span:] - past[:-span]).astype(float)
        lags = [lag for lag in (self._day, self._week) if lag < len(counts)]
        if not lags or not counts.any():
            return _LARGEST_REGULAR_BURST
        variance = min(np.mean((counts[lag:] - counts[:-lag]) ** 2) / 2 for lag in lags)
        return float(variance / counts.mean())

    def _burst_size(self) -> float:
        """The variance of a slot's count over its mean: 1 for events that come one by one.

        A slot is compared with the one before and with yesterday's, so that neither a daily cycle nor a
        punctual job passes for bursts.
        """
        counts = np.diff(self.totals[: -self._day]).astype(float)
        lags = [lag for lag in (1, self._day) if lag < len(counts)]
        variance = min((np.mean((counts[lag:] - counts[:-lag]) ** 2) / 2 for lag in lags), default=0.0)
        return max(1.0, float(variance / max(counts.mean(), 1e-9)))

    @staticmethod
    def _is_over(
        fault: VolumeFault, latest: int, counts: list[int], floors: list[float], ceilings: list[float]
    ) -> bool:
        """Judged on the shortest span that can tell. Nightfall does not end an outage; only events do."""
        if fault.kind == "high":
            return counts[0] <= _RECOVERED_FACTOR * max(ceilings[0], _LEAST_EVENTS)
        telling = (pair for pair in zip(counts, floors, strict=True) if pair[1] >= _TELLING_EVENTS)
        count, floor = next(telling, (0, 0))
        return latest > 0 and count >= max(floor / _RECOVERED_FACTOR, min(floor, _LEAST_EVENTS))

    @cached_property
    def _bounds_by_days_off(self) -> dict[DaysOff, Array]:
        return {}

    def _bounds(self, now: int, days_off: DaysOff) -> Array:
        """For each slot of today, the floor and the ceiling of each span."""
        past = self.totals[: -self._day]
        edges = now + (np.arange(len(self.totals)) - self.filled) * self.slot
        holidays = list(days_off.holidays_only().periods(int(edges[0]), int(edges[-1])))
        today = edges[-self._day :]
        silent_days = list(days_off.periods(int(today[0]) - DAY, int(today[-1])))
        bounds = np.empty((self._day, 2, len(self._spans)))
        reach = round(HOUR / self.slot)
        weeks = self._week * np.arange(1, _WEEKS + 1)
        lags = np.concatenate([weeks, self._day * np.array(_RECENT_DAYS)])
        ends = len(past) - lags[:, None] + np.arange(-reach, self._day + reach)
        night = self._slots(_NIGHT)
        quietest = (past[night:] - past[:-night]).min() / night
        for place, span in enumerate(self._spans):
            counts = past[span:] - past[:-span]
            length = span * self.slot
            unusual = _overlap(edges[span : len(past)], length, [*holidays, *self.excluded])
            usual = np.where(unusual, np.nan, counts)
            earlier = np.where(ends >= span, usual.take(ends - span, mode="clip"), np.nan)
            least, most = (_nearby(extreme, earlier, 2 * reach + 1) for extreme in (np.minimum, np.maximum))
            # A job that runs about once a span leaves the span empty whenever it starts a little late.
            shorter = max(1, span - max(1, span // 12))
            has_gap = (past[shorter:] == past[:-shorter]).take(ends - shorter, mode="clip")
            least = least * ~_nearby(np.logical_or, has_gap, 2 * reach + 1)
            # The recent days let a lasting fall become usual within days rather than weeks.
            floor = np.fmin(_low_median(least[:_WEEKS]), _low_median(least[_WEEKS:]))
            # Until this weekday has been seen, it may be all night, or twice as busy as any so far.
            # A stream that pauses may not have shown a working day yet.
            unknown = np.isnan(least[:_WEEKS]).all(0)
            busiest = 2 * counts.max() if quietest else np.inf
            floor = np.where(unknown, min(counts.min(), quietest * span), floor)
            # The reference's silent weekdays count only until the stream has shown its own.
            off = _overlap(today, length, holidays) | (unknown & _overlap(today, length, silent_days))
            bounds[:, 0, place] = np.where(off, 0, floor)
            bounds[:, 1, place] = np.where(unknown, busiest, np.fmax.reduce(most))
        return bounds

    @cached_property
    def _spans(self) -> list[int]:
        return sorted(set(map(self._slots, _SPANS)))

    @cached_property
    def _day(self) -> int:
        return self._slots(DAY)

    @cached_property
    def _week(self) -> int:
        return self._slots(7 * DAY)

    def _slots(self, span: int) -> int:
        return max(1, round(span / self.slot))


def _overlap(ends: Array, length: int, periods: Iterable[Period]) -> Array:
    """Whether each span of time, given by its end, overlaps any of the periods."""
    found = np.zeros(len(ends), bool)
    for start, end in periods:
        found |= (ends > start) & (ends - length < end)
    return found


def _nearby(extreme: np.ufunc, rows: Array, width: int) -> Array:
    """The extreme of each run of `width` values in a row, found by doubling the runs."""
    covered = 1
    while shift := min(covered, width - covered):
        rows, covered = extreme(rows[:, shift:], rows[:, :-shift]), covered + shift
    return rows


def _low_median(values: Array) -> Array:
    """Of each column, leaving out NaN."""
    middle = (np.count_nonzero(~np.isnan(values), axis=0) - 1) // 2
    medians: Array = np.sort(values, axis=0)[middle, np.arange(values.shape[1])]
    return medians


def _surprise(count: int, mean: float) -> float:
    """The Poisson log-likelihood ratio of a count against a mean."""
    return mean - count + (count * math.log(count / mean) if count else 0)
