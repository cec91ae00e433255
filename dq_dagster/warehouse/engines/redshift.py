"""Redshift, opened from a dbt-redshift target or a redshift:// URL.

It began as Postgres 8.0, and its compute nodes run only part of that, so nothing is taken from Postgres's dialect.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Credentials, Row
from dq_dagster.warehouse.dialect import TRIMMED_DECIMAL, Dialect
from dq_dagster.warehouse.engines.postgres import SESSION_ENDED, PostgresWarehouse, read_postgres_error
from dq_dagster.warehouse.failures import EngineFailure
from dq_dagster.warehouse.remote import RemoteWarehouse, attempt
from dq_dagster.warehouse.staging import StagingWriter
from dq_dagster.warehouse.types import Kind
from dq_dagster.warehouse.writer import Schema, Writer

#: By object id, which is all that the description of a query gives.
_TYPES = {
    **{16: "boolean", 20: "bigint", 21: "smallint", 23: "integer", 700: "real", 701: "double precision"},
    **{25: "character varying", 705: "character varying", 1043: "character varying", 1042: "character"},
    **{1082: "date", 1114: "timestamp", 1184: "timestamptz", 1083: "time", 1266: "timetz", 1700: "numeric"},
    **{1186: "interval", 1188: "interval year to month", 1190: "interval day to second"},
    **{3000: "geometry", 3999: "geometry", 3001: "geography", 4000: "super", 6551: "varbyte"},
}
_MOST_DIGITS = 9
_LONGEST_TEXT_BYTES = 65535


class RedshiftDialect(Dialect):
    name = "redshift"
    dbt_parents = ("postgres",)
    string_escapes = {"\\": "\\\\", "'": "''"}
    ignores_case = True
    kinds = {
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
    double = "double precision"
    # Without a size, text is cut at 256 bytes.
    text = f"varchar({_LONGEST_TEXT_BYTES})"
    fetched_as_text = (Kind.COMPLEX, Kind.SCALAR)
    groups_sets_of_expressions = False
    # MEDIAN and PERCENTILE_CONT may not stand beside a distinct count.
    has_exact_median = False
    averages_in_whole_units = True

    # A bare number would be read as a decimal, of 38 digits at most.
    float_literal_sql = "cast('{0}' as double precision)"
    # There is no cast from a boolean to text.
    text_of_sql = {Kind.BOOLEAN: "case when {0} then 'true' when not {0} then 'false' end"}
    as_text_sql = {
        "super": "json_serialize({0})",
        "geometry|geography": "st_asewkt({0})",
        "varbyte": "to_hex({0})",
    }
    to_json_sql = {
        **{type_: f"""('"' || {sql} || '"')""" for type_, sql in as_text_sql.items()},
        "super": as_text_sql["super"],
        ".*": f"""('"' || cast({{0}} as {text}) || '"')""",
    }
    label_sql = {Kind.DECIMAL: TRIMMED_DECIMAL}
    # A field that is not there comes back as empty text. The last argument makes NULL of what is no JSON.
    json_field_sql = {
        "super": "nullif(json_extract_path_text(json_serialize({0}), {keys}, true), '')",
        Kind.TEXT: "nullif(json_extract_path_text({0}, {keys}, true), '')",
    }
    # Comparisons ignore spaces at the end, unless something follows them: here a space of no width.
    for_exact_equality_sql = {
        "character varying": "case when {0} like '% ' then {0} || chr(8203) else {0} end"
    }
    # IS DISTINCT FROM is listed as unsupported.
    is_distinct_sql = "coalesce({0} <> {1}, ({0} is null) <> ({1} is null))"
    regex_match_sql = "({0} ~ {1})"
    # EXTRACT gives a 4-byte integer, which ends in 2038.
    epoch_sql = "date_part('epoch', cast({0} as timestamp))"
    # ISFINITE runs only on the leader node.
    is_finite_time_sql = (
        "({0} between timestamp '0001-01-01 00:00:00' and timestamp '9999-12-31 23:59:59.999999')"
    )
    # An average of integers is an integer.
    length_sql = "cast(length({0}) as double precision)"
    is_finite_sql = {Kind.FLOAT: "(abs({0}) < cast('Infinity' as double precision))"}
    # A sum of BIGINTs is a BIGINT, which overflows.
    total_sql = {"bigint": "sum(cast({0} as decimal(38, 0)))"}
    join_texts_sql = "listagg({0}, '|')"
    # VALUES is no table here.
    numbers_sql = "({selects}) as dq_numbers"
    approx_distinct_sql = "approximate count(distinct {0})"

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

    def fingerprint(self, values: Sequence[str]) -> str:
        # Chained directly, the hash is that of the values run together, and one NULL would erase it.
        first, *others = (f"coalesce(fnv_hash({value}), 0)" for value in values)
        return reduce(lambda seed, value: f"fnv_hash({value}, {seed})", others, f"fnv_hash({first})")


class RedshiftWarehouse(RemoteWarehouse):
    dialect = RedshiftDialect()
    default_port = 5439
    not_found_pattern = PostgresWarehouse.not_found_pattern
    other_database_pattern = PostgresWarehouse.other_database_pattern

    def __init__(self, credentials: Credentials) -> None:
        #: The server process that each cursor speaks to.
        self._processes: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        super().__init__(credentials)

    def _type_at(self, cursor: Any, position: int) -> str:
        _, type_id, _, _, precision, scale, _ = cursor.description[position]
        name = _TYPES.get(type_id, f"type {type_id}")
        if name != "numeric":
            return name
        # psycopg2 describes the size. Amazon's driver keeps it only in `ps`, packed as the server sent it.
        if precision is None and hasattr(cursor, "ps"):
            precision, scale = divmod(max(cursor.ps["row_desc"][position]["type_modifier"] - 4, 0), 1 << 16)
        return f"numeric({precision},{scale})" if precision else name

    def _read_rows(self, cursor: Any, most: int | None = None) -> list[Row]:
        rows = super()._read_rows(cursor, most)
        singles = [_TYPES.get(item[1]) == "real" for item in cursor.description]
        return [tuple(map(_undo_widening, row, singles)) for row in rows] if any(singles) else rows

    def _session_statements(self) -> Sequence[str]:
        group = self.credentials.options.get("query_group") or "dq"
        return ["set timezone to 'UTC'", f"set query_group to {self.dialect.string(group)}"]

    def _open(self) -> Any:
        connection = super()._open()
        # In a transaction, one failed query would fail every later one.
        connection.rollback()
        connection.autocommit = True
        with connection.cursor() as cursor:
            cursor.execute("select pg_backend_pid()")
            [process] = cursor.fetchone()

        def open_cursor() -> Any:
            cursor = connection.cursor()
            self._processes[cursor] = process
            return cursor

        return SimpleNamespace(cursor=open_cursor, close=connection.close)

    def _interrupt(self, cursor: Any) -> None:
        def cancel() -> None:
            with self._cursor() as another:
                another.execute(self._tag(f"select pg_cancel_backend({self._processes[cursor]})"))

        # Amazon's driver cannot cancel, so another session asks.
        attempt(cancel)

    def _read_failure(self, error: Any, sql: str) -> EngineFailure | None:
        # A URL may choose psycopg2. Amazon's driver gives the fields of the server's answer by their letters.
        fields = error.args[0] if error.args else None
        if not isinstance(fields, dict):
            return read_postgres_error(error)
        if fields.get("C", "08").startswith(SESSION_ENDED):
            return None
        # As on Postgres, an error about the SQL has a position and no context.
        return EngineFailure(
            f"SQLSTATE {fields['C']}", fields.get("M", ""), "P" in fields and "W" not in fields
        )


class RedshiftWriter(StagingWriter):
    """Inserts its rows, since Redshift's COPY reads only from S3 and the like."""

    float_sql = RedshiftDialect.float_literal_sql
    # A late-binding view has no columns here.
    list_columns_sql = """
        select relname, case when relkind = 'v' then 'VIEW' end, attname
        from pg_catalog.pg_class as c
        join pg_catalog.pg_namespace as n on n.oid = relnamespace
        left join pg_catalog.pg_attribute on attrelid = c.oid and attnum > 0
        where lower(nspname) = {name}"""
    # The information schema lists only those that the user owns.
    find_schema_sql = "select 1 from pg_catalog.pg_namespace where lower(nspname) = {name}"
    create_schema_sql = "create schema if not exists {bare}"

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The staging happens inside a real transaction."""
        #: The copy of each view that is taken over.
        self._views: dict[str, str] = {}
        with Writer.transaction(self), super().transaction():
            yield

    def list_columns(self, schema: Schema) -> Iterable[Row]:
        [(database,)] = self.execute("select current_database()")
        if schema.database and not self.dialect.same_name(schema.database, database):
            raise WarehouseError(
                f"The target connects to the database {database}, so nothing was written to {schema.database}. "
                "Choose another --schema or --target."
            )
        return super().list_columns(schema)

    def turn_into_table(self, schema: Schema, view: str, copy: str) -> None:
        if not self._views:
            self._last_step.append(self._replace_views)
        self._views[schema.table(self.dialect, view)] = schema.table(self.dialect, copy)

    def _replace_views(self) -> None:
        # Some are bound to others, and can be dropped only with them.
        self.execute(f"drop view {', '.join(self._views)}")
        for relation, copy in self._views.items():
            self.execute(f"create table {relation} (like {copy})")

    def literal(self, cell: object) -> str:
        return super().literal(_cut_to_fit(cell) if isinstance(cell, str) else cell)


def _undo_widening(cell: Any, is_single: bool) -> Any:
    """Make a 4-byte 0.1 read as 0.1. As Amazon's driver widens it, it would break the rule "at most 0.1"."""
    return float(str(np.float32(cell))) if is_single and cell is not None else cell


def _cut_to_fit(text: str) -> str:
    """Cut to what a column holds, since one long value would fail the whole insert."""
    stored = text.replace("\0", "\ufffd").encode(errors="replace")
    if len(stored) <= _LONGEST_TEXT_BYTES:
        return text
    return stored[: _LONGEST_TEXT_BYTES - len("…".encode())].decode(errors="ignore") + "…"
