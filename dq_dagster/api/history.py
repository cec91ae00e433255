"""Telling the history what it cannot know by itself: that its warehouse has moved, or a model has a new name."""

from contextlib import closing

from typing_extensions import Unpack

from dq_dagster.api.options import ProjectOptions
from dq_dagster.history import History
from dq_dagster.monitoring.renames import rename_in_history
from dq_dagster.project.context import RunContext
from dq_dagster.warehouse.engines import connect


def accept_warehouse(*, also: bool = False, **options: Unpack[ProjectOptions]) -> list[str]:
    """Go on with the target's history in the warehouse that it now connects to, as `dq history accept-warehouse` does.

    Args:
        also: Keep the earlier addresses too, because they lead to the same data.
        **options: The project, its store and its warehouse, as for every command.

    Returns:
        The addresses that the history accepts from now on.

    Example:
        dq_dagster.accept_warehouse(target="prod")
    """
    context = RunContext.of(**options)
    with (
        History.open(context) as history,
        closing(connect(context.credentials.used_by("history"))) as warehouse,
    ):
        return history.accept_warehouse(warehouse.location, also=also)


def rename_history(old: str, new: str, **options: Unpack[ProjectOptions]) -> None:
    """Give a monitored table the history that it had under an earlier name, as `dq history rename` does.

    A run does this by itself, unless the model's SQL changed together with its name.

    Args:
        old: The name or dbt id of a table that has a history and is no longer monitored.
        new: The name or dbt id of a monitored table. Windows that it already has are kept.
        **options: The project and its store, as for every command.

    Example:
        dq_dagster.rename_history("orders", "fct_orders")
    """
    context = RunContext.of(**options)
    with History.open(context, create=False) as history, history.writing() as tx:
        rename_in_history(tx, context.project, old, new)
