"""A period's rows on the grid of a reference."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np

from detectors.drift.extremes import Extremes
from detectors.drift.grid import Grid
from detectors.drift.shape import Values, values_of
from detectors.drift.summary import Summary
from monitor.config.model import ModelSettings
from monitor.engine.periods.rows import read_samples
from monitor.model.drift.totals import RowTotals
from monitor.model.monitor import ModelMonitor
from monitor.reference.drift import DriftReference
from monitor.reference.rows import RowFrame
from sinks.figures import Spread
from sinks.snapshot import Distribution, DriftView

_SAMPLED_VALUES, _SAMPLED_VECTOR_VALUES = 500_000, 4_000_000


@dataclass(frozen=True, slots=True)
class Counted:
    """Some rows, counted on a grid."""

    grid: Grid
    summary: Summary
    extremes: Extremes | None = None

    def values(self, name: str) -> Values:
        return values_of(self.grid, name, self.summary, self.extremes)

    def spread(self, name: str) -> Spread | None:
        """None for a categorical column, and for one without values."""
        if self.grid.kinds[name] != "numeric" or not len((values := self.values(name)).values):
            return None
        low, high = values.values[[0, -1]]
        if self.extremes is not None:
            place = self.grid.names.index(name)
            low, high = self.extremes.lows[place], self.extremes.highs[place]
        return Spread(float(low), float(np.clip(values.median(), low, high)), float(high))

    def spreads(self, settings: ModelSettings) -> dict[str, Spread]:
        shown = [name for name in self.grid.names if not settings.is_private(name)]
        return {name: spread for name in shown if (spread := self.spread(name))}


@dataclass(frozen=True, slots=True)
class Comparison:
    """A period beside what it is compared with, which is also the reference of `inputs`."""

    version: int
    inputs: DriftReference
    before: Counted
    now: Counted
    note: str | None


def against_reference(model: ModelMonitor, start: int, end: int, totals: RowTotals) -> Comparison | None:
    """The reference is the last one that scored any of the period, or else today's. None without either."""
    references = model.context.references
    kept = {each.version: each for each in references.kept}
    usable = [version for version, part in totals.parts.items() if version in kept and part.summary.count]
    reference = kept[max(usable, key=lambda each: totals.parts[each].last)] if usable else references.current
    if reference is None or not totals.count:
        return None
    inputs = model.drift.inputs if reference is references.current else references.inputs(reference)
    if inputs is None:
        return None
    now, note = _count(model, start, end, totals, reference.version, inputs)
    return Comparison(reference.version, inputs, Counted(inputs.grid, inputs.grid.reference), now, note)


def against_period(model: ModelMonitor, comparison: Comparison, start: int, end: int) -> Comparison | None:
    """The same rows against another period's, in the reference's bins. None if that one has no rows."""
    if not (totals := model.drift.totals(start, end)).count:
        return None
    before, note = _count(model, start, end, totals, comparison.version, comparison.inputs)
    inputs = msgspec.structs.replace(comparison.inputs, grid=before.grid.with_reference(before.summary))
    notes = [comparison.note, note and f"In the other period: {note}"]
    return replace(comparison, inputs=inputs, before=before, note=" ".join(filter(None, notes)) or None)


def without_private_edges(
    view: DriftView | None, inputs: DriftReference | None, settings: ModelSettings
) -> DriftView | None:
    """A private number's bins are numbered, since their edges would be taken for real values."""
    if view is None or inputs is None or not settings.private:
        return view
    hidden = {
        name: replace(column, distribution=numbered_bins(column.distribution))
        for name, column in view.columns.items()
        if settings.is_private(name) and inputs.grid.kinds.get(name) != "categorical"
    }
    return replace(view, columns={**view.columns, **hidden})


def numbered_bins(shares: Distribution) -> Distribution:
    bins = (label if label == "missing" else f"bin {place}" for place, label in enumerate(shares.bins, 1))
    return replace(shares, bins=tuple(bins))


def _count(
    model: ModelMonitor, start: int, end: int, totals: RowTotals, version: int, inputs: DriftReference
) -> tuple[Counted, str | None]:
    grid, part = inputs.grid, totals.parts.get(version)
    if part is not None and part.summary.count:
        note = None
        if totals.apart:
            note = (
                f"The scores cover {part.summary.count:,} of {totals.count:,} predictions; "
                f"{totals.apart:,} are of versions that have references of their own."
            )
        elif part.summary.count < totals.count:
            note = (
                f"The scores cover {part.summary.count:,} of {totals.count:,} predictions; "
                f"the others came while reference {version} was not in use."
            )
        return Counted(grid, part.summary, part.extremes), note
    limit = min(_SAMPLED_VALUES // max(1, len(grid.axes)), _SAMPLED_VECTOR_VALUES // max(1, inputs.width))
    samples = read_samples(model, start, end, limit, by_traffic=True)
    frame = RowFrame.concat([sample for _, sample in samples] or [RowFrame(np.empty(0, np.int64), {})])
    columns = inputs.convert(inputs.raw_columns(frame))[0]
    located = grid.locate(columns)
    note = f"Reference {version} was not in use then, so the scores come from {len(frame):,} sampled rows."
    summary = grid.summarise_weighted(located, frame.event_weights)
    return Counted(grid, summary, Extremes.of(grid, columns, located, frame.event_weights)), note
