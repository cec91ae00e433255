"""The rows that made a dbt test fail."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from dq_dagster.errors import DqError
from dq_dagster.history.columns import read_columns
from dq_dagster.history.dbt_tests import DbtTestResult
from dq_dagster.history.store import Store
from dq_dagster.monitoring.checks import schema_changes
from dq_dagster.monitoring.scan.samples import fetch_rows
from dq_dagster.monitoring.scan.time_filter import enclosed
from dq_dagster.privacy.declarations import Privacy
from dq_dagster.privacy.literals import without_literals
from dq_dagster.privacy.private_flow import PrivateFlow
from dq_dagster.privacy.value_flow import mentioned_in
from dq_dagster.project.artifacts.manifest import Node
from dq_dagster.project.project import Project
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.engines import connect
from dq_dagster.warehouse.execution import on_behalf_of

#: What dbt's own generic tests call the tested column and its count.
GENERIC_COLUMNS = ("unique_field", "value_field", "from_field", "n_records")


def wants_failing_rows(project: Project, result: DbtTestResult) -> bool:
    settings = project.settings
    is_on = settings.save_test_history and settings.query_test_failures
    return is_on and settings.test_history_failures_limit > 0 and result.has_failing_rows


def without_private_error(project: Project, result: DbtTestResult) -> DbtTestResult:
    """An engine need not quote the value that it choked on, so beside private columns no such text is kept."""
    if result.status != "error":
        return result
    privacy, test = Privacy(project), project.manifest.raw["nodes"][result.test_id]
    is_private = any(privacy.of(table["unique_id"]).all for table in project.manifest.parents(test))
    return replace(result, message=None) if is_private else result


def with_failing_rows(
    project: Project, store: Store, results: Sequence[DbtTestResult]
) -> list[DbtTestResult]:
    """Rows that cannot be had leave a note. They never cost the result itself."""
    wanted = [result for result in results if wants_failing_rows(project, result)]
    if not wanted:
        return list(results)
    try:
        with closing(connect(project.credentials.used_by("run"))) as warehouse:
            fetcher = _Fetcher(project, store, warehouse)
            fetched = {}
            for result in wanted:
                with on_behalf_of(result.table_id):
                    fetched[result.test_id] = fetcher.fetch(result)
    except DqError as error:
        fetched = {
            result.test_id: replace(result, note=f"No rows were fetched: {error}") for result in wanted
        }
    return [fetched.get(result.test_id, result) for result in results]


class _Fetcher:
    def __init__(self, project: Project, store: Store, warehouse: Warehouse) -> None:
        self._project, self._store, self._warehouse = project, store, warehouse
        self._privacy = PrivateFlow.in_warehouse(project, warehouse)

    def fetch(self, result: DbtTestResult) -> DbtTestResult:
        test = self._project.manifest.raw["nodes"][result.test_id]
        source = result.failures_table or (
            result.compiled_sql and f"{enclosed(result.compiled_sql)} failures"
        )
        if not source:
            return replace(
                result, note="The test's SQL is not at hand. Give it store_failures to see its rows."
            )
        try:
            private, public = self._columns_read_by(test)
            sql = result.compiled_sql or f"{test.get('raw_code')} {test.get('test_metadata')}"
            if mentioned_in(sql, private):
                return replace(result, note="No rows are kept, as the test reads a private column.")
            columns = dict.fromkeys(self._warehouse.columns_of_query(f"select * from {source}").all)
            # Beside private columns, one of unknown origin may be a whole row in one value.
            shown = [column for column in columns if not private or column.name.lower() in public]
            rows = fetch_rows(
                self._warehouse, shown, source, self._project.settings.test_history_failures_limit
            )
        except DqError as error:
            return replace(result, note=f"No rows were fetched: {without_literals(str(error), test)}")
        left_out = [column.name for column in columns if column not in shown]
        note = f"Left out, as they are or may be private: {', '.join(left_out)}." if left_out else None
        return replace(result, failing_rows=rows, note=note)

    def _columns_read_by(self, test: Node) -> tuple[set[str], set[str]]:
        """The private and the public columns of the test's tables, in lower case."""
        private: set[str] = set()
        public: set[str] = set(GENERIC_COLUMNS if test.get("test_metadata") else ())
        for table in self._project.manifest.parents(test):
            names = self._privacy.of(table["unique_id"])
            private |= names.all
            if table.get("relation_name"):
                columns = self._warehouse.columns(table["relation_name"])
                with self._store.reading() as connection:
                    previous = read_columns(connection, self._project.environment, table["unique_id"])
                snapshot = schema_changes.snapshot_of(columns, names, previous)
                private |= schema_changes.private_columns(snapshot, names)
                public |= {name.lower() for name in columns.names}
        return private, public - private
