"""How far event time has come, for one model on one topic."""

from collections.abc import Mapping

import msgspec
import numpy as np

from detectors.column import Array
from monitor.common.units import BEFORE_TIME, SECOND

# Stands in for the partitions of a topic that does not exist, so that its silence counts as idle time.
NO_PARTITION = -1
# How long a caught-up partition that has never carried the model is waited for.
_UNHEARD_GRACE = 5 * SECOND


def least_of_three(times: Array) -> Array:
    """The least of each three consecutive times, which passes over one or two wild ones."""
    least: Array = np.minimum(np.minimum(times[:-2], times[1:-1]), times[2:])
    return least


def in_brief(times: Array) -> Array:
    """At most eight times that move a partition's mark as all of them would, whatever surrounds them."""
    if len(times) <= 8:
        return times
    return np.concatenate([times[:3], [least_of_three(times).max()] * 3, times[-2:]])


class PartitionMark(msgspec.Struct):
    recent: list[int] = []
    """The last two event times."""
    mark: int = BEFORE_TIME


class WatermarkState(msgspec.Struct):
    partitions: dict[int, PartitionMark] = {}
    mark: int = BEFORE_TIME
    first: int = BEFORE_TIME
    """The first mark that any partition reached."""


class Watermark:
    """A partition's mark is the running maximum of the least of three consecutive event times.

    So one or two wild timestamps move nothing, while a real gap passes. `uptime` is a monotonic clock.
    """

    def __init__(self, state: WatermarkState, idle_after: int) -> None:
        self.state = state
        self._idle_after = idle_after
        self._heard: dict[int, int] = {}
        self._started: int | None = None
        self._idle_counted_to = 0
        self.idle = False

    def observe(self, times: Array, partitions: Array, uptime: int) -> Array:
        """For each event, its own partition's mark as it arrived, which does not depend on batching."""
        marks = np.empty(len(times), np.int64)
        if not self._heard:
            self._started = uptime
        for number in np.unique(partitions).tolist():
            rows = partitions == number
            partition = self.state.partitions.setdefault(number, PartitionMark())
            padding = [BEFORE_TIME] * (2 - len(partition.recent))
            series = np.concatenate([np.array(padding + partition.recent, np.int64), times[rows]])
            running = np.maximum.accumulate(np.concatenate([[partition.mark], least_of_three(series)]))
            marks[rows] = running[:-1]
            if self.state.first == BEFORE_TIME:
                self.state.first = int(running[np.argmax(running > BEFORE_TIME)])
            partition.mark = int(running[-1])
            partition.recent = [time for time in series[-2:].tolist() if time != BEFORE_TIME]
            self._heard[number] = uptime
        self._idle_counted_to = uptime
        return marks

    def follow_file(self) -> None:
        self.state.mark = max([self.state.mark, *(each.mark for each in self.state.partitions.values())])

    def follow_topic(self, caught_up: Mapping[int, int | None], uptime: int, now: int, seed: int) -> None:
        """`caught_up` has, for every partition, the uptime at which it was last known to have no lag.

        A silent topic starts from `seed`. Idle time never carries the mark past the wall clock, `now`.
        """
        state = self.state
        if self._started is None:
            self._started = self._idle_counted_to = uptime
        active = [
            state.partitions.get(number, PartitionMark()).mark
            for number, time in caught_up.items()
            if not self._is_idle(number, time, uptime)
        ]
        self.idle = bool(caught_up) and not active
        if active:
            state.mark = max(state.mark, min(active))
        if not caught_up or None in caught_up.values():
            self._idle_counted_to = uptime
        elif self.idle:
            starts = (max(each.mark, min(each.recent)) for each in state.partitions.values())
            state.mark = max(state.mark, min(now, max(starts, default=seed)))
            confirmed = min(time for time in caught_up.values() if time is not None)
            if state.mark > BEFORE_TIME and confirmed > self._idle_counted_to:
                state.mark = max(state.mark, min(now, state.mark + confirmed - self._idle_counted_to))
            self._idle_counted_to = max(self._idle_counted_to, confirmed)

    def _is_idle(self, number: int, caught_up: int | None, uptime: int) -> bool:
        if caught_up is None or uptime - caught_up > max(self._idle_after, _UNHEARD_GRACE):
            return False
        silence = caught_up - self._heard.get(number, self._started or 0)
        carries_model = number in self.state.partitions
        return silence >= (self._idle_after if carries_model else min(self._idle_after, _UNHEARD_GRACE))
