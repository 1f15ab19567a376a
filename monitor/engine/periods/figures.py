"""Every figure of a model for one period."""

from dataclasses import replace
from typing import Any

from detectors.performance.weighted import effective_rows
from monitor.analyses.estimation.analysis import Estimation
from monitor.common.units import SECOND, format_duration, format_time
from monitor.engine.periods.drift import Comparison, against_period, against_reference, without_private_edges
from monitor.engine.periods.spans import Span, kept_span, timeline_points, whole_windows
from monitor.engine.versions import ONLY_OTHER_VERSIONS, versions_in_period
from monitor.model.analysis import Analysis
from monitor.model.monitor import ModelMonitor
from monitor.model.performance.cohorts import PairTotals
from monitor.model.period import Period
from monitor.model.view import ModelView
from monitor.model.weights import weight_notes
from sinks.figures import PeriodFigures, Timeline
from sinks.snapshot import DriftPoint, PerformancePoint, PerformanceView

_MATURE_SHARE = 0.9


def period_figures(
    model: ModelMonitor,
    start: int | None = None,
    end: int | None = None,
    *,
    compare: Span | None = None,
    timeline: bool = True,
) -> PeriodFigures:
    """With `compare`, drift is measured against that period instead of the reference."""
    start, end = whole_windows(model, (start, end))
    period, kept = ModelView(model).period(start, end), kept_span(model)
    rows, pairs = model.drift.totals(start, end), period.pairs
    comparison, compared = against_reference(model, start, end, rows), None
    drift_note = _drift_note(model, rows.count, comparison)
    if rows.apart and rows.count - rows.apart < model.settings.min_count:
        drift_note = ONLY_OTHER_VERSIONS
    if compare is not None:
        compared = period_figures(model, *compare, timeline=False)
        if comparison is not None:
            comparison = against_period(model, comparison, *whole_windows(model, compare))
            drift_note = _drift_note(model, rows.count, comparison) if comparison else _NO_OTHER_ROWS
    notes = {
        "period": _period_note(model, start, end, kept),
        "drift": drift_note,
        "performance": _performance_note(model, pairs),
        **weight_notes(model.context, model.drift.inputs),
    }
    sections = model.analyses.ask(Analysis.figures, period)
    figures = PeriodFigures(
        model.name,
        start / SECOND,
        end / SECOND,
        rows.count,
        pairs.labelled,
        kept and (kept[0] / SECOND, kept[1] / SECOND),
        performance=_performance(model, period, pairs),
        sections={
            **{name: section for name, section in sections.items() if section},
            **versions_in_period(model, lambda own: period_figures(own, start, end, timeline=False)),
        },
        timeline=_timeline(model, period, rows.count) if timeline else None,
        notes={subject: note for subject, note in notes.items() if note},
        compared=compared,
        unweighted=model.settings.unweighted,
    )
    if comparison is None:
        return figures
    drift = comparison.inputs.view(comparison.now.summary, start, end, model.settings.min_count)
    return replace(
        figures,
        drift=without_private_edges(drift, comparison.inputs, model.settings),
        spreads=comparison.now.spreads(model.settings),
        reference_spreads=comparison.before.spreads(model.settings),
    )


def period_timeline(model: ModelMonitor, start: int, end: int) -> Timeline:
    """The timeline alone, for the page, which draws more than the period that is chosen."""
    start, end = whole_windows(model, (start, end))
    return _timeline(
        model, ModelView(model).period(start, end), model.drift.totals(start, end, coarse=True).count
    )


def _performance(model: ModelMonitor, period: Period, pairs: PairTotals[Any]) -> PerformanceView | None:
    if pairs.summary is None or not pairs.labelled:
        return None
    gauges = model.performance.gauges
    return PerformanceView(
        period.start / SECOND,
        period.end / SECOND,
        pairs.predictions,
        pairs.labelled,
        gauges.report(pairs.summary, curves=True),
        gauges.label_drift(pairs.summary),
        effective_rows(pairs.summary),
    )


def _timeline(model: ModelMonitor, period: Period, predictions: int) -> Timeline:
    length, points = timeline_points(model, period.start, period.end, predictions)
    grids, drift, performance = model.drift.grids(), [], []
    for start, end in points:
        if (rows := model.drift.totals(start, end, coarse=True)).count:
            version = max(rows.parts, key=lambda each: rows.parts[each].summary.count, default=None)
            grid = None if version is None else grids(version)
            psi = grid.psi(rows.parts[version].summary, model.settings.min_count) if grid and version else {}
            drift.append(DriftPoint(start / SECOND, rows.count, psi))
        if (pairs := model.performance.cohorts.totals(start, end)).predictions:
            performance.append(_performance_point(model, start, pairs))
    estimates = None
    if (
        not model.settings.weighted
    ):  # They are unweighted, and would be drawn on the line of weighted figures.
        estimates = model.analyses.call(Estimation, Estimation.over_time, points, period.open_window)
    return Timeline(length / SECOND, tuple(drift), tuple(performance), estimates or ())


def _performance_point(model: ModelMonitor, start: int, pairs: PairTotals[Any]) -> PerformancePoint:
    """Early labels are not a fair sample, so a point has metrics only once it is mature."""
    mature = pairs.mature >= _MATURE_SHARE * pairs.predictions
    metrics = model.performance.gauges.report(pairs.summary, curves=False).metrics if mature else {}
    headline = {name: metrics[name] for name in model.context.task.headline_metrics if name in metrics}
    return PerformancePoint(start / SECOND, pairs.predictions, pairs.labelled, mature, headline)


_NO_OTHER_ROWS = "The other period has no predictions to compare with."


def _period_note(model: ModelMonitor, start: int, end: int, kept: tuple[int, int] | None) -> str | None:
    if kept is None:
        return "No window has any predictions yet."
    if end <= kept[0] or start >= kept[1]:
        return f"Nothing is kept of this period. The history covers {' to '.join(map(format_time, kept))}."
    if start <= model.drift.history.kept_from:
        history = format_duration(model.settings.history)
        return f"The figures begin at {format_time(kept[0])}, since windows are kept for {history} (history)."
    return None


def _drift_note(model: ModelMonitor, predictions: int, comparison: Comparison | None) -> str | None:
    if not predictions:
        return "There are no predictions in this period."
    if comparison is None:
        return "There are no drift scores without a reference."
    if (count := comparison.now.summary.count) < model.settings.min_count:
        needed = f"scores need {model.settings.min_count:,} (min_count)"
        return f"Only {count:,} predictions in this period can be scored; {needed}. Choose a longer one."
    return comparison.note


def _performance_note(model: ModelMonitor, pairs: PairTotals[Any]) -> str | None:
    if not model.settings.has_outcomes:
        return "This model has no outcomes."
    if not pairs.labelled:
        return "Performance is unknown: no prediction of this period has an outcome."
    if pairs.mature >= _MATURE_SHARE * pairs.predictions:
        return None
    share = f"{1 - pairs.mature / pairs.predictions:.0%} of the period's predictions"
    if model.performance.cohorts.fills_missing:
        return f"For {share}, missing outcomes do not count as negatives, so positives are over-represented."
    return f"{share} are in windows that lack many of their outcomes; those that came may not be typical."
