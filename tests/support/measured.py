"""A table given by its metrics, judged by the real checks with no warehouse and no store."""

from datetime import datetime, timezone
from zoneinfo import ZoneInfo

import numpy as np

from dq_dagster.model.level import Expectation
from dq_dagster.model.series import Series
from dq_dagster.model.window import WindowRecord
from dq_dagster.monitoring.checks.grid import Grid
from dq_dagster.monitoring.checks.judging import judge
from dq_dagster.monitoring.detectors.tuning import detectors_for
from dq_dagster.monitoring.metrics.builtin import METRICS
from dq_dagster.monitoring.metrics.plan import Measure, MetricPlan
from dq_dagster.monitoring.scan.time_axis import DatedRows, WholeTable
from dq_dagster.monitoring.windows.calendar import Calendar
from dq_dagster.monitoring.windows.schedule import Schedule
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.config.tables import Table
from dq_dagster.project.time_filter import TimeFilter
from dq_dagster.warehouse.engines import dialect_of
from dq_dagster.warehouse.types import Columns, Kind

MONDAY = datetime(2026, 1, 5, tzinfo=timezone.utc)


def plan_of(series, **settings):
    """`series` are (column, metric), and the first is the row count."""
    table = Table("model.shop.t", "t", "t", TableSettings(**{"time_filter": "at", **settings}))
    dialect, utc = dialect_of("duckdb"), ZoneInfo("UTC")
    axis = (
        WholeTable(None)
        if table.settings.whole_table
        else DatedRows(TimeFilter(dialect, "at", Kind.TIMESTAMP_TZ, utc))
    )
    measures = tuple(Measure(Series(column, name), METRICS.get(name), "") for column, name in series)
    return MetricPlan(table, dialect, Columns([]), axis, measures, (), table.settings.rules, ())


class Measured:
    """Each keyword is a metric with its values, or one value for all windows. Column metrics are of `x`."""

    def __init__(self, rows, settings=None, look_back_days=None, **metrics):
        of_table = ("freshness", "repeated_rows_percent")
        series = [(None, "row_count"), *((None if name in of_table else "x", name) for name in metrics)]
        self.plan, self._look_back_days = plan_of(series, **settings or {}), look_back_days
        self.calendar = Calendar(self.plan.table.settings.time_gradient, ZoneInfo("UTC"))
        start = self.calendar.window_at(MONDAY).start
        self.windows = self.calendar.starting_in(start, self.calendar.shift(start, len(rows)))
        columns = [np.broadcast_to(np.array(each, float), len(rows)) for each in (rows, *metrics.values())]
        self.records = {
            window: WindowRecord(window, self.plan.layout, values[None])
            for window, values in zip(self.windows, np.column_stack(columns), strict=True)
        }
        self.expectations = []

    def judge(self, first, stop=None):
        """One run over the windows from `first` up to `stop`, which reads only their look-back."""
        asked = self.windows[first:stop]
        schedule = Schedule(self.calendar, asked)
        detectors = detectors_for(self.plan, schedule, self._look_back_days, of_segments=False)
        read = self.windows[max(first - max(each.look_back for each in detectors), 0) : stop]
        grid = Grid(self.plan, schedule, read, self.records, set(asked))
        results = judge(grid, detectors, [], asked[-1].end, self.expectations)
        self.records |= {result.record.window: result.record for result in results}
        return results

    def judge_one_by_one(self, first):
        return [self.judge(at, at + 1)[0] for at in range(first, len(self.windows))]

    def found(self, first=0):
        """The windows that have a finding."""
        return [at for at, result in enumerate(self.judge(first), first) if result.findings]

    def expect(self, first, stop, *, is_new_level, metric="row_count", kind="anomaly"):
        series = next(each[:2] for each in self.plan.layout.series if each.metric == metric)
        stretch = (self.windows[first].start, self.windows[stop - 1].end)
        self.expectations.append(
            Expectation(kind=kind, series=(series,), stretches=(stretch,), is_new_level=is_new_level)
        )
