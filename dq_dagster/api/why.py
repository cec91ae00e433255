"""Explaining a window on demand."""

import re
from collections.abc import Sequence

from typing_extensions import Unpack

from dq_dagster.api.options import ProjectOptions
from dq_dagster.errors import SettingsError, unknown
from dq_dagster.model.moments import UTC, Moment, parse_moment
from dq_dagster.model.why import WhyResult
from dq_dagster.monitoring.causes.why import WhyRequest, explain_window
from dq_dagster.project.artifacts.manifest import display_name
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.project.context import RunContext
from dq_dagster.project.project import Project

#: A comma that is not inside brackets.
_BETWEEN_COLUMNS = re.compile(r",(?![^(]*\))")


def why(
    table: str,
    *,
    window: Moment | None = None,
    metric: str | None = None,
    column: str | None = None,
    by: str | Sequence[str] | None = None,
    expressions: bool = True,
    as_of: Moment | None = None,
    **options: Unpack[ProjectOptions],
) -> WhyResult:
    """Find the segments and the hours behind a table's findings, or behind a metric's move, as `dq why` does.

    Nothing is stored.

    Args:
        table: The name or the unique id of a monitored table.
        window: When the window starts. By default it is the newest one that has a finding.
        metric: Explain this metric's move from the earlier windows. That needs no finding and no history.
        column: The metric's column. Without `metric`, only this column's findings are explained.
        by: The columns to search, as a list or between commas. By default they are those that hold categories.
        expressions: Whether `column` and `by` may be SQL expressions, and not only columns and fields.
        as_of: The time that is taken for now.
        **options: The options that every command takes, such as `project_dir` and `target`.

    Returns:
        The findings with their causes, and the segments that have moved most.

    Raises:
        DqError: The table, the window, the metric or a column is not known, or the warehouse cannot be read.

    Example:
        result = dq_dagster.why("orders", window="2026-01-05", metric="avg", column="amount")
        for cause in result.findings[0].causes:
            print(cause.message)
    """
    context = RunContext.of(**options, clock=parse_moment(as_of, UTC, "--as-of") if as_of else None)
    names = [name.strip() for name in (_BETWEEN_COLUMNS.split(by) if isinstance(by, str) else by or ())]
    if "" in names:
        raise SettingsError(
            f"--by '{by}' lacks a name. Write columns between commas, as in --by country,app."
        )
    request = WhyRequest(window=window, metric=metric, column=column, by=names, expressions=expressions)
    return explain_window(context, _find_table(context.project, table), request)


def _find_table(project: Project, name: str) -> Table:
    tables = project.all_monitored_tables()
    found = [t for t in tables if name in (t.name, t.id)] or [
        t for t in tables if t.id.lower().endswith(f".{name.lower()}")
    ]
    if len(found) > 1:
        raise SettingsError(f"'{name}' could be {' or '.join(t.id for t in found)}. Give the whole id.")
    if not found and name in map(display_name, project.manifest.tables.values()):
        raise SettingsError(f"{name} is not monitored. Give it dq_monitored: true, and a dq_time_filter.")
    if not found:
        raise SettingsError(unknown("monitored table", name, [table.name for table in tables]))
    [table] = found
    if isinstance(table, BrokenTable):
        raise SettingsError(table.reason)
    if table.relation is None:
        raise SettingsError(f"{name} is ephemeral, so it has no rows to look at.")
    return table
