"""BigQuery, opened from a dbt-bigquery target or a bigquery:// URL."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import IO, Any

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Row
from dq_dagster.warehouse.engines.bigquery_dialect import BigQueryDialect
from dq_dagster.warehouse.remote import NotFound, RemoteWarehouse
from dq_dagster.warehouse.types import Columns, Kind

#: The API still answers with the names of legacy SQL.
_STANDARD_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}
#: The reasons for which a message may quote a row's value, unless it points at a place in the SQL.
_MAYBE_ABOUT_ROWS = ("invalidQuery", "invalid")
_FOR_EVERY_JOB = ("labels", "job_timeout_ms")


class NeedsPartitionFilter(WarehouseError):
    """The table has require_partition_filter."""

    def __init__(self, table: str, column: str) -> None:
        super().__init__(
            f"{table} may be read only with a filter on {column}. Make that column its time_filter, or filter "
            "on it in its where and diff_where."
        )
        self.column = column


class NoDataset(WarehouseError):
    """It may also be in another location, so this does not show that its tables are missing."""


class _Jobs:
    """A cursor over Google's client. The one in its DB-API module cannot cancel, as it shows no job until the end."""

    def __init__(self, client: Any, configuration: Mapping[str, Any]) -> None:
        self._client, self._configuration = client, configuration
        self._job: Any = None
        self._rows: Iterator[Row] = iter(())
        self.description: list[tuple[str, str]] = []

    def execute(self, sql: str, *, dry_run: bool = False) -> None:
        from google.cloud.bigquery import ConnectionProperty, QueryJobConfig

        config = QueryJobConfig(
            **self._configuration,
            dry_run=dry_run,
            use_legacy_sql=False,
            # A project may have another default.
            connection_properties=[ConnectionProperty("time_zone", "UTC")],
        )
        self._job = self._client.query(sql, job_config=config)
        found = self._job if dry_run else self._job.result()
        self.description = [(field.name, _type_of(field)) for field in found.schema or ()]
        self._rows = iter(()) if dry_run else map(tuple, found)

    def load(self, file: IO[bytes], table: str) -> None:
        """Add a file's JSON lines to a table."""
        from google.cloud.bigquery import LoadJobConfig

        shared = {key: value for key, value in self._configuration.items() if key in _FOR_EVERY_JOB}
        config = LoadJobConfig(
            **shared, source_format="NEWLINE_DELIMITED_JSON", create_disposition="CREATE_NEVER"
        )
        self._job = self._client.load_table_from_file(file, table, rewind=True, job_config=config)
        self._job.result()

    def fetchall(self) -> list[Row]:
        return list(self._rows)

    def fetchmany(self, size: int) -> list[Row]:
        return list(islice(self._rows, size))

    def cancel(self) -> None:
        if self._job is not None:
            self._client.cancel_job(self._job.job_id, self._job.project, self._job.location)

    def close(self) -> None:
        self._job = None


class _Connection:
    def __init__(self, handle: Any, client: Any, configuration: Mapping[str, Any]) -> None:
        self._client, self._configuration = client, configuration
        self.close = handle.close

    def cursor(self) -> _Jobs:
        return _Jobs(self._client, self._configuration)


class BigQueryWarehouse(RemoteWarehouse):
    dialect = BigQueryDialect()
    kinds: Mapping[Kind, str] = {
        Kind.INTEGER: r"INT64",
        Kind.DECIMAL: r"(BIG)?NUMERIC",
        Kind.FLOAT: r"FLOAT64",
        Kind.TEXT: r"STRING",
        Kind.BOOLEAN: r"BOOL",
        Kind.DATE: r"DATE",
        Kind.TIMESTAMP: r"DATETIME",
        Kind.TIMESTAMP_TZ: r"TIMESTAMP",
        Kind.SCALAR: r"TIME|INTERVAL",
    }

    def _columns_of(self, items: str, relation: str) -> Columns:
        source = self.dialect.source(relation)
        try:
            return super()._columns_of(items, source)
        except NeedsPartitionFilter as refusal:
            # Even a dry run needs one. It reads nothing, so any will do.
            return super()._columns_of(items, f"{source} where {self.dialect.quote(refusal.column)} is null")

    def _describe(self, sql: str) -> Sequence[tuple[str, str]]:
        def describe(cursor: _Jobs, tagged: str) -> list[tuple[str, str]]:
            cursor.execute(tagged, dry_run=True)
            return cursor.description

        return self._send(sql, describe)

    def _session(self) -> Sequence[str]:
        return ()

    def _open(self) -> Any:
        handle = super()._open()
        return _Connection(handle, handle._client if self._credentials.url else handle, self._configuration())

    def _configuration(self) -> dict[str, Any]:
        """The adapter applies the target's limits to each job that it starts, so we must too."""
        options = self._credentials.options
        # A little later than our own, whose error names the fix. It holds even if we are killed outright.
        limits = [
            self._limits.seconds and self._limits.seconds + 30,
            options.get("job_execution_timeout_seconds") or options.get("timeout_seconds"),
        ]
        seconds = min((float(limit) for limit in limits if limit), default=0)
        wanted = {
            "labels": {"app": "dq", "command": self._command or "none"},
            "job_timeout_ms": int(seconds * 1000),
            "maximum_bytes_billed": int(options.get("maximum_bytes_billed") or 0),
            "priority": str(options.get("priority") or "").upper(),
            "reservation": options.get("reservation"),
        }
        return {name: value for name, value in wanted.items() if value}

    @property
    def _place(self) -> list[Any]:
        """One connection reads any project that it has the rights for, and a relation names its project."""
        return []

    def _refusal(self, error: Exception) -> WarehouseError | None:
        # The exception's own text repeats the whole query.
        problem = next(iter(getattr(error, "errors", None) or ()), None)
        if not isinstance(problem, dict):
            return None
        reason, message = problem.get("reason"), str(problem.get("message"))
        if missing := re.match(r"Not found: Table (.*?)(?: was not found in location .*)?$", message):
            return NotFound(missing[1])
        if message.startswith("Not found: Dataset "):
            return NoDataset(f"{message}. Build it with dbt, or check the target's location.")
        if unfiltered := re.match(r"Cannot query over table '(.*?)' without a filter .*'(\w+)'", message):
            return NeedsPartitionFilter(unfiltered[1], unfiltered[2])
        if reason not in _MAYBE_ABOUT_ROWS or re.search(r" at \[\d+:\d+\]$", message):
            return self._error(message)
        job = getattr(getattr(error, "query_job", None), "job_id", None)
        if job:
            return WarehouseError(f"BigQuery failed with {reason}. Its job {job} has the details.")
        # A dry run is refused before any row is read, but a load fails on one.
        return self._error(message, quotes_data=reason == "invalid")


def _type_of(field: Any) -> str:
    if field.field_type in ("RECORD", "STRUCT"):
        name = f"STRUCT<{', '.join(f'{part.name} {_type_of(part)}' for part in field.fields)}>"
    else:
        name = _STANDARD_NAMES.get(field.field_type, field.field_type)
    return f"ARRAY<{name}>" if field.mode == "REPEATED" else name
