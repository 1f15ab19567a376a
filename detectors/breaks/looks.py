"""When the rule looks at the stream, and the rows that wait for its next look.

Looks fall at times that the rows alone decide, so the evidence depends on neither `step` nor batching.
"""

from collections.abc import Callable, Iterator
from itertools import groupby, takewhile
from typing import NamedTuple

import msgspec
import numpy as np

from detectors.alerting.timeline import DAY, MINUTE
from detectors.breaks.sample import MOST_ROWS_AN_HOUR, SLOT, Sample, thin
from detectors.column import Array

NEVER = -(2**62)
ROWS_IN_LOOK = 16
_LONGEST_WAIT = 30 * MINUTE


class Looks(NamedTuple):
    """Consecutive looks on one day."""

    day: int
    rows: Sample
    edges: list[int]
    """The first row of each look, and then the number of rows."""
    times: list[int]
    earlier_slot: int
    """The last slot before these that had rows."""


class Waiting(msgspec.Struct):
    rows: Sample
    slots: tuple[int, int] = (NEVER // SLOT, NEVER // SLOT)
    """The last two slots that have had rows."""
    looked: int = NEVER
    looked_slot: int = NEVER // SLOT

    def add(self, times: Array, keys: Array, read: Callable[[Array], Array]) -> None:
        """`read` gives the values of the rows that are kept, from their places."""
        # The last slot may have come in part before, and is then thinned again as a whole.
        before, last = self.slots
        is_open = int(times.min()) // SLOT == last
        cut = int(self.rows.times.searchsorted(last * SLOT)) if is_open else len(self.rows)
        old = self.rows[cut:]
        times, keys = np.concatenate([old.times, times]), np.concatenate([old.keys, keys])
        kept = thin(times, keys, MOST_ROWS_AN_HOUR, before if is_open else last)
        is_new = kept >= len(old)
        values = np.empty((len(kept), old.values.shape[1]), np.float32)
        values[is_new], values[~is_new] = read(kept[is_new] - len(old)), old.values[kept[~is_new]]
        self.rows = self.rows[:cut] + Sample(times[kept], keys[kept], values)
        *_, before, last = sorted([before, *{last, *(times[kept] // SLOT).tolist()}])
        self.slots = before, last

    def next_look(self) -> int | None:
        """When the rows will be looked at, unless more come."""
        return next(plan_looks(self.rows.times, self.looked), (0, None))[1]

    def take(self, until: int) -> list[Looks]:
        """The looks that are due, given that no more rows will come before `until`."""
        due = takewhile(lambda look: look[1] <= until, plan_looks(self.rows.times, self.looked))
        taken, first = [], 0
        for day, looks in groupby(due, lambda look: (look[1] - 1) // DAY * DAY):
            stops, times = zip(*looks, strict=True)
            rows = self.rows[first : stops[-1]]
            taken.append(
                Looks(day, rows, [0, *(stop - first for stop in stops)], list(times), self.looked_slot)
            )
            first, self.looked, self.looked_slot = stops[-1], times[-1], int(rows.times[-1]) // SLOT
        self.rows = self.rows[first:]
        return taken


def plan_looks(times: Array, last: int) -> Iterator[tuple[int, int]]:
    """The rule looks at the end of a slot, if enough rows are waiting or it has not looked for a while.

    Yields, for each look after the one at `last`, how many of the rows come before it, and its time.
    """
    first = 0
    while first < len(times):
        last = max(_slot_end(times[first]), last + _LONGEST_WAIT)
        if first + ROWS_IN_LOOK <= len(times):
            last = min(last, _slot_end(times[first + ROWS_IN_LOOK - 1]))
        first = int(times.searchsorted(last))
        yield first, last


def _slot_end(time: int) -> int:
    return (int(time) // SLOT + 1) * SLOT
