"""Databricks, opened from a dbt-databricks target or a databricks:// URL. Its SQL is Spark's."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Credentials
from dq_dagster.warehouse.engines.spark import SparkDialect, SparkWarehouse
from dq_dagster.warehouse.remote import NotFound


class DatabricksDialect(SparkDialect):
    name = "databricks"
    dbt_parents = ("spark",)
    dbt_types: Mapping[str, str] = {"LONG": "BIGINT"}

    def string(self, text: str) -> str:
        # The server fills in ${...} even inside a literal, and a SQL warehouse cannot be told not to.
        return super().string(text).replace("${", "\\u0024{")


class DatabricksWarehouse(SparkWarehouse):
    dialect = DatabricksDialect()
    # On its way through pandas, NaN would become NULL.
    driver_arguments: Mapping[str, Any] = {"enable_telemetry": False, "_disable_pandas": True}

    def __init__(self, credentials: Credentials) -> None:
        given = credentials.options
        options = {
            "query_tags": json.dumps({"app": "dq", "command": credentials.command or "none"}),
            **given,
            "connection_parameters": {**self.driver_arguments, **(given.get("connection_parameters") or {})},
        }
        super().__init__(replace(credentials, options=options))

    def _session(self) -> Sequence[str]:
        # A SQL warehouse refuses Spark's own settings.
        return ["set time zone 'UTC'"]

    def _unwrap(self, handle: Any) -> Any:
        # The handle shows its cursor only once a query has ended, and closes the session when it is dropped.
        return SimpleNamespace(cursor=handle._conn.cursor, close=handle.close)

    @property
    def _place(self) -> list[Any]:
        """Every cluster and SQL warehouse of a workspace reads the same catalogs."""
        return [self._credentials.options.get("host")]

    def _refusal(self, error: Exception) -> WarehouseError | None:
        if type(error).__name__ != "ServerOperationError":
            return None
        text = str(error)
        if missing := re.search(r"(?:table or view|schema) (`.*?`) cannot be found", text):
            return NotFound(missing[1])
        if about_sql := re.match(r"(?s)(.*?)SQLSTATE: (?:42|0A)", text):
            return self._error(about_sql[1])
        # Any other message may quote a row's value, so only the name of the error is passed on.
        name = re.search(r"\[([A-Z][A-Z_.]+)\]", text)
        return WarehouseError(
            f"Databricks failed{f' with {name[1]}' if name else ''}. Its query history has the details."
        )
