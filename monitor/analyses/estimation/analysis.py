"""Estimates each window's performance as it closes, and holds that against its labels when they come."""

from typing import Any

import msgspec
import numpy as np

from detectors.alerting.cusum import Evidence
from detectors.column import Array
from detectors.estimation.estimate import Estimate
from monitor.analyses.estimation.classifier import Classifier
from monitor.analyses.estimation.fitting import Fit, Fits, Identity, Method
from monitor.common.units import BEFORE_TIME, SECOND, has_begun
from monitor.model.analysis import Analysis, WindowRows
from monitor.model.context import MAX_POINTS
from monitor.model.drift.history import Window
from monitor.model.monitor import ModelMonitor
from monitor.model.performance.cohorts import Cohort
from monitor.reference.drift import DriftReference
from monitor.reference.performance import PerformanceReference
from monitor.reference.versions import ReferenceVersion
from monitor.state.frame import Frame
from monitor.state.store import Space
from monitor.state.table import TimeTable
from sinks.analyses.estimation import EstimateGap, EstimationView

_STATE = b"state"
_ALERT = "concept_drift"


class WindowEstimate(msgspec.Struct):
    count: int
    sums: Array


class ExpectedLosses(msgspec.Struct):
    """The losses that one fit expected of a window's rows. Another fit's rule cannot judge them."""

    fit: Identity
    rows: Frame


class EstimationState(msgspec.Struct):
    tallied_with: Identity | None = None
    open: WindowEstimate | None = None
    total: WindowEstimate | None = None
    """Of a backtest."""
    estimated_until: int = BEFORE_TIME
    judged_with: Identity | None = None
    evidence: Evidence | None = None


