"""Findings of every kind as the rows of re_data_alerts, each with the incident that it belongs to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from dq_dagster.alerting.evidence import key_of
from dq_dagster.model.finding import Finding
from dq_dagster.model.incident import Incident, now, window_of
from dq_dagster.publishing.subjects import PublishedTable, in_utc
from dq_dagster.warehouse.connection import Row


class PublishedAlert(NamedTuple):
    subject: PublishedTable
    finding: Finding
    value: str | None
    #: The end of its window, or when it was seen. It is in UTC, without a zone.
    at: datetime
    test_id: str | None = None


def alert_rows(alerts: Iterable[PublishedAlert], incidents: Sequence[Incident]) -> Iterator[Row]:
    """The rows of re_data_alerts. `incidents` are oldest first."""
    by_table = defaultdict(list)
    for incident in incidents:
        by_table[incident.table_id].append(incident)
    for subject, finding, value, at, test_id in alerts:
        if not subject.is_muted:
            kind = "anomaly" if finding.kind == "missing_window" else finding.kind
            # A singular test that reads no table stands for itself.
            model = None if subject.id.startswith("test.") else subject.plain
            found = _find_incident(finding, test_id or key_of(finding), at, by_table[subject.id])
            ending = (found.id, found.ended_as) if found else (None, None)
            yield kind, model, finding.message, value, at, _finding_id(finding, found), *ending


def _find_incident(
    finding: Finding, key: str, at: datetime, incidents: Sequence[Incident]
) -> Incident | None:
    window = window_of(finding)
    problems = [(each, problem) for each in incidents for problem in (*each.problems, *each.ended)]
    if window is None:
        since = ((each, problem) for each, problem in problems if in_utc(each.resolved_at or now()) >= at)
        return next((each for each, problem in since if key in problem.keys), None)
    # A window can be in several incidents, as when it was odd at first and is restated later.
    matches = [
        (key in problem.keys, each.id, each) for each, problem in problems if problem.is_wrong_in(window)
    ]
    return max(matches, key=lambda match: match[:2])[2] if matches else None


def _finding_id(finding: Finding, incident: Incident | None) -> str | None:
    """A schema change's id depends on the window of the run that saw it, which only its incident has kept."""
    if finding.kind != "schema_change":
        return finding.id
    told = (problem.finding for problem in (*incident.problems, *incident.ended)) if incident else ()
    return next((each.id for each in told if each.message == finding.message), None)
