"""How far event time has come, for one model on one topic.

Only the order of a partition's own events makes one of them late. The wall clock closes the window that is
open when a stream falls silent, and tells how long the silence has lasted, but it closes no later window.
"""

from collections.abc import Mapping

import msgspec
import numpy as np

from detectors.column import Array
from monitor.common.clock import Moment
from monitor.common.units import BEFORE_TIME, DAY, END_OF_TIME, MINUTE, SECOND, has_begun
from monitor.common.values import Side
from monitor.config.model import ModelSettings
from monitor.model.rhythm import Delays, Rhythm

# Stands in for the partitions of a topic that does not exist, so that its silence counts as idle time.
NO_PARTITION = -1
# The column that keeps the timestamps of rows, where some are carried into a later step.
OWN_TIME = "own_time"
# How long a caught-up partition that has never carried the model is waited for.
_UNHEARD_GRACE = 5 * SECOND
# A new partition has no order of its own yet. Events this far behind the others are a backfill.
_BACKFILL_AGE = 7 * DAY
_LONGEST_WAIT_FOR_OUTCOMES = 2 * DAY


def least_of_three(times: Array) -> Array:
    """The least of each three consecutive times, which passes over one or two wild ones."""
    least: Array = np.minimum(np.minimum(times[:-2], times[1:-1]), times[2:])
    return least


