"""Summaries merged ahead of time into blocks, so that a long period takes a few dozen reads."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, Generic, TypeVar

from monitor.common.units import BEFORE_TIME, DAY, HOUR, MINUTE
from monitor.state.store import Space
from monitor.state.table import TimeTable

S = TypeVar("S")
SPANS = (MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 28 * DAY, 364 * DAY)
"""The lengths of blocks, counted from the epoch. Each divides the next. They are a stored format."""
_FEWEST_IN_BLOCK = 3
_MERGED_AT_ONCE = 32


def block_spans(window: int) -> list[int]:
    """The lengths of the blocks that windows of this length are merged into."""
    return [span for span in SPANS if span >= _FEWEST_IN_BLOCK * window]


class Rollups(Generic[S]):
    """Merges the summaries of any period. They are kept elsewhere, keyed by the starts of their windows.

    `keys` lists those starts in a period, and `read` gives a window's summary. Blocks only save time: where
    one is missing, as in state from an earlier release, its windows are read instead.
    """

    def __init__(
        self,
        space: Space,
        kind: Any,
        window: int,
        merge: Callable[[list[S]], S],
        keys: Callable[[int, int], list[int]],
        read: Callable[[int], S | None],
    ) -> None:
        # A block's key is its start plus its level, which is unique since starts are whole minutes.
        self._blocks: TimeTable[S] = TimeTable(space, kind)
        self._levels = list(map(SPANS.index, block_spans(window)))
        self._merge, self._keys, self._read = merge, keys, read
        self._sealed = BEFORE_TIME

    def seal(self, time: int) -> None:
        """No summary before `time` will change. Call it with the start of each window that becomes final."""
        for level in self._levels:
            span = SPANS[level]
            end = time - time % span
            if end <= self._sealed:
                break
            if earlier := self._keys(end - span, end) or self._keys(self._sealed, end)[-1:]:
                start = earlier[0] - earlier[0] % span
                worthwhile = len(self._keys(start, start + span)) >= _FEWEST_IN_BLOCK
                wanted = worthwhile and start + level not in self._blocks
                if wanted and (block := self.merged(start, start + span)) is not None:
                    self._blocks[start + level] = block
        self._sealed = time

    def merged(self, start: int, end: int) -> S | None:
        """Of the windows that begin in the period. None if none has a summary."""
        return merge_in_turns(self._parts(start, end), self._merge)

    def drop_before(self, stop: int | None) -> None:
        """Call it when summaries are dropped. None drops every block."""
        self._blocks.drop_before(stop)

    def save(self) -> None:
        self._blocks.save()

    def _parts(self, start: int, end: int) -> Iterator[S]:
        covered = start
        for key in self._keys(start, end):
            if key < covered:
                continue
            for level in reversed(self._levels):
                first = key - key % SPANS[level]
                if covered <= first <= end - SPANS[level] and first + level in self._blocks:
                    yield self._blocks.read(first + level)
                    covered = first + SPANS[level]
                    break
            else:
                covered = key + 1
                if (summary := self._read(key)) is not None:
                    yield summary


class SummaryTable(Generic[S]):
    """A summary for each window, kept for as long as the model's history, and merged for any period."""

    def __init__(self, space: Space, kind: Any, window: int, merge: Callable[[list[S]], S]) -> None:
        self._window, self._merge = window, merge
        self._windows: TimeTable[S] = TimeTable(space.child("windows"), kind)
        self._rollups = Rollups(
            space.child("blocks"), kind, window, merge, self._windows.between, self._windows.read
        )

    def append(self, start: int, summary: S) -> None:
        """For windows that come in order and never change afterwards. Long periods merge quickly."""
        self._rollups.seal(start)
        self._windows[start] = summary

    def add(self, time: int, summary: S) -> None:
        """Merge into the window of `time`, in any order. For small summaries; never mix it with `append`."""
        start = time - time % self._window
        before = self._windows.get(start)
        self._windows[start] = summary if before is None else self._merge([before, summary])

    def merged(self, start: int, end: int, *more: S | None) -> S | None:
        """`more` are merged in last, such as the summary of a window that is still open."""
        parts = (self._rollups.merged(start, end), *more)
        return merge_in_turns((part for part in parts if part is not None), self._merge)

    def drop_before(self, stop: int | None) -> None:
        self._windows.drop_before(stop)
        self._rollups.drop_before(stop)

    def save(self) -> None:
        self._windows.save()
        self._rollups.save()


def merge_in_turns(parts: Iterable[S], merge: Callable[[list[S]], S]) -> S | None:
    """Only a few parts are in memory at a time."""
    parts, whole = iter(parts), list[S]()
    while batch := list(islice(parts, _MERGED_AT_ONCE)):
        batch = whole + batch
        whole = [merge(batch)] if len(batch) > 1 else batch
    return whole[0] if whole else None
