"""Which columns, bins and classes to show first, where there are too many for a page."""

import math
from collections.abc import Iterable, Mapping

from sinks.figures import SampledRows
from sinks.page import health
from sinks.snapshot import ColumnView, Distribution, ModelSnapshot

_MOST_BINS = 16
_MOST_ROW_COLUMNS = 10


def alerting(model: ModelSnapshot) -> set[str]:
    return {cause.column for alert in health.firing(model) for cause in alert.causes}


def by_drift(model: ModelSnapshot) -> list[tuple[str, ColumnView]]:
    """The columns: those behind an alert or a period's incident, the model's outputs, then by falling PSI."""
    causes = alerting(model)
    if period := model.period:
        for incident in model.incidents:
            if incident.start < period.end and (incident.end or math.inf) > period.start:
                causes.update(incident.columns)

    def rank(item: tuple[str, ColumnView]) -> tuple[bool, bool, float]:
        name, column = item
        return name not in causes, column.role != "output", -column.scores.get("psi", -math.inf)

    return sorted(model.drift.columns.items(), key=rank) if model.drift else []


def bins(distribution: Distribution, most: int | None = None) -> list[tuple[str, float, float]]:
    """Name, reference share and current share. Of many bins, the largest are kept and the rest summed."""
    most = most or _MOST_BINS
    every_bin = zip(distribution.bins, distribution.reference, distribution.current, strict=True)
    rows = [row for row in every_bin if any(row[1:])]
    if len(rows) <= most:
        return rows
    by_size = sorted(range(len(rows)), key=lambda index: -max(rows[index][1:]))
    rest = [rows[index] for index in by_size[most - 1 :]]
    others = (f"{len(rest):,} others", sum(row[1] for row in rest), sum(row[2] for row in rest))
    return [*(rows[index] for index in sorted(by_size[: most - 1])), others]


def classes(confusion: Mapping[str, Mapping[str, int]]) -> list[str]:
    """Every class that was a label or was predicted, the most frequent label first."""
    names = dict.fromkeys([*confusion, *(name for row in confusion.values() for name in row)])
    return sorted(names, key=lambda name: -sum(confusion.get(name, {}).values()))


def figure_names(rows: Iterable[tuple[str, Mapping[str, float]]]) -> list[str]:
    """A table's headings, in the order of its fullest row."""
    fullest_first = sorted((figures for _, figures in rows), key=len, reverse=True)
    return list(dict.fromkeys(name for figures in fullest_first for name in figures))


def row_columns(rows: SampledRows, first: Iterable[str]) -> list[str]:
    """The id and the time, the columns of interest, and then others from both ends, where the labels are."""
    names = [
        name for name in dict.fromkeys(("id", "timestamp", *first, *rows.columns)) if name in rows.columns
    ]
    return names if len(names) <= _MOST_ROW_COLUMNS else [*names[: _MOST_ROW_COLUMNS - 2], *names[-2:]]
