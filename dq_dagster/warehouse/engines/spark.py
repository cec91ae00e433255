"""Spark 3.4 or later, opened from a dbt-spark target or a hive:// URL."""

import re
import time
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakSet

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Credentials, Row
from dq_dagster.warehouse.dialect import TRAILING_ZEROS, Dialect
from dq_dagster.warehouse.failures import EngineFailure
from dq_dagster.warehouse.remote import RemoteWarehouse
from dq_dagster.warehouse.staging import StagingWriter
from dq_dagster.warehouse.types import Kind
from dq_dagster.warehouse.writer import Schema

#: By default JSON keeps only milliseconds.
_MICROSECONDS = "yyyy-MM-dd HH:mm:ss.SSSSSS"
_JSON_OPTIONS = f"map('timestampFormat', '{_MICROSECONDS}xxx', 'timestampNTZFormat', '{_MICROSECONDS}')"
#: Of Thrift's TOperationState: initialized, running and pending; and finished.
_UNDER_WAY, _FINISHED = (0, 1, 7), 2
_BY_KEY = "(one, other) -> if(one.key < other.key, -1, if(one.key > other.key, 1, 0))"
_TRAILING_ZEROS = TRAILING_ZEROS.replace("\\", "\\\\")
#: What a message begins with: the names of exceptions and errors, before any text that could be a row's.
_HEADING = re.compile(r"(?:(?:org|java|com)\.[\w.$]+: |Error running query: |\[[A-Z][A-Z_.\d]+\] )*")


class SparkDialect(Dialect):
    name = "spark"
    dbt_types = {}
    name_quote = "`"
    name_escapes = {"`": "``"}
    string_escapes = {"\\": "\\\\", "'": "\\'"}
    ignores_case = True
    kinds = {
        Kind.INTEGER: r"(tiny|small|big)?int",
        Kind.DECIMAL: r"decimal\(.*\)",
        Kind.FLOAT: r"float|double",
        Kind.TEXT: r"(string|(var)?char\(\d+\))( collate .*)?",
        Kind.BOOLEAN: r"boolean",
        Kind.DATE: r"date",
        Kind.TIMESTAMP: r"timestamp_ntz",
        Kind.TIMESTAMP_TZ: r"timestamp",
        Kind.SCALAR: r"void|interval .*|time\(\d\)",
    }
    text = "string"
    time_types = {Kind.DATE: "date", Kind.TIMESTAMP: "timestamp_ntz", Kind.TIMESTAMP_TZ: "timestamp"}
    averages_in_whole_units = True

    text_of_sql = {Kind.TIMESTAMP_TZ: "(cast({0} as string) || '+00')"}
    # A cast would spell ['a, b'] and ['a', 'b'] alike.
    as_text_sql = {"binary": "hex({0})", Kind.COMPLEX: "{json}"}
    to_json_sql = {
        "binary": """('"' || hex({0}) || '"')""",
        "map<.*": f"to_json(map_from_entries(array_sort(map_entries({{0}}), {_BY_KEY})), {_JSON_OPTIONS})",
        ".*": f"to_json({{0}}, {_JSON_OPTIONS})",
    }
    label_sql = {
        Kind.FLOAT: f"regexp_replace(format_string('%.15g', cast({{text}} as double) + 0d), '{_TRAILING_ZEROS}', '$1')",
        Kind.DECIMAL: f"regexp_replace({{text}}, '{_TRAILING_ZEROS}', '$1')",
    }
    struct_members_sql = {"struct<.*": "{0}.*"}
    json_field_sql = {
        Kind.TEXT: "get_json_object({0}, {path})",
        "variant|map<.*": "get_json_object(to_json({0}), {path})",
    }
    json_path_step = "['{0}']"
    # A column's own collation may ignore case.
    for_exact_equality_sql = {r"[\w()]+ collate .*": "{0} collate utf8_binary"}
    # Spark would round the one with more places.
    for_decimal_equality_sql = "{0}"
    regex_match_sql = "({0} rlike {1})"
    fingerprint_sql = "xxhash64({0})"
    # The hash skips a NULL, which would make (1, NULL) the same as (NULL, 1).
    fingerprint_item_sql = "{0}, isnull({0})"
    epoch_sql = "cast(cast({0} as timestamp) as double)"
    # NaN sorts above infinity, so one comparison rejects both.
    is_finite_sql = {Kind.FLOAT: "(abs({0}) < double('Infinity'))"}
    # A sum of BIGINTs is a BIGINT, which overflows.
    total_sql = {"bigint": "sum(cast({0} as decimal(20, 0)))"}
    join_texts_sql = "concat_ws('|', collect_list({0}))"
    estimated_median_sql = "approx_percentile({0}, 0.5)"
    repeated_sql = "{0}, lateral explode(sequence(1, {1})) as copies(copy_number)"


