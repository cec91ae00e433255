"""Reading what was measured."""

from collections.abc import Iterator

from typing_extensions import Unpack

from dq_dagster.api.options import ProjectOptions, Selectors, selected_ids
from dq_dagster.model.moments import Moment
from dq_dagster.monitoring.readings import MetricValue, MetricValues, stored_metrics
from dq_dagster.monitoring.windows.schedule import check_moments
from dq_dagster.project.context import RunContext


def read_metrics(
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    start: Moment | None = None,
    end: Moment | None = None,
    **options: Unpack[ProjectOptions],
) -> MetricValues:
    """Read the chosen target's stored metrics, as `dq metrics` does.

    Args:
        select: dbt selectors that narrow the tables.
        exclude: dbt selectors of tables to leave out.
        start: Only windows that start at this date or time, or later.
        end: Only windows that start before this.
        **options: The options that every command takes, such as `project_dir` and `target`.

    Returns:
        One value for each window, series and segment, table by table and oldest first.

    Example:
        frame = dq_dagster.read_metrics(select="orders", start="2026-01-01").to_pandas()
    """
    return MetricValues(stream_metrics(select=select, exclude=exclude, start=start, end=end, **options))


def stream_metrics(
    *,
    select: Selectors,
    exclude: Selectors,
    start: Moment | None,
    end: Moment | None,
    **options: Unpack[ProjectOptions],
) -> Iterator[MetricValue]:
    """The values of `read_metrics` one by one, with only one table's in memory."""
    check_moments(start, end)
    context = RunContext.of(**options)
    return stored_metrics(context, selected_ids(context.project, select, exclude), start, end)
