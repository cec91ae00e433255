"""Writing the history to the warehouse, and taking in re_data's."""

from typing_extensions import Unpack

from dq_dagster.api.monitoring import chosen_tables
from dq_dagster.api.options import ProjectOptions, Selectors
from dq_dagster.project.context import RunContext
from dq_dagster.publishing.importing import ImportResult, import_metrics
from dq_dagster.publishing.places import published_schema
from dq_dagster.publishing.run import PublishResult, run_publishing


def publish(
    *, schema: str | None = None, take_over: bool = False, **options: Unpack[ProjectOptions]
) -> PublishResult:
    """Make the published tables show the chosen target's history, as `dq publish` does.

    Args:
        schema: Where to write, as `name` or `database.name`. By default it is the target's schema with `_re`.
        take_over: Also replace tables that re_data made, after copying them, or rows of another history.
        **options: The project, its store and its warehouse, as for every command.

    Returns:
        The schema, and how many rows each table now has.

    Example:
        dq_dagster.publish(schema="data_quality").rows["re_data_metrics"]
    """
    return run_publishing(RunContext.of(**options), schema, take_over=take_over)


def import_history(
    *,
    source: str | None = None,
    select: Selectors = None,
    exclude: Selectors = None,
    dry_run: bool = False,
    **options: Unpack[ProjectOptions],
) -> ImportResult:
    """Add the windows that re_data measured and the history lacks, as `dq import` does.

    Args:
        source: re_data's table of metrics. By default it is `re_data_base_metrics` in the published schema.
        select: The tables to take, in dbt's syntax. By default all that are monitored.
        exclude: The tables to leave out.
        dry_run: Count what would be imported, and store nothing.
        **options: The project, its store and its warehouse, as for every command.

    Returns:
        For each table, how much was imported, and how much was left out for which reason.

    Example:
        for table in dq_dagster.import_history(dry_run=True).tables:
            print(table.name, table.windows)
    """
    context = RunContext.of(**options)
    tables = chosen_tables(context.project, select, exclude)
    return import_metrics(context, tables, source or published_schema(context.project, None), dry_run=dry_run)
