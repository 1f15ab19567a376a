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
from detectors.performance.weighted import unweighted, weighted
from monitor.model.analysis import Analysis, LifecycleHooks, PairHooks
from monitor.model.performance.cohorts import Cohort, merged
from monitor.model.period import Period
from monitor.model.view import ModelView
from monitor.reference.performance import PerformanceReference
from monitor.reference.versions import ReferenceVersion
from monitor.state.rollups import Rollups
from monitor.state.store import Space
from monitor.state.stored import Stored
from monitor.tasks.interface import CohortSummary
from monitor.tasks.weights import summarise
from sinks.analyses.decisions import DecisionsView, Figure
from sinks.figures import Section

log = structlog.get_logger()
S = TypeVar("S")
_STATE = b"state"


class QualityWindow(msgspec.Struct, Generic[S]):
    """The mature cohorts that have closed in one quality window, aligned to the epoch."""

    start: int
    end: int
    labelled: int = 0
    summary: S | None = None


class DecisionsState(msgspec.Struct, Generic[S]):
    baseline: int | None = None
    reference: dict[str, Interval] = {}
    """The intervals of that baseline's metrics."""
    period: QualityWindow[S] | None = None


class Decisions(Analysis, PairHooks, LifecycleHooks):
    def __init__(self, model: ModelView, space: Space) -> None:
        super().__init__(model, space)
        kind: Any = DecisionsState
        self._state: Stored[DecisionsState[Any]] = Stored(
            space, _STATE, kind[model.task.summary_type], DecisionsState
        )
        self._reviewed: Rollups[Array] = Rollups(
            # Blocks of another capacity are never read, and are tiny.
            space.child("reviews").child(repr(self.settings.review_capacity)),
            np.ndarray,
            self.settings.window,
            np.add.reduce,
            model.cohorts.starts,
            lambda start: self._reviews([model.cohorts.at(start)]),
        )
        self._baseline: PerformanceReference | None = None
        self._view: tuple[object, DecisionsView] | None = None

    def on_baseline(self, reference: ReferenceVersion | None, baseline: PerformanceReference | None) -> None:
        self._baseline, self._view = baseline, None
        if reference is None or baseline is None or reference.baseline == self._state.value.baseline:
            return
        if self.settings.intervals and (pairs := self.model.references.pairs(reference)):
            ones = np.ones(len(pairs.payloads), np.int64)
            payloads, outcomes = pairs.payloads.tolist(), pairs.outcomes.tolist()
            summary = summarise(self.model.task, payloads, outcomes, ones, pairs.event_weights)
            metrics = self.model.metrics(summary)
            # The stored pairs may be a sample, which tells how wide an interval is but not where it lies.
            shifts = {
                name: value - metrics[name] for name, value in baseline.metrics.items() if name in metrics
            }
            self._state.value.reference = {
                name: (low + shifts[name], high + shifts[name])
                for name, (low, high) in intervals(summary, metrics).items()
                if name in shifts
            }
            self._state.value.baseline = reference.baseline

    def on_cohort_closed(self, cohort: Cohort) -> None:
        summary = self.model.cohorts.summary(cohort)
        if self.settings.intervals:
            self._add_to_period(cohort, summary)
        reviews = self._reviews([cohort])
        if fields := self._decisions(summary, reviews):
            self.model.reporter.emit_window(
                "decision", cohort.start, cohort.end, labelled=cohort.labelled, mature=cohort.mature, **fields
            )
        if self.settings.review_capacity:
            self._reviewed.seal(cohort.start)

    def on_reset(self) -> None:
        self._reviewed.drop_before(None)
        self._state.value.period = None

    def on_input_end(self) -> None:
        self._report_period()

    def figures(self, period: Period) -> Section | None:
        if not period.pairs.labelled:
            return None
        figures, decisions = self._of_period(period)
        view = DecisionsView(figures, self.settings.threshold, **decisions)
        return Section(view, period.pairs.labelled, "labelled prediction")

    def totals(self) -> dict[str, Any]:
        figures, decisions = self._of_period(self.model.period())
        return ({"intervals": _fields(figures)} if figures else {}) | decisions

    def save(self) -> None:
        self._state.save()
        self._reviewed.drop_before(self.model.kept_from)
        self._reviewed.save()

    def view(self) -> DecisionsView | None:
        shown = self.model.latest_performance()
        if shown is None:
            return None
        if self._view is None or self._view[0] is not shown:
            cohorts = self.model.latest_cohorts()
            summary = merged([self.model.cohorts.summary(cohort) for cohort in cohorts])
            figures = self._figures(summary, shown.report.metrics)
            decisions = self._decisions(summary, self._reviews(cohorts))
            self._view = shown, DecisionsView(figures, self.settings.threshold, **decisions)
        return self._view[1]

    def _of_period(self, period: Period) -> tuple[dict[str, Figure], dict[str, Any]]:
        summary = period.pairs.summary
        reviews = self._reviewed.merged(period.start, period.end) if self.settings.review_capacity else None
        return self._figures(summary, self.model.metrics(summary)), self._decisions(summary, reviews)

    def _add_to_period(self, cohort: Cohort, summary: CohortSummary | None) -> None:
        state, window = self._state.value, self.settings.window
        if state.period is not None and cohort.start >= state.period.end:
            self._report_period()
        if state.period is None:
            length = -(-self.settings.quality_window // window) * window
            start = cohort.start - cohort.start % length
            state.period = QualityWindow(start, start + length)
        if cohort.mature:
            state.period.labelled += cohort.labelled
            state.period.summary = merged([state.period.summary, summary])
        if cohort.end >= state.period.end:
            self._report_period()

    def _report_period(self) -> None:
        period, self._state.value.period = self._state.value.period, None
        if period and (figures := self._figures(period.summary, self.model.metrics(period.summary))):
            self.model.reporter.emit_window(
                "intervals", period.start, period.end, labelled=period.labelled, intervals=_fields(figures)
            )

    def _figures(self, summary: CohortSummary | None, metrics: Mapping[str, float]) -> dict[str, Figure]:
        figures, normal = {}, self._baseline.metrics if self._baseline else {}
        for name, interval in intervals(summary, metrics).items() if self.settings.intervals else ():
            value, usual = metrics[name], self._state.peek.reference.get(name)
            if name in normal and usual is not None:
                gap = difference(value, interval, normal[name], usual)
                figures[name] = Figure(value, interval, value - normal[name], gap)
            else:
                figures[name] = Figure(value, interval)
        return figures

    def _reviews(self, cohorts: list[Cohort]) -> Array | None:
        """Each window is reviewed by itself: spare capacity in one does not help another."""
        if (capacity := self.settings.review_capacity) is None:
            return None
        summaries = ((unweighted(self.model.cohorts.summary(each)), each.predictions) for each in cohorts)
        reviews = (
            review(summary, capacity.share_of(predictions))
            for summary, predictions in summaries
            if isinstance(summary, BinarySummary)
        )
        return sum(reviews, np.zeros(3))

    def _decisions(self, summary: CohortSummary | None, reviews: Array | None) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if not isinstance(summary := weighted(summary), BinarySummary):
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
