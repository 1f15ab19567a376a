"""Notes on periods. Each function raises `InputError` with nothing changed, or returns what it did."""

from monitor.common.errors import InputError
from monitor.common.units import SECOND
from monitor.engine.mutes import MAX_NAME, MAX_TEXT, one_line
from monitor.engine.periods import parse_span
from monitor.model.incidents.log import KEPT_FOR
from monitor.model.monitor import ModelMonitor
from sinks.incidents import Note

MAX_NOTES = 500


class UnknownNote(InputError):
    pass


def add_note(
    model: ModelMonitor, start: str, end: str, text: str, who: str, now: int, *, exclude: bool
) -> Note:
    """The times are as a person gives them. With no start it is about now, and with no end, a moment."""
    first, last = parse_span(start, "" if end == start else end, model.settings.timezone)
    if first is None and last is not None:
        raise InputError("a note with an end needs a start")
    if exclude and last is None:
        raise InputError("an excluded period needs a start and an end")
    first = now - now % SECOND if first is None else first
    text, who = one_line(text, "the note", MAX_TEXT), one_line(who, "the name", MAX_NAME)
    alerts = model.context.alerts
    period = first / SECOND, (last or first) / SECOND
    for note in alerts.notes:
        # A request that is sent again, after its answer was lost, adds nothing.
        if (note.start, note.end, note.text, note.exclude) == (*period, text, exclude):
            return note
    oldest = min(now, model.alert_time) - KEPT_FOR
    kept = [note for note in alerts.notes if max(note.end, note.created) * SECOND >= oldest]
    if len(kept) >= MAX_NOTES:
        raise InputError(f"{model.name} has {MAX_NOTES} notes, which is the limit; remove one first")
    note = Note(alerts.new_note_id(), *period, text, exclude, who, now // SECOND)
    alerts.set_notes([*kept, note])
    return note


def remove_note(model: ModelMonitor, number: int) -> Note:
    alerts = model.context.alerts
    if (note := next((each for each in alerts.notes if each.id == number), None)) is None:
        raise UnknownNote(f"{model.name} has no note {number}")
    alerts.set_notes([each for each in alerts.notes if each is not note])
    return note


def note_warning(model: ModelMonitor, note: Note) -> str | None:
    """A reference that is in use is never changed behind its users' backs."""
    references = model.context.references
    if not note.exclude or (reference := references.current) is None or model.drift.inputs is None:
        return None
    rows = references.rows(reference)
    if rows is None or rows.times is None:
        return None
    if not ((rows.times >= note.start * SECOND) & (rows.times < note.end * SECOND)).any():
        return None
    return (
        f"The reference in use ({reference.source}) already holds rows of this period. "
        "Run `tidegauge rebaseline` to make one without them."
    )
