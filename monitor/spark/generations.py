"""Under which keys Spark keeps an id's events, so that they can be dropped by time.

An event has a home generation, which alone counts it. It is copied to a neighbouring generation if it is
within reach of that, so every home holds all that its events can meet.
"""

from collections.abc import Sequence

import numpy as np

from detectors.column import Array
from monitor.config.model import ModelSettings

# In reaches. Longer generations mean fewer copies, here half an event each, and more kept on disk.
_LENGTH = 4


class Generations:
    """A generation is known by its expiry: the settled time from which nothing in it can change."""

    def __init__(self, settings: ModelSettings) -> None:
        windows = -(-(settings.window + settings.id_horizon) // settings.window)
        self.reach = windows * settings.window

    def place(self, digests: Sequence[bytes], times: Array, floor: int) -> tuple[Array, Array, Array]:
        """Rows, and the generation to put each in; then the rows whose home expired by `floor`."""
        reach, length = self.reach, _LENGTH * self.reach
        # Ids take turns to begin a generation, or all the copying would fall in half of the time.
        turns = np.frombuffer(b"".join(digests), np.uint8)[8::16].astype(np.int64) % _LENGTH
        ages = (times - turns * reach) % length
        homes = times - ages + length + reach
        is_open = homes > floor
        at_home, back, forth = (
            np.flatnonzero(is_open & near)
            for near in (is_open, (ages < reach) & (homes - length > floor), ages >= length - reach)
        )
        expiries = np.concatenate([homes[at_home], homes[back] - length, homes[forth] + length])
        return np.concatenate([at_home, back, forth]), expiries, np.flatnonzero(~is_open)

    def is_home(self, expiry: int, times: Array) -> Array:
        end = expiry - self.reach
        return (times >= end - _LENGTH * self.reach) & (times < end)

    def expired_by(self, settled: int) -> int:
        """The latest expiry that has passed."""
        return settled - settled % self.reach
