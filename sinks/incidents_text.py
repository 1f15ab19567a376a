"""Incidents, mutes and notes as lines for a terminal. They take the plain values of `incidents_json`."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from sinks.page.wording import number, percent

Record: TypeAlias = Mapping[str, Any]
_BINS_SHOWN = 5
_IDS_SHOWN = 5


def utc(time: str) -> str:
    return time[:16].replace("T", " ") + " UTC"


def heading_lines(incident: Record, when: Callable[[str], str] = utc) -> Iterator[str]:
    period = f"to {when(incident['end'])}" if "end" in incident else "and still open"
    yield f"Incident {incident['id']}, {incident['severity']}, from {when(incident['start'])} {period}"
    yield f"  {incident['summary']}"


def incident_lines(incident: Record) -> Iterator[str]:
    yield from heading_lines(incident)
    yield f"  {incident['onset']['summary']}"
    steps = [
        line
        for entry in incident["next_steps"]
        for line in (
            f"For {entry['alert']}:",
            *(f"  {n}. {step}" for n, step in enumerate(entry["steps"], 1)),
        )
    ]
    ids = [str(row["id"]) for row in incident["rows"] if row["id"] is not None][:_IDS_SHOWN]
    sections = {
        "What to do next": steps,
        "Cause": incident["root_cause"],
        "Affected segments": incident["segments"],
        "Harm": [f"{_period(harm)}: {harm['summary']}"] if (harm := incident.get("harm")) else [],
        "Before and during": [line for column in incident["distributions"] for line in _column(column)],
        "Alerts": list(map(_cause, incident["causes"])),
        "Notes": list(map(note_line, incident["notes"])),
        "Example predictions (--json has their rows)": [", ".join(ids)] if ids else [],
    }
    for title, lines in sections.items():
        if lines:
            yield from ("", title, *(f"  {line}" for line in lines))


def mute_line(mute: Record) -> str:
    return f"{mute['column']} is muted until {utc(mute['until'])}, by {mute['who']}: {mute['why']}"


def note_line(note: Record) -> str:
    excluded = ", excluded from baselines" if note["exclude"] else ""
    return f"Note {note['id']}, {_period(note)}{excluded}, by {note['who']}: {note['text']}"


def _period(record: Record) -> str:
    if "end" not in record:
        return f"since {utc(record['start'])}"
    return " to ".join(map(utc, dict.fromkeys((record["start"], record["end"]))))


def _cause(cause: Record) -> str:
    muted = ", then muted" if cause["muted"] else ""
    return f"{cause['name']} ({cause['severity']}, {_period(cause)}{muted}): {cause['summary']}"


def _column(column: Record) -> Iterator[str]:
    other = _period(column["before"]) if "before" in column else "the reference"
    yield f"{column['name']}: {column['count']:,} predictions of {_period(column['during'])}, against {other}"
    for name, key in (("before", "spread_before"), ("during", "spread")):
        if spread := column.get(key):
            low, median, high = (number(spread[each]) for each in ("min", "median", "max"))
            yield f"  {name}: median {median}, from {low} to {high}"
    shares = column["distribution"]
    bins = zip(shares["bins"], shares["reference"], shares["current"], strict=True)
    for name, before, now in sorted(bins, key=lambda each: -abs(each[2] - each[1]))[:_BINS_SHOWN]:
        yield f"  {name}: {percent(before)} before, {percent(now)} during"
    if new := column["new_categories"]:
        yield "  new categories: " + ", ".join(f"{name} ({count:,})" for name, count in new.items())
    if "note" in column:
        yield f"  {column['note']}"
