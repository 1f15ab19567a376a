"""Floods of distinct names pass every cap within three chunks; after that, nothing may grow."""

import gc
import sys
from types import FunctionType, ModuleType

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


@pytest.mark.parametrize("kind", FLOODS)
def test_a_flood_leaves_state_and_metrics_bounded(tmp_path, kind):
    (stored, held, series), (stored_later, held_later, series_later) = (
        (state_bytes(bench), memory_bytes(bench), series)
        for chunk, (bench, series) in enumerate(flood(tmp_path, kind, LAST + 1))
        if chunk in (SETTLED, LAST)
    )
    # Ten bytes kept for each of the 10,800 names between the two would fail either of these.
    assert stored_later - stored < 100_000
    assert held_later - held < 100_000
    # A drift alert that starts in between adds two series for each of its few columns.
    assert series_later <= series + 10 < 300
