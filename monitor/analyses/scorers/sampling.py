"""Choosing events by the hash of their id, so that the choice survives any restart and needs no state."""

from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from detectors.column import Array


def id_hashes(ids: Sequence[str], seed: int) -> Array:
    """Samples drawn with different seeds are independent."""
    return np.fromiter((xxh3_64_intdigest(name.encode(), seed) for name in ids), np.uint64, len(ids))


def in_sample(hashes: Array, share: float) -> Array:
    """A smaller sample lies within every larger one."""
    chosen: Array = (hashes >> np.uint64(11)) < share * 2.0**53
    return chosen
