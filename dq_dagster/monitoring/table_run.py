"""One table's way through a run: plan, measure, judge, store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection

from dq_dagster.errors import DqError, SettingsError
from dq_dagster.history.columns import read_columns, write_columns
from dq_dagster.history.store import Store
from dq_dagster.history.windows import StoredTable, has_moved_past, now, read_windows, write_windows
from dq_dagster.model.results import Finding, Outcome, ScanExtent, TableResult, WindowResult
from dq_dagster.model.window import Baseline, Segment, StoredColumn, Window, WindowRecord
from dq_dagster.monitoring.checks import schema_changes
from dq_dagster.monitoring.checks.grid import Grid
from dq_dagster.monitoring.checks.judging import judge
from dq_dagster.monitoring.detectors.tuning import detectors_for
from dq_dagster.monitoring.metrics.macros import MetricMacros
from dq_dagster.monitoring.metrics.plan import Plan, Planner, definition_of
from dq_dagster.monitoring.scan.measuring import measure
from dq_dagster.monitoring.scan.queries import Scan
from dq_dagster.monitoring.scan.segments import add_absent_segments, patience
from dq_dagster.monitoring.scan.time_axis import joined, time_axis
from dq_dagster.monitoring.windows import look_back
from dq_dagster.monitoring.windows.schedule import Schedule, WindowRequest, schedule_for
from dq_dagster.privacy.declarations import PrivateNames
from dq_dagster.project.config.tables import Table
from dq_dagster.project.deployment import branch_deployment
from dq_dagster.project.jinja.macros import Macros
from dq_dagster.project.project import Project
from dq_dagster.warehouse.connection import Warehouse


@dataclass(frozen=True)
class Run:
    """What the tables of a run share."""

    project: Project
    request: WindowRequest
    warehouse: Warehouse
    macros: Macros
    #: None in a dry run before there is any history.
    store: Store | None
    dry_run: bool


def failed(table_id: str, name: str, reason: str) -> TableResult:
    finding = Finding(table=name, table_id=table_id, kind="error", severity="error", message=reason)
    return TableResult(table_id, name, table_findings=(finding,), unmeasured=Outcome("error", reason))


class TableRun:
    def __init__(self, run: Run, table: Table, private: PrivateNames) -> None:
        self._run, self._table, self._private = run, table, private
        self._project, self._clock = run.project, run.project.clock
        self._read_at = now()
        #: What is to be stored beside the reported windows. The columns are, even if measuring fails.
        self._snapshot: list[StoredColumn] | None = None
        self._look_back: list[WindowRecord] = []

    def measure_and_judge(self) -> TableResult:
        table, schedule = self._table, None
        if table.relation is None:
            reason = "An ephemeral model has no table to measure. Materialize it as a view or a table."
            return TableResult(table.id, table.name, unmeasured=Outcome("skipped", reason))
        try:
            schedule = schedule_for(table.settings, self._project.settings, self._run.request, self._clock)
            result = self._evaluate(self.plan(table.relation), schedule)
            return replace(result, notes=(*result.notes, *self._private.notes))
        except DqError as error:
            notes = self._private.notes if isinstance(error, SettingsError) else ()
            result = failed(table.id, table.name, " ".join((f"{table.name}: {error}", *notes)))
            if schedule is None:
                return result
            windows = [*schedule.windows, *schedule.skipped]
            return replace(result, windows=_unmeasured(schedule, dict.fromkeys(windows, result.outcome)))

    def store(self, connection: Connection, result: TableResult) -> TableResult:
        """Write everything in the caller's transaction. The result gains the schema changes."""
        if result.baseline:
            table = StoredTable(result.id, result.name, self._table.settings.time_zone)
            reported = [window.record for window in result.windows if window.record]
            write_windows(connection, result.baseline, table, self._look_back, self._read_at)
            write_windows(connection, result.baseline, table, reported, None)
        # Read under the write lock, so that of two runs at once only one reports a change.
        previous = read_columns(connection, self._project.environment, result.id)
        if self._snapshot is None or self._snapshot == previous:
            return result
        changes = schema_changes.changes_between(previous, self._snapshot) if previous else []
        write_columns(connection, self._project.environment, result.id, self._snapshot, changes, self._clock)
        newest = next((window for window in reversed(result.windows) if window.record), None)
        findings = [
            Finding(
                table=result.name,
                table_id=result.id,
                kind="schema_change",
                severity="warn",
                window_start=newest.start if newest else None,
                window_end=newest.end if newest else None,
                column=change.column,
                message=schema_changes.describe(change),
            )
            for change in changes
        ]
        return replace(result, table_findings=(*result.table_findings, *findings))

    def plan(self, relation: str) -> Plan:
        run, table, previous = self._run, self._table, None
        columns = run.warehouse.columns(relation)
        if self._private.all and run.store:
            with run.store.reading() as connection:
                previous = read_columns(connection, self._project.environment, table.id)
        self._snapshot = schema_changes.snapshot_of(columns, self._private, previous)
        private = schema_changes.private_columns(self._snapshot, self._private)
        axis = time_axis(table.settings, relation, columns, run.warehouse)
        return Planner(MetricMacros(run.macros, table, columns, axis), self._project.settings, private).plan()

    def _evaluate(self, plan: Plan, schedule: Schedule) -> TableResult:
        schedule = self._without_lost_periods(_without_impossible_windows(plan, schedule))
        skipped = {window: Outcome("skipped", reason) for window, reason in schedule.skipped.items()}
        result = TableResult(plan.table.id, plan.table.name, _unmeasured(schedule, skipped), notes=plan.notes)
        if not schedule.windows:
            where = (
                "ends in the data interval"
                if self._run.request.data_interval
                else "starts in the range that was asked for"
            )
            reason = f"No {schedule.grain} {where}."
            return result if skipped else replace(result, unmeasured=Outcome("skipped", reason))

        days = self._project.settings.anomaly_detection_look_back_days
        of_total = detectors_for(plan, schedule, days, of_segments=False)
        of_segments = detectors_for(plan, schedule, days, of_segments=True) if plan.dimensions else []
        depth = max(
            *(detector.look_back for detector in (*of_total, *of_segments)),
            *(rule.periods_ago for rule in plan.rules),
            patience(schedule.grain) if plan.dimensions else 0,
        )
        baseline = Baseline(
            self._project.environment, plan.table.id, schedule.grain, definition_of(plan.table)
        )
        earliest = look_back.earliest_needed(schedule, depth)
        stored = self._read(baseline, earliest, schedule.windows[-1].end)
        reported = sorted([*schedule.windows, *look_back.to_recheck(schedule, stored, self._clock)])
        if schedule.span:
            windows = [*(window for window in stored if window < reported[0]), *reported]
        else:
            windows = schedule.calendar.starting_in(
                schedule.calendar.shift(reported[0].start, -depth), reported[-1].end
            )
        lacking = self._lacking(
            plan, schedule, look_back.lacking(windows, reported, depth, stored, plan.layout)
        )
        scanned = sorted([*lacking, *reported])
        scan = Scan(plan, scanned, last_filled=look_back.last_filled(stored, scanned[0].start))
        if self._run.dry_run:
            dry = Outcome("skipped", "This is a dry run.")
            shown = _unmeasured(schedule, {**skipped, **dict.fromkeys(reported, dry)})
            sql = tuple(query.sql for query in scan.queries())
            return replace(result, windows=shown, sql=sql, scan=_extent(scan, schedule, len(lacking)))

        fresh = {record.window: record for record in self._measure(scan, schedule, list(stored.values()))}
        for window in set(reported) - schedule.asked:
            if look_back.has_aged_out(stored[window], fresh[window]):
                reported.remove(window)
                del fresh[window]
        fresh |= {window: look_back.in_light_of(stored, fresh[window]) for window in reported}
        if any(window in stored for window in lacking):
            stored |= self._read(baseline, lacking[0].start, lacking[-1].end, with_bands=True)
        self._look_back = [look_back.amended(stored.get(window), fresh[window]) for window in lacking]
        records = {**stored, **fresh, **{record.window: record for record in self._look_back}}
        judged = judge(
            Grid(plan, schedule, windows, records), set(reported), of_total, of_segments, self._clock
        )
        in_order = sorted([*result.windows, *judged], key=lambda window: window.start.timestamp())
        result = replace(result, windows=tuple(in_order), baseline=baseline)
        if self._project.settings.history_retention_days is None:
            return result
        return replace(result, need=look_back.need_of(plan.table.settings, schedule, depth, self._clock))

    def _without_lost_periods(self, schedule: Schedule) -> Schedule:
        """A table that is measured whole has only today's rows, whatever the clock was set to."""
        ended = [window for window in schedule.windows if window.end.timestamp() <= now() / 1e6]
        if not (self._table.settings.whole_table and ended and self._run.store):
            return schedule
        with self._run.store.reading() as connection:
            lost = [
                window
                for window in ended
                if has_moved_past(
                    connection, self._project.environment, self._table.id, schedule.grain, window
                )
            ]
        reason = (
            "The table is measured whole (current_time), and this period is over. What was stored is kept."
        )
        return schedule.skipping(lost, reason)

    def _read(
        self, baseline: Baseline, start: datetime, end: datetime, *, with_bands: bool = False
    ) -> dict[Window, WindowRecord]:
        if self._run.store is None:
            return {}
        with self._run.store.reading() as connection:
            records = read_windows(connection, baseline, start, end, with_bands=with_bands)
        return {record.window: record for record in records}

    def _lacking(self, plan: Plan, schedule: Schedule, windows: Sequence[Window]) -> list[Window]:
        """Those of the missing look-back windows that can be measured now."""
        if plan.axis is None or plan.table.settings.whole_table or schedule.span or branch_deployment():
            return []
        return [
            window for window in windows if window.end <= self._clock and not plan.axis.cannot_hold(window)
        ]

    def _measure(self, scan: Scan, schedule: Schedule, stored: Sequence[WindowRecord]) -> list[WindowRecord]:
        def measure_only(windows: Sequence[Window], segments: Sequence[Segment]) -> list[WindowRecord]:
            return measure(Scan(scan.plan, windows, segments), self._run.warehouse, self._clock)

        fresh = measure(scan, self._run.warehouse, self._clock)
        if not scan.plan.dimensions:
            return fresh
        return add_absent_segments(scan.plan, schedule.grain, stored, fresh, measure_only)


def _without_impossible_windows(plan: Plan, schedule: Schedule) -> Schedule:
    if plan.axis is None or plan.table.settings.whole_table:
        return schedule
    reason = (
        "No value of the time filter can fall in this window: it is a date, or the clocks repeat this hour."
    )
    return schedule.skipping(filter(plan.axis.cannot_hold, schedule.windows), reason)


def _extent(scan: Scan, schedule: Schedule, look_back_windows: int) -> ScanExtent:
    zone, is_whole = schedule.calendar.zone, scan.plan.table.settings.whole_table
    ranges = [(start.astimezone(zone), end.astimezone(zone)) for start, end in joined(scan.windows)]
    return ScanExtent(() if is_whole else tuple(ranges), len(scan.windows), look_back_windows)


def _unmeasured(schedule: Schedule, outcomes: Mapping[Window, Outcome]) -> tuple[WindowResult, ...]:
    zone = schedule.calendar.zone
    return tuple(
        WindowResult(start.astimezone(zone), end.astimezone(zone), outcome, outcome)
        for (start, end), outcome in sorted(outcomes.items())
    )
