"""The cohorts as a snapshot shows them."""

import msgspec

from detectors.performance.report import Report
from detectors.performance.weighted import effective_rows, weights_of
from monitor.common.units import SECOND, format_duration
from monitor.model.context import MAX_POINTS, Context
from monitor.model.performance.alerter import PerformanceAlerter
from monitor.model.performance.cohorts import Cohort, Cohorts, merged
from monitor.reference.performance import LABEL
from monitor.tasks.interface import CohortSummary
from sinks.snapshot import ColumnView, Distribution, PerformancePoint, PerformanceView


class Gauges:
    def __init__(self, context: Context, cohorts: Cohorts, alerter: PerformanceAlerter) -> None:
        self._context = context
        self._settings = context.settings
        self._cohorts = cohorts
        self._alerter = alerter
        self._revised: set[int] = set()
        self._points: dict[int, PerformancePoint] = {}
        self._view: tuple[object, PerformanceView] | None = None

    def invalidate(self, cohort: Cohort | None = None) -> None:
        if cohort is not None:
            self._points.pop(cohort.start, None)
        if cohort is None or cohort.mature:
            self._view = None
        if cohort is not None and cohort.mature:
            self._revised.add(cohort.start)

    def report(self, summary: CohortSummary | None, *, curves: bool) -> Report:
        baseline = self._alerter.baseline
        naive_error = baseline.naive_error if baseline else None
        return summary.report(self._settings.beta, naive_error, curves) if summary else Report()

    def refresh_headlines(self) -> None:
        for start in self._revised:
            if cohort := self._cohorts.table.get(start):
                metrics = self.report(self._cohorts.summary(cohort), curves=False).metrics
                names = self._context.task.headline_metrics
                cohort.headline = {name: metrics[name] for name in names if name in metrics}
                self._cohorts.table[start] = cohort
        self._revised.clear()

    def quality_window(self) -> list[Cohort]:
        """The mature cohorts of the span that ends with the newest of them."""
        table = self._cohorts.table
        newest = next((table[start] for start in reversed(table.between()) if table[start].mature), None)
        if newest is None:
            return []
        start = min(newest.start, newest.end - self._settings.quality_window)
        return [cohort for cohort in self._cohorts.between(start, newest.end) if cohort.mature]

    def view(self, closed: int) -> PerformanceView | str:
        """The figures, or why there are none."""
        settings = self._settings
        cohorts = self.quality_window()
        if (
            not cohorts
            or cohorts[-1].end + settings.outcome_horizon + max(settings.quality_window, settings.window)
            < closed
        ):
            return self._why_unknown(closed)
        labelled = sum(cohort.labelled for cohort in cohorts)
        if labelled < settings.min_count:
            needed = f"figures need {settings.min_count:,} (min_count)"
            return f"Only {labelled:,} labels in the mature windows of quality_window; {needed}."
        if self._view is None or self._view[0] is not self._alerter.baseline:
            summary = merged([self._cohorts.summary(cohort) for cohort in cohorts])
            view = PerformanceView(
                cohorts[0].start / SECOND,
                cohorts[-1].end / SECOND,
                sum(cohort.predictions for cohort in cohorts),
                labelled,
                self.report(summary, curves=True),
                self.label_drift(summary),
                effective_rows(summary),
            )
            self._view = (self._alerter.baseline, view)
        return self._view[1]

    def open_cohorts(self, closed: int) -> list[Cohort]:
        oldest = closed - self._settings.outcome_horizon - self._settings.window
        return [cohort for cohort in self._cohorts.between(oldest) if not cohort.expired]

    def coverage(self, closed: int) -> float | None:
        """The share of predictions with an outcome, in the closed windows within the horizon."""
        oldest = closed - self._settings.outcome_horizon - 2 * self._settings.window
        cohorts = [cohort for cohort in self._cohorts.between(oldest) if cohort.end <= closed]
        predictions = sum(cohort.predictions for cohort in cohorts)
        return sum(cohort.matched for cohort in cohorts) / predictions if predictions else None

    def points(self, closed: int) -> tuple[PerformancePoint, ...]:
        table = self._cohorts.table
        self._points = {
            start: self._points.get(start) or _point(table[start])
            for start in table.between(None, closed)[-MAX_POINTS:]
        }
        return tuple(self._points.values())

    def label_drift(self, summary: CohortSummary | None) -> ColumnView | None:
        if summary is None or self._alerter.baseline is None:
            return None
        grid = self._alerter.baseline.labels
        labels, counts = summary.labels()
        counted = grid.summarise(grid.locate({LABEL: labels}), counts)
        if (weights := weights_of(summary)) and len(counts):
            counted = msgspec.structs.replace(counted, count=weights.rows, weights=weights)
        if not counted.count:
            return None
        scores = grid.scores(counted, self._settings.min_count)[LABEL]
        return ColumnView("label", scores, Distribution(*grid.distributions(counted)[LABEL]))

    def _why_unknown(self, closed: int) -> str:
        horizon = format_duration(self._settings.outcome_horizon)
        if not self._context.counts.outcomes:
            return "Performance is unknown: no outcome has arrived yet."
        if not self._context.counts.matched:
            return "Performance is unknown: no outcome has matched a prediction. Check their ids."
        if self._cohorts.fills_missing:
            return (
                f"Performance is unknown: a window counts {horizon} after it ends, "
                f"and only if it has {self._settings.min_positives:.0%} of the usual positives."
            )
        coverage = self.coverage(closed)
        seen = "" if coverage is None else f" {coverage:.0%} of recent predictions have one."
        return (
            f"Performance is unknown: no recent window has 90% of its outcomes, or half after {horizon}."
            f"{seen} If only some predictions ever get an outcome, set expected_coverage."
        )


def _point(cohort: Cohort) -> PerformancePoint:
    labelled = max(cohort.labelled, cohort.matched)
    return PerformancePoint(
        cohort.start / SECOND, cohort.predictions, labelled, cohort.mature, cohort.headline
    )
