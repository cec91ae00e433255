"""Gathering the evidence for `table_state`: after a run, or from the stored history alone.

Both ways end in `_weigh`, so a run and a report that is written after it agree.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from dq_dagster.history import History, Transaction
from dq_dagster.history.dbt_tests import DbtTestRun
from dq_dagster.history.periods import Extent
from dq_dagster.model.finding import DBT_KINDS
from dq_dagster.model.incident import Incident, Problem
from dq_dagster.model.results import MonitorResult, TableResult
from dq_dagster.model.state import Evidence, LastRun, TableState, WindowVerdict, status_of, table_state
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.metrics.plan import definition_of
from dq_dagster.monitoring.windows.calendar import UTC
from dq_dagster.monitoring.windows.schedule import calendar_of, periods_windows
from dq_dagster.privacy.policies import Privacy
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.config.tables import BrokenTable, Table, monitored_tables
from dq_dagster.project.context import RunContext
from dq_dagster.wording import counted
from dq_dagster.wording.incidents import word_still_wrong
from dq_dagster.wording.windows import window_label

#: dbt's tests have no schedule of ours to be late for.
_TESTS_OVERDUE_AFTER = timedelta(days=7)
#: For this long, a state names the older windows that were never mended.
_STILL_WRONG_FOR = timedelta(days=30)
#: Enough for the report's 90 days of hourly windows.
_MOST_UNMEASURED = 2200
_NOT_MEASURED = Evidence("error", "The last run could not measure it.")


def settle_states(
    history: History,
    context: RunContext,
    tables: Iterable[Table | BrokenTable],
    result: MonitorResult,
    *,
    is_backfill: bool,
) -> MonitorResult:
    """End a run: note what it could not measure, and give each table the state that its history supports."""
    sound = {table.id: table for table in tables if isinstance(table, Table)}
    ends = {table.id: _end_in_the_past(sound.get(table.id), table, context.clock) for table in result.tables}
    with history.writing() as tx:
        for table in (table for table in result.tables if table.id in sound):
            earlier = read_last_run(tx, sound[table.id])
            last = _follow_run(earlier, table, is_ordinary=not (is_backfill or ends[table.id]))
            if last != earlier:
                tx.last_runs.write(table.id, last, definition_of(sound[table.id]))

    starts = (table.windows[0].start for table in result.tables if table.windows)
    with history.reading() as tx:
        incidents = _read_incidents(tx, min([context.clock - _STILL_WRONG_FOR, *starts]))
        test_runs = _read_test_runs(tx, context)
    # A state shows the findings of open incidents, which may be older than a column's privacy.
    if incidents := {table.id: incidents[table.id] for table in result.tables if table.id in incidents}:
        incidents = Privacy.in_history(context.project, history).screen(incidents)

    def state_of(table: TableResult) -> TableState:
        until = ends[table.id]
        tests = [] if until else _test_evidence(test_runs.get(table.id, ()), context.clock, is_monitored=True)
        evidence = [*table.evidence, *tests]
        return _weigh(table.verdicts, evidence, incidents.get(table.id, ()), context.clock, until)

    return replace(result, tables=tuple(replace(table, settled=state_of(table)) for table in result.tables))


def stored_states(tx: Transaction, context: RunContext, table_ids: Collection[str]) -> dict[str, TableState]:
    """How the tables stand at the context's clock, by what the history holds. They need not be monitored."""
    clock, project = context.clock, context.project
    # Not `project.tables`, which the var select narrows for one run.
    monitored = {
        t.id: t for t in monitored_tables(project.manifest, project.table_defaults, project.mistakes)
    }
    extents, test_runs = tx.periods.extents(clock), _read_test_runs(tx, context)
    incidents = _read_incidents(tx, clock - _STILL_WRONG_FOR)
    states = {}
    for table_id in table_ids:
        table = monitored.get(table_id)
        verdicts, evidence = _read_windows(tx, table, extents.get(table_id, ()), clock) if table else ([], [])
        evidence += _test_evidence(test_runs.get(table_id, ()), clock, is_monitored=table is not None)
        states[table_id] = _weigh(verdicts, evidence, incidents.get(table_id, ()), clock, None)
    return states


