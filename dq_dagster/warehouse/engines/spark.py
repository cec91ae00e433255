"""Spark 3.4 or later, opened from a dbt-spark target or a hive:// URL."""

import re
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar
from weakref import WeakSet

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Credentials
from dq_dagster.warehouse.dialect import TRAILING_ZEROS, Dialect
from dq_dagster.warehouse.remote import NotFound, RemoteWarehouse
from dq_dagster.warehouse.types import Column, Kind, fit_one_decimal

#: By default JSON keeps only milliseconds.
_MICROSECONDS = "yyyy-MM-dd HH:mm:ss.SSSSSS"
_JSON_OPTIONS = f"map('timestampFormat', '{_MICROSECONDS}xxx', 'timestampNTZFormat', '{_MICROSECONDS}')"
#: Of Thrift's TOperationState: initialized, running and pending; and finished.
_UNDER_WAY, _FINISHED = (0, 1, 7), 2


class SparkDialect(Dialect):
    name = "spark"
    averages_in_whole_units = True
    double = "double"
    text = "string"
    dbt_types: Mapping[str, str] = {}

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def same_name(self, one: str, other: str) -> bool:
        return one.replace("`", "").lower() == other.replace("`", "").lower()

    def string(self, text: str) -> str:
        return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"

    def time_literal(self, moment: datetime, kind: Kind) -> str:
        if kind is Kind.DATE:
            return super().time_literal(moment, kind)
        return (
            f"{'timestamp' if kind is Kind.TIMESTAMP_TZ else 'timestamp_ntz'} '{moment.isoformat(sep=' ')}'"
        )

    def text_of(self, value: str, kind: Kind) -> str:
        text = super().text_of(value, kind)
        return f"({text} || '+00')" if kind is Kind.TIMESTAMP_TZ else text

    def as_text(self, column: Column) -> str:
        if column.type == "binary":
            return f"hex({self.quote(column.name)})"
        # A cast would spell ['a, b'] and ['a', 'b'] alike.
        return self.to_json(column) if column.kind is Kind.COMPLEX else super().as_text(column)

    def fetchable(self, column: Column) -> str:
        return self.as_text(column) if column.kind is Kind.COMPLEX else super().fetchable(column)

    def exact(self, column: Column) -> str:
        # A column's own collation may ignore case.
        return super().exact(column) + (
            " collate utf8_binary" if "collate" in column.type and column.kind is Kind.TEXT else ""
        )

    def label(self, column: Column) -> str:
        text = super().label(column)
        if column.kind is Kind.FLOAT:
            text = f"format_string('%.15g', {self.as_double(text)} + 0d)"
        is_fraction = column.kind in (Kind.FLOAT, Kind.DECIMAL)
        return f"regexp_replace({text}, {self.string(TRAILING_ZEROS)}, '$1')" if is_fraction else text

    def identical(self, column: Column, other: Column) -> str:
        # Spark would round the one with more places.
        return super().identical(column, other) if fit_one_decimal(column, other) else self.label(column)

    def is_finite_time(self, value: str) -> str:
        return f"{value} is not null"

    def count_to(self, last: str) -> str:
        return f"lateral explode(sequence(1, {last})) as copies(copy_number)"

    def is_finite(self, column: Column) -> str | None:
        # NaN sorts above infinity, so one comparison rejects both.
        return f"(abs({self.quote(column.name)}) < double('Infinity'))" if column.kind is Kind.FLOAT else None

    def total(self, column: Column) -> str:
        # A sum of BIGINTs is a BIGINT, which overflows.
        is_big = column.type == "bigint"
        return f"sum(cast({self.quote(column.name)} as decimal(20, 0)))" if is_big else super().total(column)

    def approx_distinct(self, value: str) -> str:
        return f"approx_count_distinct({value})"

    def estimated_median(self, value: str) -> str:
        return f"approx_percentile({value}, 0.5)"

    def json_value(self, value: str) -> str:
        return value

    def to_json(self, column: Column) -> str:
        value = self.quote(column.name)
        if column.type == "binary":
            return f"""('"' || hex({value}) || '"')"""
        if column.type.startswith("map<"):
            by_key = "(one, other) -> if(one.key < other.key, -1, if(one.key > other.key, 1, 0))"
            value = f"map_from_entries(array_sort(map_entries({value}), {by_key}))"
        return f"to_json({value}, {_JSON_OPTIONS})"

    def epoch(self, value: str) -> str:
        return self.as_double(f"cast({value} as timestamp)")

    def regex_match(self, value: str, pattern: str) -> str:
        return f"({value} rlike {self.string(pattern)})"

    def fingerprint(self, values: Sequence[str]) -> str:
        # The hash skips a NULL, which would make (1, NULL) the same as (NULL, 1).
        return f"xxhash64({', '.join(f'{value}, isnull({value})' for value in values)})"


