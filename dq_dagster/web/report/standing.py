"""How a table stands at the time of the report. It passes only if it was checked lately, and nothing is wrong."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from dq_dagster.model.incident import Incident
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.wording import counted
from dq_dagster.wording.windows import window_label

#: Worst first.
STATUSES = ("error", "fail", "warn", "overdue", "never", "learning", "skipped", "pass")
#: dbt's tests have no schedule to be late for.
_TESTS_OVERDUE_AFTER = timedelta(days=7)
_VERDICTS = {
    "pass": "passed",
    "warn": "has a warning",
    "fail": "failed",
    "learning": "was not judged: there was too little history",
    "skipped": "was not judged",
}


class Standing(NamedTuple):
    status: str
    reason: str


def summed_up(standings: Sequence[Standing]) -> dict[str, Any]:
    """The worst status, and the reasons, worst first. Beside trouble, a pass is no news."""
    in_order = sorted(standings, key=lambda standing: STATUSES.index(standing.status))
    told = [standing for standing in in_order if standing.status != "pass"] or in_order
    return {"status": told[0].status, "reasons": [standing.reason for standing in told]}


def by_windows(newest: Sequence[WindowRecord], due: Window, zone: ZoneInfo) -> Iterator[Standing]:
    """`newest` are the last verdicts, newest first."""

    def label(window: Window) -> str:
        return window_label(window.start.astimezone(zone), window.end.astimezone(zone))

    if not newest:
        yield Standing("never", "No window has been measured.")
        return
    is_overdue = newest[0].window.end <= due.start
    if is_overdue:
        yield Standing(
            "overdue", f"Nothing has been checked after {label(newest[0].window)}; {label(due)} is due."
        )
    # A window that has not ended can fail, but says nothing if it has not.
    recent = (record for record in newest if record.window.end >= min(newest[0].window.start, due.end))
    record = next((record for record in recent if record.complete or record.findings), newest[0])
    if record.findings or not is_overdue:
        yield Standing(
            str(record.status), f"{_capitalized(label(record.window))} {_VERDICTS[str(record.status)]}."
        )


def by_incidents(incidents: Sequence[Incident]) -> Iterator[Standing]:
    for incident in incidents:
        if not incident.resolved_at:
            if any(problem.finding.kind == "error" for problem in incident.problems):
                yield Standing("error", "The last run could not measure it.")
            else:
                state = "open" if incident.status == "open" else f"open and {incident.status}"
                yield Standing(
                    "fail" if incident.severity == "error" else "warn", f"Incident {incident.id} is {state}."
                )


def by_tests(tests: Sequence[Mapping[str, Any]], clock: datetime, *, alone: bool) -> Iterator[Standing]:
    """With `alone`, the table is not monitored and its tests are all there is to go by."""
    current = [test for test in tests if not test["removed"]]
    outcomes = {"error": "could not be run", "fail": "failed", "warn": "warned"}
    if alone:
        outcomes |= {"skipped": "did not run", "pass": "passed"}
        age = timedelta(seconds=clock.timestamp() - max((test["ranAt"] for test in current), default=0))
        if not current:
            yield Standing("never", "It is not monitored, and none of its dbt tests has run.")
        elif age > _TESTS_OVERDUE_AFTER:
            yield Standing("overdue", f"Its dbt tests last ran {counted(age.days, 'day')} ago.")
    for status, outcome in outcomes.items():
        if count := sum(test["status"] == status for test in current):
            yield Standing(status, f"{counted(count, 'dbt test')} {outcome}.")


def _capitalized(text: str) -> str:
    return text[0].upper() + text[1:]
