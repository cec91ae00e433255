"""Writing the history to the warehouse, and taking in re_data's."""

from typing_extensions import Unpack

from dq_dagster.api.monitoring import chosen_tables
from dq_dagster.api.options import ProjectOptions, Selectors
from dq_dagster.project.context import RunContext
from dq_dagster.project.project import Project
from dq_dagster.publishing.importing import ImportResult, import_metrics
from dq_dagster.publishing.places import published_schema
from dq_dagster.publishing.run import PublishResult, run_publishing


def publish(
    *, schema: str | None = None, take_over: bool = False, **options: Unpack[ProjectOptions]
) -> PublishResult:
    """Replace the rows of the published tables by the chosen target's history, as `dq publish` does."""
    return run_publishing(RunContext.of(**options), schema, take_over=take_over)


def import_history(
    *,
    source: str | None = None,
    select: Selectors = None,
    exclude: Selectors = None,
    dry_run: bool = False,
    **options: Unpack[ProjectOptions],
) -> ImportResult:
    """Add the windows of a re_data_base_metrics table that the history lacks, as `dq import` does."""
    project = Project(**options)
    tables = chosen_tables(project, select, exclude)
    return import_metrics(project, tables, source or published_schema(project, None), dry_run=dry_run)
