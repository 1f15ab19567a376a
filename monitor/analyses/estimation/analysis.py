"""Estimates each window's performance as it closes, and holds that against its labels when they come."""

from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
import numpy as np

from detectors.alerting.cusum import Evidence
from detectors.column import Array
from detectors.estimation.estimate import Estimate
from monitor.analyses.estimation.classifier import Classifier
from monitor.analyses.estimation.fitting import Fit, Fits, Identity, Method
from monitor.analyses.estimation.history import EstimateHistory, WindowEstimate, newest
from monitor.common.units import BEFORE_TIME, END_OF_TIME, SECOND, has_begun
from monitor.model.analysis import (
    Analysis,
    LifecycleHooks,
    PairHooks,
    RowHooks,
    WindowRows,
)
from monitor.model.context import MAX_POINTS
from monitor.model.drift.history import Window
from monitor.model.performance.cohorts import Cohort
from monitor.model.period import Period
from monitor.model.view import ModelView
from monitor.reference.drift import DriftReference
from monitor.reference.performance import PerformanceReference
from monitor.reference.versions import ReferenceVersion
from monitor.state.frame import Frame
from monitor.state.store import Space
from monitor.state.stored import Stored
from monitor.state.table import TimeTable
from sinks.analyses.estimation import EstimateGap, EstimationView
from sinks.figures import EstimatePoint, Section

_STATE = b"state"
_ALERT = "concept_drift"


class ExpectedLosses(msgspec.Struct):
    """The losses that one fit expected of a window's rows. Another fit's rule cannot judge them."""

    fit: Identity
    rows: Frame


class EstimationState(msgspec.Struct):
    estimated_with: Identity | None = msgspec.field(name="tallied_with", default=None)
    open: WindowEstimate | None = None
    estimated_until: int = BEFORE_TIME
    judged_with: Identity | None = None
    evidence: Evidence | None = None


