"""Results for windows that a run was about and did not measure."""

from collections.abc import Mapping
from dataclasses import replace

from dq_dagster.model.results import Outcome, TableResult, WindowResult
from dq_dagster.model.window import Window
from dq_dagster.monitoring.windows.schedule import Schedule
from dq_dagster.project.config.tables import Table


def report_unmeasured(
    schedule: Schedule, outcomes: Mapping[Window, Outcome] | None = None
) -> tuple[WindowResult, ...]:
    """The windows that the schedule skips, and any others with the outcomes that are given."""
    zone = schedule.calendar.zone
    skipped = {window: Outcome("skipped", reason) for window, reason in schedule.skipped.items()}
    return tuple(
        WindowResult(start.astimezone(zone), end.astimezone(zone), outcome, outcome)
        for (start, end), outcome in sorted({**skipped, **(outcomes or {})}.items())
    )


def report_failure(table: Table, schedule: Schedule | None, problem: str) -> TableResult:
    result = TableResult.failed(table.id, table.name, f"{table.name}: {problem}")
    if schedule is None:
        return result
    outcomes = dict.fromkeys([*schedule.windows, *schedule.skipped], Outcome("error", result.reason))
    return replace(result, windows=report_unmeasured(schedule, outcomes))
