"""Incidents with their evidence. The page, the routes, the commands and the report all ask here."""

from monitor.engine.incidents.evidence import keep_evidence
from monitor.engine.incidents.views import UnknownIncident, firing_incidents, headings, incident

__all__ = ["UnknownIncident", "firing_incidents", "headings", "incident", "keep_evidence"]
