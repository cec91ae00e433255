"""DuckDB, opened from a dbt-duckdb target or a duckdb:// URL.

The driver is imported where it is used, so that the dialect can be had without it.
"""

import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.blocks import Block
from dq_dagster.warehouse.connection import Credentials, OtherDatabase, Rows, Warehouse
from dq_dagster.warehouse.dialect import WHOLE_NUMBER_IN_JSON, Dialect
from dq_dagster.warehouse.duckdb_attachments import ATTACHING, add_user, borrowed_names, remove_user
from dq_dagster.warehouse.duckdb_loading import as_query
from dq_dagster.warehouse.duckdb_target import DuckDBTarget, attach_sql, read_duckdb_error
from dq_dagster.warehouse.failures import EngineFailure
from dq_dagster.warehouse.guard import NOT_A_QUERY, confine_duckdb
from dq_dagster.warehouse.types import Column, Columns, Kind, count_digits
from dq_dagster.warehouse.writer import TableColumns, Writer

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

#: Sums are kept in 128 bits. Ten billion numbers of this many digits fit, and a few of 38 digits do not.
_SUMMABLE_DIGITS = 28
#: How the messages begin that may be shown, if a query raises them while it is only being bound.
_ABOUT_SQL = ("Parser Error", "Binder Error", "Catalog Error", "IO Error: No files found")


