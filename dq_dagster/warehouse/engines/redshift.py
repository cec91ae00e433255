"""Redshift, opened from a dbt-redshift target or a redshift:// URL.

It began as Postgres 8.0, and its compute nodes run only part of that, so nothing is taken from Postgres's dialect.
"""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Credentials, OtherDatabase, Rows
from dq_dagster.warehouse.dialect import (
    Dialect,
    median_by_ranks,
    without_trailing_zeros,
)
from dq_dagster.warehouse.remote import NotFound, RemoteWarehouse, attempt
from dq_dagster.warehouse.types import Column, Kind

#: By object id, which is all that the description of a query gives.
_TYPES = {
    **{16: "boolean", 20: "bigint", 21: "smallint", 23: "integer", 700: "real", 701: "double precision"},
    **{25: "character varying", 705: "character varying", 1043: "character varying", 1042: "character"},
    **{1082: "date", 1114: "timestamp", 1184: "timestamptz", 1083: "time", 1266: "timetz", 1700: "numeric"},
    **{1186: "interval", 1188: "interval year to month", 1190: "interval day to second"},
    **{3000: "geometry", 3999: "geometry", 3001: "geography", 4000: "super", 6551: "varbyte"},
}
_AS_TEXT = {"super": "json_serialize", "geometry": "st_asewkt", "geography": "st_asewkt", "varbyte": "to_hex"}
_MOST_DIGITS = 9
LONGEST_TEXT_BYTES = 65535


class RedshiftDialect(Dialect):
    name = "redshift"
    averages_in_whole_units = True
    # Without a size, text is cut at 256 bytes.
    text = f"varchar({LONGEST_TEXT_BYTES})"
    groups_sets_of_expressions = False
    dbt_parents = ("postgres",)

    def same_name(self, one: str, other: str) -> bool:
        return one.lower() == other.lower()

    def string(self, text: str) -> str:
        return super().string(text.replace("\\", "\\\\"))

    def text_of(self, value: str, kind: Kind) -> str:
        if kind is Kind.BOOLEAN:
            # There is no cast from it to text.
            return f"case when {value} then 'true' when not {value} then 'false' end"
        return super().text_of(value, kind)

    def as_text(self, column: Column) -> str:
        function = _AS_TEXT.get(column.type)
        return f"{function}({self.quote(column.name)})" if function else super().as_text(column)

    def fetchable(self, column: Column) -> str:
        is_plain = column.kind not in (Kind.COMPLEX, Kind.SCALAR)
        return super().fetchable(column) if is_plain else self.as_text(column)

    def exact(self, column: Column) -> str:
        value = super().exact(column)
        if column.type != "character varying":
            return value
        # Comparisons ignore spaces at the end, unless something follows them: here a space of no width.
        return f"case when {value} like '% ' then {value} || chr(8203) else {value} end"

    def label(self, column: Column) -> str:
        text = super().label(column)
        return without_trailing_zeros(text) if column.kind is Kind.DECIMAL else text

    def is_distinct(self, one: str, other: str) -> str:
        # IS DISTINCT FROM is listed as unsupported.
        return f"coalesce({one} <> {other}, ({one} is null) <> ({other} is null))"

    def is_finite_time(self, value: str) -> str:
        # ISFINITE runs only on the leader node.
        return f"({value} between timestamp '0001-01-01 00:00:00' and timestamp '9999-12-31 23:59:59.999999')"

    def median(self, value: str, table: str) -> str:
        # MEDIAN and PERCENTILE_CONT may not stand beside a distinct count.
        return median_by_ranks(value, table)

    def repeated(self, table: str, times: str) -> str:
        """GENERATE_SERIES runs only on the leader node, so a copy's number is made digit by digit.

        Each join matches at least its 0. They are outer joins so that the planner cannot multiply the digits first.
        """
        number = "0"
        for at in reversed(range(_MOST_DIGITS)):
            digits = " union all ".join(f"select {digit} as digit_{at}" for digit in range(10))
            number += f" + digit_{at} * {10**at}"
            table += f"\nleft join ({digits}) as digits_{at} on {number} < {times}"
        return table

    def is_finite(self, column: Column) -> str | None:
        test = f"(abs({self.quote(column.name)}) < {self.float_literal('Infinity')})"
        return test if column.kind is Kind.FLOAT else None

    def total(self, column: Column) -> str:
        # A sum of BIGINTs is a BIGINT, which overflows.
        is_big = column.type == "bigint"
        return f"sum(cast({self.quote(column.name)} as decimal(38, 0)))" if is_big else super().total(column)

    def length(self, value: str) -> str:
        # An average of integers is an integer.
        return self.as_double(super().length(value))

    def approx_distinct(self, value: str) -> str:
        return f"approximate count(distinct {value})"

    def json_value(self, value: str) -> str:
        return value

    def to_json(self, column: Column) -> str:
        return (
            self.as_text(column) if column.type == "super" else f"""('"' || {self.as_text(column)} || '"')"""
        )

    def epoch(self, value: str) -> str:
        # EXTRACT gives a 4-byte integer, which ends in 2038.
        return f"date_part('epoch', cast({value} as timestamp))"

    def regex_match(self, value: str, pattern: str) -> str:
        return f"({value} ~ {self.string(pattern)})"

    def fingerprint(self, values: Sequence[str]) -> str:
        # Chained directly, the hash is that of the values run together, and one NULL would erase it.
        first, *others = (f"coalesce(fnv_hash({value}), 0)" for value in values)
        return reduce(lambda seed, value: f"fnv_hash({value}, {seed})", others, f"fnv_hash({first})")

    def float_literal(self, number: float | str) -> str:
        """A bare number would be read as a decimal, of 38 digits at most."""
        return self.as_double(f"'{number}'")


