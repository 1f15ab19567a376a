"""How sure the performance figures are, what mistakes cost, and what a review team would catch."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
import structlog

from detectors.column import Array
from detectors.costs import cost_figures, review, review_figures
from detectors.intervals import Interval, difference, intervals
from detectors.performance.binary import BinarySummary
from monitor.model.analysis import Analysis
from monitor.model.monitor import ModelMonitor
from monitor.model.performance.cohorts import Cohort, merged
from monitor.reference.performance import PerformanceReference
from monitor.reference.versions import ReferenceVersion
from monitor.state.store import Space
from monitor.tasks.interface import CohortSummary
from sinks.analyses.decisions import DecisionsView, Figure

log = structlog.get_logger()
S = TypeVar("S")
_STATE = b"state"


class Period(msgspec.Struct, Generic[S]):
    """The mature cohorts that have closed in one quality window, aligned to the epoch."""

    start: int
    end: int
    labelled: int = 0
    summary: S | None = None


class DecisionsState(msgspec.Struct, Generic[S]):
    baseline: int | None = None
    reference: dict[str, Interval] = {}
    """The intervals of that baseline's metrics."""
    period: Period[S] | None = None
    reviews: Array | None = None
    """Of a backtest."""


class Decisions(Analysis):
    def __init__(self, model: ModelMonitor, space: Space) -> None:
        super().__init__(model, space)
        kind: Any = DecisionsState
        self._state: DecisionsState[Any] = (
            space.load(_STATE, kind[self.context.task.summary_type]) or DecisionsState()
        )
        self._performance = model.performance
        self._baseline: PerformanceReference | None = None
        self._changed = False
        self._view: tuple[object, DecisionsView] | None = None

    def follow_baseline(
        self, edition: ReferenceVersion | None, baseline: PerformanceReference | None
    ) -> None:
        self._baseline, self._view = baseline, None
        if edition is None or baseline is None or edition.baseline == self._state.baseline:
            return
        if self.settings.intervals and (pairs := self.context.library.pairs(edition)):
            ones = np.ones(len(pairs.payloads), np.int64)
            summary = self.context.task.summarise(pairs.payloads.tolist(), pairs.outcomes.tolist(), ones)
            metrics = self._metrics(summary)
            # The stored pairs may be a sample, which tells how wide an interval is but not where it lies.
            shifts = {
                name: value - metrics[name] for name, value in baseline.metrics.items() if name in metrics
            }
            self._state.reference = {
                name: (low + shifts[name], high + shifts[name])
                for name, (low, high) in intervals(summary, metrics).items()
                if name in shifts
            }
            self._state.baseline, self._changed = edition.baseline, True

    def close_cohort(self, cohort: Cohort) -> None:
        summary, state = self._performance.cohorts.summary(cohort), self._state
        if self.settings.intervals:
            self._add_to_period(cohort, summary)
        reviews = self._reviews([cohort])
        if fields := self._decisions(summary, reviews):
            self.context.reporter.emit_window(
                "decision", cohort.start, cohort.end, labelled=cohort.labelled, mature=cohort.mature, **fields
            )
        if reviews is not None and self.context.backtest:
            state.reviews = reviews if state.reviews is None else state.reviews + reviews
            self._changed = True

    def forget(self) -> None:
        self._state.period, self._changed = None, True

    def finish(self) -> None:
        self._report_period()

    def totals(self) -> dict[str, Any]:
        total = self._performance.total
        figures = _fields(self._figures(total, self._metrics(total)))
        return ({"intervals": figures} if figures else {}) | self._decisions(total, self._state.reviews)

    def save(self) -> None:
        if self._changed:
            self.space.save(_STATE, self._state)
            self._changed = False

    def view(self) -> DecisionsView | None:
        performance = self._performance
        shown = performance.gauges.view(performance.closed)
        if isinstance(shown, str):
            return None
        if self._view is None or self._view[0] is not shown:
            cohorts = performance.gauges.quality_window()
            summary = merged([performance.cohorts.summary(cohort) for cohort in cohorts])
            figures = self._figures(summary, shown.report.metrics)
            decisions = self._decisions(summary, self._reviews(cohorts))
            self._view = shown, DecisionsView(figures, self.settings.threshold, **decisions)
        return self._view[1]

    def _add_to_period(self, cohort: Cohort, summary: CohortSummary | None) -> None:
        state, window = self._state, self.settings.window
        if state.period is not None and cohort.start >= state.period.end:
            self._report_period()
        if state.period is None:
            length = -(-self.settings.quality_window // window) * window
            start = cohort.start - cohort.start % length
            state.period = Period(start, start + length)
        if cohort.mature:
            state.period.labelled += cohort.labelled
            state.period.summary = merged([state.period.summary, summary])
        if cohort.end >= state.period.end:
            self._report_period()
        self._changed = True

    def _report_period(self) -> None:
        period, self._state.period, self._changed = self._state.period, None, True
        if period and (figures := self._figures(period.summary, self._metrics(period.summary))):
            self.context.reporter.emit_window(
                "intervals", period.start, period.end, labelled=period.labelled, intervals=_fields(figures)
            )

    def _metrics(self, summary: CohortSummary | None) -> dict[str, float]:
        return self._performance.gauges.report(summary, curves=False).metrics

    def _figures(self, summary: CohortSummary | None, metrics: Mapping[str, float]) -> dict[str, Figure]:
        figures, normal = {}, self._baseline.metrics if self._baseline else {}
        for name, interval in intervals(summary, metrics).items() if self.settings.intervals else ():
            value, reference = metrics[name], self._state.reference.get(name)
            if name in normal and reference is not None:
                gap = difference(value, interval, normal[name], reference)
                figures[name] = Figure(value, interval, value - normal[name], gap)
            else:
                figures[name] = Figure(value, interval)
        return figures

    def _reviews(self, cohorts: list[Cohort]) -> Array | None:
        """Each window is reviewed by itself: spare capacity in one does not help another."""
        if (capacity := self.settings.review_capacity) is None:
            return None
        summaries = ((self._performance.cohorts.summary(each), each.predictions) for each in cohorts)
        reviews = (
            review(summary, capacity.share_of(predictions))
            for summary, predictions in summaries
            if isinstance(summary, BinarySummary)
        )
        return sum(reviews, np.zeros(3))

    def _decisions(self, summary: CohortSummary | None, reviews: Array | None) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if not isinstance(summary, BinarySummary):
            return fields
        if costs := self.settings.costs:
            prices = costs.false_positive, costs.false_negative
            fields["costs"] = cost_figures(summary, *prices, self.settings.threshold)
        if reviews is not None and reviews[0]:
            fields["capacity"] = review_figures(reviews)
        return fields


def _fields(figures: Mapping[str, Figure]) -> dict[str, Any]:
    return {
        name: {key: value for key, value in asdict(figure).items() if value is not None}
        for name, figure in figures.items()
    }


def create(model: ModelMonitor, space: Space) -> Analysis | None:
    settings = model.settings
    priced = bool(settings.costs or settings.review_capacity)
    wanted = (settings.intervals and settings.task in ("multiclass", "regression")) or (
        (settings.intervals or priced) and settings.task == "binary"
    )
    return Decisions(model, space) if wanted and settings.has_outcomes else None
