"""Postgres 14 or later, opened from a dbt-postgres target or a postgresql:// URL."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

from dq_dagster.warehouse.blocks import Block, in_parts
from dq_dagster.warehouse.connection import Rows
from dq_dagster.warehouse.csv_text import to_csv
from dq_dagster.warehouse.dialect import LARGEST_SQUARABLE, Dialect
from dq_dagster.warehouse.failures import EngineFailure
from dq_dagster.warehouse.guard import confine_postgres
from dq_dagster.warehouse.remote import RemoteWarehouse, attempt
from dq_dagster.warehouse.types import Column, Columns, Kind
from dq_dagster.warehouse.writer import Schema, TableColumns, Writer

#: The SQLSTATEs after which a connection is of no more use.
SESSION_ENDED = ("08", "57P")
_LIBPQ_OPTIONS = (
    *("host", "port", "user", "password", "dbname", "connect_timeout", "keepalives_idle", "options"),
    *("sslmode", "sslcert", "sslkey", "sslrootcert"),
)
_ALIASES = {"database": "dbname", "pass": "password"}
#: The session's default is not enough, as a function can change it.
_READ_ONLY = "set transaction read only"
# A domain has the kind of the type beneath it.
_BASE_TYPE = """(
    select case when base.typtype = 'e' then 'enum' else base.typname end
    from pg_type own join pg_type base on base.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
    where own.oid = {}
)"""
#: The object ids of DATE, TIMESTAMP and TIMESTAMPTZ, each with that of its array.
_TIME_TYPE_IDS = {1082: 1182, 1114: 1115, 1184: 1185}
_BYTEA_TYPE_IDS = {17: 1001}
#: Any number will do, as long as every writer uses the same one.
_ADVISORY_LOCK = 0x64715F7772697465


class PostgresDialect(Dialect):
    name = "postgres"
    # These are the catalog's names for the types.
    kinds = {
        Kind.INTEGER: r"int[248]",
        Kind.DECIMAL: r"numeric",
        Kind.FLOAT: r"float[48]",
        Kind.TEXT: r"text|varchar|bpchar|citext|name",
        Kind.BOOLEAN: r"bool",
        Kind.DATE: r"date",
        Kind.TIMESTAMP: r"timestamp",
        Kind.TIMESTAMP_TZ: r"timestamptz",
        Kind.SCALAR: r"uuid|enum|time|interval|inet",
    }
    double = "double precision"
    text = "text"
    most_stacked_rows = 0
    kinds_to_tally = (Kind.DECIMAL, Kind.TEXT)

    label_sql = dict.fromkeys((Kind.DECIMAL, Kind.FLOAT), "cast(trim_scale(cast({0} as numeric)) as text)")
    struct_field_sql = "({0}).{1}"
    json_field_sql = {
        "json": "json_extract_path_text({0}, {keys})",
        **dict.fromkeys(("jsonb", Kind.TEXT), "jsonb_extract_path_text(cast({0} as jsonb), {keys})"),
    }
    # CITEXT ignores case.
    for_exact_equality_sql = {Kind.TEXT: "cast({0} as text)"}
    # Two collations do not mix, and a NUMERIC may be too large for a double.
    for_counting_sql = {Kind.TEXT: 'cast({0} as text) collate "C"', Kind.DECIMAL: "{0}"}
    canonical_json_sql = "cast({0} as jsonb)"
    # JSONB cannot hold a NUL. Its symbol stands in, with a code point that is reserved for such uses.
    as_canonical_json_sql = {"json": r"replace(cast({0} as text), '\u0000', '\u2400\uffff')"}
    regex_match_sql = "({0} ~ {1})"
    fingerprint_sql = "hash_record_extended(row({0}), 0)"
    # EXTRACT gives NUMERIC, which is several times slower.
    epoch_sql = "date_part('epoch', {0})"
    is_finite_time_sql = "isfinite({0})"
    # NUMERIC holds NaN too. Postgres sorts NaN above infinity, so one comparison rejects both.
    is_finite_sql = dict.fromkeys((Kind.DECIMAL, Kind.FLOAT), "abs({0}) < 'Infinity'")
    # Exact, and quicker than casting each value, which goes through text.
    for_moments_sql = {Kind.DECIMAL: f"case when abs({{0}}) < {LARGEST_SQUARABLE} then {{0}} end"}
    approx_distinct_sql = None

    def fetchable(self, column: Column) -> str:
        # The spaces that pad a CHAR are no part of its value.
        quoted = self.sql_of(column)
        return self.text_of(quoted, column.kind) if column.kind is Kind.TEXT else quoted


class PostgresWarehouse(RemoteWarehouse):
    suits_workers = True
    dialect = PostgresDialect()
    default_port = 5432
    file_options = ("sslcert", "sslkey", "sslrootcert")
    not_found_pattern = r'(?i)^(?:relation|schema) "?(.*?)"? does not exist'
    other_database_pattern = r"(?i)cross-database"

    def query(self, sql: str) -> Rows:
        return self._send(f"{_READ_ONLY}; {self._only_query(sql)}", self._fetch)

    def query_whole_tables(self, sql: str) -> Rows:
        # A table that dbt has just built has no statistics, and a wrong guess would make the join quadratic.
        return self._send(
            f"{_READ_ONLY}; set local enable_nestloop = off; {self._only_query(sql)}", self._fetch
        )

    def confine(self, sql: str) -> None:
        confine_postgres(self, sql)

    def columns(self, relation: str) -> Columns:
        columns = self._read_attributes(f"to_regclass({self.dialect.string(relation)})")
        if not columns.all:
            raise self._missing(relation)
        return columns

    def members_of(self, column: Column, source: str) -> Columns:
        # A composite type may have any name, so only the catalog knows whether this is one.
        if column.kind is not Kind.COMPLEX or column.is_json or column.type.endswith("[]"):
            return Columns(())
        type_id = f"to_regtype({self.dialect.string(column.type)})"
        return self._read_attributes(f"(select typrelid from pg_type where oid = {type_id})")

    def _read_attributes(self, relation_id: str) -> Columns:
        described = self.query(f"""
            select attname, format_type(atttypid, atttypmod), {_BASE_TYPE.format("atttypid")}, attnotnull
            from pg_attribute
            where attrelid = {relation_id} and attnum > 0 and not attisdropped
            order by attnum""").rows
        return Columns(
            [
                Column(name, type_, self.dialect.kind_of_type(base), not required)
                for name, type_, base, required in described
            ]
        )

    def columns_of_query(self, sql: str) -> Columns:
        found = self._describe(sql)
        types = self.query(f"""
            select listed.oid, format_type(listed.oid, null), {_BASE_TYPE.format("listed.oid")}
            from pg_type listed where oid in ({", ".join(str(oid) for _, oid in found) or "null"})""").rows
        by_id = {oid: (type_, self.dialect.kind_of_type(base)) for oid, type_, base in types}
        return Columns([Column(name, *by_id[oid]) for name, oid in found])

    def export(self, sql: str, file: Path) -> None:
        with file.open("wb") as stream:
            self._send(
                f"copy ({self._only_query(sql)}) to stdout (format csv)",
                lambda cursor, tagged: cursor.copy_expert(tagged, stream),
            )

    def _only_query(self, sql: str) -> str:
        """Refuse anything but one query.

        A second statement could begin a transaction that writes, and even in a read-only one COPY writes files.
        """
        # The full proof is slow to import, and our own queries seldom need it.
        is_plain = ";" not in sql and re.match(r"\s*(select|with|show)\b", sql)
        return sql if is_plain else super()._only_query(sql)

    def _identify_server(self) -> object:
        # A server has many names, but only one moment at which it started.
        return self.query("select pg_postmaster_start_time(), current_database()")

    def _interrupt(self, cursor: Any) -> None:
        attempt(cursor.connection.cancel)

    def _read_failure(self, error: Any, sql: str) -> EngineFailure | None:
        return read_postgres_error(error)

    def _open(self) -> Any:
        """Connect with psycopg2. No dbt adapter is needed, since a target's options are libpq's."""
        import psycopg2
        from psycopg2.extensions import new_array_type, new_type, register_type, string_types

        options = {_ALIASES.get(key, key): value for key, value in self.credentials.options.items()}
        given = {"connect_timeout": 10, **{key: options[key] for key in _LIBPQ_OPTIONS if options.get(key)}}
        connection = psycopg2.connect(**given, application_name="dq", client_encoding="utf8")
        connection.autocommit = True
        for type_ids, read in ((_TIME_TYPE_IDS, _read_time), (_BYTEA_TYPE_IDS, _read_bytes)):
            for type_id, array_id in type_ids.items():
                reader = new_type((type_id,), "value", partial(read, string_types[type_id]))
                register_type(reader, connection)
                register_type(new_array_type((array_id,), "values", reader), connection)
        return connection

    def _session_statements(self) -> Sequence[str]:
        options = self.credentials.options
        statements = [
            "set default_transaction_read_only = on",
            "set time zone 'UTC'",
            "set standard_conforming_strings = on",
            # Compiling a hundred aggregates takes longer than running them.
            "set jit = off",
            *self._server_side_limits(),
            *(f"set {key} to {options[key]}" for key in ("role", "search_path") if options.get(key)),
        ]
        return ["; ".join(statements)]

    def _server_side_limits(self) -> Iterator[str]:
        """Statements that make the server end a query itself, in case this process is killed and cannot cancel it."""
        change = "select set_config(name, '{}', false) from pg_settings where name = '{}' and {}"
        # Not every system can tell that a client has gone, and the others refuse the setting.
        yield change.format(2000, "client_connection_check_interval", "version() like '%linux%'")
        if seconds := self.credentials.limits.seconds:
            # A little later than our own, whose error names the fix. A stricter limit of the server's stays.
            limit = min(int(seconds + 30) * 1000, 2**31 - 1)
            yield change.format(
                limit,
                "statement_timeout",
                f"case when vartype = 'integer' then setting::bigint not between 1 and {limit} end",
            )


def read_postgres_error(error: Any) -> EngineFailure | None:
    """The server's answer in an exception of psycopg2."""
    code = getattr(error, "pgcode", None)
    if not code or code.startswith(SESSION_ENDED):
        return None
    message = ". ".join(filter(None, (error.diag.message_primary, error.diag.message_hint)))
    # Only the parser points at a place. If it was parsing a row's value for some function, the error has a context.
    is_about_sql = bool(error.diag.statement_position) and not error.diag.context
    return EngineFailure(f"{type(error).__name__}, SQLSTATE {code}", message, is_about_sql)


