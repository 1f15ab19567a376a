"""Floods of distinct names pass every cap within three chunks; after that, they may add nothing."""

import gc
import sys
from types import FunctionType, ModuleType

import numpy as np
import pytest

from tests.support.flood import FLOODS, flood, state_bytes

SETTLED, LAST = 5, 11


def memory_bytes(bench):
    """Everything that the engine can reach, short of code and the bench's own list of results."""
    seen, waiting, total = {id(bench)}, [bench.engine], 0
    while waiting:
        item = waiting.pop()
        if id(item) not in seen and not isinstance(item, type | ModuleType | FunctionType):
            seen.add(id(item))
            total += sys.getsizeof(item)
            waiting += gc.get_referents(item)
    return total


def sizes(folder, kind):
    """Stored bytes, bytes in memory and series, once the caps are passed and again later."""
    chunks = enumerate(flood(folder, kind, LAST + 1))
    return np.array(
        [
            (state_bytes(bench), memory_bytes(bench), series)
            for chunk, (bench, series) in chunks
            if chunk in (SETTLED, LAST)
        ]
    )


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return sizes(tmp_path_factory.mktemp("clean"), "clean")


@pytest.mark.parametrize("kind", [kind for kind in FLOODS if kind != "clean"])
@pytest.mark.slow
def test_a_flood_leaves_state_and_metrics_bounded(tmp_path, clean, kind):
    settled, last = sizes(tmp_path, kind)
    stored, held, series = (last - settled) - np.maximum(clean[1] - clean[0], 0)
    # Ten bytes kept for each of the 10,800 names between the two would fail either of these.
    assert stored < 100_000
    assert held < 100_000
    # An alert that starts in between adds two series for each of its few columns.
    assert series <= 10
    assert last[2] < 3 * clean[1, 2]
