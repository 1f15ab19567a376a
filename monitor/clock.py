"""The only place that reads the time. Everything else is told it."""

import time
from typing import NamedTuple


class Moment(NamedTuple):
    """In microseconds. The wall clock may step; uptime may not."""

    wall: int
    uptime: int


def read_clocks() -> Moment:
    return Moment(time.time_ns() // 1000, time.monotonic_ns() // 1000)
