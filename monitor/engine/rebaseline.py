"""Accepting a new normal. Each function returns a sentence for the user, or raises with nothing changed."""

from monitor.common.errors import InputError
from monitor.common.units import format_time
from monitor.engine.views import reference_view
from monitor.model.monitor import ModelMonitor
from monitor.reference.data import ReferenceData


def rebaseline_on_period(model: ModelMonitor, start: int, end: int) -> str:
    windows, settings = model.drift.history.windows, model.settings
    kept = windows.between()
    chosen = [key for key in windows.between(start, end) if key + settings.window <= end]
    rows = model.drift.history.rows(chosen[0], chosen[-1] + 1) if chosen else None
    if rows is None or len(rows) < max(settings.min_count, 3):
        span = (
            f"{format_time(kept[0])} to {format_time(kept[-1] + settings.window)}" if kept else "nothing yet"
        )
        raise InputError(
            f"the period holds {len(rows or ()):,} predictions in closed windows, and a reference needs "
            f"{max(settings.min_count, 3):,}; the history covers {span}"
        )
    start, end = chosen[0], chosen[-1] + settings.window
    source = f"the stream from {format_time(start)} to {format_time(end)}"
    model.context.references.add("chosen", source, start, ReferenceData(rows, None)).end = end
    return _take_up(model)


def rebaseline_on_data(model: ModelMonitor, data: ReferenceData, source: str) -> str:
    model.context.references.add("chosen", source, model.drift.closed, data)
    return _take_up(model)


def undo_rebaseline(model: ModelMonitor) -> str:
    # Otherwise `on_new_version: relearn` would at once replace it again.
    model.context.references.undo().model_version = None
    return _take_up(model)


def _take_up(model: ModelMonitor) -> str:
    model.drift.follow_reference()
    model.performance.follow_reference()
    model.performance.alerter.learn(model.performance.closed)
    view, inputs = reference_view(model), model.drift.inputs
    if view is None or inputs is None:
        return f"{model.name} is learning its reference from the stream."
    lines = [f"{model.name} now uses reference {view.version}: {view.rows:,} rows of {view.source}."]
    if model.settings.has_outcomes and model.performance.alerter.baseline is None:
        lines.append("Normal performance will be learned once enough outcomes have come.")
    return "\n".join(lines + ([inputs.rule.warning] if inputs.rule.warning else []))
