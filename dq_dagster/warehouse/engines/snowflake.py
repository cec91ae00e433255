"""Snowflake, opened from a dbt-snowflake target or a snowflake:// URL."""

import re
from collections.abc import Sequence
from typing import Any

from dq_dagster.warehouse.dialect import TRIMMED_DECIMAL, Dialect
from dq_dagster.warehouse.failures import EngineFailure
from dq_dagster.warehouse.remote import RemoteWarehouse, attempt
from dq_dagster.warehouse.staging import StagingWriter
from dq_dagster.warehouse.types import Kind

#: A TIMESTAMP_TZ has an offset of its own, in which its parts would be taken. The session is in UTC.
_IN_UTC = "cast({0} as timestamp_ltz)"
_TIME_AS_TEXT = "rtrim(rtrim(to_char({0}, 'YYYY-MM-DD HH24:MI:SS.FF9'), '0'), '.')"


class SnowflakeDialect(Dialect):
    name = "snowflake"
    string_escapes = {"\\": "\\\\", "'": "''"}
    kinds = {
        Kind.INTEGER: r"NUMBER\(\d+,0\)",
        Kind.DECIMAL: r"NUMBER\(.*\)",
        Kind.FLOAT: r"FLOAT",
        Kind.TEXT: r"VARCHAR",
        Kind.BOOLEAN: r"BOOLEAN",
        Kind.DATE: r"DATE",
        Kind.TIMESTAMP: r"TIMESTAMP(_NTZ)?",
        Kind.TIMESTAMP_TZ: r"TIMESTAMP_L?TZ",
        Kind.SCALAR: r"TIME|INTERVAL_.*",
    }
    # What a plain TIMESTAMP means depends on the account.
    time_types = {Kind.DATE: "date", Kind.TIMESTAMP: "timestamp_ntz", Kind.TIMESTAMP_TZ: "timestamp_tz"}
    single_precision_types = ()
    groups_sets_of_expressions = False
    averages_in_whole_units = True

    time_literal_sql = "cast('{0}' as {type})"
    # A bare number is read as a decimal where it can be, and VALUES looks for one that holds a whole column.
    float_literal_sql = "cast('{0}' as double)"
    # A cast would follow the account's output formats, which by default keep only milliseconds.
    text_of_sql = {
        Kind.DATE: "to_char({0}, 'YYYY-MM-DD')",
        Kind.TIMESTAMP: _TIME_AS_TEXT,
        Kind.TIMESTAMP_TZ: f"({_TIME_AS_TEXT.format(f'cast({_IN_UTC} as timestamp_ntz)')} || '+00')",
    }
    as_text_sql = {Kind.COMPLEX: "{json}"}
    to_json_sql = {
        "VECTOR": "to_json(to_variant(cast({0} as array)))",
        Kind.COMPLEX: "to_json(to_variant({0}))",
        ".*": "to_json({0})",
    }
    label_sql = {Kind.DECIMAL: TRIMMED_DECIMAL}
    json_field_sql = {
        "VARIANT|OBJECT|MAP": "cast(to_variant({0}){subscripts} as varchar)",
        Kind.TEXT: "cast(try_parse_json({0}){subscripts} as varchar)",
    }
    # Variants compare by value, while the order of keys in their text is not promised.
    groupable_sql = {"VECTOR": "to_variant(cast({0} as array))", Kind.COMPLEX: "to_variant({0})"}
    # A column's own collation may ignore case.
    for_exact_equality_sql = {Kind.TEXT: "collate({0}, '')"}
    canonical_json_sql = "parse_json({0})"
    # The regex functions refuse text that has a collation.
    regex_match_sql = "regexp_like(collate({0}, ''), {1})"
    epoch_sql = f"(cast(date_part(epoch_microsecond, {_IN_UTC}) as double) / 1000000)"
    in_utc_sql = _IN_UTC
    # An average of integers keeps six decimals.
    length_sql = "cast(length({0}) as double)"
    # NaN sorts above infinity, so one comparison rejects both.
    is_finite_sql = {Kind.FLOAT: "(abs({0}) < cast('inf' as double))"}
    first_code_sql = "unicode({0})"
    join_texts_sql = "listagg({0}, '|')"
    estimated_median_sql = "approx_percentile({0}, 0.5)"
    repeated_sql = "{0}, lateral flatten(input => array_generate_range(0, cast({1} as bigint))) as copies"

    def name_as_dbt(self, name: str) -> str:
        return name.upper() if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", name) else name

    def same_name(self, one: str, other: str) -> bool:
        return _resolve(one) == _resolve(other)

    def regex_match(self, value: str, pattern: str) -> str:
        # REGEXP_LIKE must match the whole text, and its dot stops at a line break.
        return super().regex_match(value, f"(.|\n)*({pattern})(.|\n)*")


