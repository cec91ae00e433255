"""Snowflake, opened from a dbt-snowflake target or a snowflake:// URL."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import MissingRelation
from dq_dagster.warehouse.dialect import Dialect, without_trailing_zeros
from dq_dagster.warehouse.remote import NotFound, RemoteWarehouse, attempt
from dq_dagster.warehouse.types import Column, Kind

_TIME_TYPES = {Kind.DATE: "date", Kind.TIMESTAMP: "timestamp_ntz", Kind.TIMESTAMP_TZ: "timestamp_tz"}
#: SQLSTATEs of errors that are about the SQL, the session or a limit, and so quote no row.
_NOT_ABOUT_ROWS = ("42", "0A", "57", "02")


class SnowflakeDialect(Dialect):
    name = "snowflake"
    averages_in_whole_units = True
    double = "double"
    groups_sets_of_expressions = False

    def name_as_dbt(self, name: str) -> str:
        return name.upper() if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", name) else name

    def same_name(self, one: str, other: str) -> bool:
        return _resolved(one) == _resolved(other)

    def string(self, text: str) -> str:
        return super().string(text.replace("\\", "\\\\"))

    def time_literal(self, moment: datetime, kind: Kind) -> str:
        # What a plain TIMESTAMP means depends on the account.
        text = moment.date().isoformat() if kind is Kind.DATE else moment.isoformat(sep=" ")
        return f"cast('{text}' as {_TIME_TYPES[kind]})"

    def float_literal(self, number: float) -> str:
        # A bare number is read as a decimal where it can be, and VALUES looks for one that holds a whole column.
        return self.as_double(f"'{number}'")

    def is_single_precision(self, column: Column) -> bool:
        return False

    def text_of(self, value: str, kind: Kind) -> str:
        # A cast would follow the account's output formats, which by default keep only milliseconds.
        if kind is Kind.DATE:
            return f"to_char({value}, 'YYYY-MM-DD')"
        if kind is Kind.TIMESTAMP:
            return f"rtrim(rtrim(to_char({value}, 'YYYY-MM-DD HH24:MI:SS.FF9'), '0'), '.')"
        if kind is Kind.TIMESTAMP_TZ:
            return f"({self.text_of(f'cast({_in_utc(value)} as timestamp_ntz)', Kind.TIMESTAMP)} || '+00')"
        return super().text_of(value, kind)

    def as_text(self, column: Column) -> str:
        return self.to_json(column) if column.kind is Kind.COMPLEX else super().as_text(column)

    def fetchable(self, column: Column) -> str:
        return self.as_text(column) if column.kind is Kind.COMPLEX else super().fetchable(column)

    def comparable(self, column: Column) -> str:
        """Variants compare by value, while the order of keys in their text is not promised."""
        value = self.quote(column.name)
        if column.kind is not Kind.COMPLEX:
            return value
        return f"to_variant({f'cast({value} as array)' if column.type == 'VECTOR' else value})"

    def exact(self, column: Column) -> str:
        return _uncollated(super().exact(column)) if column.kind is Kind.TEXT else super().exact(column)

    def label(self, column: Column) -> str:
        text = super().label(column)
        return without_trailing_zeros(text) if column.kind is Kind.DECIMAL else text

    def months(self, value: str) -> str:
        return super().months(_in_utc(value))

    def is_finite_time(self, value: str) -> str:
        return f"{value} is not null"

    def count_to(self, last: str) -> str:
        return f"lateral flatten(input => array_generate_range(0, cast({last} as bigint))) as copies"

    def is_finite(self, column: Column) -> str | None:
        # NaN sorts above infinity, so one comparison rejects both.
        test = f"(abs({self.quote(column.name)}) < cast('inf' as double))"
        return test if column.kind is Kind.FLOAT else None

    def length(self, value: str) -> str:
        # An average of integers keeps six decimals.
        return self.as_double(super().length(value))

    def approx_distinct(self, value: str) -> str:
        return f"approx_count_distinct({value})"

    def estimated_median(self, value: str) -> str:
        return f"approx_percentile({value}, 0.5)"

    def json_value(self, value: str) -> str:
        return f"parse_json({value})"

    def to_json(self, column: Column) -> str:
        return f"to_json({self.comparable(column)})"

    def epoch(self, value: str) -> str:
        return f"({self.as_double(f'date_part(epoch_microsecond, {_in_utc(value)})')} / 1000000)"

    def regex_match(self, value: str, pattern: str) -> str:
        # REGEXP_LIKE must match the whole text, and its dot stops at a line break.
        anywhere = self.string(f"(.|\n)*({pattern})(.|\n)*")
        return f"regexp_like({_uncollated(value)}, {anywhere})"

    def fingerprint(self, values: Sequence[str]) -> str:
        return f"hash({', '.join(values)})"


def _in_utc(value: str) -> str:
    """A TIMESTAMP_TZ has an offset of its own, in which its parts would be taken. The session is in UTC."""
    return f"cast({value} as timestamp_ltz)"


def _uncollated(text: str) -> str:
    """A column's own collation may ignore case, and the regex functions refuse text that has one."""
    return f"collate({text}, '')"


