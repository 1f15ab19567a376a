"""A backtest's results as Arrow tables."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from monitor.backtest.split import RowClock
from sinks.results import Result

_TIME, _TEXT, _COUNT = pa.timestamp("us", "UTC"), pa.string(), pa.int64()
_PERIOD = {"start": _TIME, "end": _TIME}
# The columns that a table has even when it is empty. Scores and metrics follow them.
_COLUMNS = {
    "alert": {
        "time": _TIME, "name": _TEXT, "state": _TEXT, "severity": _TEXT,
        "columns": pa.list_(_TEXT), "summary": _TEXT, "since": _TIME,
    },
    "drift": _PERIOD | {"column": _TEXT, "count": _COUNT},
    "performance": _PERIOD | {"predictions": _COUNT, "labelled": _COUNT, "mature": pa.bool_()},
}  # fmt: skip


def result_table(kind: str, results: Iterable[Result], clock: RowClock | None) -> pa.Table:
    """`kind` is `alert`, `drift` or `performance`. With a clock, `row` says where in the table each began."""
    fixed = _COLUMNS[kind]
    when = next(iter(fixed))
    rows = [row for result in results if result["kind"] == kind for row in _rows(result)]
    columns = {
        name: pa.array([row.get(name) for row, _ in rows], _TEXT if type_ == _TIME else type_).cast(type_)
        for name, type_ in fixed.items()
    }
    if clock is not None:
        columns["row"] = pa.array([clock.line_at(row[when]) for row, _ in rows], _COUNT)
    for name in dict.fromkeys(name for _, figures in rows for name in figures):
        columns[name] = pa.array([figures.get(name) for _, figures in rows], pa.float64())
    return pa.table(columns).sort_by(when)


def _rows(result: Result) -> Iterator[tuple[Result, dict[str, float]]]:
    if result["kind"] == "drift":
        return ((result | {"column": name}, scores) for name, scores in result["columns"].items())
    return iter([(result, result.get("metrics", {}))])
