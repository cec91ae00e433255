"""Setting a project up, and checking the set-up."""

from dataclasses import replace
from typing import TYPE_CHECKING

from typing_extensions import Unpack

from dq_dagster.api.options import ProjectOptions, Selectors, selected_ids
from dq_dagster.monitoring.run import Progress
from dq_dagster.project.context import RunContext

if TYPE_CHECKING:
    from dq_dagster.onboarding.checkup import DebugResult
    from dq_dagster.onboarding.survey import InitResult


def init(
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    write: bool = False,
    backtest: bool = True,
    progress: Progress | None = None,
    **options: Unpack[ProjectOptions],
) -> "InitResult":
    """Propose which tables to monitor, and with which settings, as `dq init` does.

    Args:
        select: dbt selectors for the tables to consider. By default it is all of the project's own.
        exclude: dbt selectors for tables to leave out.
        write: Whether to add the settings to the project's YAML files. Without it no file changes.
        backtest: Whether to try each choice on the last month, and to pass over one that raises false alarms.
        progress: Is called with the number of tables that are done, and their total.
        **options: The options that every command takes, such as `project_dir` and `target`.

    Returns:
        A proposal or a reason for each table, and the YAML to add.

    Example:
        >>> for table in dq_dagster.init(project_dir="shop").proposed:
        ...     print(table.name, table.settings)
    """
    from dq_dagster.onboarding.applying import apply
    from dq_dagster.onboarding.survey import survey

    context = RunContext.of(**options)
    project = context.project
    chosen = selected_ids(project, select, exclude)
    result = survey(context, chosen, are_named=bool(select), backtest=backtest, progress=progress)
    if write:
        parse_again = None if options.get("manifest") else lambda: project.with_options().manifest
        apply(project, result.changes, parse_again)
    return replace(result, written=write)


def debug(
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    send_test: bool = False,
    **options: Unpack[ProjectOptions],
) -> "DebugResult":
    """Check the project, warehouse, history and destinations, as `dq debug` does.

    Args:
        select: dbt selectors for the monitored tables to check. By default it is all of them.
        exclude: dbt selectors for tables to leave out.
        send_test: Whether to send a test message to each destination.
        **options: The options that every command takes, such as `project_dir` and `target`.

    Returns:
        A diagnosis of each part. A part that is wrong is reported, and raises nothing.

    Example:
        >>> dq_dagster.debug(project_dir="shop").exit_code()
        0
    """
    from dq_dagster.onboarding.checkup import Checkup

    context = RunContext.of(**options)
    return Checkup(context, lambda: selected_ids(context.project, select, exclude), send_test=send_test).run()
