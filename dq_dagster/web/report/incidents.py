"""Incidents as the page lists them."""

from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

from dq_dagster.model.incident import Incident
from dq_dagster.model.window import Window
from dq_dagster.privacy.redaction import Redactor
from dq_dagster.rendering.messages import describe


def incidents_shown(incidents: Sequence[Incident], span: Window, redactor: Redactor) -> list[dict[str, Any]]:
    """The open one, and the resolved ones of the report's range, newest first."""
    return [_shown(incident, redactor) for incident in reversed(incidents) if _concerns(incident, span)]


def _concerns(incident: Incident, span: Window) -> bool:
    """An incident that a backfill found belongs to the time of its windows, not to that of the run."""
    if not incident.resolved_at:
        return True
    spans = [
        (problem.finding.window_start or problem.newest.start, problem.newest.end)
        for problem in incident.ended
        if problem.newest
    ] or [(incident.opened_at, incident.resolved_at)]
    return any(start < span.end and end > span.start for start, end in spans)


def _shown(incident: Incident, redactor: Redactor) -> dict[str, Any]:
    zone, problems = ZoneInfo(incident.subject.time_zone), []
    for problem in map(redactor.problem, incident.problems or incident.ended):
        start = problem.finding.window_start
        problems.append(
            {"text": describe(problem, zone), "window": start and start.astimezone(zone).isoformat()}
        )
    times = {
        "openedAt": incident.opened_at,
        "resolvedAt": incident.resolved_at,
        "mutedUntil": incident.muted_until,
    }
    return {
        "id": incident.id,
        "state": incident.status,
        "severity": incident.severity,
        **{name: moment and int(moment.timestamp()) for name, moment in times.items()},
        "resolution": incident.resolution,
        "acknowledgedBy": incident.acknowledged_by,
        "exposures": incident.subject.exposures,
        "problems": problems,
    }