def _resolved(relation: str) -> list[str]:
    return [quoted or bare.upper() for quoted, bare in re.findall(r'"((?:[^"]|"")*)"|([^."]+)', relation)]


class SnowflakeWarehouse(RemoteWarehouse):
    dialect = SnowflakeDialect()
    tags_at_end = True
    # As dbt has it. Otherwise each sign-in asks every cloud's metadata service where it is running.
    driver_arguments: Mapping[str, Any] = {"platform_detection_timeout_seconds": 0.0}
    kinds: Mapping[Kind, str] = {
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

    def _describe(self, sql: str) -> Sequence[tuple[str, str]]:
        # It is compiled and not run, so it needs no running warehouse.
        described = self._send(
            f"select * from (\n{sql}\n) as described", lambda cursor, tagged: cursor.describe(tagged)
        )
        return [(item.name, _type_of(item)) for item in described]

    def _session(self) -> Sequence[str]:
        tag = self._credentials.options.get("query_tag") or " ".join(filter(None, ("dq", self._command)))
        # A process that is killed outright cancels nothing, so the server keeps watch too.
        settings = f"timezone = 'UTC', abort_detached_query = true, query_tag = {self.dialect.string(tag)}"
        return [f"alter session set {settings}, autocommit = true"]

    def _open(self) -> Any:
        handle = super()._open()
        (handle.dbapi_connection if self._credentials.url else handle).telemetry_enabled = False
        return handle

    def _interrupt(self, cursor: Any) -> None:
        # The cursor has no cancel. Its session runs nothing else, and takes a second statement meanwhile.
        connection = cursor.connection
        cancel = self._tagged(f"select system$cancel_all_queries({connection.session_id})")
        attempt(lambda: connection.cursor().execute(cancel, timeout=10))

    def _refusal(self, error: Exception) -> WarehouseError | None:
        failure: Any = error
        if not getattr(failure, "sfqid", None) and type(error).__name__ != "ProgrammingError":
            return None
        message = str(failure.raw_msg)
        if missing := re.search(r"(?:Object|Table|Schema|Database) '(.*)' does not exist", message):
            return NotFound(missing[1])
        if str(failure.sqlstate).startswith(_NOT_ABOUT_ROWS) or "SQL compilation error" in message:
            return self._error(message)
        # Any other message may quote a row's value.
        return WarehouseError(
            f"Snowflake failed with error {failure.errno}. Its query {failure.sfqid} has the details."
        )

    @staticmethod
    def _missing(relation: str) -> WarehouseError:
        return MissingRelation(
            f"{relation} does not exist. Build it with dbt, or stop monitoring it. "
            "Snowflake says the same of a table that the role may not see."
        )


def _type_of(described: Any) -> str:
    from snowflake.connector.constants import FIELD_ID_TO_NAME

    name: str = FIELD_ID_TO_NAME[described.type_code]
    spellings = {
        "FIXED": f"NUMBER({described.precision},{described.scale})",
        "REAL": "FLOAT",
        "TEXT": "VARCHAR",
    }
    return spellings.get(name, name)
