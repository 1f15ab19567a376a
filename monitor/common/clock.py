"""The time as the engine is told it. The engine reads no clock itself, so that tests can set one."""

import time
from typing import NamedTuple


class Moment(NamedTuple):
    """In microseconds. The wall clock may step; uptime may not."""

    wall: int
    uptime: int


def read_clocks() -> Moment:
    return Moment(time.time_ns() // 1000, time.monotonic_ns() // 1000)