def ahead_of_clock(times: Array, now: int, settings: ModelSettings) -> Array:
    """A mask of the times that come from a fast clock, beyond the small skew that all clocks have."""
    return times > now + min(settings.lateness // 2, MINUTE)


def in_brief(times: Array, now: int, settings: ModelSettings) -> Array:
    """At most ten times that move a watermark as all of them would, whatever surrounds them."""
    is_ahead = ahead_of_clock(times, now, settings)
    ahead, times = times[is_ahead], times[~is_ahead]
    if len(times) > 8:
        mark = least_of_three(times).max()
        times = np.concatenate([times[:3], [mark, times.max(), mark], times[-2:]])
    return np.append(times, [ahead.min(), ahead.max()]) if len(ahead) else times


class PartitionMark(msgspec.Struct):
    """The running maximum of the least of three consecutive event times.

    So one or two wild timestamps move nothing, while a real gap passes.
    """

    recent: list[int] = []
    """The last two event times."""
    mark: int = BEFORE_TIME

    def advance(self, times: Array) -> Array:
        """The mark before each event, and then after the last. Batching does not change them."""
        padding = [BEFORE_TIME] * (2 - len(self.recent))
        series = np.concatenate([np.array(padding + self.recent, np.int64), times])
        marks: Array = np.maximum.accumulate(np.concatenate([[self.mark], least_of_three(series)]))
        self.mark = int(marks[-1])
        self.recent = [time for time in series[-2:].tolist() if time != BEFORE_TIME]
        return marks


class WatermarkState(msgspec.Struct):
    partitions: dict[int, PartitionMark] = {}
    mark: int = BEFORE_TIME
    """Steps close as it passes them. It never goes back."""
    first: int = BEFORE_TIME
    """The first mark that any partition reached."""
    front: int = BEFORE_TIME
    """The latest event time that other events, or the time that has elapsed, bear out."""
    latest: int = BEFORE_TIME
    """The latest event time of all."""
    silence: int = 0
    """For how long the topic is known to have had no event in order."""
    silent_until: int = BEFORE_TIME
    """The event time that this silence has reached. It is forgotten when events resume."""
    ahead: int = END_OF_TIME
    """The earliest time from a fast clock during this silence."""
    rhythm: Rhythm = msgspec.field(default_factory=Rhythm)

    @property
    def presumed(self) -> int:
        """The event time that the stream has reached, unless events are overdue rather than missing."""
        return max(self.mark, self.silent_until)

    def note_carried(self, time: int) -> None:
        """Rows were carried to this time, so silence has their window to close too."""
        self.latest = max(self.latest, time)


class Watermark:
    def __init__(self, state: WatermarkState, settings: ModelSettings) -> None:
        self.state = state
        self._settings = settings
        self._heard: dict[int, int] = {}
        self._active: set[int] = set()
        self._resumed_at: dict[int, int] = {}
        """By partition, the earliest event time since it was last idle."""
        self._awake_since: int | None = None
        self._silence_counted_to = 0
        self._allowance: Delays | None = None
        self.idle = False

    def observe(self, times: Array, partitions: Array, moment: Moment) -> Array:
        """For each event, its own partition's mark as it arrived, which does not depend on batching."""
        state, lateness = self.state, self._settings.lateness
        is_ahead = ahead_of_clock(times, moment.wall, self._settings)
        capped = np.minimum(times, moment.wall)
        marks = np.empty(len(times), np.int64)
        in_order = np.zeros(len(times), bool)
        for number in np.unique(partitions).tolist():
            if number not in state.partitions:
                state.partitions[number] = PartitionMark(mark=max(BEFORE_TIME, state.mark - _BACKFILL_AGE))
            partition, rows = state.partitions[number], np.flatnonzero(partitions == number)
            counted, before = ~is_ahead[rows], partition.recent
            running = partition.advance(capped[rows[counted]])
            marks[rows] = running[np.cumsum(counted) - counted]
            if state.first == BEFORE_TIME:
                state.first = int(running[np.argmax(running > BEFORE_TIME)])
            rows = rows[counted & (capped[rows] >= marks[rows] - lateness)]
            if len(rows):
                in_order[rows] = True
                self._hear(number, int(capped[rows].min()), before, moment)
        if in_order.any():
            self._end_silence(capped[in_order], moment)
        elif is_ahead.any():
            state.ahead = min(state.ahead, int(times[is_ahead].min()))
        state.latest = int(times.max(initial=state.latest))
        return marks

    def follow_file(self) -> None:
        self.state.mark = max([self.state.mark, *(each.mark for each in self.state.partitions.values())])

    def follow_topic(self, caught_up: Mapping[int, int | None], uptime: int, now: int, seed: int) -> None:
        """`caught_up` has, for every partition, the uptime at which it was last known to have no lag.

        A topic that has never had an event starts from `seed`. `now` is the wall clock.
        """
        state = self.state
        if self._awake_since is None:
            self._awake_since = self._silence_counted_to = uptime
        if self._allowance is None:
            self._allowance = state.rhythm.allowance()
        self._active = self._active_partitions(caught_up, uptime)
        self.idle = bool(caught_up) and not self._active
        if not caught_up or None in caught_up.values():
            self._silence_counted_to = uptime
        if self.idle:
            clock = self._follow_silence(min([time or 0 for time in caught_up.values()]), now, seed)
            state.silent_until = max(state.silent_until, clock - self._allowance.longest)
            limits = [min(clock, self._window_end() + self._settings.lateness)]
        else:
            clock = state.front
            limits = [min(clock, now), *map(self._position, self._active)] if caught_up else [BEFORE_TIME]
        if wait := self._allowance.into_open_window:
            idle = state.partitions.keys() - self._active
            limits += [max(self._position(number), clock - wait) for number in idle]
        state.mark = max(state.mark, min(limits))
        if state.first == BEFORE_TIME and state.partitions and has_begun(state.mark):
            state.first = min(state.front, state.mark)

    def outcomes_complete(self) -> int:
        """For the outcomes' side, the time before which the join expects no more of them.

        Silence lets open cohorts mature at once. It makes predictions expire only after a further wait,
        since a dump that comes late may still hold their outcomes.
        """
        state, settings = self.state, self._settings
        wait = min(settings.outcome_horizon // 4, _LONGEST_WAIT_FOR_OUTCOMES)
        matured = min(state.presumed, self._window_end() + settings.window + settings.lateness)
        return max(state.mark, matured, state.presumed - wait)

    def _hear(self, number: int, earliest: int, before: list[int], moment: Moment) -> None:
        state = self.state
        self._heard[number] = moment.uptime
        if number in self._active:
            self._resumed_at[number] = min(earliest, self._resumed_at.get(number, BEFORE_TIME))
            return
        self._active.add(number)
        self._resumed_at[number] = earliest
        delay = state.front + state.silence - earliest
        if before and earliest >= min(before) - self._settings.lateness and delay > self._settings.lateness:
            state.rhythm.note(moment.wall, delay, into_open_window=earliest < self._window_end())

    def _end_silence(self, times: Array, moment: Moment) -> None:
        state = self.state
        if self.idle or state.front == BEFORE_TIME or self._awake_since is None:
            # A batch reaches its partitions one after another, so all of them are waited for again.
            self._awake_since, self.idle = moment.uptime, False
        elapsed = state.silence + moment.uptime - (self._silence_counted_to or moment.uptime)
        expected = times[times <= state.front + elapsed + self._settings.lateness]
        state.front = int(expected.max(initial=self._reached_by(3)))
        state.silence, state.silent_until, state.ahead = 0, BEFORE_TIME, END_OF_TIME
        state.rhythm.note(moment.wall)
        self._silence_counted_to, self._allowance = moment.uptime, None

    def _follow_silence(self, confirmed: int, now: int, seed: int) -> int:
        """The event time that the stream would have reached, had it gone on as the clock does."""
        state = self.state
        state.silence += max(0, confirmed - self._silence_counted_to)
        self._silence_counted_to = max(self._silence_counted_to, confirmed)
        # Where a fast clock is all that speaks, and keeps on speaking, the wall clock stands in for it.
        persists = state.front == BEFORE_TIME or state.latest - state.ahead > self._settings.max_future
        if state.ahead <= now and persists:
            return now
        is_lone = sum(len(each.recent) for each in state.partitions.values()) == 1
        state.front = max(state.front, self._reached_by(1 if is_lone else 2))
        if state.front == BEFORE_TIME and not state.partitions:
            state.front = seed
        if state.front == BEFORE_TIME:
            return BEFORE_TIME
        # A job whose rows came long after their timestamps may take longer still the next time.
        slack = min(state.silence // 8, max(0, now - state.silence - state.front))
        return min(now, state.front + state.silence - slack)

    def _reached_by(self, events: int) -> int:
        """The latest time that so many of the partitions' last events have reached."""
        partitions = self.state.partitions.values()
        latest = sorted([time for each in partitions for time in each.recent], reverse=True)
        return max([BEFORE_TIME, *latest[events - 1 : events], *[each.mark for each in partitions]])

    def _window_end(self) -> int:
        """Of the last window that holds an event."""
        window = self._settings.window
        return (max(self.state.latest, self.state.front) // window + 1) * window

    def _position(self, number: int) -> int:
        """A sparse partition's last three events span a long time, so those before a pause are left out."""
        partition = self.state.partitions.get(number)
        return max(partition.mark, self._resumed_at.get(number, BEFORE_TIME)) if partition else BEFORE_TIME

    def _active_partitions(self, caught_up: Mapping[int, int | None], uptime: int) -> set[int]:
        """Those that are not known to have been caught up and silent for long enough."""
        idle_after, carrying, heard = self._settings.idle_after, self.state.partitions, self._heard
        oldest, grace = uptime - max(idle_after, _UNHEARD_GRACE), min(idle_after, _UNHEARD_GRACE)
        awake = self._awake_since or 0
        return {
            number
            for number, time in caught_up.items()
            if time is None
            or time < oldest
            or (quiet_since := time - (idle_after if number in carrying else grace)) < awake
            or quiet_since < heard.get(number, 0)
        }


def joined_until(watermarks: Mapping[Side, Watermark]) -> int:
    """How far the join may go: as far as the slower side."""
    return min(
        each.outcomes_complete() if side == "outcomes" else each.state.presumed
        for side, each in watermarks.items()
    )
