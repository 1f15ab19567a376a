"""Whether each version still has traffic. Without any, it could never show that its alerts have ended."""

from collections.abc import Mapping

import msgspec

from monitor.common.units import BEFORE_TIME, DAY

_FEWEST_WINDOWS = 3
_FEWEST_EVENTS = 200
_LONGEST_WAIT = 2 * DAY


class Gap(msgspec.Struct):
    """What has passed since a version's last event."""

    windows: int = 0
    events: int = 0
    longest: int = 0
    """The most events that an earlier gap had. A small canary has long gaps, and has not gone."""
    is_absent: bool = False


class Presence(msgspec.Struct):
    window: int = BEFORE_TIME
    counts: dict[str, int] = {}
    """Of the open window."""
    gaps: dict[str, Gap] = {}

    def add(self, counts: Mapping[str, int]) -> list[str]:
        """Count events of the open window. Returns the versions that have come back."""
        back = []
        for version, count in counts.items():
            gap = self.gaps.setdefault(version, Gap())
            if count:
                self.counts[version] = self.counts.get(version, 0) + count
                back += [version] * gap.is_absent
                gap.is_absent = False
        return back

    def turn(self, window: int, length: int) -> list[str]:
        """Begin a later window. Returns the versions that have now gone."""
        gone, events = [], sum(self.counts.values())
        for version, gap in sorted(self.gaps.items()):
            if version in self.counts:
                self.gaps[version] = Gap(longest=max(gap.longest, gap.events))
                continue
            gap.windows, gap.events = gap.windows + 1, gap.events + events
            is_long = (
                gap.events >= max(_FEWEST_EVENTS, 3 * gap.longest) or gap.windows * length >= _LONGEST_WAIT
            )
            if is_long and gap.windows >= _FEWEST_WINDOWS and not gap.is_absent:
                gap.is_absent = True
                gone.append(version)
        self.window, self.counts = window, {}
        return gone
