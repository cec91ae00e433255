"""Databricks, opened from a dbt-databricks target or a databricks:// URL. Its SQL is Spark's."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from dq_dagster.warehouse import sign_in
from dq_dagster.warehouse.connection import Row
from dq_dagster.warehouse.engines.spark import SparkDialect, SparkWarehouse, SparkWriter, read_spark_message
from dq_dagster.warehouse.failures import EngineFailure


class DatabricksDialect(SparkDialect):
    name = "databricks"
    dbt_parents = ("spark",)
    dbt_types = {"LONG": "BIGINT"}
    # The server fills in ${...} even inside a literal, and a SQL warehouse cannot be told not to.
    string_escapes = {**SparkDialect.string_escapes, "${": "\\u0024{"}


class DatabricksWarehouse(SparkWarehouse):
    dialect = DatabricksDialect()
    default_port = None
    database_options = ("catalog", "database")
    driver_arguments = {"enable_telemetry": False}
    adapter_wraps_connection = False
    # Every cluster and SQL warehouse of a workspace reads the same catalogs.
    server_options = ("host",)
    _uses_thrift = False

    @cached_property
    def _sign_in(self) -> Callable[[], Any]:
        """The adapter's own handle shows a cursor only once its query has ended, which is too late to cancel it."""
        if self.credentials.url:
            return super()._sign_in
        from databricks.sql import connect
        from dbt.adapters.databricks.handle import SqlUtils

        target = sign_in.read_target(self.credentials)
        ours = {"app": "dq", "command": self.credentials.command or "none"}
        tags = json.loads(target.query_tags) if target.query_tags else ours
        arguments = SqlUtils.prepare_connection_arguments(
            target, target.authenticate(), target.http_path, tags
        )
        return partial(connect, **{**self.driver_arguments, **arguments})

    def _session_statements(self) -> Sequence[str]:
        # A SQL warehouse refuses Spark's own settings.
        return ["set time zone 'UTC'"]

    def _read_rows(self, cursor: Any, most: int | None = None) -> list[Row]:
        # The driver's plain rows go through pandas, which would make NULL of NaN.
        table = cursor.fetchall_arrow() if most is None else cursor.fetchmany_arrow(most)
        return list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def _read_failure(self, error: Any, sql: str) -> EngineFailure | None:
        return (
            read_spark_message(str(error).strip()) if type(error).__name__ == "ServerOperationError" else None
        )


class DatabricksWriter(SparkWriter):
    """Spark's statements. The tables are Delta's unless the workspace says otherwise."""
