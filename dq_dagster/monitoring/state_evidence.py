"""What a table's incidents and dbt tests add to its state. Nothing here reads or writes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from dq_dagster.history.dbt_tests import DbtTestRun
from dq_dagster.model.finding import DBT_KINDS
from dq_dagster.model.incident import Incident, Problem
from dq_dagster.model.sentences.incidents import word_still_wrong
from dq_dagster.model.state import Evidence, TableState, WindowVerdict, status_of, table_state
from dq_dagster.wording import counted

#: dbt's tests have no schedule of ours to be late for.
TESTS_OVERDUE_AFTER = timedelta(days=7)
#: For this long, a state names the older windows that were never mended.
STILL_WRONG_FOR = timedelta(days=30)
NOT_MEASURED = Evidence("error", "The last run could not measure it.")


def weigh_with_incidents(
    verdicts: Sequence[WindowVerdict],
    evidence: Sequence[Evidence],
    incidents: Sequence[Incident],
    clock: datetime,
    until: datetime | None,
) -> TableState:
    """A table's state from its verdicts, its other evidence and its incidents.

    With `until`, what began at that time or later is left out: trouble in March fails no backfill of January.
    """
    verdicts = [_as_incidents_see_it(verdict, incidents) for verdict in verdicts]
    state = table_state(verdicts, evidence)
    told = [
        _incident_evidence(incident, problem, state)
        for incident in incidents
        for problem in incident.problems
        if not until or _began_before(problem, until)
    ]
    state = table_state(verdicts, [*evidence, *told])
    end = until or clock
    problems = [problem for incident in incidents for problem in (*incident.problems, *incident.ended)]
    left_behind = [
        problem
        for problem in problems
        if problem.ending == "moved_on" and not any(_outdates(other, problem) for other in problems)
        if any(stretch.start < end < stretch.end + STILL_WRONG_FOR for stretch in problem.wrong)
    ]
    if not left_behind:
        return state
    zone = ZoneInfo(incidents[-1].subject.time_zone)
    return replace(state, still_wrong=tuple(word_still_wrong(left_behind, zone)))


def evidence_of_tests(
    runs: Iterable[DbtTestRun], clock: datetime, *, is_monitored: bool
) -> Iterator[Evidence]:
    """What dbt's tests say of a table. Passes count only if it is not monitored, and has nothing else to go by."""
    by_test: dict[str, list[DbtTestRun]] = {}
    for run in runs:
        by_test.setdefault(run.test_id, []).append(run)
    results = list(map(last_test_result, by_test.values()))
    words = {"error": "could not be run", "fail": "failed", "warn": "warned"}
    if not is_monitored:
        words |= {"skipped": "did not run", "pass": "passed"}
        if not results:
            yield Evidence("never", "It is not monitored, and none of its dbt tests has run.")
        elif (age := clock - max(ran_at for _, ran_at in results)) > TESTS_OVERDUE_AFTER:
            yield Evidence("overdue", f"Its dbt tests last ran {counted(age.days, 'day')} ago.")
    for status, word in words.items():
        if count := sum(result == status for result, _ in results):
            yield Evidence(status, f"{counted(count, 'dbt test')} {word}.", source="dbt_tests", blocks=False)


def last_test_result(runs: Sequence[DbtTestRun]) -> tuple[str, datetime]:
    """How a dbt test stands, and when it last ran. A skip mends no failure, and repeats no pass."""
    ran = next((run for run in reversed(runs) if run.status != "skipped"), runs[-1])
    return runs[-1].status if ran.status == "pass" else ran.status, ran.run_at


def _as_incidents_see_it(verdict: WindowVerdict, incidents: Sequence[Incident]) -> WindowVerdict:
    """A window's verdict, adjusted for what became of its problems.

    A window's trouble is news while its problem goes on, and is no trouble once a person calls it expected.
    """
    if verdict.status not in ("warn", "fail"):
        return verdict
    window = verdict.window
    about = [
        (incident, problem)
        for incident in incidents
        for problem in (*incident.problems, *incident.ended)
        if problem.is_wrong_in(window)
    ]
    if about and all(problem.ending == "expected" for _, problem in about):
        reason = f"What was found is expected, says {about[-1][0].ended_by}."
        return replace(verdict, status="pass", reason=reason, findings=())
    return replace(verdict, is_news=verdict.is_news or any(problem.ending is None for _, problem in about))


def _incident_evidence(incident: Incident, problem: Problem, measured: TableState) -> Evidence:
    """The problem's findings are given only if the `measured` state does not tell of it already."""
    kind, goes_on = problem.finding.kind, problem.ending is None
    if kind == "error" and goes_on:
        return NOT_MEASURED
    is_told = any(
        finding.id == problem.finding.id
        or (finding.kind == kind and isinstance(item, WindowVerdict) and problem.is_wrong_in(item.window))
        for item in measured.evidence
        for finding in item.findings
    )
    state = "open" if incident.status == "open" else f"open and {incident.status}"
    return Evidence(
        status_of(problem.severity),
        f"Incident {incident.id} is {state}.",
        tuple(problem.findings) if goes_on and not is_told else (),
        source="dbt_tests" if kind in DBT_KINDS else "incident",
        # Acknowledging an incident keeps it open after new loads are sound, and must not stop those loads.
        blocks=goes_on and kind not in (*DBT_KINDS, "schema_change"),
    )


def _outdates(later: Problem, earlier: Problem) -> bool:
    """Windows that were restated after a problem was found are no longer as that problem describes them."""
    if later.finding.kind != "restated" or later.noticed_at is None:
        return False
    is_later = earlier.noticed_at is None or earlier.noticed_at < later.noticed_at
    return is_later and all(map(later.is_wrong_in, earlier.wrong))


def _began_before(problem: Problem, moment: datetime) -> bool:
    began = problem.finding.window_start or (problem.newest.start if problem.newest else None)
    return began is not None and began < moment
