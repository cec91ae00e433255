"""The plan stage: which series and which windows of a table to measure. It reads none of the table's rows."""

from dataclasses import replace

from dq_dagster.errors import DqError, SettingsError
from dq_dagster.history.windows import now
from dq_dagster.model.column import StoredColumn
from dq_dagster.model.results import Outcome, TableResult
from dq_dagster.monitoring.metrics.counterparts import plan_counterparts
from dq_dagster.monitoring.metrics.plan import MetricPlan
from dq_dagster.monitoring.metrics.planner import plan_metrics
from dq_dagster.monitoring.stages.plan_windows import plan_windows, read_bookmark, take_up_missed
from dq_dagster.monitoring.stages.unmeasured import report_failure, report_unmeasured
from dq_dagster.monitoring.stages.values import Judgement, Run, TablePlan, TableShape
from dq_dagster.monitoring.windows.holidays import holiday_dates
from dq_dagster.monitoring.windows.schedule import Schedule, schedule_for
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.config.tables import Table
from dq_dagster.warehouse.types import Columns

_EPHEMERAL = "An ephemeral model has no table to measure. Materialize it as a view or a table."
_IMPOSSIBLE = (
    "No value of the time filter can fall in this window: it is a date, or the clocks repeat this hour."
)
_OVER = "The table is measured whole (current_time), and this period is over. What was stored is kept."


def plan_table(run: Run, table: Table) -> TablePlan | Judgement:
    """Plan one table. With nothing to measure, or a wrong setting, the result is a judgement that says why."""
    if table.relation is None:
        return Judgement(TableResult(table.id, table.name, unmeasured=Outcome("skipped", _EPHEMERAL)))
    context, policy = run.context, run.privacy.of(table.id)
    schedule, shape = None, _shape_of(policy)
    try:
        schedule = schedule_for(table.settings, context.project.settings, run.request, context.clock)
        bookmark = read_bookmark(run, table, schedule)
        schedule = take_up_missed(run, schedule, bookmark)
        columns = run.warehouse.columns(table.relation)
        shape = _shape_of(policy, columns)
        metrics = plan_counterparts(run.macros, run.privacy, plan_metrics(run.macros, table, columns, policy))
        shape = _shape_of(policy, columns, metrics)
        # A wrong holiday is refused here, before anything is read.
        holiday_dates(table.settings.holidays, ())
        schedule = _skip_unmeasurable(run, metrics, schedule)
        if not schedule.windows:
            return Judgement(_report_nothing_due(run, metrics, schedule), shape)
        return TablePlan(metrics, policy, shape, schedule, plan_windows(run, metrics, schedule, bookmark))
    except DqError as error:
        notes = policy.notes if isinstance(error, SettingsError) else ()
        return Judgement(report_failure(table, schedule, " ".join((str(error), *notes))), shape)


def _shape_of(
    policy: TablePolicy, columns: Columns | None = None, metrics: MetricPlan | None = None
) -> TableShape:
    stored = [
        StoredColumn(column.name, column.type, column.nullable, policy.private_as(column.name))
        for column in (columns.all if columns else ())
    ]
    clearance = policy.clearance(metrics.layout.series if metrics else ()) if policy.vetted else None
    return TableShape(stored or None, clearance)


def _skip_unmeasurable(run: Run, metrics: MetricPlan, schedule: Schedule) -> Schedule:
    if not metrics.axis.is_whole:
        return schedule.skipping(filter(metrics.axis.cannot_hold, schedule.windows), _IMPOSSIBLE)
    # The table has only today's rows, whatever the run's clock was set to.
    ended = [window for window in schedule.windows if window.end.timestamp() <= now() / 1e6]
    if not ended:
        return schedule
    with run.history.reading() as tx:
        over = [w for w in ended if tx.windows.has_moved_past(metrics.table.id, schedule.grain, w)]
    return schedule.skipping(over, _OVER)


def _report_nothing_due(run: Run, metrics: MetricPlan, schedule: Schedule) -> TableResult:
    table = metrics.table
    result = TableResult(table.id, table.name, report_unmeasured(schedule), notes=metrics.notes)
    if schedule.skipped:
        return result
    where = (
        "ends in the data interval" if run.request.data_interval else "starts in the range that was asked for"
    )
    return replace(result, unmeasured=Outcome("skipped", f"No {schedule.grain} {where}."))
