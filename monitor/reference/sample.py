"""Row samples that merge, and that do not depend on batching: the rows with the lowest keys."""

from typing import TypeVar

import numpy as np

from monitor.config.model import ModelSettings
from monitor.state.frame import Frame

F = TypeVar("F", bound=Frame)
SAMPLE_ROWS = 200
_ROWS_TO_LEARN_FROM = 30_000
_VECTOR_BYTES_A_ROW = 2_048


def sample_size(settings: ModelSettings, *, learning: bool) -> int:
    """A reference that is learned from few windows needs more rows from each."""
    windows = -(-settings.learn_for // settings.window)
    return max(SAMPLE_ROWS, _ROWS_TO_LEARN_FROM // windows) if learning else SAMPLE_ROWS


def within_vector_budget(sample: F, size: int) -> F:
    """The first rows of a sample, where `size` rows would hold over 512 dimensions each.

    The row that passes the budget is kept, so that no row with a higher key can come in later.
    """
    columns = [each.tolist() for each in sample.columns.values() if each.dtype == object]
    held = [[len(v) if type(v) is bytes else 0 for v in each] for each in columns if bytes in map(type, each)]
    if not held:
        return sample
    return sample.take(slice(np.sum(held, 0).cumsum().searchsorted(size * _VECTOR_BYTES_A_ROW) + 1))


def merge_sample(sample: F | None, rows: F, size: int) -> F:
    """Where the rows have a `revision`, only the highest of each key is kept."""
    if sample is not None and len(sample) >= size:
        rows = rows.take(rows["key"] <= sample["key"][-1])
        if not len(rows):
            return sample
    if "revision" not in rows.columns and len(rows) > size:
        rows = rows.take(np.argpartition(rows["key"], size)[:size])
    if sample is not None:
        rows = rows.concat([sample, rows])
    if "revision" in rows.columns:
        order = np.lexsort((rows["revision"], rows["key"]))
        keys = rows["key"][order]
        order = order[np.append(keys[1:] != keys[:-1], True)[: len(keys)]]
    else:
        order = np.argsort(rows["key"], kind="stable")
    return rows.take(order[:size])
