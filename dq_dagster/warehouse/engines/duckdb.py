"""DuckDB, opened from a dbt-duckdb target."""

import os
import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Credentials, OtherDatabase, Row, Rows, Warehouse
from dq_dagster.warehouse.dialect import WHOLE_NUMBER_IN_JSON, Dialect
from dq_dagster.warehouse.guard import confine_duckdb
from dq_dagster.warehouse.types import Column, Columns, Kind, fit_one_decimal

LOCK_WAIT_SECONDS = 20.0

_KINDS = {
    Kind.INTEGER: r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER",
    Kind.DECIMAL: r"DECIMAL\(.*\)",
    Kind.FLOAT: r"FLOAT|DOUBLE",
    Kind.TEXT: r"VARCHAR",
    Kind.BOOLEAN: r"BOOLEAN",
    Kind.DATE: r"DATE",
    Kind.TIMESTAMP: r"TIMESTAMP(_S|_MS|_NS)?",
    Kind.TIMESTAMP_TZ: r"TIMESTAMP WITH TIME ZONE",
    Kind.SCALAR: r"UUID|ENUM|TIME|INTERVAL",
}
_HAS_JSON_NORMALIZE = not duckdb.__version__.startswith("1.")
#: These are about the SQL or the machine. Any other error may quote a row's value.
_FREE_OF_DATA = (
    duckdb.BinderException,
    duckdb.ParserException,
    duckdb.CatalogException,
    duckdb.OperationalError,
)


class DuckDBDialect(Dialect):
    name = "duckdb"
    double = "double"
    # Planning time grows faster than the select list does.
    max_select_items = 600

    def same_name(self, one: str, other: str) -> bool:
        return one.lower() == other.lower()

    def finite(self, column: Column) -> str:
        return self.as_double(super().finite(column)) if _may_overflow(column) else super().finite(column)

    def for_moments(self, column: Column) -> str:
        # Integers and decimals are summed exactly here, and divided as doubles.
        return super().for_moments(column) if column.kind is Kind.FLOAT else self.finite(column)

    def extreme(self, function: str, column: Column) -> str:
        # Widened as it is, a 4-byte 0.1 would break the rule "at most 0.1".
        sql = super().extreme(function, column)
        return self.as_double(f"cast({sql} as varchar)") if self.is_single_precision(column) else sql

    def average(self, column: Column) -> str:
        if not (scale := re.fullmatch(r"DECIMAL\((?:\d|1[0-8]),(\d)\)", column.type)):
            return super().average(column)
        # One division of whole numbers rounds once. avg() makes 0.19999999999999998 of 0.1, 0.2 and 0.3.
        quoted, unit = self.quote(column.name), 10 ** int(scale[1])
        total = self.as_double(f"cast(sum({quoted}) * {unit} as hugeint)")
        return f"({total} / nullif(count({quoted})::double * {unit}, 0))"

    def exact(self, column: Column) -> str:
        # A column's own collation may ignore case or accents.
        return self.quote(column.name) + (" collate c" if column.kind is Kind.TEXT else "")

    def label(self, column: Column) -> str:
        if column.kind is Kind.FLOAT:
            return f"printf('%.15g', {self.quote(column.name)} + 0.0)"
        text = super().label(column)
        return rf"regexp_replace({text}, '\.0*$|(\.\d*?)0+$', '\1')" if column.kind is Kind.DECIMAL else text

    def identical(self, column: Column, other: Column) -> str:
        if fit_one_decimal(column, other):
            return super().identical(column, other)
        # A type with no whole part prints no 0 before the point.
        return rf"regexp_replace({self.label(column)}, '^(-?)(\.|$)', '\10\2')"

    def is_within(self, one: str, other: str, margin: str, kind: Kind) -> str:
        usual = super().is_within(one, other, margin, kind)
        if kind is not Kind.DECIMAL:
            return usual
        # The largest decimals have no room for the margin's digits.
        return f"""case
            when greatest(abs({self.as_double(one)}), abs({self.as_double(other)})) < 1e18 then {usual}
            when ({one} < 0) = ({other} < 0) then abs({self.as_double(f"{one} - {other}")}) <= {margin} end"""

    def to_json(self, column: Column) -> str:
        if column.type != "BLOB":
            return super().to_json(column)
        # As Postgres spells bytes.
        return rf"to_json('\x' || lower(hex({self.quote(column.name)})))"

    def distinctness(self, value: str, kind: Kind, table: str) -> str:
        if kind is not Kind.INTEGER:
            return super().distinctness(value, kind, table)
        # Ids are mostly dense, so a bit for each makes a hash table 32 times smaller.
        return f"""
            select sum(all_rows), sum(filled), sum(bit_count(seen))
            from (
                select count(*) as all_rows, count({value}) as filled,
                    bit_or(1::bigint << ({value} & 31)::int) as seen
                from {table} group by {value} >> 5
            )"""

    def estimated_distinct(self, value: str) -> str:
        return f"approx_count_distinct({value})"

    def estimated_median(self, value: str) -> str:
        return f"approx_quantile({value}, 0.5)"

    def json_value(self, value: str) -> str:
        if _HAS_JSON_NORMALIZE:
            text = f"json_normalize({value})"
        else:
            leaf = "case type when 'OBJECT' then '{}' when 'ARRAY' then '[]' else coalesce(atom::varchar, 'null') end"
            entry = f"to_json(fullkey)::varchar || ': ' || {leaf}"
            text = f"""(
                select string_agg({entry}, ', ' order by fullkey)
                from (select {value} as document), json_tree(document)
            )"""
        # DuckDB keeps 1.0 apart from 1, so the fraction is dropped wherever it is outside a string.
        return rf"regexp_replace({text}, '{WHOLE_NUMBER_IN_JSON}', '\1', 'g')"

    def epoch(self, value: str) -> str:
        return f"epoch({value})"

    def regex_match(self, value: str, pattern: str) -> str:
        return f"regexp_matches({value}, {self.string(pattern)})"

    def fingerprint(self, values: Sequence[str]) -> str:
        return f"hash({', '.join(values)})"


