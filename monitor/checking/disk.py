"""How much disk a model's state takes once its history is full.

The sizes are those of compressed records, as measured by the soak in `benchmarks/speed`.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import lz4.block

from detectors import codec
from detectors.column import Array
from detectors.performance.histogram import MAX_CELLS
from monitor.common.units import HOUR
from monitor.common.values import to_categories
from monitor.config.model import ModelSettings
from monitor.reference.sample import SAMPLE_ROWS
from monitor.state.rollups import block_spans

STORE_BYTES = 80e6
"""A daemon's log of writes, and the newest files, which are not yet compacted."""
# For a matched binary or regression prediction.
_BYTES_PER_ENTRY = 55
_BYTES_PER_CELL = 12
_CELLS_OF_A_COLUMN = 1_300
# A sampled prediction's time, key and id. A sampled pair also has an output and an outcome.
_BYTES_PER_ROW, _BYTES_PER_PAIR = 45, 60
# The small records that the analyses keep of each window.
_BYTES_PER_WINDOW = 1_500
_ROWS_LOOKED_AT = 5_000


@dataclass(frozen=True)
class DiskUse:
    join: float
    """At its fullest, when it holds two generations."""
    history: float


def estimate_disk(
    settings: ModelSettings, per_hour: float, columns: Mapping[str, Array], more_per_entry: int = 0
) -> DiskUse:
    """`columns` are the features and outputs of some typical rows."""
    columns = {name: each[:: max(1, len(each) // _ROWS_LOOKED_AT)] for name, each in columns.items()}
    cells = [_cells_of(column) for column in columns.values()]
    kept = max(settings.history, settings.learn_for)

    def summaries(span: int) -> float:
        rows = per_hour * span / HOUR
        return _BYTES_PER_CELL * sum(each * -math.expm1(-rows / each) for each in cells if each)

    rows = per_hour * settings.window / HOUR
    window = summaries(settings.window) + _BYTES_PER_WINDOW * min(rows, 1)
    window += min(rows, SAMPLE_ROWS) * (_BYTES_PER_ROW + _row_bytes(columns.values()))
    history = kept / settings.window * window
    # A block is dropped as soon as its first window is, so part of the history is always in none.
    history += sum(max(kept / span - 1, 0) * summaries(span) for span in block_spans(settings.window))
    if settings.has_outcomes:
        cohort = min(rows, SAMPLE_ROWS) * _BYTES_PER_PAIR + min(rows, MAX_CELLS) * _BYTES_PER_CELL
        history += max(kept, settings.outcome_horizon) / settings.window * cohort
    entries = 2 * per_hour * (settings.id_horizon + settings.window) / HOUR
    return DiskUse(entries * (_BYTES_PER_ENTRY + more_per_entry), history)


def _cells_of(column: Array) -> int:
    """How many cells of a summary the column can occupy. If its values seldom repeat, there are many more."""
    distinct = len(to_categories(column)[0].names)
    return _CELLS_OF_A_COLUMN if 2 * distinct > len(column) else min(distinct, _CELLS_OF_A_COLUMN)


def _row_bytes(columns: Iterable[Array]) -> float:
    samples = (column[:: max(1, len(column) // SAMPLE_ROWS)] for column in columns if len(column))
    return sum(len(lz4.block.compress(codec.encode(each))) / len(each) for each in samples)
