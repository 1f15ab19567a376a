"""A model's monitor as a snapshot and as a line of totals."""

from dataclasses import replace
from typing import Literal

from detectors.performance.weighted import effective_rows
from monitor.common.reasons import REASONS
from monitor.common.units import BEFORE_TIME, END_OF_TIME, SECOND, format_duration, format_time, has_begun
from monitor.engine.incidents import firing_incidents, headings, incident
from monitor.engine.periods import period_figures
from monitor.engine.periods.drift import without_private_edges
from monitor.engine.versions import ONLY_OTHER_VERSIONS, latest_versions, version_totals
from monitor.model.analysis import Analysis
from monitor.model.monitor import ModelMonitor
from monitor.model.outputs import output_note
from monitor.model.performance.cohorts import delay_percentiles
from monitor.model.versions.registry import NOTICE
from monitor.model.weights import weight_notes
from monitor.spark_merge.monitor import SummaryMonitor
from sinks import blind_spots
from sinks.snapshot import Counts, ModelSnapshot, ReferenceView, SparkView


def model_snapshot(model: ModelMonitor) -> ModelSnapshot:
    """Call it after `save`, which brings the cohorts' figures up to date."""
    settings, gauges, closed = model.settings, model.performance.gauges, model.performance.closed
    performance = gauges.view(closed) if settings.has_outcomes else "This model has no outcomes."
    notes = {
        "reference": _reference_note(model),
        "drift": _drift_note(model),
        "outputs": output_note(model.context, model.drift.inputs),
        "performance": performance if isinstance(performance, str) else _baseline_note(model),
        **weight_notes(model.context, model.drift.inputs),
    }
    open_cohorts = gauges.open_cohorts(closed)
    marks = {side: model.watermarks[side].state.presumed for side in model.sides}
    return ModelSnapshot(
        name=model.name,
        task=settings.task,
        status=_status(model),
        window_seconds=settings.window / SECOND,
        labels=settings.labels,
        has_outcomes=settings.has_outcomes,
        label_title=settings.task_type.label_title,
        unweighted=settings.unweighted,
        counts=_counts(model),
        watermarks={side: mark / SECOND for side, mark in marks.items() if has_begun(mark)},
        pending=sum(cohort.predictions - cohort.matched for cohort in open_cohorts),
        label_coverage=gauges.coverage(closed),
        label_delay_seconds=delay_percentiles(open_cohorts),
        reference=reference_view(model),
        drift=without_private_edges(model.drift.view(), model.drift.inputs, settings),
        performance=None if isinstance(performance, str) else performance,
        analyses={name: view for name, view in model.analyses.send(Analysis.view).items() if view}
        | latest_versions(model),
        alerts=model.context.alerts.views(alert_names(model)),
        notes={subject: note for subject, note in notes.items() if note},
        drift_history=model.drift.history.points(),
        performance_history=gauges.points(max(closed, model.drift.closed)),
        alert_history=model.context.alerts.history(),
        silent_seconds=model.watermarks["predictions"].state.silence / SECOND,
        incidents=headings(model),
        firing_incidents=firing_incidents(model),
        mutes=tuple(model.context.alerts.mutes),
        period_notes=tuple(model.context.alerts.notes),
        spark=SparkView(model.job.made / SECOND, model.job.lag)
        if isinstance(model, SummaryMonitor)
        else None,
    )


def final_snapshot(model: ModelMonitor) -> ModelSnapshot:
    """For a backtest's report: every section covers the whole run."""
    explained = tuple(incident(model, heading.id) for heading in headings(model))
    return replace(period_figures(model).shown_in(model_snapshot(model)), explained_incidents=explained)


