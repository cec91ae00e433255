"""The evidence from which `table_state` is told, gathered after a run or from the stored history."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from dq_dagster.model.incident import Incident, Problem
from dq_dagster.model.state import Evidence, status_of


def incident_evidence(incidents: Iterable[Incident], until: datetime | None = None) -> Iterator[Evidence]:
    """What open incidents say of a table. With `until`, trouble that began at that time or later is left out.

    A backfill of January is not failed by what went wrong in March.
    """
    for incident in incidents:
        state = "open" if incident.status == "open" else f"open and {incident.status}"
        for problem in incident.problems:
            began = _beginning(problem)
            if until and began and began >= until:
                continue
            if problem.finding.kind == "error":
                yield Evidence("error", "The last run could not measure it.")
            else:
                reason = f"Incident {incident.id} is {state}."
                yield Evidence(status_of(problem.severity), reason, gates=problem.finding.kind != "test")


def _beginning(problem: Problem) -> datetime | None:
    return problem.finding.window_start or (problem.newest.start if problem.newest else None)
