"""The measure stage: reading a table's windows from the warehouse, as its plan says."""

from collections.abc import Sequence

from dq_dagster.errors import DqError
from dq_dagster.model.results import Outcome, ScanExtent, TableResult, TimeRange
from dq_dagster.model.series import Segment
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.scan.measuring import measure
from dq_dagster.monitoring.scan.queries import Scan
from dq_dagster.monitoring.scan.segments import add_absent_segments
from dq_dagster.monitoring.scan.time_filter import joined
from dq_dagster.monitoring.stages.unmeasured import report_failure, report_unmeasured
from dq_dagster.monitoring.stages.values import Judgement, Measurement, Run, TablePlan
from dq_dagster.monitoring.windows import look_back


def measure_table(run: Run, plan: TablePlan) -> Measurement | Judgement:
    """A table that cannot be read gets its judgement at once."""
    try:
        fresh = _measure_windows(run, plan)
    except DqError as error:
        return Judgement(report_failure(plan.table, plan.schedule, str(error)), plan.shape)
    to_judge = {
        window: look_back.mark_begun(plan.stored, fresh[window])
        for window in plan.to_judge
        if window in plan.schedule.asked or not look_back.has_aged_out(plan.stored[window], fresh[window])
    }
    amended = {w: look_back.add_missing_series(plan.stored.get(w), fresh[w]) for w in plan.look_back}
    return Measurement(plan, to_judge, amended)


def describe_measuring(plan: TablePlan) -> TableResult:
    """What `measure_table` would read, for a dry run."""
    scan, zone = _scan_of(plan), plan.schedule.calendar.zone
    spans = () if plan.metrics.axis.is_whole else joined(scan.windows)
    ranges = tuple(TimeRange(start.astimezone(zone), end.astimezone(zone)) for start, end in spans)
    outcomes = dict.fromkeys(plan.to_judge, Outcome("skipped", "This is a dry run."))
    return TableResult(
        plan.table.id,
        plan.table.name,
        report_unmeasured(plan.schedule, outcomes),
        notes=(*plan.metrics.notes, *plan.policy.notes),
        sql=tuple(query.sql for query in scan.queries()),
        scan=ScanExtent(ranges, len(scan.windows), len(plan.look_back)),
    )


def _scan_of(plan: TablePlan) -> Scan:
    windows = sorted([*plan.look_back, *plan.to_judge])
    return Scan(plan.metrics, windows, last_filled=look_back.last_filled(plan.stored, windows[0].start))


def _measure_windows(run: Run, plan: TablePlan) -> dict[Window, WindowRecord]:
    def measure_only(windows: Sequence[Window], segments: Sequence[Segment]) -> list[WindowRecord]:
        return measure(Scan(plan.metrics, windows, segments), run.warehouse, run.context.clock)

    fresh = measure(_scan_of(plan), run.warehouse, run.context.clock)
    if plan.metrics.dimensions:
        stored = list(plan.stored.values())
        fresh = add_absent_segments(plan.metrics, plan.schedule.grain, stored, fresh, measure_only)
    return {record.window: record for record in fresh}
