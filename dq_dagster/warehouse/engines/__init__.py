"""From credentials or a URL to an open warehouse. A driver is imported only when it is needed."""

import re
from importlib import import_module
from typing import TYPE_CHECKING

from dq_dagster.errors import SettingsError, WarehouseError
from dq_dagster.warehouse.connection import Credentials, Warehouse
from dq_dagster.warehouse.execution import QueryLimits

if TYPE_CHECKING:
    from sqlalchemy import URL

    from dq_dagster.warehouse.scratch import Scratch

#: By dbt's name for the engine, which is also the name of its module here and of its extra.
_WAREHOUSES = {
    "duckdb": "DuckDBWarehouse",
    "postgres": "PostgresWarehouse",
    "spark": "SparkWarehouse",
    "trino": "TrinoWarehouse",
    "snowflake": "SnowflakeWarehouse",
    "bigquery": "BigQueryWarehouse",
    "databricks": "DatabricksWarehouse",
    "redshift": "RedshiftWarehouse",
}
#: Where SQLAlchemy's name is not dbt's.
_URL_SCHEMES = {"postgresql": "postgres", "hive": "spark"}


def connect(credentials: Credentials) -> Warehouse:
    engine = credentials.engine
    if engine not in _WAREHOUSES:
        raise WarehouseError(f"The engine '{engine}' is not supported. Use one of: {', '.join(_WAREHOUSES)}.")
    return open_with(engine, _WAREHOUSES[engine], credentials)


def open_with(module: str, class_name: str, credentials: Credentials) -> Warehouse:
    try:
        warehouse: Warehouse = getattr(import_module(f"{__name__}.{module}"), class_name)(credentials)
    except ModuleNotFoundError as error:
        raise WarehouseError(
            f"The driver {error.name} is not installed. Install dq-dagster with its '{credentials.engine}' extra."
        ) from None
    return warehouse


def open_scratch(limits: QueryLimits) -> "Scratch":
    try:
        from dq_dagster.warehouse.scratch import Scratch
    except ModuleNotFoundError:
        raise WarehouseError(
            "Downloaded rows are compared in DuckDB. Install dq-dagster with its 'duckdb' extra."
        ) from None
    return Scratch(limits)


def parse_url(text: str, what: str) -> "URL":
    from sqlalchemy.engine import make_url

    # The rest of the password would be taken for the host, and be shown in errors.
    if re.match(r"[^:]+://[^:/]*:[^@]*@.*@", text):
        raise SettingsError(
            f"The {what}'s URL has a second @. Write each but the one before the host as %40."
        )
    return make_url(text)


def credentials_from_url(text: str) -> Credentials:
    from sqlalchemy.exc import ArgumentError

    try:
        url = parse_url(text, "warehouse")
    except (ArgumentError, ValueError):
        raise SettingsError(
            "The warehouse is not a SQLAlchemy URL. Write it like duckdb:///shop.duckdb or "
            "postgresql://user:password@host/database."
        ) from None
    engine = _URL_SCHEMES.get(url.get_backend_name(), url.get_backend_name())
    options: dict[str, object]
    if engine == "duckdb":
        config = {key: value for key, value in url.query.items() if key != "access_mode"}
        options = {"path": url.database, "config_options": config}
    else:
        options = {**url.translate_connect_args(username="user"), **url.query}
    secrets = (
        url.password,
        *(
            value
            for key, value in url.query.items()
            if re.search("(?i)pass|token|secret|key|credential", key)
        ),
    )
    return Credentials(engine, options, secrets=tuple(str(secret) for secret in secrets if secret), url=text)


def is_locked_while_read(engine: str) -> bool:
    """Whether a reader of this engine keeps dbt from writing."""
    return engine == "duckdb"