class _Unfinished(Exception):
    """The server's message for a statement that did not finish."""


class SparkWarehouse(RemoteWarehouse):
    dialect = SparkDialect()
    default_port: int | None = 10000
    database_options: tuple[str, ...] = ()
    adapter_wraps_connection = True
    not_found_pattern = r"(?:table or view|schema) (`.*?`) cannot be found"

    def __init__(self, credentials: Credentials) -> None:
        # Its cursor cannot cancel a query, and gives instants in this process's zone.
        if credentials.options.get("method") == "session":
            raise WarehouseError(
                "dbt-spark's method 'session' is not supported. Start Spark's Thrift server, and use a target "
                "with 'method: thrift'."
            )
        self._to_cancel: WeakSet[Any] = WeakSet()
        super().__init__(credentials)

    @property
    def _uses_thrift(self) -> bool:
        return self.credentials.options.get("method") != "odbc"

    def _describe(self, sql: str) -> Sequence[tuple[str, str]]:
        described = self.execute(f"describe query select * from (\n{self._only_query(sql)}\n) as described")
        return [(name, type_) for name, type_, _ in described]

    def _session_statements(self) -> Sequence[str]:
        # Otherwise ${env:NAME} in a pattern or in a row's value would be replaced from the server's environment.
        statements = ["set time zone 'UTC'", "set spark.sql.variable.substitute = false"]
        if self.credentials.may_write:
            # Before Spark 4 a table is text by default, and a line break in a value would split its row.
            statements.append("set spark.sql.legacy.createHiveTableByDefault = false")
        return statements

    def _start(self, cursor: Any, sql: str) -> None:
        if not self._uses_thrift:
            cursor.execute(sql)
            return
        cursor.execute(sql, async_=True)
        # The server holds each poll until the query ends, or for a few seconds.
        while (status := cursor.poll(get_progress_update=False)).operationState in _UNDER_WAY:
            if cursor in self._to_cancel:
                cursor.cancel()
            time.sleep(0.02)
        if status.operationState != _FINISHED:
            raise _Unfinished(status.errorMessage or "")

    def _interrupt(self, cursor: Any) -> None:
        # A Thrift connection serves one thread, which cancels its own query between polls.
        if self._uses_thrift:
            self._to_cancel.add(cursor)
        else:
            super()._interrupt(cursor)

    def _read_failure(self, error: Any, sql: str) -> EngineFailure | None:
        status = getattr(error.args[0], "status", None) if error.args else None
        message = str(status.errorMessage if status else error)
        if not self._uses_thrift:
            # The ODBC driver puts its own words first.
            message = re.sub(r"(?s)^.*?(?=org\.apache\.)", "", message)
        failure = read_spark_message(message)
        return failure if failure.code or isinstance(error, _Unfinished) else None


def read_spark_message(message: str) -> EngineFailure:
    heading = _HEADING.match(message)
    assert heading
    errors, exceptions = re.findall(r"\[(.*?)\]", heading[0]), re.findall(r"\.(\w+): ", heading[0])
    code, text = next(iter(errors or exceptions[::-1]), ""), message[heading.end() :]
    # Databricks names no exception. A value could hold a SQLSTATE, so every one must be of a class about the SQL.
    states = {state[:2] for state in re.findall(r"SQLSTATE: (\w+)", text)}
    if re.search("(Analysis|Parse)Exception: ", heading[0]) or (errors and states == {"42"}):
        return EngineFailure(
            code, f"[{code}] " + re.split(r"SQLSTATE|; line \d|\n\n", text.strip())[0], is_about_sql=True
        )
    return EngineFailure(code, text)


class SparkWriter(StagingWriter):
    longest_statement = 2_000_000
    find_schema_sql = "describe schema {schema}"
    # Plain tables cannot delete, and those of Delta Lake and Iceberg overwrite in one step.
    put_in_place_sql = ("insert overwrite table {table} ({names}) select {names} from {staged}",)

    def list_columns(self, schema: Schema) -> Iterator[Row]:
        """Spark has no information schema."""
        for _, table, is_temporary in self.execute(f"show tables in {schema.quoted(self.dialect)}"):
            if is_temporary:
                continue
            # The columns come first, and then a blank line and the details.
            lines = self.execute(f"describe table extended {schema.table(self.dialect, table)}")
            end = next(at for at, (name, *_) in enumerate(lines) if not name or name.startswith("# "))
            table_type = next((value for name, value, _ in lines[end:] if name == "Type"), None)
            yield from ((table, table_type, name) for name, *_ in lines[:end])
