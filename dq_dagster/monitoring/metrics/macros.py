"""Custom metrics that are written as dbt macros, and the helpers that they may call."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

from dq_dagster.errors import SettingsError
from dq_dagster.model.moments import UTC
from dq_dagster.model.window import Window
from dq_dagster.monitoring.metrics.builtin import COPIES, FRESHNESS, METRICS, Metric, MetricInput, percentage
from dq_dagster.monitoring.scan.time_axis import DatedRows, TimeAxis
from dq_dagster.project.config.settings import PREFIXES
from dq_dagster.project.config.tables import Table
from dq_dagster.project.jinja.macros import MacroCall, Macros
from dq_dagster.project.jinja.templates import REQUIRED
from dq_dagster.project.time_filter import TimeFilter, enclosed
from dq_dagster.warehouse.types import Column, Columns, Kind

#: Stands for any window where a macro's SQL is rendered only to tell whether it has changed.
_SOME_WINDOW = Window(datetime(2001, 1, 1, tzinfo=UTC), datetime(2001, 1, 2, tzinfo=UTC))
_WINDOW_VAR = re.compile(r"(?:dq|re_data):time_window_(start|end)")


@dataclass(frozen=True)
class MacroSql:
    sql: str
    #: Set where the SQL names the window's bounds, and so differs from one window to the next.
    for_window: Callable[[Window], str] | None


@dataclass(frozen=True)
class MetricMacros:
    macros: Macros
    table: Table
    columns: Columns
    axis: TimeAxis

    def names(self) -> list[str]:
        pattern = re.compile(rf"(?:{'|'.join(PREFIXES)})_metric_(\w+)")
        found = (pattern.fullmatch(name) for package in self.macros.by_package.values() for name in package)
        return [match[1] for match in found if match]

    def render(self, name: str, column: Column | None, parameters: Any) -> MacroSql | None:
        """The SQL of a custom metric. None if no macro defines it."""
        macro = next(filter(None, (self.macros.find(f"{prefix}_metric_{name}") for prefix in PREFIXES)), None)
        if macro is None:
            return None
        context = {
            "column_name": column and self.macros.warehouse.dialect.sql_of(column),
            "table_name": self.table.relation,
            "time_filter": self._time_filter(),
            "metric_name": name,
            "config": parameters,
        }

        def for_window(window: Window) -> str:
            return enclosed(
                MacroCall(self.macros, self._helpers(window), partial(self._var, window))(macro, context)
            )

        sql = for_window(_SOME_WINDOW)
        another = Window(_SOME_WINDOW.end, _SOME_WINDOW.end.replace(day=4))
        return MacroSql(sql, None if for_window(another) == sql else for_window)

    def _time_filter(self) -> str | None:
        if not isinstance(self.axis, DatedRows):
            return None
        written = str(self.table.settings.time_filter)
        return self.axis.time.sql if self.columns.find(written) else written

    def _helpers(self, window: Window) -> dict[str, Any]:
        dialect = self.macros.warehouse.dialect
        time = self.axis.time or TimeFilter(dialect, "", Kind.TIMESTAMP, UTC)
        # A macro may compare the bounds with another table's timestamps, so they are never dates.
        time = replace(time, kind=Kind.TIMESTAMP) if time.kind is Kind.DATE else time

        def in_time_window(time_filter: str | None) -> str:
            return f"({replace(time, sql=enclosed(time_filter)).within([window])})" if time_filter else "true"

        return {
            "in_time_window": in_time_window,
            "time_window_start": lambda: time.literal(window.start),
            "time_window_end": lambda: time.literal(window.end),
            "regex_match_expression": lambda column_name, pattern: dialect.regex_match(column_name, pattern),
            "percentage_formula": lambda part, total: f"abs{percentage(dialect, part, total)}",
            "numeric_type": lambda: dialect.double,
            "interval_length_sec": lambda *_: int((window.end - window.start).total_seconds()),
            "re_data_metric_regex_count": lambda column_name, pattern: dialect.count_if(
                dialect.regex_match(column_name, pattern)
            ),
            **{
                f"{prefix}_metric_{metric.name}": partial(self._built_in, metric, in_time_window)
                for metric in METRICS.values()
                for prefix in PREFIXES
            },
        }

    def _var(self, window: Window, name: str, default: Any = REQUIRED) -> Any:
        if match := _WINDOW_VAR.fullmatch(name):
            instant: datetime = getattr(window, match[1])
            return f"{instant.astimezone(self.axis.time.zone if self.axis.time else UTC):%Y-%m-%d %H:%M:%S}"
        return self.macros.project.variables.var(name, default)

    def _built_in(
        self, metric: Metric, in_window: Callable[[str | None], str], context: Mapping[str, Any] | None = None
    ) -> str:
        context = context or {}
        dialect = self.macros.warehouse.dialect
        column = self.columns.find(context.get("column_name") or "")
        if metric is FRESHNESS or (metric.kinds and column is None):
            raise SettingsError(
                f"{metric.name} cannot be called here: it needs a column, or the time filter."
            )
        row = tuple(map(dialect.groupable, [column] if metric.kinds and column else self.columns.all))
        sql = metric.as_sql(MetricInput(dialect, column, context.get("config"), row))
        if not metric.of_groups:
            return sql
        rows = f"{dialect.source(str(self.table.relation))} where {in_window(self._time_filter())}"
        if self.table.settings.where:
            rows += f" and {enclosed(self.table.settings.where)}"
        return f"(select coalesce({sql}, 0) from (select count(*) as {COPIES} from {rows} group by {', '.join(row)}) g)"
