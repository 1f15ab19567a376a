"""Which rows of a table are its reference, and the times that a table without any is given."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.common.units import DAY, format_duration, format_time
from monitor.config.model import ModelSettings
from monitor.drafting.features import is_period_column
from monitor.drafting.timing import NO_TIME
from monitor.events.times import to_micros
from monitor.files.cells import Cells
from monitor.files.table import Table

_WEEK = 7 * DAY
_USUAL_WEEKS = 4
_ENOUGH_ROWS = 1_000
_ROWS_IN_WINDOW = (100, 200, 500, 1_000, 2_000, 5_000)
_ENOUGH_WINDOWS = 100
_YEAR_2000 = 10_957 * DAY


def reference_rows(
    table: Table, times: Array | None, settings: ModelSettings, until: Any
) -> tuple[Array, str]:
    """A mask of the reference's rows, and the words for them. The rows are in order of time."""
    marks = [name for name in table.columns if is_period_column(name, Cells(table, name, settings.files))]
    marked = Cells(table, marks[0], settings.files).texts() == "reference" if marks else np.zeros(1, bool)
    if until is not None:
        early, why = _until(table, times, settings, until)
    elif marked.any() and not marked.all():
        early, why = marked, f"the rows whose {marks[0]} is reference"
    elif times is None:
        early, why = np.arange(len(table)) < len(table) // 3, "the first third of the rows"
    else:
        early, why = _first_weeks(times)
    if times is not None:
        early &= times != NO_TIME
    if not early.any() or early.all():
        raise InputError(
            f"{table.path}: the reference would be {why}, and that is {'all' if early.any() else 'none'} of "
            f"its {len(table):,} rows; give --reference FILE, or --reference-until a time within the table"
        )
    return early, f"{why} ({early.sum():,} rows)"


def _until(table: Table, times: Array | None, settings: ModelSettings, until: Any) -> tuple[Array, str]:
    if times is None:
        raise InputError(f"{table.path} has no timestamps, so --reference-until cannot divide it")
    [end], [unreadable] = to_micros([until], settings.timezone, settings.timestamp_format)
    if unreadable:
        raise InputError("write --reference-until like 2025-04-01 or 2025-04-01T09:00:00Z")
    return times < end, f"the rows before {format_time(int(end))}"


def _first_weeks(times: Array) -> tuple[Array, str]:
    """Whole weeks, so that each weekday weighs the same: four, or more for sparse rows, but at most half."""
    known = times[times != NO_TIME]
    # One stray early time must not become the whole reference.
    stray = np.flatnonzero(np.diff(known[: len(known) // 100 + 1]) > _WEEK)
    start, middle = int(known[stray[-1] + 1 if len(stray) else 0]), int(known[len(known) // 2])
    needed = -(-(int(known[min(_ENOUGH_ROWS, len(known) - 1)]) - start) // _WEEK)
    # Half a day is allowed for, so that a table of two weeks gives one.
    weeks = min(max(_USUAL_WEEKS, needed), (middle - start + DAY // 2) // _WEEK)
    end = start + weeks * _WEEK if weeks else int(known[len(known) // 3])
    span = f"{weeks} weeks" if weeks > 1 else "week" if weeks else "third"
    return times < end, f"the table's first {span}, until {format_time(end - end % 60_000_000)}"


@dataclass(frozen=True)
class RowClock:
    """Made-up times that put an equal number of rows in each window."""

    rows: int
    window: int
    first_line: int
    unit: str

    @property
    def per_window(self) -> int:
        fitting = (each for each in reversed(_ROWS_IN_WINDOW) if each * _ENOUGH_WINDOWS <= self.rows)
        return next(fitting, _ROWS_IN_WINDOW[0])

    @property
    def _start(self) -> int:
        return _YEAR_2000 - _YEAR_2000 % self.window

    def times(self) -> Array:
        return self._start + np.arange(self.rows) * (self.window // self.per_window)

    def line_at(self, time: str) -> int:
        """The row that had been reached at a result's time, numbered as the table's lines are."""
        place = (int(to_micros([time], "UTC")[0][0]) - self._start) // (self.window // self.per_window)
        return self.first_line + min(max(place, 0), self.rows - 1)

    def explain(self) -> str:
        return (
            f"There are no timestamps, so the rows are taken in order, {self.per_window:,} to a window. "
            f"Times in the results are made up: {format_duration(self.window)} for each window, from "
            f"{format_time(self._start)[:10]}. That leaves out daily cycles, the volume of traffic, the "
            "labels' delay, and how soon an alert would come."
        )
