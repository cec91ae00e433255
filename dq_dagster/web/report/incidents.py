"""Incidents as the page lists them."""

from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

from dq_dagster.model.incident import Incident
from dq_dagster.model.window import Window
from dq_dagster.rendering.commands import incidents_command
from dq_dagster.rendering.messages import describe
from dq_dagster.rendering.recurrences import special_kind


def incidents_shown(incidents: Sequence[Incident], span: Window, target: str) -> list[dict[str, Any]]:
    """A table's open incident, and those that ended in the report's range, newest first."""
    return [_shown(incident, target) for incident in reversed(incidents) if _concerns(incident, span)]


def _concerns(incident: Incident, span: Window) -> bool:
    """Whether an incident belongs in the report's range.

    An incident that a backfill found belongs to the time of its windows, not to that of the run.
    """
    if not incident.resolved_at:
        return True
    spans = [
        (problem.finding.window_start or problem.newest.start, problem.newest.end)
        for problem in incident.ended
        if problem.newest
    ] or [(incident.opened_at, incident.resolved_at)]
    return any(start < span.end and end > span.start for start, end in spans)


def _shown(incident: Incident, target: str) -> dict[str, Any]:
    zone, problems = ZoneInfo(incident.subject.time_zone), []
    for problem in incident.problems or incident.ended:
        start = problem.finding.window_start
        problems.append(
            {
                **describe(problem, zone)._asdict(),
                "window": start and start.astimezone(zone).isoformat(),
                "label": "lasting" if problem.is_lasting else special_kind(problem.finding),
            }
        )
    # What was noticed later lies in the past, and the windows after it are as they were.
    is_lasting = any(p.is_lasting and not (p.ending or p.noticed_at) for p in incident.problems)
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
        "endedAs": incident.ended_as,
        "command": incidents_command(f"expected {incident.id}", target) if is_lasting else None,
        "resolution": incident.resolution,
        "acknowledgedBy": incident.acknowledged_by,
        "exposures": incident.subject.exposures,
        "problems": problems,
    }
