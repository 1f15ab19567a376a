"""Which values of a column have a segment of their own, and when.

Only the rows' lane changes `TrackedValues`. The pairs' lane asks about a prediction's own time, so the answer
does not depend on how far ahead the rows are, and a correction finds the segment of what it corrects.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import msgspec
import numpy as np

from detectors.column import Array, Categories
from monitor.common.units import DAY, END_OF_TIME
from monitor.common.values import to_categories
from monitor.config.model import ModelSettings

Segment: TypeAlias = tuple[str, str]
"""A column and one of its values."""
VERSION = "version"
POOLED = "(other)"
ABSENT = "(none)"


def segment_columns(settings: ModelSettings) -> list[str]:
    return [column for column in dict.fromkeys(settings.segments) if column != VERSION]


def patience(settings: ModelSettings) -> int:
    """After this many windows with traffic, but none of its own, a value is taken to be gone."""
    return max(3, DAY // settings.window)


def named(values: Sequence[Any] | Array) -> Categories:
    """Raw values as categories in which a missing value has a name too."""
    found = to_categories(values)[0]
    names = Categories.of([*found.names, ABSENT] if (found.codes < 0).any() else found.names)
    return Categories(names.codes[found.codes], names.names)


def by_arrival(values: Categories, times: Array) -> list[tuple[int, str]]:
    """Each value after its first time, earliest first. `times` are in order."""
    codes, firsts = np.unique(values.codes, return_index=True)
    return sorted(zip(times[firsts].tolist(), (values.names[code] for code in codes.tolist()), strict=True))


class TrackedPeriod(msgspec.Struct):
    value: str
    since: int
    until: int = END_OF_TIME
    pinned: bool = False
    idle: int = -1
    """Closed windows since its last row; -1 if that is in the open one."""


class TrackedValues(msgspec.Struct):
    periods: list[TrackedPeriod] = msgspec.field(name="tenures", default_factory=list)
    """Oldest first."""

    def current(self) -> dict[str, TrackedPeriod]:
        return {each.value: each for each in self.periods if each.until == END_OF_TIME}

    def during(self, start: int, end: int) -> list[str]:
        return [each.value for each in self.periods if each.since < end and each.until > start]

    def pin(self, values: Sequence[str], time: int, cap: int) -> None:
        """Track a reference's values for as long as it is in use, dropping others if there is no room."""
        current = self.current()
        for period in current.values():
            period.pinned = period.value in values
        for period in [each for each in current.values() if not each.pinned][cap - len(values) :]:
            period.until = time
        self.periods += [TrackedPeriod(value, time, pinned=True) for value in values if value not in current]

    def admit(self, values: Categories, times: Array, cap: int) -> None:
        """Start tracking new values, in order of arrival, until there are `cap` of them."""
        current = self.current()
        for value in current.keys() & values.names:
            current[value].idle = -1
        if len(current) < cap and not current.keys() >= set(values.names):
            new = [each for each in by_arrival(values, times) if each[1] not in current and each[1] != POOLED]
            self.periods += [TrackedPeriod(value, time) for time, value in new[: cap - len(current)]]

    def close_window(self, end: int, patience: int) -> None:
        for period in self.current().values():
            period.idle += 1
            if period.idle >= patience and not period.pinned:
                period.until = end

    def forget_before(self, time: int) -> None:
        self.periods = [each for each in self.periods if each.until > time]

    def split(self, values: Categories, times: Array) -> dict[str, Array]:
        """A mask of rows for each segment that has any."""
        code_of = {name: code for code, name in enumerate(values.names)}
        masks: dict[str, Array] = {}
        pooled = np.ones(len(times), bool)
        for each in self.periods:
            if each.value in code_of:
                own = (values.codes == code_of[each.value]) & (times >= each.since) & (times < each.until)
                masks[each.value] = own | masks.get(each.value, False)
                pooled &= ~own
        return {value: mask for value, mask in (masks | {POOLED: pooled}).items() if mask.any()}