class _Failed(Exception):
    """The server's message for a statement that did not finish."""


class SparkWarehouse(RemoteWarehouse):
    dialect = SparkDialect()
    kinds: Mapping[Kind, str] = {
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

    _unwanted: ClassVar[WeakSet[Any]] = WeakSet()

    def __init__(self, credentials: Credentials) -> None:
        # Its cursor cannot cancel a query, and gives instants in this process's zone.
        if credentials.options.get("method") == "session":
            raise WarehouseError(
                "dbt-spark's method 'session' is not supported. Start Spark's Thrift server, and use a target "
                "with 'method: thrift'."
            )
        super().__init__(credentials)

    def _describe(self, sql: str) -> Sequence[tuple[str, str]]:
        described = self._run(f"describe query select * from (\n{sql}\n) as described")
        return [(name, type_) for name, type_, _ in described.rows]

    def _session(self) -> Sequence[str]:
        # Otherwise ${env:NAME} in a pattern or in a row's value would be replaced from the server's environment.
        return ["set time zone 'UTC'", "set spark.sql.variable.substitute = false"]

    def _unwrap(self, handle: Any) -> Any:
        return handle.handle

    def _execute(self, cursor: Any, sql: str) -> None:
        if not _is_thrift(cursor):
            cursor.execute(sql)
            return
        cursor.execute(sql, async_=True)
        # The server holds each poll until the query ends, or for a few seconds.
        while (status := cursor.poll(get_progress_update=False)).operationState in _UNDER_WAY:
            if cursor in self._unwanted:
                cursor.cancel()
            time.sleep(0.02)
        if status.operationState != _FINISHED:
            raise _Failed(status.errorMessage or "")

    def _interrupt(self, cursor: Any) -> None:
        # A Thrift connection serves one thread, which cancels its own query between polls.
        if _is_thrift(cursor):
            self._unwanted.add(cursor)
        else:
            super()._interrupt(cursor)

    def _refusal(self, error: Exception) -> WarehouseError | None:
        status = getattr(error.args[0], "status", None) if error.args else None
        text = str(status.errorMessage if status else error)
        if missing := re.search(r"(?:table or view|schema) (`.*?`) cannot be found", text):
            return NotFound(missing[1])
        if about_sql := re.search(
            r"(?s)(?:Analysis|Parse)Exception: (.*?)(?:SQLSTATE|; line \d|\n\n|$)", text
        ):
            return self._error(about_sql[1])
        # Any other message may quote a row's value, so only the name of the error is passed on.
        if name := re.search(r"\[([A-Z][A-Z_.]+)\]", text) or re.search(r"\b((?:org|java)\.[\w.]+): ", text):
            return WarehouseError(f"Spark failed with {name[1]}. Its log has the details.")
        return (
            WarehouseError("Spark did not finish the query. Its log says why.")
            if isinstance(error, _Failed)
            else None
        )


def _is_thrift(cursor: Any) -> bool:
    return hasattr(cursor, "poll")
