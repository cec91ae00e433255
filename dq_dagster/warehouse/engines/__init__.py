"""The registry of engines: from credentials or a URL to an open warehouse. A driver is imported when it is needed."""

import re
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from dq_dagster.errors import SettingsError, WarehouseError
from dq_dagster.warehouse.connection import Credentials, Warehouse
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.execution import QueryLimits

if TYPE_CHECKING:
    from sqlalchemy import URL

    from dq_dagster.warehouse.scratch import Scratch
    from dq_dagster.warehouse.writer import Writer


class Engine(NamedTuple):
    """What is known of an engine before its module is imported."""

    #: The names of two classes in the module.
    warehouse: str
    writer: str
    #: SQLAlchemy's name for the engine, where it is not dbt's.
    url_scheme: str | None = None
    #: Whether a reader keeps dbt from writing.
    is_locked_while_read: bool = False


#: By dbt's name for the engine, which is also the name of its module here and of its extra.
ENGINES = {
    "duckdb": Engine("DuckDBWarehouse", "DuckDBWriter", is_locked_while_read=True),
    "postgres": Engine("PostgresWarehouse", "PostgresWriter", url_scheme="postgresql"),
    "spark": Engine("SparkWarehouse", "SparkWriter", url_scheme="hive"),
    "trino": Engine("TrinoWarehouse", "TrinoWriter"),
    "snowflake": Engine("SnowflakeWarehouse", "SnowflakeWriter"),
    "bigquery": Engine("BigQueryWarehouse", "BigQueryWriter"),
    "databricks": Engine("DatabricksWarehouse", "DatabricksWriter"),
    "redshift": Engine("RedshiftWarehouse", "RedshiftWriter"),
}


def dialect_of(engine: str) -> Dialect:
    """An engine's dialect. Getting it needs neither the driver nor a connection."""
    dialect: Dialect = _load_class(engine, "warehouse").dialect
    return dialect


def connect(credentials: Credentials) -> Warehouse:
    try:
        warehouse: Warehouse = _load_class(credentials.engine, "warehouse")(credentials)
    except ModuleNotFoundError as error:
        raise WarehouseError(
            f"The driver {error.name} is not installed. Install dq-dagster with its '{credentials.engine}' extra."
        ) from None
    return warehouse


def open_writer(credentials: Credentials) -> "Writer":
    writer_class: type[Writer] = _load_class(credentials.engine, "writer")
    return writer_class(connect(replace(credentials, command="publish", may_write=True)))


def _load_class(engine: str, role: str) -> Any:
    if engine not in ENGINES:
        raise WarehouseError(f"The engine '{engine}' is not supported. Use one of: {', '.join(ENGINES)}.")
    return getattr(import_module(f"{__name__}.{engine}"), getattr(ENGINES[engine], role))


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
    scheme = url.get_backend_name()
    engine = next((name for name, known in ENGINES.items() if known.url_scheme == scheme), scheme)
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
    return engine in ENGINES and ENGINES[engine].is_locked_while_read
