"""Incidents as people read them."""

from monitor.common.errors import InputError
from monitor.common.units import DAY, SECOND
from monitor.engine.incidents.evidence import column_of, evidence_of, example_rows, harm_of
from monitor.model.incidents.spells import LABEL_ALERTS, SETUP_ALERTS, Spell, leading
from monitor.model.monitor import ModelMonitor
from sinks.incidents import (
    ColumnEvidence,
    FiringIncident,
    Incident,
    IncidentAlert,
    IncidentHeading,
    Onset,
)
from sinks.page.wording import moment
from sinks.runbook import next_steps

_COLUMNS_SHOWN = 5
_FINDINGS_SHOWN = 3
_NOTES_BEFORE = DAY


class UnknownIncident(InputError):
    pass


def headings(model: ModelMonitor) -> tuple[IncidentHeading, ...]:
    log = model.incidents
    if log.headings is None:
        log.headings = tuple(_heading(number, spells) for number, spells in log.incidents.items())
    return log.headings


def firing_incidents(model: ModelMonitor) -> tuple[FiringIncident, ...]:
    """For each firing alert, the incident of its newest cause."""
    incidents = model.incidents.incidents
    firing = [(spell, number) for number, spells in incidents.items() for spell in spells if spell.is_open]
    newest = {spell.alert: number for spell, number in sorted(firing, key=lambda each: each[0].start)}
    return tuple(
        FiringIncident(alert, number, next(iter(_findings(incidents[number])), ""))
        for alert, number in newest.items()
    )


def incident(model: ModelMonitor, number: int | None) -> Incident:
    """None stands for the newest incident that is open, or else the newest. Raises `UnknownIncident`."""
    known = {heading.id: heading for heading in headings(model)}
    if number is None and known:
        number = max(known, key=lambda each: (known[each].end is None, each))
    if number is None or number not in known:
        kept = f"the oldest kept is {min(known)} and the newest {max(known)}" if known else "it has had none"
        raise UnknownIncident(f"{model.name} has no incident{'' if number is None else f' {number}'}; {kept}")
    heading, spells = known[number], model.incidents.incidents[number]
    lead, ordered = leading(spells), _by_importance(spells)
    evidence, onset = evidence_of(model, lead), _onset(spells, model.incidents.slack)
    columns: dict[str, ColumnEvidence] = {}
    for spell in ordered:
        if spell.awaits_rows and column_of(model, spell) in (None, *columns):
            continue
        if column := (evidence if spell is lead else evidence_of(model, spell)).column:
            columns.setdefault(column.name, column)
        if len(columns) == _COLUMNS_SHOWN:
            break
    segments = [spell.column for spell in ordered if spell.alert.startswith("segment_")]
    segments += (f"version={spell.version}" for spell in ordered if spell.version)
    segments += (spell.finding.segment for spell in ordered if spell.finding and spell.finding.segment)
    notes = tuple(
        note
        for note in model.context.alerts.notes
        if note.end >= onset.time - _NOTES_BEFORE / SECOND
        and (heading.end is None or note.start <= heading.end)
    )
    return Incident(
        heading,
        tuple(steps for alert in heading.alerts if (steps := next_steps(alert))),
        tuple(map(_alert, spells)),
        onset,
        _findings(spells),
        tuple(dict.fromkeys(segments)),
        tuple(columns.values()),
        harm_of(model, lead, evidence),
        example_rows(model, evidence),
        notes,
    )


def _by_importance(spells: list[Spell]) -> list[Spell]:
    return sorted(spells, key=lambda spell: not spell.critical)


def _heading(number: int, spells: list[Spell]) -> IncidentHeading:
    lead, ordered = leading(spells), _by_importance(spells)
    alerts = tuple(dict.fromkeys(spell.alert for spell in ordered))
    columns = tuple(dict.fromkeys(spell.column for spell in ordered))
    summary = lead.summary.removesuffix(".") + "."
    if others := columns[1:]:
        more = f" and {len(others) - _COLUMNS_SHOWN:,} more" if others[_COLUMNS_SHOWN:] else ""
        summary += f" Alerts also named {', '.join(others[:_COLUMNS_SHOWN])}{more}."
    end = None if any(spell.is_open for spell in spells) else max(spell.end for spell in spells) / SECOND
    severity = _alert(lead).severity
    return IncidentHeading(number, spells[0].start / SECOND, end, severity, alerts, columns, summary)


def _alert(spell: Spell) -> IncidentAlert:
    return IncidentAlert(
        spell.alert,
        spell.column,
        "critical" if spell.critical else "warning",
        spell.summary,
        spell.since / SECOND,
        spell.start / SECOND,
        None if spell.is_open else spell.end / SECOND,
        spell.muted,
    )


def _findings(spells: list[Spell]) -> tuple[str, ...]:
    """One fault raises several alerts, so there is one finding for each column and segment."""
    found: dict[tuple[str | None, str | None], str] = {}
    for spell in _by_importance(spells):
        if spell.finding:
            found.setdefault((spell.finding.column, spell.finding.segment), spell.finding.summary)
    if len(found) > 1 and next(iter(found)) != (None, None):
        found.pop((None, None), None)
    return tuple(found.values())[:_FINDINGS_SHOWN]


def _onset(spells: list[Spell], slack: int) -> Onset:
    """An incident cannot have begun after its first alert, whatever a later sample suggests."""
    lead, latest = leading(spells), spells[0].start
    is_break = lead.critical and lead.alert not in LABEL_ALERTS | SETUP_ALERTS
    for spell in (lead,) if is_break else (lead, *spells):
        finding = spell.finding
        if finding is None or finding.shape == "unclear" or finding.onset > latest:
            continue
        if is_break and abs(finding.onset - lead.since) > slack:
            continue
        when = f"{moment(finding.onset / SECOND)} UTC"
        if finding.shape == "gradual":
            return Onset(finding.onset / SECOND, "gradual", f"It built up gradually from about {when}.")
        if finding.shape == "recurring":
            return Onset(finding.onset / SECOND, "unknown", f"It came and went, from {when}.")
        return Onset(finding.onset / SECOND, "sudden", f"It began suddenly at {when}.")
    time = min(lead.since, latest) / SECOND
    if is_break:
        return Onset(time, "sudden", f"It began at about {moment(time)} UTC.")
    return Onset(time, "unknown", f"The evidence for it gathered from {moment(time)} UTC.")