class Estimation(Analysis):
    """The rows' lane estimates, and the pairs' lane judges. Each has the fit of its own reference."""

    def __init__(self, model: ModelMonitor, space: Space) -> None:
        super().__init__(model, space)
        self.alerts = (_ALERT,) if self.settings.has_outcomes else ()
        self._state = space.load(_STATE, EstimationState) or EstimationState()
        self._fits = Fits(model, space.child("fits"))
        self._tallies = TimeTable(space.child("tallies"), WindowEstimate, resident=True)
        self._expected = TimeTable(space.child("expected"), ExpectedLosses)
        self._compared: TimeTable[Array] = TimeTable(space.child("compared"), np.ndarray, resident=True)
        self._span = min(
            max(self.settings.quality_window, self.settings.window), MAX_POINTS * self.settings.window
        )
        self._edition: ReferenceVersion | None = None
        self._fit: Fit | None = None
        self._judging: Method | None = None
        self._changed = False
        self._view: EstimationView | None = None

    def follow_inputs(self, edition: ReferenceVersion | None, inputs: DriftReference | None) -> None:
        self._edition, self._fit = edition, self._fits.get(edition, learning=False)
        self._touch()
        if self._fit is not None:
            self._tally_with(self._fit)

    @property
    def classifier(self) -> Classifier | None:
        """The method that tallies every row, if there is one. Others go by each window's sample."""
        fit = self._fit
        return (
            fit.method if fit and isinstance(fit.method, Classifier) and fit.learned_until is None else None
        )

    def add_rows(self, rows: WindowRows) -> None:
        if classifier := self.classifier:
            self.add_tally(len(rows.frame), classifier.tally(rows.frame)[0])

    def add_tally(self, count: int, sums: Array) -> None:
        self._state.open, self._changed = _plus(self._state.open, WindowEstimate(count, sums)), True

    def close_window(self, window: Window, scores: object) -> None:
        whole, self._state.open = self._state.open, None
        if self._fit is not None:
            self._estimate(self._fit, window, whole if whole and whole.count == window.count else None)

    def follow_baseline(
        self, edition: ReferenceVersion | None, baseline: PerformanceReference | None
    ) -> None:
        state, fit = self._state, self._fits.get(edition, learning=True) if baseline else None
        self._judging = fit.method if fit else None
        if (identity := fit.identity if fit else None) != state.judged_with:
            state.judged_with = identity
            state.evidence = self._judging.rule.start() if self._judging else None
            self._compared.drop_before(None)
            since = edition.effective if edition else BEFORE_TIME
            time = since if has_begun(since) else self.model.performance.closed
            self.context.alerts.update(_ALERT, (), time + self.settings.lateness)
        if fit is not None and edition is not None and fit.learned_until is not None:
            self._catch_up(edition, fit, fit.learned_until)
        self._touch()

    def mature(self, cohort: Cohort, time: int) -> None:
        method, evidence, performance = self._judging, self._state.evidence, self.model.performance
        if method is None or evidence is None or not performance.judge.judges(cohort):
            return
        contents, expected = performance.cohorts.contents(cohort), self._expected.get(cohort.start)
        rows = expected.rows if expected and expected.fit == self._state.judged_with else None
        if contents is None or not (compared := method.compare(contents, rows)):
            return
        comparison, self._compared[cohort.start] = compared
        self._compared.drop_before(min(cohort.start, self._compared.between()[-1] - self._span + 1))

        def describe(event: int, since: int) -> str:
            return method.describe(event, self._compared_since(min(since, cohort.start)))

        settings = self.settings
        awaited = cohort.predictions * (
            1 if performance.cohorts.fills_missing else settings.expected_coverage
        )
        period, coverage = (cohort.start, cohort.end), max(cohort.labelled, 1) / awaited
        causes = method.rule.update(evidence, comparison, coverage, period, settings.sensitivity, describe)
        causes = tuple(cause for cause in causes if cause.column not in settings.never_alert_on)
        self.context.alerts.update(_ALERT, causes, time + settings.lateness)
        self._touch()

    def close_cohort(self, cohort: Cohort) -> None:
        self._expected.drop_before(cohort.end)

    def forget(self) -> None:
        for table in (self._tallies, self._expected, self._compared):
            table.drop_before(None)
        self._state.open = None
        self._touch()

    def totals(self) -> dict[str, Any]:
        total, method = self._state.total, self._fit.method if self._fit else None
        if total is None or method is None:
            return {}
        return {"estimated_metrics": _fields(total, method.estimator.estimate(total.sums))["metrics"]}

    def save(self) -> None:
        for table in (self._tallies, self._expected, self._compared):
            table.save()
        if self._changed:
            self.space.save(_STATE, self._state)
            self._changed = False

    def view(self) -> EstimationView | None:
        starts, method = self._tallies.between(), self._fit.method if self._fit else None
        # An estimate of traffic that has stopped would pass for the present.
        if method is None or not starts or starts[-1] + 2 * self._span < self.model.drift.closed:
            return None
        if self._view is None:
            tallies = [self._tallies[start] for start in starts]
            count = sum(each.count for each in tallies)
            enough = count >= self.settings.min_count
            self._view = EstimationView(
                starts[0] / SECOND,
                (starts[-1] + self.settings.window) / SECOND,
                count,
                method.estimator.estimate(np.sum([each.sums for each in tallies], 0)) if enough else {},
                self._gap(),
            )
        return self._view

    def _estimate(self, fit: Fit, window: Window, tally: WindowEstimate | None = None) -> None:
        """Without a tally of all its rows, a window is estimated from its sample."""
        state, method, sample = self._state, fit.method, window.sample
        if method is None or sample is None:
            return
        if tally is None:
            sums, expected = method.tally(sample, window.count / len(sample))
            tally = WindowEstimate(window.count, sums)
            if expected is not None and self.settings.has_outcomes:
                self._expected[window.start] = ExpectedLosses(fit.identity, expected)
        self._tally_with(fit)
        self._tallies[window.start] = tally
        self._tallies.drop_before(window.end - self._span)
        state.estimated_until = window.end
        if self.context.backtest:
            state.total = _plus(state.total, tally)
        fields = _fields(tally, method.estimator.estimate(tally.sums))
        self.context.reporter.emit_window("estimate", window.start, window.end, **fields)
        self._touch()

    def _catch_up(self, edition: ReferenceVersion, fit: Fit, learned_until: int) -> None:
        """Estimate the windows that closed while the labels to learn from were on their way.

        Which those are depends on batching, so a learned fit always goes by samples, which are kept.
        """
        windows = self.model.drift.history.windows
        for start in windows.between(max(learned_until + 1, self._state.estimated_until)):
            if self.context.library.at(start) is edition:
                self._estimate(fit, windows[start])
        if edition is self._edition:
            self._fit = fit
            self._tally_with(fit)

    def _tally_with(self, fit: Fit) -> None:
        """One fit's tallies mean nothing to another."""
        state = self._state
        if state.tallied_with != fit.identity:
            state.tallied_with, state.open, state.total = fit.identity, None, None
            self._tallies.drop_before(None)

    def _compared_since(self, start: int) -> Array:
        sums: Array = np.sum([self._compared[key] for key in self._compared.between(start)], 0)
        return sums

    def _gap(self) -> EstimateGap | None:
        if self._judging is None or not len(self._compared):
            return None
        sums = self._compared_since(self._compared.between()[-1] - self._span + 1)
        count = int(sums[0, 0])
        return EstimateGap(*self._judging.gap(sums), count) if count >= self.settings.min_count else None

    def _touch(self) -> None:
        self._changed, self._view = True, None


def _plus(before: WindowEstimate | None, added: WindowEstimate) -> WindowEstimate:
    return added if before is None else WindowEstimate(before.count + added.count, before.sums + added.sums)


def _fields(tally: WindowEstimate, estimates: dict[str, Estimate]) -> dict[str, Any]:
    return {
        "count": tally.count,
        "metrics": {name: each.value for name, each in estimates.items()},
        "intervals": {name: (each.low, each.high) for name, each in estimates.items()},
    }


def create(model: ModelMonitor, space: Space) -> Analysis | None:
    settings = model.settings
    possible = settings.task in ("binary", "multiclass", "regression")
    return Estimation(model, space) if possible and settings.estimate_performance else None
