"""Counting rows by their time alone, which reads one column and so costs little on a columnar warehouse."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from dq_dagster.model.window import Window
from dq_dagster.monitoring.metrics.plan import MetricPlan
from dq_dagster.monitoring.scan.queries import Scan
from dq_dagster.warehouse.connection import Warehouse

_UNDATED = -1
#: Rows further back than this are taken for strays with a wrong date, which a purge may well miss.
_LONGEST_GAP = timedelta(days=400)


@dataclass(frozen=True)
class RowCounts:
    by_window: dict[Window, int]
    #: The rows whose time is NULL. None if they were not counted.
    undated: int | None


@dataclass(frozen=True)
class RowCounter:
    """One query that counts the rows of some windows, those without a time, or both."""

    plan: MetricPlan
    windows: Sequence[Window]
    with_undated: bool = False

    @cached_property
    def sql(self) -> str | None:
        """The query that counts the rows. None if there is nothing to count."""
        axis, rows = self.plan.axis, Scan(self.plan, self.windows).from_clause
        if axis.time is None or not (self.windows or self.with_undated):
            return None
        is_undated = f"{axis.time.sql} is null"
        if not self.windows:
            return f"select {_UNDATED} as dq_window, count(*) as dq_rows\n{rows(is_undated)}"
        position, wanted = axis.position(self.windows), axis.rows_in(self.windows)
        if self.with_undated:
            position = f"case when {is_undated} then {_UNDATED} else {position} end"
            wanted = f"({wanted} or {is_undated})"
        grouping = "\ngroup by 1" if self.with_undated or len(self.windows) > 1 else ""
        return f"select {position} as dq_window, count(*) as dq_rows\n{rows(wanted)}{grouping}"

    def count(self, warehouse: Warehouse) -> RowCounts:
        found = {int(at): int(rows) for at, rows in warehouse.query(self.sql).rows} if self.sql else {}
        by_window = {window: found.get(at, 0) for at, window in enumerate(self.windows)}
        return RowCounts(by_window, found.get(_UNDATED, 0) if self.with_undated else None)


def has_rows_before(
    plan: MetricPlan, warehouse: Warehouse, moment: datetime, last_filled: datetime | None
) -> bool:
    """Whether the table has any earlier row.

    Older partitions are read only if those from `last_filled` on are empty.
    """
    starts = dict.fromkeys(filter(None, (last_filled, moment - _LONGEST_GAP)))
    counters = (RowCounter(plan, [Window(start, moment)]) for start in starts)
    return any(sum(counter.count(warehouse).by_window.values()) for counter in counters)
