"""One column in detail."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from detectors.column import Array
from detectors.drift.grid import Grid
from detectors.drift.numeric import NumericAxis
from detectors.drift.shape import categorical_distribution, numeric_distribution
from monitor.common.errors import InputError
from monitor.common.units import SECOND
from monitor.common.vectors import NORM, PARTS
from monitor.engine.periods.drift import Comparison, against_period, against_reference, numbered_bins
from monitor.engine.periods.rows import as_rows, read_samples
from monitor.engine.periods.spans import Span, timeline_points, whole_windows
from monitor.engine.periods.vector_map import vector_map
from monitor.model.monitor import ModelMonitor
from monitor.reference.drift import DriftReference
from monitor.reference.rows import RowFrame
from sinks.figures import ColumnDetail, ColumnPoint
from sinks.snapshot import ColumnView, Distribution

_ROWS_SHOWN = 20
_ROWS_SEARCHED = 600
_NAMES_LISTED = 20


class UnknownColumn(InputError):
    pass


def column_detail(
    model: ModelMonitor,
    name: str,
    start: int | None = None,
    end: int | None = None,
    *,
    compare: Span | None = None,
    brief: bool = False,
) -> ColumnDetail:
    """Raises `UnknownColumn`, or `InputError` if there is nothing to compare.

    With `brief`, the history and the rows are left out.
    """
    start, end = whole_windows(model, (start, end))
    totals = model.drift.totals(start, end)
    if (comparison := against_reference(model, start, end, totals)) is None:
        raise InputError(
            f"{model.name} has no reference yet" if totals.count else "the period has no predictions"
        )
    grid = comparison.now.grid
    if name not in grid.axes:
        names = ", ".join(grid.names[:_NAMES_LISTED]) + (", ..." if grid.names[_NAMES_LISTED:] else "")
        raise UnknownColumn(f"{model.name} has no column {name}; it has {names}")
    if compare and (comparison := against_period(model, comparison, *whole_windows(model, compare))) is None:
        raise InputError("the other period has no predictions to compare with")
    inputs, now = comparison.inputs, comparison.now
    length, points = timeline_points(model, start, end, totals.count)
    samples = [] if brief else read_samples(model, start, end, _ROWS_SEARCHED)
    detail = ColumnDetail(
        name,
        "output" if name in inputs.outputs else "feature",
        "vector" if name in inputs.vectors else grid.kinds[name],
        start / SECOND,
        end / SECOND,
        int(now.summary.count),
        inputs.grid.scores(now.summary, model.settings.min_count, {name})[name],
        _distribution(grid, name, comparison),
        now.spread(name),
        comparison.before.spread(name),
        dict(now.extremes.unseen.get(name, {})) if now.extremes else {},
        length / SECOND,
        () if brief else tuple(_history(model, name, points)),
        as_rows(model, start, end, samples, partial(unusual_rows, inputs, name)),
        comparison.note,
    )
    if name in inputs.vectors:
        detail = replace(detail, parts=_parts(model, name, comparison))
    if name in inputs.vectors and not brief:
        other = compare and read_samples(model, *whole_windows(model, compare), _ROWS_SEARCHED)
        detail = replace(detail, map=vector_map(comparison, name, samples, other))
    return _without_values(detail) if model.settings.is_private(name) else detail


def unusual_rows(inputs: DriftReference, name: str, frame: RowFrame) -> Array:
    """The places of a few rows, first those whose value of a column lies outside the reference."""
    grid, (columns, invalid) = inputs.grid, inputs.convert(inputs.raw_columns(frame))
    place = grid.names.index(name)
    values, (low, high) = grid.locate(columns).values[place], grid.limits[:, place]
    unusual = (values < low) | (values > high) | invalid.get(name, False)
    if name in inputs.vectors:
        # Vectors that cannot be used come first, and then the furthest.
        return np.lexsort((frame.key, -np.nan_to_num(values, nan=np.inf)))[:_ROWS_SHOWN]
    chosen = np.lexsort((frame.key, ~unusual))[:_ROWS_SHOWN]
    return chosen[np.lexsort((frame.times[chosen], ~unusual[chosen]))]


def _parts(model: ModelMonitor, name: str, comparison: Comparison) -> dict[str, ColumnView]:
    settings, inputs = model.settings, comparison.inputs
    names = [name + part for part in PARTS]
    scores = inputs.grid.scores(comparison.now.summary, settings.min_count, names)
    shares = {each: _distribution(comparison.now.grid, each, comparison) for each in names}
    if settings.is_private(name):
        shares[name + NORM] = numbered_bins(shares[name + NORM])
    return {each: ColumnView("feature", scores[each], shares[each]) for each in names}


def _without_values(detail: ColumnDetail) -> ColumnDetail:
    return replace(
        detail,
        distribution=numbered_bins(detail.distribution),
        spread=None,
        reference_spread=None,
        new_categories={},
        history=tuple(replace(point, min=None, max=None) for point in detail.history),
        note=" ".join(filter(None, [detail.note, "The column is private, so its values are not shown."])),
    )


def _distribution(grid: Grid, name: str, comparison: Comparison) -> Distribution:
    before, now = comparison.before, comparison.now
    if isinstance(axis := grid.axes[name], NumericAxis):
        return Distribution(*numeric_distribution(axis, before.values(name), now.values(name)))
    return Distribution(
        *categorical_distribution(grid, name, [(each.summary, each.extremes) for each in (before, now)])
    )


def _history(model: ModelMonitor, name: str, points: list[tuple[int, int]]) -> Iterator[ColumnPoint]:
    """Each point is scored against the reference that was in use then."""
    grids = model.drift.grids()
    for start, end in points:
        parts = model.drift.totals(start, end, coarse=True).parts
        version = max(parts, key=lambda each: parts[each].summary.count, default=None)
        if version is None or (grid := grids(version)) is None or name not in grid.axes:
            continue
        part, place = parts[version], grid.names.index(name)
        if not part.summary.count:
            continue
        low = high = None
        if (
            part.extremes is not None
            and grid.kinds[name] == "numeric"
            and not np.isnan(part.extremes.lows[place])
        ):
            low, high = float(part.extremes.lows[place]), float(part.extremes.highs[place])
        cells, counts, _ = grid.cells_of(name, part.summary)
        missing = float(counts[cells > len(grid.axes[name].edges)].sum()) / (part.summary.total or 1)
        psi = grid.psi(part.summary, model.settings.min_count).get(name)
        yield ColumnPoint(start / SECOND, int(part.summary.count), psi, missing, low, high)
