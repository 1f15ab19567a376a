"""Accepting a new normal. Each function returns a sentence for the user, or raises with nothing changed."""

from monitor.common.errors import InputError
from monitor.common.units import SECOND, format_time
from monitor.engine.incidents import headings
from monitor.engine.views import reference_view
from monitor.model.incidents.spells import LABEL_ALERTS, SETUP_ALERTS
from monitor.model.monitor import ModelMonitor
from monitor.reference.data import ReferenceData

_INCIDENTS_NAMED = 5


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
            f"the period holds {len(rows or ()):,} predictions in closed windows that no note excludes, "
            f"and a reference needs "
            f"{max(settings.min_count, 3):,}; the history covers {span}"
        )
    start, end = chosen[0], chosen[-1] + settings.window
    source = f"the stream from {format_time(start)} to {format_time(end)}"
    model.context.references.add("chosen", source, start, ReferenceData(rows, None)).end = end
    warnings = _about_incidents(model, chosen)
    return "\n".join([_take_up(model), *warnings])


def _about_incidents(model: ModelMonitor, starts: list[int]) -> list[str]:
    """`starts` are those of the period's windows."""
    settings, is_excluded = model.settings, model.context.alerts.is_excluded
    used = [start for start in starts if not is_excluded(start, start + settings.window)]
    lines = [f"{len(starts) - len(used):,} of its windows were left out, as notes ask."] * (used != starts)
    held = []
    for heading in headings(model):
        spells = [each for each in model.incidents.incidents[heading.id] if each.alert not in SETUP_ALERTS]
        # An alert outlasts its cause a little, and one on labels by the labels' delay.
        spells = [each for each in spells if each.critical and each.alert not in LABEL_ALERTS] or spells
        periods = [(each.since, each.end - settings.lateness) for each in spells]
        if any(first < start + settings.window and start < last for first, last in periods for start in used):
            when = format_time(int(heading.start) * SECOND)
            held.append(f"Warning: the period holds incident {heading.id}, of {when}: {heading.summary}")
    if held[_INCIDENTS_NAMED:]:
        held[_INCIDENTS_NAMED:] = [f"It holds {len(held) - _INCIDENTS_NAMED:,} more."]
    advice = (
        "That now counts as normal. If it was a fault, go back with `tidegauge rebaseline --undo`, "
        "leave it out with `tidegauge note --exclude`, and rebaseline again."
    )
    return lines + held + [advice] * bool(held)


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