def read_last_run(tx: Transaction, table: Table | BrokenTable) -> LastRun:
    stored = tx.last_runs.read(table.id, definition_of(table)) if isinstance(table, Table) else None
    return stored or LastRun()


def due_window(settings: TableSettings, clock: datetime) -> Window:
    """The newest window that should have a verdict by now."""
    calendar, patient = calendar_of(settings), clock - settings.max_delay
    if settings.measures_open_period:
        # A daily run may come at any time of the day.
        return calendar.window_at(patient - min(calendar.typical_length, timedelta(days=1)))
    return periods_windows(settings, patient)[-1]


def present_extent(table: Table | BrokenTable, extents: Sequence[Extent]) -> Extent | None:
    """The windows of the table's present definition and grain, or else its explicit windows."""
    settings = table.settings or TableSettings()
    own = [
        extent
        for extent in extents
        # The definition of a table with a wrong setting is not known.
        if (extent.definition == definition_of(table) if isinstance(table, Table) else True)
        and extent.time_zone == settings.time_zone
    ]
    by_grain = (extent for extent in own if extent.grain == settings.time_gradient)
    return next(by_grain, None) or next(filter(is_explicit, own), None)


def is_explicit(extent: Extent) -> bool:
    return extent.grain[0].isdigit()


def last_test_result(runs: Sequence[DbtTestRun]) -> tuple[str, datetime]:
    """How a dbt test stands, and when it last ran. A skip mends no failure, and repeats no pass."""
    ran = next((run for run in reversed(runs) if run.status != "skipped"), runs[-1])
    return runs[-1].status if ran.status == "pass" else ran.status, ran.run_at


def _weigh(
    verdicts: Sequence[WindowVerdict],
    evidence: Sequence[Evidence],
    incidents: Sequence[Incident],
    clock: datetime,
    until: datetime | None,
) -> TableState:
    """With `until`, what began at that time or later is left out: trouble in March fails no backfill of January."""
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
    left_behind = [
        problem
        for incident in incidents
        for problem in (*incident.problems, *incident.ended)
        if problem.ending == "moved_on"
        if any(stretch.start < end < stretch.end + _STILL_WRONG_FOR for stretch in problem.wrong)
    ]
    if not left_behind:
        return state
    zone = ZoneInfo(incidents[-1].subject.time_zone)
    return replace(state, still_wrong=tuple(word_still_wrong(left_behind, zone)))


