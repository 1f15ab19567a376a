"""Whether more than a few percent of a stream's recent events are lost."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from detectors.column import Array
from monitor.common.units import BEFORE_TIME, DAY

MAX_SHARE = 0.03
MIN_LOST = 20
_RECOVERED_SHARE = MAX_SHARE / 2
_EVENTS_IN_PERIOD = 500


class Change(NamedTuple):
    time: int
    reason: str | None
    """The commonest reason among the lost events; None where the loss has ended."""


class Period(msgspec.Struct):
    start: int = BEFORE_TIME
    events: int = 0
    reasons: dict[str, int] = {}

    @property
    def lost(self) -> int:
        return sum(self.reasons.values())


class LostShare(msgspec.Struct):
    """Counts events in periods of at least a window and 500 events, and judges the last two together.

    A loss is found at the very event that takes it over the limit, so batching changes nothing.
    It ends with a period that has less than half of the limit.
    """

    previous: Period = msgspec.field(default_factory=Period)
    current: Period = msgspec.field(default_factory=Period)
    firing: bool = False

    def add(
        self, times: Array, events: Array, lost: Array, reason_of: Callable[[int], str], window: int
    ) -> Iterator[Change]:
        """Each row stands for `events` events, of which `lost` are lost. `reason_of` takes a row."""
        row = 0
        while row < len(times):
            period = self.current
            if not period.events:
                period.start = int(times[row])
            if not lost[row:].any() and times[row:].max() - period.start < window:
                period.events += int(events[row:].sum())
                return
            before = period.events + np.cumsum(events[row:]) - events[row:]
            age = times[row:] - period.start
            # A sparse stream would otherwise take months to show that it has recovered.
            is_over = (age >= window) & ((before >= _EVENTS_IN_PERIOD) | (self.firing & (age >= DAY)))
            stop = row + int(np.argmax(is_over)) if is_over.any() else len(times)
            crossing = self._crossing(events[row:stop], lost[row:stop])
            stop = stop if crossing is None else row + crossing + 1
            period.events += int(events[row:stop].sum())
            for each in (row + np.flatnonzero(lost[row:stop])).tolist():
                reason = reason_of(each)
                period.reasons[reason] = period.reasons.get(reason, 0) + int(lost[each])
            if crossing is not None:
                self.firing, reasons = True, Counter(self.previous.reasons) + Counter(period.reasons)
                yield Change(int(times[stop - 1]), max(sorted(reasons), key=reasons.__getitem__))
            elif stop < len(times):
                self.previous, self.current = period, Period()
                if self.firing and period.lost < _RECOVERED_SHARE * period.events:
                    self.firing = False
                    yield Change(int(times[stop]), None)
            row = stop

    def _crossing(self, events: Array, lost: Array) -> int | None:
        if self.firing or not lost.any():
            return None
        all_lost = self.previous.lost + self.current.lost + np.cumsum(lost)
        all_events = self.previous.events + self.current.events + np.cumsum(events)
        crossed = (lost > 0) & (all_lost >= MIN_LOST) & (all_lost > MAX_SHARE * all_events)
        return int(np.argmax(crossed)) if crossed.any() else None
