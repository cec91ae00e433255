"""Reading dbt's test results and the samples of rows back from the history."""

from collections.abc import Callable
from typing import TypeVar

from typing_extensions import Unpack

from dq_dagster.api.options import ProjectOptions, Selectors, context_in_project, selected_ids
from dq_dagster.history import Transaction
from dq_dagster.history.dbt_tests import NOT_HISTORY, DbtTestResult
from dq_dagster.model.incident import Incident
from dq_dagster.model.sample import Sample
from dq_dagster.privacy.screened_history import ScreenedHistory

OfTable = TypeVar("OfTable", Incident, Sample, DbtTestResult)


def read_test_history(
    *, select: Selectors = None, exclude: Selectors = None, **options: Unpack[ProjectOptions]
) -> list[DbtTestResult]:
    """Read the dbt test results that the var `save_test_history` has kept.

    Args:
        select: dbt selectors for the tables. By default all are read.
        exclude: dbt selectors for tables to leave out.
        options: Where the project and its history are, as for every command.

    Returns:
        The results, oldest first.

    Example:
        for result in dq_dagster.read_test_history(select="orders"):
            print(result.run_at, result.test_name, result.status)
    """
    found = read_selected(lambda tx: tx.tests.read(), select, exclude, options)
    return [result for result in found if result.note != NOT_HISTORY]


def read_samples(
    *, select: Selectors = None, exclude: Selectors = None, **options: Unpack[ProjectOptions]
) -> list[Sample]:
    """Read the rows that the var `store_table_samples` has kept.

    Args:
        select: dbt selectors for the tables. By default all are read.
        exclude: dbt selectors for tables to leave out.
        options: Where the project and its history are, as for every command.

    Returns:
        Each table's latest sample, without its private columns.

    Example:
        [sample] = dq_dagster.read_samples(select="orders")
    """
    return read_selected(lambda tx: tx.samples.read(), select, exclude, options)


def read_selected(
    read: Callable[[Transaction], list[OfTable]],
    select: Selectors,
    exclude: Selectors,
    options: ProjectOptions,
) -> list[OfTable]:
    """What `read` finds in the history about the selected tables, less what is private."""
    context = context_in_project(options)
    table_ids = selected_ids(context.project, select, exclude)
    with ScreenedHistory.open(context, create=False) as history, history.reading() as tx:
        return [item for item in read(tx) if table_ids is None or item.table_id in table_ids]