def _as_incidents_see_it(verdict: WindowVerdict, incidents: Sequence[Incident]) -> WindowVerdict:
    """A window's trouble is news while its problem goes on, and is no trouble once a person calls it expected."""
    if verdict.status not in ("warn", "fail"):
        return verdict
    window = _window_of(verdict)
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
        return _NOT_MEASURED
    is_told = any(
        finding.id == problem.finding.id
        or (
            finding.kind == kind and isinstance(item, WindowVerdict) and problem.is_wrong_in(_window_of(item))
        )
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


def _began_before(problem: Problem, moment: datetime) -> bool:
    began = problem.finding.window_start or (problem.newest.start if problem.newest else None)
    return began is not None and began < moment


def _end_in_the_past(table: Table | None, result: TableResult, clock: datetime) -> datetime | None:
    """Where a run's windows end, if that is before the window that is due now."""
    if table is None or not result.windows:
        return None
    end = result.windows[-1].end.astimezone(UTC)
    return end if end <= due_window(table.settings, clock).start else None


def _follow_run(earlier: LastRun, result: TableResult, *, is_ordinary: bool) -> LastRun:
    verdicts = {_window_of(verdict): verdict for verdict in result.verdicts}
    measured = {window for window, own in zip(verdicts, result.windows, strict=True) if own.record}
    failed = {window for window, verdict in verdicts.items() if verdict.status == "error"}
    has_failed = result.status == "error"
    if not (measured or has_failed):
        return earlier
    news = [window for window, verdict in verdicts.items() if verdict.is_news and verdict.findings]
    unmeasured = sorted(set(earlier.unmeasured) - measured | failed)[-_MOST_UNMEASURED:]
    return LastRun(has_failed, tuple(unmeasured), tuple(news) if is_ordinary else earlier.news)


def _read_incidents(tx: Transaction, since: datetime) -> dict[str, list[Incident]]:
    by_table: dict[str, list[Incident]] = {}
    for incident in tx.incidents.read_recent(since):
        by_table.setdefault(incident.table_id, []).append(incident)
    return by_table


def _read_test_runs(tx: Transaction, context: RunContext) -> dict[str, list[DbtTestRun]]:
    """By table id, the recent runs of the tests that are still in the project."""
    tests, clock = context.project.manifest.raw["nodes"], context.clock
    return {
        table_id: [run for run in runs if run.test_id in tests and run.run_at <= clock]
        for table_id, runs in tx.tests.runs_since(clock - _TESTS_OVERDUE_AFTER).items()
    }


def _read_windows(
    tx: Transaction, table: Table | BrokenTable, extents: Sequence[Extent], clock: datetime
) -> tuple[list[WindowVerdict], list[Evidence]]:
    """The verdicts that can count, oldest first, and what else keeps a monitored table from passing."""
    if isinstance(table, Table) and table.relation is None:
        return [], [Evidence("skipped", "An ephemeral model has no table to measure.")]
    last_run = read_last_run(tx, table)
    evidence = [_NOT_MEASURED] if last_run.failed else []
    if isinstance(table, BrokenTable):
        evidence.append(
            Evidence("error", f"A setting is wrong: {table.reason.removeprefix(f'{table.name}: ')}")
        )
    settings, extent = table.settings or TableSettings(), present_extent(table, extents)
    newest = tx.periods.newest_verdicts(table.id, extent) if extent else []
    if not (extent and newest):
        return [], [*evidence, Evidence("never", "No window has been measured.")]

    zone, due, last = calendar_of(settings).zone, due_window(settings, clock), newest[0].window
    if last.end <= due.start:
        checked, owed = (window_label(*(edge.astimezone(zone) for edge in window)) for window in (last, due))
        evidence.append(Evidence("overdue", f"Nothing has been checked after {checked}; {owed} is due."))
    # An old verdict does not speak for a newer window that has not ended.
    records = [record for record in newest if record.window.end >= min(last.start, due.end)]
    if news := last_run.news:
        records += [
            r for r in tx.periods.read(table.id, extent, news[0].start, news[-1].end) if r.window in news
        ]
    verdicts = {record.window: _verdict(record, zone, record.window in news) for record in records}
    for start, end in last_run.unmeasured[-1:]:
        edges = {"start": start.astimezone(zone), "end": end.astimezone(zone)}
        verdicts[Window(start, end)] = WindowVerdict("error", **edges, is_complete=False)
    return [verdicts[window] for window in sorted(verdicts)], evidence


def _verdict(record: WindowRecord, zone: tzinfo, is_news: bool) -> WindowVerdict:
    start, end = (edge.astimezone(zone) for edge in record.window)
    return WindowVerdict(
        str(record.status),
        record.reason,
        record.findings,
        start=start,
        end=end,
        is_complete=record.complete,
        is_news=is_news,
    )


def _window_of(verdict: WindowVerdict) -> Window:
    return Window(verdict.start.astimezone(UTC), verdict.end.astimezone(UTC))


def _test_evidence(runs: Iterable[DbtTestRun], clock: datetime, *, is_monitored: bool) -> Iterator[Evidence]:
    """Passing tests speak only for a table that is not monitored, which has nothing else to go by."""
    by_test: dict[str, list[DbtTestRun]] = {}
    for run in runs:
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
            yield Evidence(status, f"{counted(count, 'dbt test')} {word}.", source="dbt_tests", blocks=False)