def _read_time(usual: Any, text: str | None, cursor: Any) -> Any:
    """Parse a time. One outside Python's years stays text, such as '0044-03-15 BC' or 'infinity'."""
    try:
        return text if text in ("infinity", "-infinity") else usual(text, cursor)
    except ValueError:
        return text


def _read_bytes(usual: Any, text: str | None, cursor: Any) -> bytes | None:
    """The driver's own value is a memoryview, which cannot be sent to a run's worker processes."""
    return None if text is None else bytes(usual(text, cursor))


class PostgresWriter(Writer):
    begin_sql = (
        "begin isolation level read committed read write",
        f"select pg_advisory_xact_lock({_ADVISORY_LOCK})",
    )
    create_schema_sql = "create schema if not exists {bare}"

    def load(self, relation: str, columns: TableColumns, blocks: Iterable[Block]) -> None:
        def copy(rows: bytes) -> None:
            self.warehouse.execute(
                f"copy {relation} ({self.names(columns)}) from stdin (format csv)",
                lambda cursor, tagged: cursor.copy_expert(tagged, BytesIO(rows), size=len(rows)),
            )

        # Each part is turned into text while Postgres loads the one before it.
        texts = (to_csv(columns, part) for part in in_parts(blocks))
        with ThreadPoolExecutor(1, thread_name_prefix="dq") as sender:
            rows = next(texts, None)
            while rows is not None:
                copied = sender.submit(copy, rows)
                rows = next(texts, None)
                copied.result()

    def turn_into_table(self, schema: Schema, view: str, copy: str) -> None:
        """Put a table in a view's place, and make the view's grants and dependent views again.

        Postgres ties those to the old view and not to its name. What cannot be made again, such as a materialized
        view or another role's view, keeps the old view, which then shows the table.
        """
        relation, aside = schema.table(self.dialect, view), f"{view}_dq_old"
        old = f"{self.dialect.string(relation)}::regclass"
        remakes = self.execute(f"""
            select distinct format(
                'create or replace view %s %s as %s', reader.oid::regclass,
                'with (' || array_to_string(reader.reloptions, ', ') || ')', pg_get_viewdef(reader.oid)
            )
            from pg_depend
            join pg_rewrite on pg_rewrite.oid = objid and classid = 'pg_rewrite'::regclass
            join pg_class reader on reader.oid = ev_class
            where refobjid = {old} and reader.oid <> {old} and reader.relkind = 'v'
                and pg_has_role(reader.relowner, 'usage')
            union all
            select format(
                'grant select %s on %s to %s %s', '(' || quote_ident(attname) || ')', {old},
                case when grantee = 0 then 'public' else grantee::regrole::text end,
                case when is_grantable then 'with grant option' end
            )
            from (
                select null as attname, coalesce(relacl, acldefault('r', relowner)) as acl
                from pg_class where oid = {old}
                union all
                select attname::text, attacl from pg_attribute where attrelid = {old}
            ) rights, aclexplode(acl)
            where privilege_type = 'SELECT'""")
        self.execute(f"alter view {relation} rename to {self.dialect.quote(aside)}")
        self.execute(f"create table {relation} (like {schema.table(self.dialect, copy)})")
        for (statement,) in remakes:
            self.execute(statement)
        renamed = schema.table(self.dialect, aside)
        self.execute(f"create or replace view {renamed} as select * from {relation}")
        drop = f"begin drop view {renamed}; exception when dependent_objects_still_exist then null; end"
        self.execute(f"do {self.dialect.string(drop)}")
