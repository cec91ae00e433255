"""Gathering the evidence for `table_state`: after a run, or from the stored history alone.

Both ways end in `weigh_with_incidents`, so a run and a report that is written after it agree.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo

from dq_dagster.history import History, Transaction
from dq_dagster.history.dbt_tests import DbtTestRun
from dq_dagster.history.periods import Extent
from dq_dagster.model.incident import Incident
from dq_dagster.model.moments import UTC
from dq_dagster.model.results import MonitorResult, TableResult
from dq_dagster.model.state import Evidence, LastRun, TableState, WindowVerdict
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.metrics.plan import definition_of
from dq_dagster.monitoring.state_evidence import (
    NOT_MEASURED,
    STILL_WRONG_FOR,
    TESTS_OVERDUE_AFTER,
    evidence_of_tests,
    weigh_with_incidents,
)
from dq_dagster.monitoring.windows.schedule import calendar_of, periods_windows
from dq_dagster.privacy.policies import Privacy
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.project.context import RunContext
from dq_dagster.wording.windows import window_label

#: Enough for the report's 90 days of hourly windows.
_MOST_UNMEASURED = 2200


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
        incidents = _read_incidents(tx, min([context.clock - STILL_WRONG_FOR, *starts]))
        test_runs = _read_test_runs(tx, context)
    # A state shows the findings of open incidents, which may be older than a column's privacy.
    if incidents := {table.id: incidents[table.id] for table in result.tables if table.id in incidents}:
        incidents = Privacy.in_history(context.project, history).screen(incidents)

    def state_of(table: TableResult) -> TableState:
        if is_backfill and table.status in ("learning", "skipped"):
            # The run was asked about certain windows and could not judge them, so that is its answer.
            return table.state
        until = ends[table.id]
        tests = (
            [] if until else evidence_of_tests(test_runs.get(table.id, ()), context.clock, is_monitored=True)
        )
        evidence = [*table.evidence, *tests]
        return weigh_with_incidents(
            table.verdicts, evidence, incidents.get(table.id, ()), context.clock, until
        )

    return replace(result, tables=tuple(replace(table, settled=state_of(table)) for table in result.tables))


def stored_states(tx: Transaction, context: RunContext, table_ids: Collection[str]) -> dict[str, TableState]:
    """How the tables stand at the context's clock, by what the history holds. They need not be monitored."""
    clock, project = context.clock, context.project
    monitored = {table.id: table for table in project.all_monitored_tables()}
    extents, test_runs = tx.periods.extents(clock), _read_test_runs(tx, context)
    incidents = _read_incidents(tx, clock - STILL_WRONG_FOR)
    states = {}
    for table_id in table_ids:
        table = monitored.get(table_id)
        verdicts, evidence = _read_windows(tx, table, extents.get(table_id, ()), clock) if table else ([], [])
        evidence += evidence_of_tests(test_runs.get(table_id, ()), clock, is_monitored=table is not None)
        states[table_id] = weigh_with_incidents(verdicts, evidence, incidents.get(table_id, ()), clock, None)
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


def _end_in_the_past(table: Table | None, result: TableResult, clock: datetime) -> datetime | None:
    """Where a run's windows end, if that is before the window that is due now."""
    if table is None or not result.windows:
        return None
    end = result.windows[-1].end.astimezone(UTC)
    return end if end <= due_window(table.settings, clock).start else None


def _follow_run(earlier: LastRun, result: TableResult, *, is_ordinary: bool) -> LastRun:
    verdicts = {verdict.window: verdict for verdict in result.verdicts}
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
        for table_id, runs in tx.tests.runs_since(clock - TESTS_OVERDUE_AFTER).items()
    }


def _read_windows(
    tx: Transaction, table: Table | BrokenTable, extents: Sequence[Extent], clock: datetime
) -> tuple[list[WindowVerdict], list[Evidence]]:
    """The verdicts that can count, oldest first, and what else keeps a monitored table from passing."""
    if isinstance(table, Table) and table.relation is None:
        return [], [Evidence("skipped", "An ephemeral model has no table to measure.")]
    last_run = read_last_run(tx, table)
    evidence = [NOT_MEASURED] if last_run.failed else []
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
    for failed in last_run.unmeasured[-1:]:
        start, end = (edge.astimezone(zone) for edge in failed)
        verdicts[failed] = WindowVerdict("error", start=start, end=end, is_complete=False)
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
