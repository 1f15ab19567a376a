"""Incidents, mutes and notes as plain values, which the routes, the commands and Python all give."""

from collections.abc import Iterable
from typing import Any

from sinks.figures_json import plain, rfc3339
from sinks.incidents import ColumnEvidence, Incident, IncidentHeading, Mute, Note


def headings_as_json(headings: Iterable[IncidentHeading]) -> dict[str, Any]:
    return {"incidents": [plain(heading) for heading in headings]}


def incident_as_json(incident: Incident) -> dict[str, Any]:
    """The fields of its heading, and then its evidence."""
    answer: dict[str, Any] = plain(incident.heading)
    return answer | {
        "next_steps": plain(incident.next_steps),
        "causes": plain(incident.alerts),
        "onset": plain(incident.onset),
        "root_cause": list(incident.cause),
        "segments": list(incident.segments),
        "distributions": list(map(_column_as_json, incident.distributions)),
        **({"harm": plain(incident.harm)} if incident.harm else {}),
        "rows": incident.rows.records() if incident.rows else [],
        "notes": list(map(note_as_json, incident.notes)),
    }


def mute_as_json(mute: Mute) -> dict[str, Any]:
    return {**plain(mute), "until": rfc3339(mute.until)}


def note_as_json(note: Note) -> dict[str, Any]:
    return {**plain(note), "created": rfc3339(note.created)}


def _column_as_json(column: ColumnEvidence) -> dict[str, Any]:
    periods = {"before": column.before, "during": column.during}
    return {
        **plain(column),
        **{
            name: {"start": rfc3339(each[0]), "end": rfc3339(each[1])}
            for name, each in periods.items()
            if each
        },
    }
