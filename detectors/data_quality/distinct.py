"""Counts of distinct values, as serialised theta sketches of at most 4 kB.

A union keeps exactly the 512 lowest hashes, so an estimate depends on the set of values alone, not on
their order or batches. It is exact up to 512 values; beyond, its standard error is 4.4%.
"""

from collections.abc import Iterable

import msgspec
from datasketches import compact_theta_sketch, theta_union, update_theta_sketch

_LOG_SIZE = 9
_LEAST_SURGE = 20
_BLOCK_LIMITS = 5
_MOST_BLOCK_ROWS = 10_000


def with_values(sketch: bytes, values: Iterable[str]) -> bytes:
    """The empty sketch is `b""`.

    >>> estimate(with_values(with_values(b"", ["a", "b"]), ["b", "c"]))
    3
    """
    fresh = update_theta_sketch(_LOG_SIZE)
    update = fresh.update
    for value in values:
        update(value)
    return _union([fresh], [sketch])


def merged(*sketches: bytes) -> bytes:
    return _union([], sketches)


def estimate(sketch: bytes) -> int:
    return round(compact_theta_sketch.deserialize(sketch).get_estimate()) if sketch else 0


def _union(live: list[object], stored: Iterable[bytes]) -> bytes:
    union = theta_union(_LOG_SIZE)
    for sketch in (*live, *map(compact_theta_sketch.deserialize, filter(None, stored))):
        union.update(sketch)
    result: bytes = union.get_result().serialize()
    return result


class Variety(msgspec.Struct, frozen=True):
    """How many values a reference has, and the share of its rows whose value occurs once."""

    distinct: int
    singletons: float

    def limit(self, rows: int) -> float:
        """Twice what `rows` rows could hold by the Good-Turing estimate, so mere turnover stays below it."""
        return _LEAST_SURGE + 2 * (self.distinct + self.singletons * rows)


class SurgeCheck(msgspec.Struct):
    """Counts the values that the reference lacks, over blocks of steps long enough to show a surge."""

    since: int
    rows: int = 0
    unseen: bytes = b""
    surge: tuple[int, int] | None = None
    """While firing, the distinct values and the rows that showed it."""

    @property
    def idle(self) -> bool:
        return self.surge is None and not self.rows

    def update(self, unseen: bytes, rows: int, variety: Variety, scale: float) -> None:
        self.rows += rows
        if unseen:
            self.unseen = merged(self.unseen, unseen)
        distinct, limit = estimate(self.unseen), scale * variety.limit(self.rows)
        if distinct > limit:
            self.surge = self.surge or (min(distinct, self.rows), self.rows)
        elif self.rows < min(_BLOCK_LIMITS * limit, max(_MOST_BLOCK_ROWS, 2 * variety.limit(0))):
            return
        elif 2 * distinct <= limit:
            self.surge = None
        self.rows, self.unseen = 0, b""
