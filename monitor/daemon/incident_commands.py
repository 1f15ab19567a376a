"""What the commands `incidents`, `mute` and `note` do to a model."""

from typing import Any

from monitor.common.clock import read_clocks
from monitor.daemon.control import AddMute, AddNote, LiftMute, Marking
from monitor.engine.incidents import headings, incident
from monitor.engine.mutes import lift_mute, mute_column
from monitor.engine.notes import add_note, note_warning, remove_note
from monitor.model.monitor import ModelMonitor
from sinks.incidents_json import headings_as_json, incident_as_json, mute_as_json, note_as_json
from sinks.incidents_text import mute_line, note_line


def describe_incidents(number: int | None, model: ModelMonitor) -> dict[str, Any]:
    if number is not None:
        return incident_as_json(incident(model, number))
    alerts = model.context.alerts
    return {
        "model": model.name,
        **headings_as_json(headings(model)),
        "mutes": list(map(mute_as_json, alerts.mutes)),
        "notes": list(map(note_as_json, alerts.notes)),
    }


def mark(request: Marking, model: ModelMonitor) -> str:
    """Returns what to tell the user."""
    now = read_clocks().wall
    if isinstance(request, AddMute):
        mute = mute_column(model, request.column, request.duration, request.why, request.who, now)
        return mute_line(mute_as_json(mute))
    if isinstance(request, LiftMute):
        return f"{lift_mute(model, request.column).column} is no longer muted."
    if isinstance(request, AddNote):
        note = add_note(
            model, request.start, request.end, request.text, request.who, now, exclude=request.exclude
        )
        return "\n".join(filter(None, [note_line(note_as_json(note)), note_warning(model, note)]))
    return f"Note {remove_note(model, request.number).id} is removed."