class Estimation(Analysis, RowHooks, PairHooks, LifecycleHooks):
    """Estimates are made in the rows' lane and compared with labels in the pairs' lane.

    The lanes may be at different references, so each has its own fit.
    """

    def __init__(self, model: ModelView, space: Space) -> None:
        super().__init__(model, space)
        self.alerts = (_ALERT,) if self.settings.has_outcomes else ()
        self._state = Stored(space, _STATE, EstimationState, EstimationState)
        self._fits = Fits(model, space.child("fits"))
        self._windows = TimeTable(space.child("tallies"), WindowEstimate, resident=True)
        self._expected = TimeTable(space.child("expected"), ExpectedLosses)
        self._compared: TimeTable[Array] = TimeTable(space.child("compared"), np.ndarray, resident=True)
        self._history = EstimateHistory(space.child("history"), model)
        self._span = min(
            max(self.settings.quality_window, self.settings.window), MAX_POINTS * self.settings.window
        )
        self._reference: ReferenceVersion | None = None
        self._fit: Fit | None = None
        self._judging: Method | None = None
        self._view: EstimationView | None = None

    def on_reference(self, reference: ReferenceVersion | None, inputs: DriftReference | None) -> None:
        self._reference, self._fit = reference, self._fits.get(reference, learning=False)
        self._view = None
        if self._fit is not None:
            self._estimate_with(self._fit)

    @property
    def classifier(self) -> Classifier | None:
        """The method, if it reads every row. Other methods read only each window's sample."""
        fit = self._fit
        return (
            fit.method if fit and isinstance(fit.method, Classifier) and fit.learned_until is None else None
        )

    def on_rows(self, rows: WindowRows) -> None:
        if classifier := self.classifier:
            self.add_sums(len(rows.frame), classifier.summarise(rows.frame)[0])

    def add_sums(self, count: int, sums: Array) -> None:
        self._state.value.open = _plus(self._state.value.open, WindowEstimate(count, sums))

    def on_window_closed(self, window: Window, scores: object) -> None:
        whole, self._state.value.open = self._state.value.open, None
        if self._fit is not None:
            self._estimate(self._fit, window, whole if whole and whole.count == window.count else None)

    def on_baseline(self, reference: ReferenceVersion | None, baseline: PerformanceReference | None) -> None:
        state, fit = self._state.value, self._fits.get(reference, learning=True) if baseline else None
        self._judging = fit.method if fit else None
        if (identity := fit.identity if fit else None) != state.judged_with:
            state.judged_with = identity
            state.evidence = self._judging.rule.start() if self._judging else None
            self._compared.drop_before(None)
            since = reference.effective if reference else BEFORE_TIME
            time = since if has_begun(since) else self.model.pairs_closed
            self.model.alerts.update(_ALERT, (), time + self.settings.lateness)
        if fit is not None and reference is not None and fit.learned_until is not None:
            self._catch_up(reference, fit, fit.learned_until)
        self._view = None

    def on_cohort_mature(self, cohort: Cohort, time: int) -> None:
        method, evidence = self._judging, self._state.value.evidence
        if method is None or evidence is None or not self.model.is_judged(cohort):
            return
        (cohort, contents), expected = self.model.cohorts.judged(cohort), self._expected.get(cohort.start)
        rows = expected.rows if expected and expected.fit == self._state.value.judged_with else None
        if contents is None or not (compared := method.compare(contents, rows)):
            return
        comparison, self._compared[cohort.start] = compared
        if identity := self._state.peek.judged_with:
            self._history.compared.add(cohort.start, {identity: compared[1]})
        self._compared.drop_before(min(cohort.start, self._compared.between()[-1] - self._span + 1))

        def describe(event: int, since: int) -> str:
            return method.describe(event, self._compared_since(min(since, cohort.start)))

        settings = self.settings
        awaited = cohort.expected_labels(settings) or 1
        period, coverage = (cohort.start, cohort.end), max(cohort.labelled, 1) / awaited
        causes = method.rule.update(evidence, comparison, coverage, period, settings.sensitivity, describe)
        causes = tuple(cause for cause in causes if cause.column not in settings.never_alert_on)
        self.model.alerts.update(_ALERT, causes, time + settings.lateness)
        self._view = None

    def on_cohort_closed(self, cohort: Cohort) -> None:
        self._expected.drop_before(cohort.end)

    def on_reset(self) -> None:
        for table in (self._windows, self._expected, self._compared, self._history):
            table.drop_before(None)
        self._state.value.open = None
        self._view = None

    def figures(self, period: Period) -> Section | None:
        if (found := self._merged(period.start, period.end, period.open_window, self._fits.method)) is None:
            return None
        count, estimates = found
        gap = None
        if compared := newest(self._history.compared.merged(period.start, period.end), self._fits.method):
            gap = self._gap(*compared)
        return Section(
            EstimationView(period.start / SECOND, period.end / SECOND, count, estimates, gap), count
        )

    def over_time(self, points: list[tuple[int, int]], open_window: int | None) -> tuple[EstimatePoint, ...]:
        """The estimate for each of some periods that has one."""
        method_of = cache(self._fits.method)
        found = ((start, self._merged(start, end, open_window, method_of)) for start, end in points)
        return tuple(EstimatePoint(start / SECOND, *own) for start, own in found if own and own[1])

    def totals(self) -> dict[str, Any]:
        found = newest(self._history.estimates.merged(BEFORE_TIME, END_OF_TIME), self._fits.method)
        if found is None:
            return {}
        method, total = found
        return {"estimated_metrics": _fields(total, method.estimator.estimate(total.sums))["metrics"]}

    def save(self) -> None:
        for table in (self._windows, self._expected, self._compared, self._history):
            table.save()
        self._state.save()

    def view(self) -> EstimationView | None:
        starts, method = self._windows.between(), self._fit.method if self._fit else None
        # An estimate of traffic that has stopped would pass for the present.
        if method is None or not starts or starts[-1] + 2 * self._span < self.model.rows_closed:
            return None
        if self._view is None:
            windows = [self._windows[start] for start in starts]
            count = sum(each.count for each in windows)
            enough = count >= self.settings.min_count
            self._view = EstimationView(
                starts[0] / SECOND,
                (starts[-1] + self.settings.window) / SECOND,
                count,
                method.estimator.estimate(np.sum([each.sums for each in windows], 0)) if enough else {},
                self._latest_gap(),
            )
        return self._view

    def _estimate(self, fit: Fit, window: Window, estimate: WindowEstimate | None = None) -> None:
        """Without the sums of all its rows, a window is estimated from its sample."""
        state, method, sample = self._state.value, fit.method, window.sample
        if method is None or not sample:
            return
        if estimate is None:
            sums, expected = method.summarise(sample, window.count / len(sample))
            estimate = WindowEstimate(window.count, sums)
            if expected is not None and self.settings.has_outcomes:
                self._expected[window.start] = ExpectedLosses(fit.identity, expected)
        self._estimate_with(fit)
        self._windows[window.start] = estimate
        self._windows.drop_before(window.end - self._span)
        state.estimated_until = window.end
        self._history.estimates.append(window.start, {fit.identity: estimate})
        fields = _fields(estimate, method.estimator.estimate(estimate.sums))
        self.model.reporter.emit_window("estimate", window.start, window.end, **fields)
        self._view = None

    def _catch_up(self, reference: ReferenceVersion, fit: Fit, learned_until: int) -> None:
        """Estimate the windows that closed while the labels to learn from were on their way.

        Which those are depends on batching, so a learned fit always goes by samples, which are kept.
        """
        windows = self.model.windows
        for start in windows.between(max(learned_until + 1, self._state.value.estimated_until)):
            if self.model.references.at(start) is reference:
                self._estimate(fit, windows[start])
        if reference is self._reference:
            self._fit = fit
            self._estimate_with(fit)

    def _estimate_with(self, fit: Fit) -> None:
        """Sums that one fit made cannot be added to another's, so a new fit starts from none."""
        state = self._state.value
        if state.estimated_with != fit.identity:
            state.estimated_with, state.open = fit.identity, None
            self._windows.drop_before(None)

    def _compared_since(self, start: int) -> Array:
        sums: Array = np.sum([self._compared[key] for key in self._compared.between(start)], 0)
        return sums

    def _latest_gap(self) -> EstimateGap | None:
        if self._judging is None or not len(self._compared):
            return None
        return self._gap(self._judging, self._compared_since(self._compared.between()[-1] - self._span + 1))

    def _gap(self, method: Method, sums: Array) -> EstimateGap | None:
        count = int(sums[0, 0])
        return EstimateGap(*method.gap(sums), count) if count >= self.settings.min_count else None

    def _merged(
        self, start: int, end: int, open_window: int | None, method_of: Callable[[Identity], Method | None]
    ) -> tuple[int, dict[str, Estimate]] | None:
        """The rows of a period that were estimated, and their estimates if they are enough."""
        state, so_far = self._state.peek, None
        if open_window is not None and start <= open_window < end and state.open and state.estimated_with:
            so_far = {state.estimated_with: state.open}
        if (found := newest(self._history.estimates.merged(start, end, so_far), method_of)) is None:
            return None
        method, total = found
        return total.count, method.estimator.estimate(
            total.sums
        ) if total.count >= self.settings.min_count else {}


def _plus(before: WindowEstimate | None, added: WindowEstimate) -> WindowEstimate:
    return added if before is None else WindowEstimate(before.count + added.count, before.sums + added.sums)


def _fields(estimate: WindowEstimate, estimates: dict[str, Estimate]) -> dict[str, Any]:
    return {
        "count": estimate.count,
        "metrics": {name: each.value for name, each in estimates.items()},
        "intervals": {
            name: (each.low, each.high) for name, each in estimates.items() if each.low is not None
        },
    }