def _resolve(relation: str) -> list[str]:
    return [quoted or bare.upper() for quoted, bare in re.findall(r'"((?:[^"]|"")*)"|([^."]+)', relation)]


class SnowflakeWarehouse(RemoteWarehouse):
    dialect = SnowflakeDialect()
    host_options = ("account", "host")
    tags_at_end = True
    # As dbt has it. Otherwise each sign-in asks every cloud's metadata service where it is running.
    driver_arguments = {"platform_detection_timeout_seconds": 0.0}
    file_options = ("private_key_path",)
    not_found_pattern = r"(?:Object|Table|Schema|Database) '(.*)' does not exist"
    missing_relation_advice = "Build it with dbt, grant it to the target's role, or stop monitoring it."

    def _describe(self, sql: str) -> Sequence[tuple[str, str]]:
        # It is compiled and not run, so it needs no running warehouse.
        described = self._send(
            f"select * from (\n{self._only_query(sql)}\n) as described",
            lambda cursor, tagged: cursor.describe(tagged),
        )
        return [(item.name, _type_of(item)) for item in described]

    def _session_statements(self) -> Sequence[str]:
        tag = self.credentials.options.get("query_tag") or " ".join(
            filter(None, ("dq", self.credentials.command))
        )
        # A process that is killed outright cancels nothing, so the server keeps watch too.
        settings = f"timezone = 'UTC', abort_detached_query = true, query_tag = {self.dialect.string(tag)}"
        return [f"alter session set {settings}, autocommit = true"]

    def _open(self) -> Any:
        connection = super()._open()
        connection.telemetry_enabled = False
        return connection

    def _interrupt(self, cursor: Any) -> None:
        # The cursor has no cancel. Its session runs nothing else, and takes a second statement meanwhile.
        connection = cursor.connection
        cancel = self._tag(f"select system$cancel_all_queries({connection.session_id})")
        attempt(lambda: connection.cursor().execute(cancel, timeout=10))

    def _read_failure(self, error: Any, sql: str) -> EngineFailure | None:
        if not getattr(error, "sfqid", None) and type(error).__name__ != "ProgrammingError":
            return None
        message = str(error.raw_msg)
        is_about_sql = message.startswith(("SQL compilation error", "SQL access control error"))
        return EngineFailure(f"error {error.errno}", message, is_about_sql, error.sfqid)


class SnowflakeWriter(StagingWriter):
    column_types = {Kind.TIMESTAMP: "timestamp_ntz"}
    put_in_place_sql = ("insert overwrite into {table} ({names}) select {names} from {staged}",)
    float_sql = SnowflakeDialect.float_literal_sql


def _type_of(described: Any) -> str:
    from snowflake.connector.constants import FIELD_ID_TO_NAME

    name: str = FIELD_ID_TO_NAME[described.type_code]
    spellings = {
        "FIXED": f"NUMBER({described.precision},{described.scale})",
        "REAL": "FLOAT",
        "TEXT": "VARCHAR",
    }
    return spellings.get(name, name)
