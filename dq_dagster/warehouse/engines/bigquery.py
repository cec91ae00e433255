"""BigQuery, opened from a dbt-bigquery target or a bigquery:// URL.

Its DATETIME is our timestamp, and its TIMESTAMP is our instant.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import islice
from tempfile import TemporaryFile
from types import SimpleNamespace
from typing import IO, Any

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse import sign_in
from dq_dagster.warehouse.blocks import Block, to_rows
from dq_dagster.warehouse.connection import NotFound, Row
from dq_dagster.warehouse.dialect import WHOLE_NUMBER_IN_JSON, Dialect
from dq_dagster.warehouse.failures import EngineFailure
from dq_dagster.warehouse.remote import RemoteWarehouse
from dq_dagster.warehouse.staging import StagingWriter
from dq_dagster.warehouse.types import Column, Columns, Kind
from dq_dagster.warehouse.writer import Contents, Schema, TableColumns, WriteResult

#: The API still answers with the names of legacy SQL.
_STANDARD_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}
#: The reasons for which a job is refused before it reads a row.
_REFUSED_UNREAD = (
    "notFound",
    "accessDenied",
    "bytesBilledLimitExceeded",
    "quotaExceeded",
    "rateLimitExceeded",
)
#: An error of the analyser. In a script an error on a row ends with a place too, so the opening must be known.
_ABOUT_SQL = re.compile(
    r"(Syntax error|Unrecognized name|Name \S+ not found|Function not found|No matching signature|Invalid cast"
    r"|SELECT list|Column name|Aggregat|Could not cast literal).* at \[\d+:\d+\]",
    re.DOTALL,
)
_FOR_EVERY_JOB = ("labels", "job_timeout_ms")
#: GENERATE_ARRAY gives about a million elements at most.
_LONGEST_ARRAY = 10_000
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r"}
_TIME_AS_TEXT = r"regexp_replace(cast({0} as string), r'(\.\d*?)0+(\+00)?$', r'\1\2')"


class BigQueryDialect(Dialect):
    name = "bigquery"
    dbt_types = {"TEXT": "STRING", "FLOAT": "FLOAT64", "INTEGER": "INT64"}
    name_quote = "`"
    name_escapes = {**_ESCAPES, "`": "\\`"}
    string_escapes = {**_ESCAPES, "'": "\\'"}
    kinds = {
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
    double = "float64"
    text = "string"
    time_types = {Kind.DATE: "date", Kind.TIMESTAMP: "datetime", Kind.TIMESTAMP_TZ: "timestamp"}
    fetched_as_text = (Kind.COMPLEX, "INTERVAL")

    # A statement may have about a million characters.
    max_select_items = 1000
    max_unions = 20
    groups_sets_of_expressions = False
    # PERCENTILE_CONT is only a window function here.
    has_exact_median = False

    # Without an alias, a column that is named like its table would stand for the whole row.
    source_sql = "{0} as dq_table"
    text_of_sql = {Kind.TIMESTAMP: _TIME_AS_TEXT, Kind.TIMESTAMP_TZ: _TIME_AS_TEXT}
    as_text_sql = {Kind.COMPLEX: "{json}"}
    # TO_JSON_STRING would make JSON's null of SQL's.
    to_json_sql = {
        type_: f"case when {{0}} is not null then to_json_string({plain}) end"
        for type_, plain in (("GEOGRAPHY", "st_astext({0})"), ("BYTES", "to_hex({0})"), (".*", "{0}"))
    }
    label_sql = {Kind.FLOAT: "format('%.15g', {0} + 0)"}
    struct_members_sql = {"STRUCT<.*": "{0}.*"}
    # JSON_VALUE gives NULL for an object or an array.
    json_field_sql = {
        "JSON": "coalesce(json_value({0}, {path}), nullif(to_json_string(json_query({0}, {path})), 'null'))",
        Kind.TEXT: "coalesce(json_value({0}, {path}), json_query({0}, {path}))",
    }
    # A column's own collation may ignore case.
    for_exact_equality_sql = {Kind.TEXT: "collate({0}, '')"}
    as_join_key_sql = {Kind.FLOAT: "cast({0} + 0 as string)"}
    # JSON is stored with its keys in order.
    canonical_json_sql = rf"regexp_replace({{0}}, r'{WHOLE_NUMBER_IN_JSON}', r'\1')"
    as_canonical_json_sql = {".*": "{json}"}
    regex_match_sql = "regexp_contains({0}, {1})"
    fingerprint_sql = "farm_fingerprint(to_json_string(struct({0})))"
    epoch_sql = "(unix_micros(cast({0} as timestamp)) / 1000000)"
    # FLOOR gives a float, by which no window may be partitioned.
    floor_sql = "cast(floor({0}) as int64)"
    is_finite_sql = {Kind.FLOAT: "(not (is_nan({0}) or is_inf({0})))"}
    # As floats, 0.1, 0.2 and 0.3 would not average 0.2, and a NUMERIC keeps only nine decimals.
    average_sql = {Kind.DECIMAL: "cast(avg(cast({0} as bignumeric)) as float64)"}
    # A sum of INT64s is an INT64, which overflows.
    total_sql = {Kind.INTEGER: "sum(cast({0} as numeric))"}
    first_code_sql = "unicode({0})"
    numbers_sql = "unnest([{0}]) as {name}"
    estimated_median_sql = "approx_quantiles({0}, 1000)[safe_offset(500)]"
    repeated_sql = (
        f"{{0}}, unnest(generate_array(0, {{1}} - 1, {_LONGEST_ARRAY})) as copies_before, "
        f"unnest(generate_array(1, least({_LONGEST_ARRAY}, {{1}} - copies_before))) as copy_number"
    )

    def in_common_type(self, column: Column, other: Column) -> str:
        value = self.sql_of(column)
        if column.type == other.type:
            return value
        # Neither = nor UNION takes a TIMESTAMP with a DATE or a DATETIME.
        types = {column.type, other.type}
        common = next((type_ for type_ in ("TIMESTAMP", "DATETIME", "BIGNUMERIC") if type_ in types), None)
        return f"cast({value} as {common})" if common else value

    def subquery(self, sql: str, names: Sequence[str]) -> str:
        if not any(re.fullmatch(r"f\d+_", name) for name in names):
            return super().subquery(sql, names)
        # Only a whole result names a bare expression, and a union takes the names of its first part.
        blanks = ", ".join(f"null as {self.quote(name)}" for name in names)
        return f"(select {blanks} from unnest([1]) where false union all {super().subquery(sql, names)})"


class NeedsPartitionFilter(WarehouseError):
    """The table has require_partition_filter."""

    def __init__(self, table: str, column: str) -> None:
        super().__init__(
            f"{table} may be read only with a filter on {column}. Make that column its time_filter, or filter "
            "on it in its where and diff_where."
        )
        self.column = column


class _JobCursor:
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


class BigQueryWarehouse(RemoteWarehouse):
    dialect = BigQueryDialect()
    # A URL has the project as its host, and a target may call it the database.
    host_options = ("project", "host", "database")
    database_options = ()
    file_options = ("keyfile",)
    # One connection reads any project that it has the rights for, and a relation names its project.
    server_options = ()
    not_found_pattern = r"^Not found: Table (.*?)(?: was not found in location .*)?$"

    def _columns_of(self, items: str, source: str) -> Columns:
        try:
            return super()._columns_of(items, source)
        except NeedsPartitionFilter as refusal:
            # Even a dry run needs one. It reads nothing, so any will do.
            return super()._columns_of(items, f"{source} where {self.dialect.quote(refusal.column)} is null")

    def _describe(self, sql: str) -> Sequence[tuple[str, str]]:
        def describe(cursor: _JobCursor, tagged: str) -> list[tuple[str, str]]:
            cursor.execute(tagged, dry_run=True)
            return cursor.description

        return self._send(self._only_query(sql), describe)

    def _session_statements(self) -> Sequence[str]:
        return ()

    def _open(self) -> Any:
        url = self.credentials.url
        client = (
            sign_in.through_sqlalchemy(url, self.driver_arguments).keywords["client"]
            if url
            else super()._open()
        )
        return SimpleNamespace(cursor=partial(_JobCursor, client, self._configure_jobs()), close=client.close)

    def _configure_jobs(self) -> dict[str, Any]:
        """The settings of our jobs, with the target's limits, which dbt's adapter applies to its own jobs too."""
        options, ours = self.credentials.options, self.credentials.limits.seconds
        # A little later than our own, whose error names the fix. It holds even if we are killed outright.
        limits = [
            ours and ours + 30,
            options.get("job_execution_timeout_seconds") or options.get("timeout_seconds"),
        ]
        seconds = min((float(limit) for limit in limits if limit), default=0)
        wanted = {
            "labels": {"app": "dq", "command": self.credentials.command or "none"},
            "job_timeout_ms": int(seconds * 1000),
            "maximum_bytes_billed": int(options.get("maximum_bytes_billed") or 0),
            "priority": str(options.get("priority") or "").upper(),
            "reservation": options.get("reservation"),
        }
        return {name: value for name, value in wanted.items() if value}

    def _read_failure(self, error: Any, sql: str) -> EngineFailure | None:
        # The exception's own text repeats the whole query.
        problem = next(iter(getattr(error, "errors", None) or ()), None)
        if not isinstance(problem, dict):
            return None
        reason, message = str(problem.get("reason")), str(problem.get("message"))
        is_about_sql = reason in _REFUSED_UNREAD or bool(_ABOUT_SQL.fullmatch(message))
        return EngineFailure(
            reason, message, is_about_sql, getattr(getattr(error, "query_job", None), "job_id", None)
        )

    def _translate(self, error: Exception, sql: str) -> WarehouseError:
        failure = self._read_failure(error, sql)
        message = failure.message if failure else ""
        if failure and failure.code == "notFound" and message.startswith("Not found: Dataset "):
            # It may also be in another location, so this does not show that any one table is missing.
            return NotFound(f"{message}. Build it with dbt, or check the target's location.")
        if unfiltered := re.match(
            r"Cannot query over table '([\w.:-]+)' without a filter .*'(\w+)'", message
        ):
            return NeedsPartitionFilter(unfiltered[1], unfiltered[2])
        return super()._translate(error, sql)


class BigQueryWriter(StagingWriter):
    """Rows arrive by load jobs, which cost nothing and have no limit on a statement's length."""

    column_types = {Kind.INTEGER: "int64", Kind.BOOLEAN: "bool"}
    list_columns_sql = """
        select table_name, table_type, column_name
        from {schema}.INFORMATION_SCHEMA.TABLES join {schema}.INFORMATION_SCHEMA.COLUMNS using (table_name)"""
    find_schema_sql = "select count(*) from {schema}.INFORMATION_SCHEMA.TABLES"
    # BigQuery rolls back a script's transaction if any statement fails.
    put_in_place_sql = (
        """begin transaction;
        delete from {table} where true;
        insert into {table} ({names}) select {names} from {staged};
        commit transaction""",
    )

    def replace(self, schema: Schema, tables: Sequence[Contents], owner: str, **choices: Any) -> WriteResult:
        # A dataset without a project would be looked for in the one that pays, which may be another.
        url, options = self.warehouse.credentials.url, self.warehouse.credentials.options
        own = options.get("host") if url else options.get("project", options.get("database"))
        return super().replace(Schema(schema.database or own, schema.name), tables, owner, **choices)

    def load(self, relation: str, columns: TableColumns, blocks: Iterable[Block]) -> None:
        with TemporaryFile() as file:
            for row in to_rows(blocks):
                record = dict(zip(columns, map(_as_json, row), strict=True))
                file.write(json.dumps(record, ensure_ascii=False).encode(errors="replace") + b"\n")
            if file.tell():
                table = relation.replace("`", "")
                self.warehouse.execute(f"load {table}", lambda jobs, _: jobs.load(file, table))


def _type_of(field: Any) -> str:
    if field.field_type in ("RECORD", "STRUCT"):
        name = f"STRUCT<{', '.join(f'{part.name} {_type_of(part)}' for part in field.fields)}>"
    else:
        name = _STANDARD_NAMES.get(field.field_type, field.field_type)
    return f"ARRAY<{name}>" if field.mode == "REPEATED" else name


def _as_json(cell: object) -> object:
    """A cell as a load job takes it. Integers go as text, or those of 16 digits or more would be rounded."""
    is_text = type(cell) is int or isinstance(cell, datetime)
    is_text |= isinstance(cell, float) and not math.isfinite(cell)
    return str(cell) if is_text else cell
