"""The evidence for `table_state`, gathered after a run or from the stored history, and the state in words."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta, tzinfo

from dq_dagster.history import Transaction
from dq_dagster.history.dbt_tests import DbtTestRun
from dq_dagster.history.periods import Extent
from dq_dagster.model.incident import Incident, Problem
from dq_dagster.model.state import Evidence, TableState, WindowVerdict, status_of, table_state
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.windows.schedule import calendar_of, periods_windows
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.project.context import RunContext
from dq_dagster.wording import counted, listed
from dq_dagster.wording.windows import window_label

#: dbt's tests have no schedule of ours to be late for.
_TESTS_OVERDUE_AFTER = timedelta(days=7)
_NOT_MEASURED = Evidence("error", "The last run could not measure it.")
_VERDICT_WORDS = {
    "pass": "passed",
    "warn": "has a warning",
    "fail": "failed",
    "error": "could not be measured",
    "learning": "was not judged",
    "skipped": "was not fully judged",
}


def stored_states(tx: Transaction, context: RunContext, table_ids: Collection[str]) -> dict[str, TableState]:
    """How each of the tables stands at the context's clock, by what the history holds. They need not be monitored."""
    clock, project = context.clock, context.project
    monitored = {table.id: table for table in project.tables}
    extents, test_runs = tx.periods.extents(clock), tx.tests.runs_since(clock - _TESTS_OVERDUE_AFTER)
    incidents = {incident.table_id: incident for incident in tx.incidents.read(only_open=True)}
    states = {}
    for table_id in table_ids:
        table = monitored.get(table_id)
        verdicts, evidence = _read_windows(tx, table, extents.get(table_id, ()), clock) if table else ([], [])
        if table_id in incidents:
            evidence += incident_evidence([incidents[table_id]])
        runs = [run for run in test_runs.get(table_id, ()) if run.test_id in project.manifest.raw["nodes"]]
        evidence += _test_evidence(runs, clock, is_monitored=table is not None)
        states[table_id] = table_state(verdicts, evidence)
    return states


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
                yield _NOT_MEASURED
            else:
                reason = f"Incident {incident.id} is {state}."
                yield Evidence(status_of(problem.severity), reason, gates=problem.finding.kind != "test")


def word_state(state: TableState) -> list[str]:
    """The reasons for a state, worst first. Beside trouble, a pass is no news."""
    told = [item for item in state.evidence if item.status != "pass"] or state.evidence
    reasons = list(dict.fromkeys(filter(None, map(_word_evidence, told))))
    if labels := [window_label(verdict.start, verdict.end) for verdict in state.still_wrong]:
        reasons.append(f"{_capitalized(listed(labels))} {'is' if len(labels) == 1 else 'are'} still wrong.")
    return reasons


def due_window(settings: TableSettings, clock: datetime) -> Window:
    """The newest window that should have a verdict by now."""
    calendar, patient = calendar_of(settings), clock - settings.max_delay
    if settings.measures_open_period:
        # A daily run may come at any time of the day.
        return calendar.window_at(patient - min(calendar.typical_length, timedelta(days=1)))
    return periods_windows(settings, patient)[-1]


def present_extent(settings: TableSettings, extents: Sequence[Extent]) -> Extent | None:
    """The windows of today's grain and zone, unless the table is only ever measured in explicit windows."""
    own = (e for e in extents if (e.grain, e.time_zone) == (settings.time_gradient, settings.time_zone))
    return next(own, None) or next((extent for extent in extents if is_explicit(extent)), None)


def is_explicit(extent: Extent) -> bool:
    return extent.grain[0].isdigit()


def last_test_result(runs: Sequence[DbtTestRun]) -> tuple[str, datetime]:
    """How a dbt test stands, and when it last ran. A skip mends no failure, and repeats no pass."""
    ran = next((run for run in reversed(runs) if run.status != "skipped"), runs[-1])
    return runs[-1].status if ran.status == "pass" else ran.status, ran.run_at


def _read_windows(
    tx: Transaction, table: Table | BrokenTable, extents: Sequence[Extent], clock: datetime
) -> tuple[list[WindowVerdict], list[Evidence]]:
    """The newest verdicts, oldest first, and what else keeps a monitored table from passing."""
    evidence = []
    if isinstance(table, BrokenTable):
        evidence.append(
            Evidence("error", f"A setting is wrong: {table.reason.removeprefix(f'{table.name}: ')}")
        )
    elif table.relation is None:
        return [], [Evidence("skipped", "An ephemeral model has no table to measure.")]
    settings = table.settings or TableSettings()
    extent = present_extent(settings, extents)
    records = tx.periods.newest_verdicts(table.id, extent)[::-1] if extent else []
    if not records:
        return [], [*evidence, Evidence("never", "No window has been measured.")]
    zone, due, newest = calendar_of(settings).zone, due_window(settings, clock), records[-1].window
    if newest.end <= due.start:
        last, owed = (window_label(*(edge.astimezone(zone) for edge in window)) for window in (newest, due))
        evidence.append(Evidence("overdue", f"Nothing has been checked after {last}; {owed} is due."))
    # An old verdict does not speak for a newer window that has not ended.
    recent = [record for record in records if record.window.end >= min(newest.start, due.end)]
    return [_verdict(record, zone) for record in recent], evidence


def _verdict(record: WindowRecord, zone: tzinfo) -> WindowVerdict:
    start, end = (edge.astimezone(zone) for edge in record.window)
    return WindowVerdict(str(record.status), start=start, end=end, is_complete=record.complete)


def _test_evidence(runs: Iterable[DbtTestRun], clock: datetime, *, is_monitored: bool) -> Iterator[Evidence]:
    """Passing tests speak only for a table that is not monitored, which has nothing else to go by."""
    by_test: dict[str, list[DbtTestRun]] = {}
    for run in runs:
        if run.run_at <= clock:
            by_test.setdefault(run.test_id, []).append(run)
    results = list(map(last_test_result, by_test.values()))
    words = {"error": "could not be run", "fail": "failed", "warn": "warned"}
    if not is_monitored:
        words |= {"skipped": "did not run", "pass": "passed"}
        if not results:
            yield Evidence("never", "It is not monitored, and none of its dbt tests has run.")
        elif (age := clock - max(ran_at for _, ran_at in results)) > _TESTS_OVERDUE_AFTER:
            yield Evidence("overdue", f"Its dbt tests last ran {counted(age.days, 'day')} ago.")
    for status, word in words.items():
        if count := sum(result == status for result, _ in results):
            yield Evidence(status, f"{counted(count, 'dbt test')} {word}.", gates=False)


def _beginning(problem: Problem) -> datetime | None:
    return problem.finding.window_start or (problem.newest.start if problem.newest else None)


def _word_evidence(item: Evidence) -> str | None:
    if not isinstance(item, WindowVerdict):
        return item.reason
    verdict = f"{_capitalized(window_label(item.start, item.end))} {_VERDICT_WORDS[item.status]}."
    return f"{verdict} {item.reason}" if item.reason else verdict


def _capitalized(text: str) -> str:
    return text[0].upper() + text[1:]