class _Session:
    """A connection that tells which server process each of its cursors speaks to."""

    def __init__(self, handle: Any, connection: Any, processes: "WeakKeyDictionary[Any, int]") -> None:
        self._connection, self._processes, self.close = connection, processes, handle.close
        # In a transaction, one failed query would fail every later one.
        connection.rollback()
        connection.autocommit = True
        with connection.cursor() as cursor:
            cursor.execute("select pg_backend_pid()")
            [self._process] = cursor.fetchone()

    def cursor(self) -> Any:
        cursor = self._connection.cursor()
        self._processes[cursor] = self._process
        return cursor


class RedshiftWarehouse(RemoteWarehouse):
    dialect = RedshiftDialect()
    kinds: Mapping[Kind, str] = {
        Kind.INTEGER: r"(small|big)int|integer",
        Kind.DECIMAL: r"numeric.*",
        Kind.FLOAT: r"real|double precision",
        Kind.TEXT: r"character( varying)?",
        Kind.BOOLEAN: r"boolean",
        Kind.DATE: r"date",
        Kind.TIMESTAMP: r"timestamp",
        Kind.TIMESTAMP_TZ: r"timestamptz",
        Kind.SCALAR: r"time(tz)?|interval.*",
    }

    def __init__(self, credentials: Credentials) -> None:
        self._processes: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        super().__init__(credentials)

    def _describe(self, sql: str) -> Sequence[tuple[str, str]]:
        def describe(cursor: Any, tagged: str) -> list[tuple[str, str]]:
            self._fetch(cursor, tagged)
            return [(item[0], _type_of(cursor, at)) for at, item in enumerate(cursor.description)]

        return self._send(f"select * from (\n{sql}\n) as described limit 0", describe)

    def _fetch(self, cursor: Any, sql: str) -> Rows:
        found = super()._fetch(cursor, sql)
        singles = [_TYPES.get(item[1]) == "real" for item in cursor.description or ()]
        if not any(singles):
            return found
        return Rows(found.names, [tuple(map(_as_written, row, singles)) for row in found.rows])

    def _session(self) -> Sequence[str]:
        group = self._credentials.options.get("query_group") or "dq"
        return ["set timezone to 'UTC'", f"set query_group to {self.dialect.string(group)}"]

    def _open(self) -> Any:
        handle = super()._open()
        return _Session(handle, handle.dbapi_connection if self._credentials.url else handle, self._processes)

    def _interrupt(self, cursor: Any) -> None:
        def cancel() -> None:
            with self._cursor() as another:
                another.execute(self._tagged(f"select pg_cancel_backend({self._processes[cursor]})"))

        # Amazon's driver cannot cancel, so another session asks.
        attempt(cancel)

    def _refusal(self, error: Exception) -> WarehouseError | None:
        code, message = _answer(error)
        # Class 08 and 57P mean that the session is over.
        if not code or code.startswith(("08", "57P")):
            return None
        if missing := re.match(r'(?i)(?:relation|schema) "?(.*?)"? does not exist', message):
            return NotFound(missing[1])
        if "cross-database" in message.lower():
            return OtherDatabase(f"{message}.")
        # 42704 is an unknown object, such as a setting, whose name may have come from a row.
        is_about_the_sql = code.startswith(("42", "0A", "28", "2B", "3D")) and code != "42704"
        return self._error(message, quotes_data=not is_about_the_sql)


def _as_written(cell: Any, is_single: bool) -> Any:
    """Widened as Amazon's driver does it, a 4-byte 0.1 would break the rule "at most 0.1"."""
    return float(str(np.float32(cell))) if is_single and cell is not None else cell


def _type_of(cursor: Any, at: int) -> str:
    _, type_id, _, _, precision, scale, _ = cursor.description[at]
    name = _TYPES.get(type_id, f"type {type_id}")
    # Amazon's driver leaves the size out of the description, and keeps it as the server packed it.
    if hasattr(cursor, "ps") and (modifier := cursor.ps["row_desc"][at]["type_modifier"]) >= 4:
        precision, scale = divmod(modifier - 4, 1 << 16)
    return f"numeric({precision},{scale})" if name == "numeric" and precision else name


def _answer(error: Any) -> tuple[str | None, str]:
    """The server's SQLSTATE and message, from Amazon's driver or from psycopg2."""
    if getattr(error, "pgcode", None):
        return error.pgcode, error.diag.message_primary
    fields = error.args[0] if error.args and isinstance(error.args[0], dict) else {}
    return fields.get("C"), fields.get("M", "")
