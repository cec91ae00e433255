"""DuckDB, opened from a dbt-duckdb target or a duckdb:// URL.

The driver is imported where it is used, so that the dialect can be had without it.
"""

import os
import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Credentials, OtherDatabase, Row, Rows, Warehouse, redact
from dq_dagster.warehouse.dialect import WHOLE_NUMBER_IN_JSON, Dialect
from dq_dagster.warehouse.failures import Failure
from dq_dagster.warehouse.guard import NOT_A_QUERY, confine_duckdb
from dq_dagster.warehouse.types import Column, Columns, Kind, count_digits
from dq_dagster.warehouse.writer import TableColumns, Writer, as_csv

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

LOCK_WAIT_SECONDS = 20.0
#: Sums are kept in 128 bits. Ten billion numbers of this many digits fit, and a few of 38 digits do not.
_SUMMABLE_DIGITS = 28
#: The kinds of attachment whose path is a file's. That of any other is a connection string.
_FILE_TYPES = ("duckdb", "sqlite", "ducklake")
_MOTHERDUCK = ("md:", "motherduck:")
#: They can be set only before MotherDuck is reached, and in this order, as the last one locks the others.
_MOTHERDUCK_SETTINGS = ("motherduck_token", "motherduck_attach_mode", "motherduck_saas_mode")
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

    # Bytes are spelt as Postgres spells them.
    to_json_sql = {"BLOB": r"to_json('\x' || lower(hex({0})))", ".*": "to_json({0})"}
    label_sql = {
        Kind.FLOAT: "printf('%.15g', {0} + 0.0)",
        Kind.DECIMAL: r"regexp_replace({text}, '\.0*$|(\.\d*?)0+$', '\1')",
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
        quoted, (_, scale) = self.quote(column.name), count_digits(column)
        is_ordinary = f"abs({self.as_double(quoted)}) < 1e{_SUMMABLE_DIGITS - scale}"
        ordinary = self.as_double(f"cast(sum(case when {is_ordinary} then {quoted} else 0 end) as varchar)")
        others = f"sum(case when {is_ordinary} then 0 else {self.as_double(quoted)} end)"
        return f"({ordinary} + {others})"

    def average(self, column: Column) -> str:
        if _may_overflow(column):
            return f"({self.total(column)} / count({self.quote(column.name)}))"
        if not (scale := re.fullmatch(r"DECIMAL\((?:\d|1[0-8]),(\d)\)", column.type)):
            return super().average(column)
        # One division of whole numbers rounds once. avg() makes 0.19999999999999998 of 0.1, 0.2 and 0.3.
        quoted, unit = self.quote(column.name), 10 ** int(scale[1])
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
        path, settings = (
            str(credentials.options.get("path") or ":memory:"),
            credentials.options.get("settings") or {},
        )
        if credentials.may_write and path.startswith(":memory:"):
            raise WarehouseError(
                "This DuckDB is in memory, where nothing would last. Give the target a path."
            )
        self.is_local = not path.startswith(_MOTHERDUCK)
        self._settings = {
            "TimeZone": "UTC",
            # Views over files name them relative to where dbt ran.
            "file_search_path": ",".join(map(str, credentials.folders)),
            **{name: value for name, value in settings.items() if not _motherduck_name(name)},
        }
        #: The names under which another connection's files are attached here.
        self._borrowed: set[str] = set()
        self._attaching = threading.Lock()
        self._path = _locate(path, credentials)
        self._database = _open_when_unlocked(self._path, credentials)

    @property
    def location(self) -> str:
        if not _has_scheme(self._path):
            return os.path.realpath(self._path)
        return redact(self._path.partition("?")[0], self.credentials.secrets)

    def query(self, sql: str) -> Rows:
        return self._send(sql, lambda cursor, tagged: self._fetch(cursor, _only_query(cursor, tagged)))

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
        def copy(cursor: "DuckDBPyConnection", tagged: str) -> None:
            _only_query(cursor, sql)
            cursor.execute(tagged)

        self._send(f"copy ({sql}) to {self.dialect.string(str(file))} (format csv, header false)", copy)

    def close(self) -> None:
        import duckdb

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
        catalog, rest = _split_catalog(relation)
        listed = self.query(
            f"select schema_name, table_name from duckdb_tables() where database_name = {self.dialect.string(catalog)}"
        )
        return any(rest == "".join(f".{self.dialect.quote(part)}" for part in row) for row in listed.rows)

    def _borrow(self, name: str, file: str) -> None:
        self.execute(_attach({"path": file, "alias": self.dialect.quote(name)}, self.credentials))
        self._borrowed.add(name)

    def _describe(self, sql: str) -> Sequence[tuple[str, str]]:
        return [(name, _without_labels(type_)) for name, type_, *_ in self.query(f"describe {sql}").rows]

    def _interrupt(self, cursor: "DuckDBPyConnection") -> None:
        import duckdb

        with suppress(duckdb.ConnectionException):
            cursor.interrupt()

    @contextmanager
    def _cursor(self) -> Iterator["DuckDBPyConnection"]:
        with self._database.cursor() as cursor:
            for name, value in self._settings.items():
                _set_up(cursor, f"set {name} = {_literal(str(value))}", f"apply the setting {name}")
            yield cursor

    def _read_failure(self, error: Any, sql: str) -> Failure:
        """DuckDB also raises a Binder Error for a row, such as one that holds a bad JSON path.

        So the query is bound again without being run, and only what that raises is about the SQL.
        """
        import duckdb

        if str(error).startswith(_ABOUT_SQL):
            try:
                with suppress(WarehouseError), self._cursor() as cursor:
                    cursor.sql(_only_query(cursor, sql))
            except duckdb.Error as unread:
                # An enum's type lists its labels, which are data.
                if str(unread).startswith(_ABOUT_SQL) and "ENUM(" not in str(unread):
                    return replace(_read_error(unread), is_about_sql=True)
        return _read_error(error)


class DuckDBWriter(Writer):
    # One information schema lists every attached database.
    list_columns_sql = """
        select table_name, table_type, column_name
        from information_schema.tables join information_schema.columns using (table_catalog, table_schema, table_name)
        where lower(table_catalog) = lower({database}) and lower(table_schema) = {name}"""
    find_schema_sql = """
        select 1 from information_schema.schemata
        where lower(catalog_name) = lower({database}) and lower(schema_name) = {name}"""

    def load(self, relation: str, columns: TableColumns, rows: Iterable[Row]) -> None:
        types = {f"c{at}": self.type_of(kind) for at, kind in enumerate(columns.values())}
        with as_csv(columns, rows) as file:
            # A test's SQL or a sample can be longer than the default limit of a row.
            source = read_csv(file, types, min(file.stat().st_size, 64_000_000) + 1000)
            self.execute(f"insert into {relation} ({self.names(columns)}) select * from {source}")


def read_csv(file: Path, types: Mapping[str, str], longest_row: int) -> str:
    """The SQL for the rows of a file that `export` or `as_csv` wrote."""
    columns = ", ".join(f"{name}: '{type_}'" for name, type_ in types.items())
    return f"""read_csv({_literal(str(file))}, columns = {{{columns}}}, auto_detect = false, header = false,
        delim = ',', quote = '"', escape = '"', new_line = '\\n', allow_quoted_nulls = false, parallel = false,
        max_line_size = {longest_row}, buffer_size = {2 * longest_row})"""


def _may_overflow(column: Column) -> bool:
    return column.kind in (Kind.INTEGER, Kind.DECIMAL) and sum(count_digits(column)) > _SUMMABLE_DIGITS


def _only_query(cursor: "DuckDBPyConnection", sql: str) -> Any:
    """The statement as DuckDB's own parser reads it."""
    statements = cursor.extract_statements(sql)
    if len(statements) != 1 or statements[0].type.name != "SELECT":
        raise WarehouseError(NOT_A_QUERY)
    return statements[0]


def _read_error(error: Exception) -> Failure:
    message = str(error).partition("\n\nLINE ")[0].partition("\n\tCandidate functions")[0]
    return Failure(type(error).__name__, message)


def _split_catalog(relation: str) -> tuple[str, str]:
    """A relation's first part without its quotes, and the rest from the dot on."""
    match = re.match(r'"((?:[^"]|"")*)"|[^.]*', relation)
    assert match
    return (match[1] or match[0]).replace('""', '"'), relation[match.end() :]


def _without_labels(type_: str) -> str:
    """An enum's type lists its labels, which are data."""
    return re.sub(r"ENUM\('(?:[^']|'')*'(?:, '(?:[^']|'')*')*\)", "ENUM", type_)


# Opening a target as dbt-duckdb does, but only to read.


def _open_when_unlocked(path: str, credentials: Credentials) -> "DuckDBPyConnection":
    import duckdb

    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            return _open(path, credentials)
        except duckdb.Error as error:
            failure = _read_error(error)
        if not _is_locked(failure) or time.monotonic() > deadline:
            break
        time.sleep(0.1)
    if _is_locked(failure):
        problem = (
            f"A DuckDB file is still locked by another process after {LOCK_WAIT_SECONDS:g} seconds. "
            f"Let dbt finish, or close the program that has the file open. {failure.message}"
        )
    elif _has_scheme(path):
        problem = f"Could not open DuckDB at {path.partition(':')[0]}:… {failure.describe('')}"
    else:
        problem = f"Could not open DuckDB at {path}: {failure.message}"
    raise WarehouseError(" ".join(redact(problem, credentials.secrets).split()))


def _is_locked(failure: Failure) -> bool:
    return bool(re.search("Could not set lock|already open in", failure.message))


def _open(path: str, credentials: Credentials) -> "DuckDBPyConnection":
    import duckdb

    options = credentials.options
    config = dict(options.get("config_options") or {})
    if path.startswith(_MOTHERDUCK):
        config |= _motherduck_settings(options)
    database = _connect(path, config, credentials.may_write)
    try:
        for extension in options.get("extensions") or ():
            name, repo = (
                (extension, None)
                if isinstance(extension, str)
                else (extension["name"], extension.get("repo"))
            )
            try:
                database.load_extension(name)
            except duckdb.Error:
                source = f" from {repo if repo.isidentifier() else _literal(repo)}" if repo else ""
                _set_up(
                    database, f"install {_literal(name)}{source}; load {_literal(name)}", f"install {name}"
                )
        for purpose, statement in set_up_statements(credentials):
            _set_up(database, statement, purpose)
    except BaseException:
        database.close()
        raise
    return database


def _connect(path: str, config: dict[str, Any], may_write: bool) -> "DuckDBPyConnection":
    import duckdb

    if may_write or path.startswith(":memory:"):
        return duckdb.connect(path, config=config)
    # A process can hold a file in one way only. If dagster-dbt or the caller has it open, join them.
    with suppress(duckdb.ConnectionException):
        return duckdb.connect(path, read_only=True, config=config)
    with suppress(duckdb.ConnectionException):
        return duckdb.connect(path, config={**config, "access_mode": "READ_ONLY"})
    return duckdb.connect(path, config=config)


def set_up_statements(credentials: Credentials) -> Iterator[tuple[str, str]]:
    """The target's secrets and attachments: for each statement its purpose, which holds no secret, and its SQL."""
    options = credentials.options
    for number, secret in enumerate(options.get("secrets") or (), start=1):
        fields = {key: value for key, value in secret.items() if key not in ("name", "persistent")}
        name = secret.get("name") or f"dq_secret_{number}"
        yield f"create the secret {name}", f"create or replace secret {name} ({_list_options(fields)})"
    attachments = options.get("attach") or ()
    attaches_motherduck = any(item["path"].startswith(_MOTHERDUCK) for item in attachments)
    if attaches_motherduck and not str(options.get("path")).startswith(_MOTHERDUCK):
        yield "load motherduck", "install motherduck; load motherduck"
        for name, value in _motherduck_settings(options).items():
            yield f"apply the setting {name}", f"set {name} = {_literal(str(value))}"
    for number, attachment in enumerate(attachments, start=1):
        yield f"attach {attachment.get('alias') or f'database {number}'}", _attach(attachment, credentials)


def _set_up(cursor: "DuckDBPyConnection", statement: str, purpose: str) -> None:
    """An error may repeat a connection string in any spelling, so it is worded as one that may quote a row."""
    import duckdb

    try:
        cursor.execute(statement)
        return
    except duckdb.Error as error:
        failure = _read_error(error)
        # The caller waits for a file that dbt is writing.
        if _is_locked(failure):
            raise
    raise WarehouseError(f"DuckDB could not {purpose}. {failure.describe(purpose)} Check the dbt target.")


def _attach(attachment: Mapping[str, Any], credentials: Credentials) -> str:
    fields = {key.lower(): value for key, value in (attachment.get("options") or {}).items()}
    fields |= {key: attachment[key] for key in ("type", "secret") if attachment.get(key)}
    path = attachment["path"]
    if path.startswith(_MOTHERDUCK):
        # ATTACH takes no query string. Its settings have been applied already.
        path = path.partition("?")[0]
    elif str(fields.get("type", "duckdb")).lower() in _FILE_TYPES:
        path = _locate(path, credentials)
    # A database in memory is empty, and cannot be opened only to read.
    fields["read_only"] = not path.startswith(":memory:")
    alias = f" as {attachment['alias']}" if attachment.get("alias") else ""
    return f"attach if not exists {_literal(path)}{alias} ({_list_options(fields)})"


def _motherduck_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """From wherever dbt-duckdb takes them. A later place overrides an earlier one."""
    paths = (item["path"] for item in options.get("attach") or () if item["path"].startswith(_MOTHERDUCK))
    plugins = (item for item in options.get("plugins") or () if item.get("module") == "motherduck")
    given = [
        *(pair for path in paths for pair in parse_qsl(path.partition("?")[2])),
        *(pair for plugin in plugins for pair in (plugin.get("config") or {}).items()),
        *(options.get("settings") or {}).items(),
        ("motherduck_token", options.get("motherduck_token")),
    ]
    found = {_motherduck_name(name): value for name, value in given if value is not None}
    return {name: found[name] for name in _MOTHERDUCK_SETTINGS if name in found}


def _motherduck_name(setting: str) -> str | None:
    """The full name of one of MotherDuck's settings, which may be written without its prefix."""
    name = "motherduck_" + setting.lower().removeprefix("motherduck_")
    return name if name in _MOTHERDUCK_SETTINGS else None


def _list_options(fields: Mapping[str, Any]) -> str:
    keywords = ("type", "provider", "secret")
    given = ((key, value) for key, value in fields.items() if value is not None)
    return ", ".join(f"{key} {value if key in keywords else _literal(value)}" for key, value in given)


def _literal(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"map {{{', '.join(f'{_literal(key)}: {_literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return DuckDBWarehouse.dialect.string(value) if isinstance(value, str) else str(value)


def _has_scheme(path: str) -> bool:
    return bool(re.match(r":memory:|\w\w+:", path))


def _locate(path: str, credentials: Credentials) -> str:
    if _has_scheme(path):
        return path
    candidates = [folder / Path(path).expanduser() for folder in credentials.folders or (Path.cwd(),)]
    if found := next((candidate for candidate in candidates if candidate.exists()), None):
        return str(found)
    if "=" in path:
        raise WarehouseError(
            "A DuckDB path is a connection string. Give its attachment a `type`, such as mysql."
        )
    raise WarehouseError(
        f"There is no DuckDB file at {candidates[-1]}. Build the project with dbt, or correct the path."
    )