def report_totals(model: ModelMonitor) -> None:
    counts = model.state.counts
    summary = model.performance.cohorts.totals(BEFORE_TIME, END_OF_TIME).summary
    report = model.performance.gauges.report(summary, curves=True)
    details = {
        "classes": report.classes,
        "confusion": report.confusion,
        "reliability": report.reliability,
        "roc": report.roc,
        "precision_recall": report.precision_recall,
        "horizons": report.horizons,
        "quantiles": report.quantiles,
        "versions": version_totals(model),
        "invalid_values": counts.invalid_values,
        "weights": model.settings.weighted
        and {
            "effective_labelled": effective_rows(summary) or 0.0,
            "without_weight": counts.without_weight,
            "unweighted": list(model.settings.unweighted),
        },
        "blind_spots": blind_spots.by_alert(model.context.alerts.views(alert_names(model))),
    }
    model.context.reporter.emit(
        "totals",
        (),
        predictions=counts.predictions,
        outcomes=counts.outcomes,
        matched=counts.matched,
        duplicates=counts.duplicates,
        rejected=sum(counts.rejected.values()),
        late=counts.late,
        orphaned=counts.orphaned,
        metrics=report.metrics,
        **{name: detail for name, detail in details.items() if detail},
        **{
            name: value
            for own in model.analyses.send(Analysis.totals).values()
            for name, value in own.items()
        },
    )


def alert_names(model: ModelMonitor) -> list[str]:
    """The kinds of alert that the model's settings allow."""
    settings = model.settings
    possible = {
        "input_drift": True,
        "prediction_drift": True,
        "performance": settings.has_outcomes,
        "calibration": settings.has_outcomes
        and (model.context.task.loss_is_binary or settings.abilities.predicts_quantiles),
        "performance_trend": settings.has_outcomes,
        "drift_threshold": any(threshold.score for threshold in settings.thresholds),
        "performance_threshold": settings.has_outcomes
        and any(threshold.metric for threshold in settings.thresholds),
        "no_outcomes": settings.has_outcomes,
        "reference": True,
        NOTICE: bool(model.versions.monitors),
        "spark": settings.spark is not None,
    }
    own = [name for name, allowed in possible.items() if allowed]
    return own + model.losses.alerts + model.analyses.alerts


def _status(model: ModelMonitor) -> Literal["learning", "monitoring", "disabled"]:
    if model.context.references.current is None:
        return "disabled"
    return "monitoring" if model.drift.inputs else "learning"


def _counts(model: ModelMonitor) -> Counts:
    counts = model.state.counts
    return Counts(
        counts.predictions,
        counts.outcomes,
        counts.matched,
        counts.duplicates,
        counts.late,
        counts.orphaned,
        dict.fromkeys(REASONS, 0) | counts.rejected,
        dict(counts.invalid_values),
        {
            (name, level): counts.changes.get(name, {}).get(level, 0)
            for name in (model.settings.detectors if model.settings.has_outcomes else ())
            for level in ("warning", "drift")
        },
        carried=counts.carried,
        without_weight=counts.without_weight,
    )


def reference_view(model: ModelMonitor) -> ReferenceView | None:
    reference, inputs, baseline = (
        model.context.references.current,
        model.drift.inputs,
        model.performance.alerter.baseline,
    )
    if reference is None or inputs is None:
        return None
    return ReferenceView(
        reference.version, reference.source, inputs.rows, baseline.metrics if baseline else {}
    )


def _reference_note(model: ModelMonitor) -> str | None:
    if model.reference_problem:
        return model.reference_problem
    if model.drift.inputs:
        return model.drift.inputs.rule.warning
    end = model.drift.learning_ends()
    until = "" if end is None else f", until {format_time(end)}"
    return f"Learning the reference from {format_duration(model.settings.learn_for)} of predictions{until}."


def _drift_note(model: ModelMonitor) -> str | None:
    view, settings = model.drift.view(), model.settings
    if model.drift.inputs is None:
        return "There are no drift scores without a reference."
    if view is None:
        return (
            "No step has closed yet." if model.state.counts.predictions else "No prediction has arrived yet."
        )
    if (
        view.count < settings.min_count
        and model.drift.totals(round(view.start * SECOND) - settings.window, END_OF_TIME).apart
    ):
        return ONLY_OTHER_VERSIONS
    if view.count < settings.min_count:
        window = format_duration(settings.window)
        needed = f"scores need {settings.min_count:,} (min_count)"
        return f"Only {view.count:,} predictions in the last {window}; {needed}."
    return None


def _baseline_note(model: ModelMonitor) -> str | None:
    if model.performance.alerter.baseline is not None:
        return None
    return "Normal performance is still being learned from the stream, so it raises no alert yet."
