"""The drift heat map.

Raw PSI makes a poor colour. A small window has a high PSI by chance, and a column such as the weather differs
from its reference in every window. So a cell shows the PSI that sampling noise cannot explain, and is marked
as a surge only where that is far above the column's own usual level.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, groupby, repeat

import numpy as np

from detectors.column import Array
from sinks.page import columns
from sinks.page.timeline import Axis, slots
from sinks.snapshot import DriftPoint, ModelSnapshot

MOST_ROWS = 16
LEVELS = {"slight": 0.1, "clear": 0.25, "strong": 1.0}
"""The least PSI beyond noise for each shade."""
SURGE_FLOOR = 0.25
SURGE_FACTOR = 3

_SHADES = ("unscored", "quiet", *LEVELS, "surge")
_USUAL_BINS = 10
_MOST_EPISODES = 4


@dataclass(frozen=True, slots=True)
class Cell:
    """Neighbouring slots of one shade."""

    start: float
    end: float
    shade: str
    psi: float | None
    """The highest among its windows."""


@dataclass(frozen=True, slots=True)
class HeatMap:
    rows: dict[str, list[Cell]]
    columns: int
    slot_seconds: float


def build(model: ModelSnapshot, axis: Axis) -> HeatMap | None:
    """None where no window has a score."""
    seconds = axis.slot_seconds()
    grouped = slots(model.drift_history, seconds)
    names, peaks, excess = _measure(model, list(grouped.values()))
    if not names:
        return None
    shades = np.where(np.isnan(excess), 0, 1 + np.digitize(excess, list(LEVELS.values())))
    surges = _surges(peaks, excess)
    shades[surges] = _SHADES.index("surge")

    causes = columns.alerting(model)
    beyond_noise = np.nan_to_num(excess)
    order = np.lexsort(
        (-beyond_noise.sum(axis=1), -(beyond_noise * surges).sum(axis=1), [n not in causes for n in names])
    )
    rows = {names[row]: _cells(list(grouped), seconds, shades[row], peaks[row]) for row in order[:MOST_ROWS]}
    return HeatMap(rows, len(names), seconds)


def _measure(model: ModelSnapshot, grouped: list[list[DriftPoint]]) -> tuple[list[str], Array, Array]:
    """The columns that have a score, and by column and slot the highest PSI and the most beyond noise."""
    table = _score_table(model.name)
    table.update(model.drift_history)
    freedom = np.array([max(_bin_count(model, name) - 1, 1) for name in table.names])
    # Without drift, PSI is chi-square times (1/n + 1/N); this is its mean plus three standard deviations.
    noise = freedom + 3 * np.sqrt(2 * freedom)
    reference_term = 1 / model.reference.rows if model.reference and model.reference.rows else 0
    peaks, excess = np.empty((2, len(table.names), len(grouped)))
    for slot, points in enumerate(grouped):
        psi = table.of(points)
        scale = np.array([1 / max(point.count, 1) + reference_term for point in points])
        peaks[:, slot] = np.fmax.reduce(psi)
        excess[:, slot] = np.fmax.reduce(np.maximum(psi - np.outer(scale, noise), 0))
    scored = np.flatnonzero(~np.isnan(peaks).all(axis=1))
    return [table.names[row] for row in scored], peaks[scored], excess[scored]


def _surges(peaks: Array, excess: Array) -> Array:
    usual = np.fmax(np.nanmedian(peaks, axis=1, keepdims=True), peaks - excess)
    surges: Array = (excess >= SURGE_FLOOR) & (peaks >= SURGE_FACTOR * usual)
    for row in np.flatnonzero(surges.any(axis=1)):
        scored = surges[row, ~np.isnan(peaks[row])].astype(int)
        if np.count_nonzero(np.diff(scored, prepend=0) == 1) > _MOST_EPISODES:
            # A high PSI that recurs, as on rainy days, counts as part of the column's usual level.
            surges[row] &= peaks[row] >= SURGE_FACTOR * np.median(peaks[row, surges[row]])
    return surges


class _ScoreTable:
    """A model's history as arrays. It is kept between snapshots: reading all of it again can take seconds."""

    def __init__(self) -> None:
        self.names: list[str] = []
        # Points are looked up by id(), so each is kept alive here, or Python could reuse its id.
        self._rows: dict[int, tuple[DriftPoint, Array]] = {}

    def update(self, points: Sequence[DriftPoint]) -> None:
        if not _scored_names(point for point in points if id(point) not in self._rows) <= set(self.names):
            self.names, self._rows = sorted(_scored_names(points)), {}
        self._rows = {id(point): self._rows.get(id(point)) or (point, self._read(point)) for point in points}

    def of(self, points: Sequence[DriftPoint]) -> Array:
        """PSI by window and name, NaN where there is none."""
        return np.array([self._rows[id(point)][1] for point in points])

    def _read(self, point: DriftPoint) -> Array:
        return np.fromiter(map(point.psi.get, self.names, repeat(np.nan)), np.float32, len(self.names))


@lru_cache(maxsize=8)
def _score_table(model_name: str) -> _ScoreTable:
    return _ScoreTable()


def _scored_names(points: Iterable[DriftPoint]) -> set[str]:
    return set(chain.from_iterable(point.psi for point in points))


def _bin_count(model: ModelSnapshot, name: str) -> int:
    column = model.drift.columns.get(name) if model.drift else None
    shares = column.distribution.reference if column else ()
    return sum(share > 0 for share in shares) or _USUAL_BINS


def _cells(starts: Sequence[float], seconds: float, shades: Array, peaks: Array) -> list[Cell]:
    def run_of(slot: int) -> tuple[int, int]:
        return shades[slot], round(
            starts[slot] / seconds
        ) - slot  # The second part of the key changes at each gap, which ends the run.

    cells = []
    for (shade, _), run in groupby(range(len(starts)), run_of):
        members = list(run)
        psi = float(peaks[members].max()) if shade else None
        cells.append(Cell(starts[members[0]], starts[members[-1]] + seconds, _SHADES[shade], psi))
    return cells
