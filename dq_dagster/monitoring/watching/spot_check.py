"""Checking a few values of one past window on each run, to notice a rewrite that leaves every row count as it was."""

from collections.abc import Sequence
from dataclasses import replace

from dq_dagster.model.window import WindowRecord
from dq_dagster.monitoring.metrics.plan import MetricPlan
from dq_dagster.monitoring.scan.queries import Scan
from dq_dagster.monitoring.watching.changes import find_changes, is_key, reshape_like
from dq_dagster.monitoring.watching.habits import Habits
from dq_dagster.monitoring.windows.schedule import Schedule

#: With the counting, this keeps a run on a table of 20 columns under three times the bytes of its own window.
_COLUMNS_AT_ONCE = 3
_METRICS = ("avg", "nulls_percent")
#: Steps of this share of the past never fall into a short cycle, so any long stretch is met within a few runs.
_GOLDEN_RATIO = 0.618033988749895


def plan_spot_check(plan: MetricPlan, schedule: Schedule, watched: Sequence[WindowRecord]) -> Scan | None:
    """The window and the numeric columns whose turn it is. None if there is nothing to check."""
    windows = [record.window for record in watched if record.rows and record.rows_after_purge is None]
    columns = [
        m.series.column for m in plan.measures if m.series.metric == "avg" and not is_key(m.series.column)
    ]
    if not (windows and columns):
        return None
    turn = round(schedule.windows[-1].end.timestamp() / schedule.typical_length.total_seconds())
    chosen = {columns[(turn * _COLUMNS_AT_ONCE + at) % len(columns)] for at in range(_COLUMNS_AT_ONCE)}
    measures = [m for m in plan.measures if m.series.column in chosen and m.series.metric in _METRICS]
    window = windows[int(turn * _GOLDEN_RATIO % 1 * len(windows))]
    return Scan(replace(plan, measures=(plan.measures[0], *measures), dimensions=()), [window])


def shows_rewrite(stored: WindowRecord, spot: WindowRecord, habits: Habits) -> bool:
    changes = find_changes(habits.plan, reshape_like(spot, stored, stored.values)[0], spot.values[0])
    return not all(habits.is_ordinary(change, stored) for change in changes)