class DuckDBWarehouse(Warehouse):
    dialect = DuckDBDialect()

    def __init__(self, credentials: Credentials) -> None:
        super().__init__(credentials)
        self._folders = credentials.folders
        self._settings = {
            "TimeZone": "UTC",
            # Views over files name them relative to where dbt ran.
            "file_search_path": ",".join(map(str, credentials.folders)),
            **(credentials.options.get("settings") or {}),
        }
        self._borrowed: set[str] = set()
        self._attaching = threading.Lock()
        self._database = self._open_when_unlocked(credentials.options)
        self.is_local = not str(credentials.options.get("path")).startswith(("md:", "motherduck:"))

    def query(self, sql: str) -> Rows:
        return self._send(sql, _fetch)

    def confine(self, sql: str) -> None:
        confine_duckdb(self, sql)

    def columns(self, relation: str) -> Columns:
        def describe(cursor: duckdb.DuckDBPyConnection, sql: str) -> list[Row]:
            try:
                return cursor.execute(sql).fetchall()
            except (duckdb.CatalogException, duckdb.BinderException) as error:
                catalog, rest = _catalog_of(relation)
                attached = cursor.execute("select lower(database_name) from duckdb_databases()").fetchall()
                if rest.count('."') == 2 and (catalog.lower(),) not in attached:
                    raise OtherDatabase(f"{relation} is in a database that is not attached.") from None
                # A view that lost its table is reported by that table's name instead.
                if relation.rsplit(".", 1)[-1].strip('"') in str(error).partition("does not exist")[0]:
                    raise self._missing(relation) from None
                raise

        described = self._send(f"describe {relation}", describe)
        return Columns([_column(name, type_, null == "YES") for name, type_, null, *_ in described])

    def columns_of_query(self, sql: str) -> Columns:
        return Columns([_column(name, type_, True) for name, type_, *_ in self.query(f"describe {sql}").rows])

    def address_of(self, relation: str, home: Warehouse) -> str | None:
        if not isinstance(home, DuckDBWarehouse):
            return None
        catalog, rest = _catalog_of(relation)
        with self._attaching:
            ours, theirs = self._files(), home._files()
            foreign = {name: file for name, file in theirs.items() if ours.get(name) != file}
            if not all(Path(file).is_file() for file in foreign.values()):
                return None
            if not foreign.keys() & ours.keys():
                for name, file in foreign.items():
                    self._borrow(name, file)
                return relation
            # Two files share a name. A view names its tables by that name, and would read ours.
            if not home._is_table(relation):
                return None
            if catalog not in foreign:
                return relation
            self._borrow(f"{catalog} (base)", foreign[catalog])
            return self.dialect.quote(f"{catalog} (base)") + rest

    def export(self, sql: str, file: Path) -> None:
        def copy(cursor: duckdb.DuckDBPyConnection, tagged: str) -> None:
            _only_query(cursor, sql)
            cursor.execute(tagged)

        self._send(f"copy ({sql}) to {self.dialect.string(str(file))} (format csv, header false)", copy)

    def kind_of(self, expression: str, relation: str) -> Kind:
        [column] = self.columns_of_query(f"select {expression} from {relation}").all
        return column.kind

    def close(self) -> None:
        super().close()
        # Whoever else has the file open in this process shares its attachments.
        while self._borrowed:
            with suppress(duckdb.Error):
                self._database.execute(f"detach {self.dialect.quote(self._borrowed.pop())}")
        self._database.close()

    def _files(self) -> dict[str, str]:
        listed = self.query("select database_name, path from duckdb_databases() where not internal").rows
        return {name: os.path.realpath(path) if path else "" for name, path in listed}

    def _is_table(self, relation: str) -> bool:
        catalog, rest = _catalog_of(relation)
        listed = self.query(
            f"select schema_name, table_name from duckdb_tables() where database_name = {self.dialect.string(catalog)}"
        )
        return any(rest == "".join(f".{self.dialect.quote(part)}" for part in row) for row in listed.rows)

    def _borrow(self, name: str, file: str) -> None:
        self._execute(self._attach({"path": file, "alias": self.dialect.quote(name)}))
        self._borrowed.add(name)

    def _execute(self, sql: str, cursor: duckdb.DuckDBPyConnection | None = None) -> list[Row]:
        """For statements of our own, which need not be queries."""
        return self._send(sql, lambda opened, tagged: opened.execute(tagged).fetchall(), cursor)

    def _interrupt(self, cursor: duckdb.DuckDBPyConnection) -> None:
        with suppress(duckdb.ConnectionException):
            cursor.interrupt()

    @contextmanager
    def _cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._database.cursor() as cursor:
            try:
                for name, value in self._settings.items():
                    cursor.execute(f"set {name} = {self.dialect.string(str(value))}")
                yield cursor
            except duckdb.Error as error:
                message = str(error).partition("\n\nLINE ")[0].partition("\n\tCandidate functions")[0]
                raise self._error(message, quotes_data=not isinstance(error, _FREE_OF_DATA)) from None

    def _open_when_unlocked(self, options: Mapping[str, Any]) -> duckdb.DuckDBPyConnection:
        path = self._locate(str(options.get("path") or ":memory:"))
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                return self._open(path, options)
            except duckdb.Error as error:
                if not re.search("Could not set lock|already open in", str(error)):
                    raise self._error(f"Could not open DuckDB at {path}: {error}") from None
                if time.monotonic() > deadline:
                    raise self._error(
                        f"{path} is still locked by another process after {LOCK_WAIT_SECONDS:g} seconds. "
                        f"Let dbt finish, or close the program that has the file open. {error}"
                    ) from None
                time.sleep(0.1)

    def _open(self, path: str, options: Mapping[str, Any]) -> duckdb.DuckDBPyConnection:
        database = _connect(path, dict(options.get("config_options") or {}))
        try:
            for extension in options.get("extensions") or ():
                database.load_extension(extension if isinstance(extension, str) else extension["name"])
            for secret in options.get("secrets") or ():
                fields = {key: value for key, value in secret.items() if key not in ("name", "persistent")}
                name = secret.get("name") or f"dq_secret_{id(secret)}"
                database.execute(f"create or replace secret {name} ({self._option_list(fields)})")
            for attachment in options.get("attach") or ():
                database.execute(self._attach(attachment))
        except duckdb.Error:
            database.close()
            raise
        return database

    def _attach(self, attachment: Mapping[str, Any]) -> str:
        fields = {key: attachment[key] for key in ("type", "secret") if attachment.get(key)}
        fields |= {**(attachment.get("options") or {}), "read_only": True}
        path = attachment["path"] if fields.get("type") == "postgres" else self._locate(attachment["path"])
        alias = f" as {attachment['alias']}" if attachment.get("alias") else ""
        return f"attach if not exists {self.dialect.string(path)}{alias} ({self._option_list(fields)})"

    def _option_list(self, fields: Mapping[str, Any]) -> str:
        def written(key: str, value: Any) -> str:
            is_text = isinstance(value, str) and key not in ("type", "provider", "secret")
            return f"{key} {self.dialect.string(value) if is_text else value}"

        return ", ".join(written(key, value) for key, value in fields.items())

    def _locate(self, path: str) -> str:
        if re.match(r":memory:|\w\w+:", path):
            return path
        candidates = [folder / Path(path).expanduser() for folder in self._folders or (Path.cwd(),)]
        if found := next((candidate for candidate in candidates if candidate.exists()), None):
            return str(found)
        raise WarehouseError(
            f"There is no DuckDB file at {candidates[-1]}. Build the project with dbt, or correct the path."
        )


