"""Postgres 14 or later, opened from a dbt-postgres target."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg2
import psycopg2.extensions

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Credentials, OtherDatabase, Rows, Warehouse
from dq_dagster.warehouse.dialect import LARGEST_SQUARABLE, Dialect
from dq_dagster.warehouse.guard import confine_postgres
from dq_dagster.warehouse.types import Column, Columns, Kind

_KINDS = {
    **dict.fromkeys(("int2", "int4", "int8"), Kind.INTEGER),
    **dict.fromkeys(("float4", "float8"), Kind.FLOAT),
    **dict.fromkeys(("text", "varchar", "bpchar", "citext", "name"), Kind.TEXT),
    **dict.fromkeys(("uuid", "enum", "time", "interval", "inet"), Kind.SCALAR),
    "numeric": Kind.DECIMAL,
    "bool": Kind.BOOLEAN,
    "date": Kind.DATE,
    "timestamp": Kind.TIMESTAMP,
    "timestamptz": Kind.TIMESTAMP_TZ,
}
_LIBPQ_OPTIONS = (
    *("host", "port", "user", "password", "dbname", "connect_timeout", "keepalives_idle", "options"),
    *("sslmode", "sslcert", "sslkey", "sslrootcert"),
)
_ALIASES = {"database": "dbname", "pass": "password"}
#: The session's default is not enough, as a function can change it.
_READ_ONLY = "set transaction read only"
_UNKNOWN_NAMES = ("42P01", "42704", "42883", "3F000")
# A domain has the kind of the type beneath it.
_BASE_TYPE = """(
    select case when base.typtype = 'e' then 'enum' else base.typname end
    from pg_type own join pg_type base on base.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
    where own.oid = {}
)"""


class PostgresDialect(Dialect):
    name = "postgres"
    text = "text"

    def is_finite(self, column: Column) -> str | None:
        # NUMERIC holds NaN too. Postgres sorts NaN above infinity, so one comparison rejects both.
        if column.kind is Kind.INTEGER:
            return None
        return f"abs({self.quote(column.name)}) < 'Infinity'"

    def for_moments(self, column: Column) -> str:
        if column.kind is Kind.DECIMAL:
            # Exact, and quicker than casting each value, which goes through text.
            quoted = self.quote(column.name)
            return f"case when abs({quoted}) < {LARGEST_SQUARABLE} then {quoted} end"
        return super().for_moments(column)

    def exact(self, column: Column) -> str:
        # CITEXT ignores case.
        return (
            f"cast({self.quote(column.name)} as text)" if column.kind is Kind.TEXT else super().exact(column)
        )

    def label(self, column: Column) -> str:
        if column.kind in (Kind.DECIMAL, Kind.FLOAT):
            return f"cast(trim_scale(cast({self.quote(column.name)} as numeric)) as text)"
        return super().label(column)

    def json_value(self, value: str) -> str:
        return f"cast({value} as jsonb)"

    def document(self, column: Column) -> str:
        if column.type == "jsonb":
            return super().document(column)
        # JSONB cannot hold a NUL. Its symbol stands in, with a code point that is reserved for such uses.
        return self.json_value(rf"replace(cast({self.quote(column.name)} as text), '\u0000', '\u2400\uffff')")

    def fetchable(self, column: Column) -> str:
        # The spaces that pad a CHAR are no part of its value.
        return self.exact(column) if column.kind is Kind.TEXT else super().fetchable(column)

    def epoch(self, value: str) -> str:
        # EXTRACT gives NUMERIC, which is several times slower.
        return f"date_part('epoch', {value})"

    def regex_match(self, value: str, pattern: str) -> str:
        return f"({value} ~ {self.string(pattern)})"

    def fingerprint(self, values: Sequence[str]) -> str:
        return f"hash_record_extended(row({', '.join(values)}), 0)"


class PostgresWarehouse(Warehouse):
    dialect = PostgresDialect()

    def __init__(self, credentials: Credentials) -> None:
        super().__init__(credentials)
        self._options = {_ALIASES.get(key, key): value for key, value in credentials.options.items()}
        self._opened: list[psycopg2.extensions.connection] = []
        self._idle = [self._connect()]

    def query(self, sql: str) -> Rows:
        return self._send(f"{_READ_ONLY}; {_single_query(sql)}", fetch)

    def query_whole_tables(self, sql: str) -> Rows:
        # A table that dbt has just built has no statistics, and a wrong guess would make the join quadratic.
        return self._send(f"{_READ_ONLY}; set local enable_nestloop = off; {_single_query(sql)}", fetch)

    def confine(self, sql: str) -> None:
        confine_postgres(self, sql)

    def columns(self, relation: str) -> Columns:
        described = self.query(f"""
            select attname, format_type(atttypid, atttypmod), {_BASE_TYPE.format("atttypid")}, attnotnull
            from pg_attribute
            where attrelid = to_regclass({self.dialect.string(relation)}) and attnum > 0 and not attisdropped
            order by attnum""").rows
        if not described:
            raise self._missing(relation)
        return Columns(
            [
                Column(name, type_, _KINDS.get(base, Kind.COMPLEX), not required)
                for name, type_, base, required in described
            ]
        )

    def columns_of_query(self, sql: str) -> Columns:
        def describe(cursor: psycopg2.extensions.cursor, tagged: str) -> list[tuple[str, int]]:
            cursor.execute(tagged)
            return [(item.name, item.type_code) for item in cursor.description or ()]

        found = self._send(_single_query(f"select * from ({sql}) as described limit 0"), describe)
        types = self.query(f"""
            select listed.oid, format_type(listed.oid, null), {_BASE_TYPE.format("listed.oid")}
            from pg_type listed where oid in ({", ".join(str(oid) for _, oid in found) or "null"})""").rows
        by_id = {oid: (type_, _KINDS.get(base, Kind.COMPLEX)) for oid, type_, base in types}
        return Columns([Column(name, *by_id[oid]) for name, oid in found])

    def address_of(self, relation: str, home: Warehouse) -> str | None:
        # A server has many names, but only one moment at which it started.
        identity = "select pg_postmaster_start_time(), current_database()"
        if not isinstance(home, PostgresWarehouse) or self.query(identity) != home.query(identity):
            return None
        try:
            self.query(f"select * from {relation} limit 0")
        except WarehouseError:
            return None
        return relation

    def export(self, sql: str, file: Path) -> None:
        with file.open("wb") as stream:
            self._send(
                f"copy ({_single_query(sql)}) to stdout (format csv)",
                lambda cursor, tagged: cursor.copy_expert(tagged, stream),
            )

    def kind_of(self, expression: str, relation: str) -> Kind:
        type_id = f"pg_typeof((select {expression} from {relation} limit 0))"
        [(base,)] = self.query(f"select {_BASE_TYPE.format(type_id)}").rows
        return _KINDS.get(base, Kind.COMPLEX)

    def close(self) -> None:
        super().close()
        for connection in self._opened:
            connection.close()

    def _interrupt(self, cursor: psycopg2.extensions.cursor) -> None:
        with suppress(psycopg2.Error):
            cursor.connection.cancel()

    @contextmanager
    def _cursor(self) -> Iterator[psycopg2.extensions.cursor]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect()
        try:
            with connection.cursor() as cursor:
                yield cursor
        except psycopg2.Error as error:
            message = ". ".join(filter(None, (error.diag.message_primary, error.diag.message_hint)))
            # A name that is not found, and is nowhere in the SQL, came from a row.
            is_computed = (error.pgcode or "").startswith(_UNKNOWN_NAMES) and not (
                error.diag.statement_position or error.diag.internal_position
            )
            quotes_data = is_computed or isinstance(error, psycopg2.DataError)
            failure = self._error(message or str(error), quotes_data=quotes_data)
            if error.diag.source_function == "RangeVarGetRelidExtended" and error.pgcode == "0A000":
                failure = OtherDatabase(*failure.args)
            raise failure from None
        finally:
            if not connection.closed:
                self._idle.append(connection)

    def _connect(self) -> psycopg2.extensions.connection:
        given: dict[str, Any] = {key: self._options[key] for key in _LIBPQ_OPTIONS if self._options.get(key)}
        session = [
            "set default_transaction_read_only = on",
            "set time zone 'UTC'",
            "set standard_conforming_strings = on",
            # Compiling a hundred aggregates takes longer than running them.
            "set jit = off",
            *self._in_case_we_are_killed(),
            *(
                f"set {key} to {self._options[key]}"
                for key in ("role", "search_path")
                if self._options.get(key)
            ),
        ]
        try:
            connection: psycopg2.extensions.connection = psycopg2.connect(
                **{"connect_timeout": 10, **given}, application_name="dq", client_encoding="utf8"
            )
            self._opened.append(connection)
            connection.autocommit = True
            connection.cursor().execute(self._tagged("; ".join(session)))
        except psycopg2.Error as error:
            raise self._error(
                f"Could not connect to Postgres: {error} Check the dbt target or URL."
            ) from None
        return connection

    def _in_case_we_are_killed(self) -> Iterator[str]:
        """A process that is killed outright cancels nothing, so the server keeps watch too."""
        change = "select set_config(name, '{}', false) from pg_settings where name = '{}' and {}"
        # Not every system can tell that a client has gone, and the others refuse the setting.
        yield change.format(2000, "client_connection_check_interval", "version() like '%linux%'")
        if self._limits.seconds:
            # A little later than our own, whose error names the fix. A stricter limit of the server's stays.
            limit = min(int(self._limits.seconds + 30) * 1000, 2**31 - 1)
            yield change.format(
                limit,
                "statement_timeout",
                f"case when vartype = 'integer' then setting::bigint not between 1 and {limit} end",
            )


def _single_query(sql: str) -> str:
    """A second statement could begin a transaction that writes, and even in one that only reads COPY writes files."""
    if ";" not in sql and re.match(r"\s*(select|with|show)\b", sql):
        return sql
    # This is slow to import, and our own queries seldom need it.
    from dq_dagster.warehouse.statements import only_query

    return only_query(sql, "postgres")


def fetch(cursor: psycopg2.extensions.cursor, sql: str) -> Rows:
    cursor.execute(sql)
    names = tuple(item.name for item in cursor.description or ())
    return Rows(names, [] if cursor.description is None else cursor.fetchall())
