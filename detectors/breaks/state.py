"""What the rule remembers from look to look. The baseline changes only once a day, and is stored apart."""

from typing import Self

import msgspec
import numpy as np

from detectors.alerting.cause import Cause
from detectors.breaks.baseline import Day
from detectors.breaks.evidence import TESTS
from detectors.breaks.looks import Waiting
from detectors.breaks.sample import Sample
from detectors.column import Array


class Break(msgspec.Struct):
    """A broken column. It stays so until no sign has shown for both some time and some rows."""

    cause: Cause
    last_shown: int
    time_needed: int
    rows_needed: int
    calm_rows: int = 0

    def is_over(self, showing: bool, now: int, rows: int, rows_a_day: float) -> bool:
        if showing:
            # A break that shows only now and then must stay away for longer.
            self.rows_needed = max(self.rows_needed, min(3 * self.calm_rows, int(rows_a_day / 2)))
            self.last_shown, self.calm_rows = now, 0
            return False
        self.calm_rows += rows
        return self.calm_rows >= self.rows_needed and now - self.last_shown >= self.time_needed


class WatchState(msgspec.Struct):
    evidence: Array
    """Of shape (tests, columns), as is `onsets`."""
    onsets: Array
    """When each test's evidence last rose from zero."""
    stream_days: Array
    """How many days of the stream each column has learned."""
    waiting: Waiting
    recent: Sample
    today: Day | None = None
    yesterday: Day | None = None
    """It joins the baseline a day late, in case a break began in it."""
    breaks: dict[int, Break] = {}
    excluded: list[tuple[int, int]] = []
    names: dict[int, str] = {}
    """The names of recent rows' categories, for sentences."""

    @classmethod
    def empty(cls, columns: int) -> Self:
        shape, rows = (len(TESTS), columns), Sample.empty(columns)
        return cls(
            np.zeros(shape), np.zeros(shape, np.int64), np.zeros(columns, np.int64), Waiting(rows), rows
        )