class DuckDBDialect(Dialect):
    name = "duckdb"
    ignores_case = True
    kinds = {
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
    fetched_as_text = ()
    # Planning time grows faster than the select list does.
    max_select_items = 600
    # Planning a query for each column takes longer than counting so few rows.
    most_stacked_rows = 5000
    most_rows_in_a_median = 20_000_000

    # Bytes are spelt as Postgres spells them.
    to_json_sql = {"BLOB": r"to_json('\x' || lower(hex({0})))", ".*": "to_json({0})"}
    label_sql = {
        Kind.FLOAT: "printf('%.15g', {0} + 0.0)",
        Kind.DECIMAL: r"regexp_replace({text}, '\.0*$|(\.\d*?)0+$', '\1')",
    }
    # A struct whose fields have no names does not match.
    struct_members_sql = {r'(?s)STRUCT\((".*"|\w+) .*\)': "unnest({0})"}
    # Without the brackets, a table that is named like the struct would be meant.
    struct_field_sql = "({0}).{1}"
    json_field_sql = {
        "JSON": "json_extract_string({0}, {path})",
        Kind.TEXT: "json_extract_string(case when json_valid({0}) then {0} end, {path})",
        r"VARIANT|MAP\(.*\)": "json_extract_string(cast({0} as json), {path})",
    }
    # A column's own collation may ignore case or accents.
    for_exact_equality_sql = {Kind.TEXT: "{0} collate c", Kind.COMPLEX: "{0}"}
    # A type with no whole part prints no 0 before the point.
    for_decimal_equality_sql = r"regexp_replace({0}, '^(-?)(\.|$)', '\10\2')"
    # DuckDB keeps 1.0 apart from 1, so the fraction is dropped wherever it is outside a string.
    canonical_json_sql = rf"regexp_replace({{0}}, '{WHOLE_NUMBER_IN_JSON}', '\1', 'g')"
    regex_match_sql = "regexp_matches({0}, {1})"
    epoch_sql = "epoch({0})"
    is_finite_time_sql = "isfinite({0})"
    is_finite_sql = {Kind.FLOAT: "isfinite({0})"}
    # Integers and decimals are summed exactly and divided as doubles, unless their sum could overflow.
    for_moments_sql = {r"U?HUGEINT|DECIMAL\((29|3\d),\d+\)": "cast({0} as double)", ".*": "{0}"}
    join_top_sql = (
        "list_aggr([{0} for dq_pair in list_zip(max({2}, {3}), max_by({1}, {2}, {3}))], 'string_agg', '|')"
    )
    approx_distinct_sql = None
    estimated_distinct_sql = "approx_count_distinct({0})"
    estimated_median_sql = "approx_quantile({0}, 0.5)"

    def extreme(self, function: str, column: Column) -> str:
        # Widened as it is, a 4-byte 0.1 would break the rule "at most 0.1".
        sql = super().extreme(function, column)
        return self.as_double(f"cast({sql} as varchar)") if self.is_single_precision(column) else sql

    def total(self, column: Column) -> str:
        if not _may_overflow(column):
            return super().total(column)
        # Values of an ordinary size are still summed exactly, and only the others as doubles.
        quoted, (_, scale) = self.sql_of(column), count_digits(column)
        is_ordinary = f"abs({self.as_double(quoted)}) < 1e{_SUMMABLE_DIGITS - scale}"
        ordinary = self.as_double(f"cast(sum(case when {is_ordinary} then {quoted} else 0 end) as varchar)")
        others = f"sum(case when {is_ordinary} then 0 else {self.as_double(quoted)} end)"
        return f"({ordinary} + {others})"

    def average(self, column: Column) -> str:
        if _may_overflow(column):
            return f"({self.total(column)} / count({self.sql_of(column)}))"
        if not (scale := re.fullmatch(r"DECIMAL\((?:\d|1[0-8]),(\d)\)", column.type)):
            return super().average(column)
        # One division of whole numbers rounds once. avg() makes 0.19999999999999998 of 0.1, 0.2 and 0.3.
        quoted, unit = self.sql_of(column), 10 ** int(scale[1])
        total = self.as_double(f"cast(sum({quoted}) * {unit} as hugeint)")
        return f"({total} / nullif(count({quoted})::double * {unit}, 0))"

    def is_within(self, one: str, other: str, margin: str, kind: Kind) -> str:
        usual = super().is_within(one, other, margin, kind)
        if kind is not Kind.DECIMAL:
            return usual
        # The largest decimals have no room for the margin's digits.
        return f"""case
            when greatest(abs({self.as_double(one)}), abs({self.as_double(other)})) < 1e18 then {usual}
            when ({one} < 0) = ({other} < 0) then abs({self.as_double(f"{one} - {other}")}) <= {margin} end"""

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

    def canonical_json(self, value: str) -> str:
        import duckdb

        if not duckdb.__version__.startswith("1."):
            return super().canonical_json(f"json_normalize({value})")
        leaf = "case type when 'OBJECT' then '{}' when 'ARRAY' then '[]' else coalesce(atom::varchar, 'null') end"
        return super().canonical_json(f"""(
            select string_agg(to_json(fullkey)::varchar || ': ' || {leaf}, ', ' order by fullkey)
            from (select {value} as document), json_tree(document)
        )""")


class DuckDBWarehouse(Warehouse):
    dialect = DuckDBDialect()
    not_found_pattern = r'Table with name "?(.*?)"? does not exist'

    def __init__(self, credentials: Credentials) -> None:
        super().__init__(credentials)
        self._target = DuckDBTarget(credentials)
        self.is_local = self.suits_workers = self._target.is_local
        self._database = self._target.open()
        self._idle_cursors: list[DuckDBPyConnection] = []
        self._grouping = threading.Lock()

    @property
    def location(self) -> str:
        return self._target.location

    def query(self, sql: str) -> Rows:
        return self._send(sql, lambda cursor, tagged: self._fetch(cursor, _only_query(cursor, tagged)))

    def query_large_groups(self, sql: str) -> Rows:
        # Each keeps all the cores busy, so several at once would only add up their memory.
        with self._grouping:
            return self.query(sql)

    def confine(self, sql: str) -> None:
        confine_duckdb(self, sql)

    def columns(self, relation: str) -> Columns:
        try:
            described = self.query(f"describe {relation}").rows
        except WarehouseError as error:
            catalog, rest = _split_catalog(relation)
            attached = self.query("select lower(database_name) from duckdb_databases()").rows
            if rest.count('."') == 2 and (catalog.lower(),) not in attached:
                raise OtherDatabase(f"{relation} is in a database that is not attached.") from None
            # A view that lost its table is reported by that table's name instead.
            subject, is_missing, _ = str(error).partition("does not exist")
            if is_missing and relation.rsplit(".", 1)[-1].strip('"') in subject:
                raise self._missing(relation) from None
            raise
        typed = ((name, _without_labels(type_), null == "YES") for name, type_, null, *_ in described)
        return Columns(
            [Column(name, type_, self.dialect.kind_of_type(type_), null) for name, type_, null in typed]
        )

    def address_of(self, relation: str, home: Warehouse) -> str | None:
        if not isinstance(home, DuckDBWarehouse):
            return None
        catalog, rest = _split_catalog(relation)
        with ATTACHING:
            ours, theirs = self._own_files(), home._own_files()
            foreign = {name: file for name, file in theirs.items() if ours.get(name) != file}
            if not all(Path(file).is_file() for file in foreign.values()):
                return None
            if not foreign.keys() & ours.keys():
                return relation if all(self._borrow(name, file) for name, file in foreign.items()) else None
            # Two files share a name. A view names its tables by that name, and would read ours.
            if not home._is_table(relation):
                return None
            if catalog not in foreign:
                return relation
            alias = f"{catalog} (base)"
            return self.dialect.quote(alias) + rest if self._borrow(alias, foreign[catalog]) else None

    def export(self, sql: str, file: Path) -> None:
        def copy(cursor: "DuckDBPyConnection", tagged: str) -> None:
            _only_query(cursor, sql)
            cursor.execute(tagged)

        self._send(f"copy ({sql}) to {self.dialect.string(str(file))} (format csv, header false)", copy)

    def close(self) -> None:
        import duckdb

        super().close()
        while self._idle_cursors:
            self._idle_cursors.pop().close()
        with ATTACHING:
            for name in remove_user(self):
                with suppress(duckdb.Error):
                    self._database.execute(f"detach {self.dialect.quote(name)}")
        self._database.close()

    def _files(self) -> dict[str, str]:
        listed = self.query("select database_name, path from duckdb_databases() where not internal").rows
        return {name: os.path.realpath(path) if path else "" for name, path in listed}

    def _own_files(self) -> dict[str, str]:
        borrowed = borrowed_names(self.location)
        return {name: file for name, file in self._files().items() if name not in borrowed}

    def _is_table(self, relation: str) -> bool:
        catalog, rest = _split_catalog(relation)
        listed = self.query(
            f"select schema_name, table_name from duckdb_tables() where database_name = {self.dialect.string(catalog)}"
        )
        return any(rest == "".join(f".{self.dialect.quote(part)}" for part in row) for row in listed.rows)

    def _borrow(self, name: str, file: str) -> bool:
        """Attach a file under a name, and say whether the name now stands for it. Another diff may have taken it."""
        self.execute(attach_sql({"path": file, "alias": self.dialect.quote(name)}, self.credentials))
        add_user(self.location, name, self)
        return self._files().get(name) == file

    def _describe(self, sql: str) -> Sequence[tuple[str, str]]:
        return [(name, _without_labels(type_)) for name, type_, *_ in self.query(f"describe {sql}").rows]

    def _interrupt(self, cursor: "DuckDBPyConnection") -> None:
        import duckdb

        with suppress(duckdb.ConnectionException):
            cursor.interrupt()

    @contextmanager
    def _cursor(self) -> Iterator["DuckDBPyConnection"]:
        """A cursor is kept for the next statement, unless a failure may have left it inside a transaction."""
        with ExitStack() as on_failure:
            try:
                cursor = on_failure.enter_context(self._idle_cursors.pop())
            except IndexError:
                cursor = on_failure.enter_context(self._database.cursor())
                self._target.apply_settings(cursor)
            yield cursor
            on_failure.pop_all()
        self._idle_cursors.append(cursor)

    def _read_failure(self, error: Any, sql: str) -> EngineFailure:
        """Tell an error about the SQL from one about a row.

        DuckDB also raises a Binder Error for a row, such as one that holds a bad JSON path. So the query is bound
        again without being run, and only what that raises counts as being about the SQL.
        """
        import duckdb

        if str(error).startswith(_ABOUT_SQL):
            try:
                with suppress(WarehouseError), self._cursor() as cursor:
                    cursor.sql(_only_query(cursor, sql))
            except duckdb.Error as unread:
                # An enum's type lists its labels, which are data.
                if str(unread).startswith(_ABOUT_SQL) and "ENUM(" not in str(unread):
                    return replace(read_duckdb_error(unread), is_about_sql=True)
        return read_duckdb_error(error)


class DuckDBWriter(Writer):
    # One information schema lists every attached database.
    list_columns_sql = """
        select table_name, table_type, column_name
        from information_schema.tables join information_schema.columns using (table_catalog, table_schema, table_name)
        where lower(table_catalog) = lower({database}) and lower(table_schema) = {name}"""
    find_schema_sql = """
        select 1 from information_schema.schemata
        where lower(catalog_name) = lower({database}) and lower(schema_name) = {name}"""

    def load(self, relation: str, columns: TableColumns, blocks: Iterable[Block]) -> None:
        with as_query(self.dialect, list(map(self.type_of, columns.values())), blocks) as query:
            if query:
                self.execute(f"insert into {relation} ({self.names(columns)}) {query}")


def _may_overflow(column: Column) -> bool:
    return column.kind in (Kind.INTEGER, Kind.DECIMAL) and sum(count_digits(column)) > _SUMMABLE_DIGITS


def _only_query(cursor: "DuckDBPyConnection", sql: str) -> Any:
    """The statement as DuckDB's own parser reads it."""
    statements = cursor.extract_statements(sql)
    if len(statements) != 1 or statements[0].type.name != "SELECT":
        raise WarehouseError(NOT_A_QUERY)
    return statements[0]


def _split_catalog(relation: str) -> tuple[str, str]:
    """A relation's first part without its quotes, and the rest from the dot on."""
    match = re.match(r'"((?:[^"]|"")*)"|[^.]*', relation)
    assert match
    return (match[1] or match[0]).replace('""', '"'), relation[match.end() :]


def _without_labels(type_: str) -> str:
    """A type's name without an enum's labels, which are data."""
    return re.sub(r"ENUM\('(?:[^']|'')*'(?:, '(?:[^']|'')*')*\)", "ENUM", type_)
