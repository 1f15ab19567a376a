"""The figures of the versions that have references of their own."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from monitor.common.units import BEFORE_TIME, END_OF_TIME, SECOND, format_time, has_begun
from monitor.model.monitor import ModelMonitor
from monitor.model.versions.newcomers import difference
from monitor.model.versions.version import Version
from sinks.analyses.versions import VersionsView, VersionView
from sinks.figures import PeriodFigures, Section
from sinks.snapshot import DriftView, PerformanceView

NAME = "versions"
ONLY_OTHER_VERSIONS = (
    "Too few predictions are judged against the model's reference to give scores. "
    "See the versions that have references of their own."
)


def latest_versions(model: ModelMonitor) -> dict[str, VersionsView]:
    """As an entry for a snapshot's `analyses`, if there are any."""
    views = []
    for version in model.versions:
        monitor = version.monitor
        drift, closed = monitor.drift.view(), monitor.performance.closed
        performance = monitor.performance.gauges.view(closed) if model.settings.has_outcomes else ""
        count = monitor.state.counts.predictions
        views.append(_view(version, count, drift, None if isinstance(performance, str) else performance))
    return {NAME: VersionsView(tuple(views))} if views else {}


def versions_in_period(
    model: ModelMonitor, figures_of: Callable[[ModelMonitor], PeriodFigures]
) -> Mapping[str, Section]:
    """Likewise, for a period's `sections`."""
    views = tuple(
        _view(version, own.predictions, own.drift, own.performance)
        for version in model.versions
        for own in [figures_of(version.monitor)]
    )
    return {NAME: Section(VersionsView(views), sum(each.predictions for each in views))} if views else {}


def version_totals(model: ModelMonitor) -> dict[str, dict[str, Any]]:
    """For a backtest's `totals` line."""
    totals = {}
    for name, version in model.versions.monitors.items():
        monitor = version.monitor
        pairs, reference = (
            monitor.performance.cohorts.totals(BEFORE_TIME, END_OF_TIME),
            monitor.context.references.current,
        )
        totals[name] = {
            "predictions": monitor.state.counts.predictions,
            "labelled": pairs.labelled,
            "metrics": monitor.performance.gauges.report(pairs.summary, curves=False).metrics,
        } | ({"reference": reference.source} if reference and monitor.drift.inputs else {})
    return totals


def _view(
    version: Version, predictions: int, drift: DriftView | None, performance: PerformanceView | None
) -> VersionView:
    monitor, separation = version.monitor, version.separation
    reference, inputs = monitor.context.references.current, monitor.drift.inputs
    baseline, settings = monitor.performance.alerter.baseline, monitor.settings
    status: Literal["learning", "monitoring", "disabled"] = (
        "monitoring" if inputs else "learning" if reference else "disabled"
    )
    return VersionView(
        separation.version,
        status,
        separation.declared,
        None if separation.declared else difference(separation.added, separation.lacking),
        separation.since / SECOND if has_begun(separation.since) else None,
        reference.source if reference and inputs else None,
        inputs.rows if inputs else None,
        settings.threshold if settings.abilities.has_threshold else None,
        predictions,
        performance.labelled if performance else 0,
        {name: column.scores for name, column in drift.columns.items()} if drift and drift.count else {},
        performance.report.metrics if performance else {},
        baseline.metrics if baseline else {},
        _note(version),
    )


def _note(version: Version) -> str | None:
    monitor = version.monitor
    if monitor.reference_problem:
        return monitor.reference_problem
    if monitor.drift.inputs is None:
        end = monitor.drift.learning_ends()
        when = "once it has predictions" if end is None else f"until {format_time(end)}"
        meanwhile = (
            "it raises no alert on drift or performance"
            if version.separation.declared
            else "only a far higher loss, or a break in a feature that the model has too, raises an alert"
        )
        return f"It learns its reference {when}. Meanwhile {meanwhile}."
    if monitor.settings.has_outcomes and monitor.performance.alerter.baseline is None:
        return "Its normal performance is still being learned."
    return monitor.drift.inputs.rule.warning
