"""What an analysis may see of its model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from monitor.common.units import BEFORE_TIME, END_OF_TIME
from monitor.model.period import Period

if TYPE_CHECKING:
    from monitor.model.analysis import Analysis
    from monitor.model.drift.history import Window
    from monitor.model.monitor import ModelMonitor
    from monitor.model.performance.cohorts import Cohort, CohortContents
    from monitor.reference.data import Labelled, Rows
    from monitor.reference.drift import DriftReference
    from monitor.reference.versions import ReferenceVersion
    from monitor.tasks.interface import CohortSummary, Task
    from sinks.snapshot import PerformanceView

A = TypeVar("A", bound="Analysis")


class ReferenceReader(Protocol):
    @property
    def kept(self) -> Sequence[ReferenceVersion]: ...
    def at(self, time: int) -> ReferenceVersion | None: ...
    def inputs(self, reference: ReferenceVersion) -> DriftReference | None: ...
    def rows(self, reference: ReferenceVersion) -> Rows | None: ...
    def pairs(self, reference: ReferenceVersion) -> Labelled | None: ...


class WindowReader(Protocol):
    """The closed windows, by their starts."""

    def __getitem__(self, key: int) -> Window: ...
    def get(self, key: int) -> Window | None: ...
    def between(self, start: int | None = None, stop: int | None = None) -> list[int]: ...


class CohortReader(Protocol):
    @property
    def fills_missing(self) -> bool: ...
    @property
    def task_at(self) -> Callable[[float], Task]: ...
    def between(self, start: int | None = None, stop: int | None = None) -> Iterator[Cohort]: ...
    def contents(self, cohort: Cohort) -> CohortContents[Any] | None: ...
    def judged(self, cohort: Cohort) -> tuple[Cohort, CohortContents[Any] | None]: ...
    def read(self, cohort: Cohort) -> CohortContents[Any] | None: ...
    def starts(self, start: int, stop: int) -> list[int]: ...
    def at(self, start: int) -> Cohort: ...
    def summary(self, cohort: Cohort) -> CohortSummary | None: ...


class ModelView:
    """It is read-only, except that an analysis can write results, raise alerts and count bad values."""

    def __init__(self, model: ModelMonitor, needs: Sequence[str] = ()) -> None:
        context = model.context
        self._model = model
        self._needs = needs
        self.name = context.name
        self.settings = context.settings
        self.task = context.task
        self.backtest = context.backtest
        self.references: ReferenceReader = context.references
        self.windows: WindowReader = model.drift.history.windows
        self.recent_window = model.drift.history.recent_window
        self.cohorts: CohortReader = model.performance.cohorts
        self.reporter = context.reporter
        self.alerts = context.alerts
        self.count_invalid = context.counts.count_invalid

    @property
    def late_before(self) -> int:
        """No prediction that is still to come will count at an earlier time."""
        return self._model.state.closed

    @property
    def joined_until(self) -> int:
        """The join will make no more pairs with an earlier time."""
        return self._model.state.join.settled

    @property
    def rows_closed(self) -> int:
        """How far the rows' lane has come."""
        return self._model.drift.closed

    @property
    def pairs_closed(self) -> int:
        """How far the pairs' lane has come."""
        return self._model.performance.closed

    @property
    def inputs(self) -> DriftReference | None:
        """The reference that the rows' lane uses now."""
        return self._model.drift.inputs

    @property
    def reference_is_readable(self) -> bool:
        return not self._model.reference_problem

    @property
    def kept_from(self) -> int:
        """No period begins before this, so earlier summaries can be dropped."""
        return self._model.drift.history.kept_from

    def period_summary(self, start: int, end: int) -> CohortSummary | None:
        """Of all the pairs of the cohorts that begin in a period."""
        return self._model.performance.cohorts.totals(start, end).summary

    def period(self, start: int = BEFORE_TIME, end: int = END_OF_TIME) -> Period:
        """By default all that is kept, which in a backtest is the whole run."""
        drift, pairs = self._model.drift, self._model.performance.cohorts.totals(start, end)
        window, outside = drift.open_window, [(BEFORE_TIME, start), (end, END_OF_TIME)]
        is_open = window is not None and start <= window.start < end
        is_everything = (is_open or window is None) and not any(
            self.windows.between(*each) for each in outside
        )
        return Period(start, end, pairs, window.start if window and is_open else None, is_everything)

    def sampled_rows(self, start: int, end: int) -> Rows:
        """The samples of the windows that begin in a period, weighted to stand for all their predictions."""
        return self._model.drift.history.rows(start, end)

    def is_judged(self, cohort: Cohort) -> bool:
        """Whether a cohort may be compared with the labelled reference."""
        return self._model.performance.alerter.judges(cohort)

    @property
    def has_baseline(self) -> bool:
        return self._model.performance.alerter.baseline is not None

    def is_apart(self, version: str, cohort: Cohort) -> bool:
        """Whether a version has a reference of its own, for any of a cohort's time."""
        return self._model.versions.is_apart(version, cohort.start, cohort.end)

    def metrics(self, summary: CohortSummary | None) -> dict[str, float]:
        return self._model.performance.gauges.report(summary, curves=False).metrics

    def latest_cohorts(self) -> list[Cohort]:
        """The mature cohorts of the last `quality_window`, which the performance gauges cover."""
        return self._model.performance.gauges.quality_window()

    def latest_performance(self) -> PerformanceView | None:
        """Their figures. It is the same object for as long as they do not change."""
        view = self._model.performance.gauges.view(self.pairs_closed)
        return None if isinstance(view, str) else view

    def needed(self, kind: type[A]) -> A | None:
        """One of the analyses that this one's declaration says it needs; None if it is not enabled."""
        running = self._model.analyses.running
        return next((each for name in self._needs if isinstance(each := running.get(name), kind)), None)
