"""Accepting a new normal. Each function returns a sentence for the user, or raises with nothing changed."""

from monitor.common.errors import InputError
from monitor.common.units import SECOND, format_time
from monitor.engine.incidents import headings
from monitor.engine.views import reference_view
from monitor.model.incidents.spells import LABEL_ALERTS, SETUP_ALERTS
from monitor.model.monitor import ModelMonitor
from monitor.reference.data import FeatureKind, ReferenceData

_INCIDENTS_NAMED = 5


def rebaseline_on_period(whole: ModelMonitor, start: int, end: int, version: str | None = None) -> str:
    model = _chosen(whole, version)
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
            + "; for a version with a reference of its own, give --version"
            * bool(model.versions.monitors)
        )
    start, end = chosen[0], chosen[-1] + settings.window
    source = f"the stream from {format_time(start)} to {format_time(end)}"
    model.context.references.add("chosen", source, start, ReferenceData(rows, None)).end = end
    warnings = _about_incidents(whole, chosen)
    return "\n".join([_take_up(whole, version), *warnings])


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


def rebaseline_on_data(
    whole: ModelMonitor,
    data: ReferenceData,
    source: str,
    features: dict[str, FeatureKind] | None = None,
    version: str | None = None,
) -> str:
    """`features` take the place of those in the config."""
    model = _chosen(whole, version)
    before = model.drift.inputs.features if model.drift.inputs else None
    model.context.references.add("chosen", source, model.drift.closed, data, features)
    lines = [_take_up(whole, version)]
    if before is not None and (inputs := model.drift.inputs):
        if added := [name for name in inputs.features if name not in before]:
            lines.append(f"It now also watches {', '.join(added)}.")
        if dropped := [name for name in before if name not in inputs.features]:
            lines.append(f"It no longer watches {', '.join(dropped)}, which the file lacks.")
    if features is not None:
        lines.append("The file's features take the place of those in the config; list them there too.")
    return "\n".join(lines)


def undo_rebaseline(whole: ModelMonitor, version: str | None = None) -> str:
    # Otherwise `on_new_version: relearn` would at once replace it again.
    _chosen(whole, version).context.references.undo().model_version = None
    return _take_up(whole, version)


def _chosen(model: ModelMonitor, version: str | None) -> ModelMonitor:
    if version is not None and version not in model.versions.monitors:
        others = f"; {', '.join(model.versions.monitors)} can be named" if model.versions.monitors else ""
        raise InputError(
            f"version {version} of {model.name} has no reference of its own; add it to versions{others}"
        )
    return model if version is None else model.versions.monitor_of(version)


def _take_up(whole: ModelMonitor, version: str | None) -> str:
    model = _chosen(whole, version)
    name = model.name if version is None else f"Version {version} of {model.name}"
    model.drift.follow_reference()
    model.performance.follow_reference()
    model.performance.alerter.learn(model.performance.closed)
    whole.versions.follow_reference()
    view, inputs = reference_view(model), model.drift.inputs
    if view is None or inputs is None:
        return f"{name} is learning its reference from the stream."
    lines = [f"{name} now uses reference {view.version}: {view.rows:,} rows of {view.source}."]
    if model.settings.has_outcomes and model.performance.alerter.baseline is None:
        lines.append("Normal performance will be learned once enough outcomes have come.")
    return "\n".join(lines + ([inputs.rule.warning] if inputs.rule.warning else []))
