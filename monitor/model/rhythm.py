"""How far behind the clock a model's events usually resume after a pause.

An hourly export pauses for an hour, and then resumes with events that are an hour old. Taking its pause for
an hour without traffic would close steps too early and raise a false alarm.
"""

import msgspec

from monitor.common.units import DAY

_DAYS_KEPT = 8
_MARGIN = 1.5


class Delays(msgspec.Struct, array_like=True):
    longest: int = 0
    into_open_window: int = 0
    """The longest among events that belong to a window that already had some."""


class Rhythm(msgspec.Struct):
    days: dict[int, Delays] = {}
    """For the latest days of the wall clock on which events came."""

    def note(self, now: int, delay: int = 0, *, into_open_window: bool = False) -> None:
        if (today := self.days.get(now // DAY)) is None:
            today = self.days[now // DAY] = Delays()
            if len(self.days) > _DAYS_KEPT:
                del self.days[next(iter(self.days))]
        today.longest = max(today.longest, delay)
        if into_open_window:
            today.into_open_window = max(today.into_open_window, delay)

    def allowance(self) -> Delays:
        """What to wait for. A delay must recur on a third of the days, so that one outage sets no rhythm."""
        days = self.days.values()
        return Delays(_usual([day.longest for day in days]), _usual([day.into_open_window for day in days]))


def _usual(delays: list[int]) -> int:
    return int(_MARGIN * sorted(delays)[2 * len(delays) // 3]) if delays else 0
