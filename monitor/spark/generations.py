"""The keys under which Spark keeps an id's events, so that old ones can be dropped.

Time is cut into generations, and the key is the id and a generation. An event's home is the generation of its
own time, and only there is it counted. The reach is the furthest apart that a prediction and its outcome can
be. An event within reach of a neighbouring generation is copied there too, so each generation holds
everything that its own events can be joined with.
"""

from collections.abc import Sequence

import numpy as np

from detectors.column import Array
from monitor.config.model import ModelSettings

# A generation's length, in reaches. A longer one means fewer copies (now 0.5 for each event) and more disk.
_LENGTH = 4


class Generations:
    """A generation is known by its expiry: the settled time from which nothing in it can change."""

    def __init__(self, settings: ModelSettings) -> None:
        windows = -(-(settings.window + settings.id_horizon) // settings.window)
        self.reach = windows * settings.window

    def place(self, digests: Sequence[bytes], times: Array, floor: int) -> tuple[Array, Array, Array]:
        """Returns rows (copies too), the generation of each, and the rows whose home expired by `floor`."""
        reach, length = self.reach, _LENGTH * self.reach
        # Generations start at different times for different ids, which spreads the copying evenly.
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