def _may_overflow(column: Column) -> bool:
    """Sums are kept in 128 bits, which a few hashes of that size overflow."""
    return column.type.endswith("HUGEINT") or column.type == "DECIMAL(38,0)"


def _connect(path: str, config: dict[str, Any]) -> duckdb.DuckDBPyConnection:
    if path.startswith(":memory:"):
        return duckdb.connect(path, config=config)
    # A process can hold a file in one way only. If dagster-dbt or the caller has it open, join them.
    with suppress(duckdb.ConnectionException):
        return duckdb.connect(path, read_only=True, config=config)
    with suppress(duckdb.ConnectionException):
        return duckdb.connect(path, config={**config, "access_mode": "READ_ONLY"})
    return duckdb.connect(path, config=config)


def _fetch(cursor: duckdb.DuckDBPyConnection, sql: str) -> Rows:
    rows = cursor.execute(_only_query(cursor, sql)).fetchall()
    return Rows(tuple(item[0] for item in cursor.description or ()), rows)


def _only_query(cursor: duckdb.DuckDBPyConnection, sql: str) -> duckdb.Statement:
    statements = cursor.extract_statements(sql)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise WarehouseError("Only a single query that reads may be run.")
    return statements[0]


def _catalog_of(relation: str) -> tuple[str, str]:
    """A relation's first part without its quotes, and the rest from the dot on."""
    match = re.match(r'"((?:[^"]|"")*)"|[^.]*', relation)
    assert match
    return (match[1] or match[0]).replace('""', '"'), relation[match.end() :]


def _column(name: str, type_: str, nullable: bool) -> Column:
    # An enum's type lists its labels, which are data.
    type_ = re.sub(r"ENUM\('(?:[^']|'')*'(?:, '(?:[^']|'')*')*\)", "ENUM", type_)
    kind = next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, type_)), Kind.COMPLEX)
    return Column(name, type_, kind, nullable)
