"""The one way in which a warehouse is written to: the rows of our own tables are replaced by others."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Credentials, Row, Warehouse
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.engines import open_with
from dq_dagster.warehouse.types import Kind
from dq_dagster.wording import listed

#: A table is ours if it has this column. It names the dbt target whose history the rows are.
OWNER = "dq_target"
#: Ends the name of the copy that is kept of a table which is taken over.
KEPT = "_before_dq"

#: Each is in the module `<engine>_writing`.
_WRITERS = {
    "duckdb": "DuckDBWriter",
    "postgres": "PostgresWriter",
    "spark": "SparkWriter",
    "trino": "TrinoWriter",
    "snowflake": "SnowflakeWriter",
    "bigquery": "BigQueryWriter",
    "databricks": "DatabricksWriter",
    "redshift": "RedshiftWriter",
}

TableColumns = Mapping[str, Kind]


class Schema(NamedTuple):
    #: None for the connection's own.
    database: str | None
    name: str

    def table(self, dialect: Dialect, table: str) -> str:
        return f"{self.quoted(dialect)}.{dialect.quote_as_dbt(table)}"

    def quoted(self, dialect: Dialect) -> str:
        return ".".join(dialect.quote_as_dbt(part) for part in self if part)


@dataclass(frozen=True)
class Contents:
    name: str
    #: Of the kinds text, integer, float, boolean and timestamp.
    columns: TableColumns
    #: Or the name of an earlier table that has the same rows.
    rows: Iterable[Row] | str


@dataclass(frozen=True)
class WriteResult:
    #: By table.
    rows: Mapping[str, int]
    #: The copies of the tables that were taken over.
    kept: tuple[str, ...]


@dataclass
class Existing:
    is_view: bool
    #: In lower case.
    columns: set[str] = field(default_factory=set)

    @property
    def is_ours(self) -> bool:
        return OWNER in self.columns and not self.is_view


class Writer(Warehouse):
    """Tables are emptied and filled where the engine can, so that their grants and the views on them last."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Whatever is executed inside is done whole or not at all, and by one writer at a time."""

    @abstractmethod
    def execute(self, sql: str) -> list[Row]:
        """Run a statement in the transaction."""

    @abstractmethod
    def load(self, relation: str, columns: TableColumns, rows: Iterable[Row]) -> None:
        """Add rows, in bulk."""

    def replace(
        self,
        schema: Schema,
        tables: Sequence[Contents],
        owner: str,
        *,
        take_over: bool = False,
        checks: Mapping[str, Callable[["Writer", str], None]] | None = None,
    ) -> WriteResult:
        """Give the tables these rows and no others.

        Without `take_over`, a table that is not ours or holds another owner's rows is refused.
        `checks`, by table, are given its relation if it is already ours, and may refuse too.
        """
        with self.transaction():
            found = self.survey(schema)
            wanted = {table.name: found[table.name] for table in tables if table.name in found}
            foreign = [name for name, existing in wanted.items() if not existing.is_ours]
            if not take_over:
                self._refuse_others(schema, list(wanted), foreign, owner)
            for name, check in (checks or {}).items():
                if name in wanted and name not in foreign:
                    check(self, schema.table(self.dialect, name))
            kept = self._take_over(schema, foreign, found)
            if not found:
                self.create_schema(schema)
            for table in tables:
                self._fill(schema, table, wanted.get(table.name), owner)
            return WriteResult({table.name: self._count(schema, table.name) for table in tables}, kept)

    def survey(self, schema: Schema) -> dict[str, Existing]:
        """The schema's tables and views, by name."""
        found: dict[str, Existing] = {}
        for name, kind, column in self.execute(f"""
            select table_name, table_type, column_name
            from information_schema.tables
            join information_schema.columns using (table_catalog, table_schema, table_name)
            where {self._is_named(schema, "table_catalog", "table_schema")}"""):
            found.setdefault(self.folded(name), Existing(kind == "VIEW")).columns.add(column.lower())
        return found

    def create_schema(self, schema: Schema) -> None:
        # Even with IF NOT EXISTS, creating it takes a right that filling it does not.
        named = self._is_named(schema, "catalog_name", "schema_name")
        if not self.execute(f"select 1 from information_schema.schemata where {named}"):
            self.execute(f"create schema if not exists {schema.quoted(self.dialect)}")

    def turn_into_table(self, schema: Schema, view: str, copy: str) -> None:
        """Put a table with the columns of `copy` in the view's place."""
        relation = schema.table(self.dialect, view)
        self.execute(f"drop view {relation}")
        self.execute(f"create table {relation} as select * from {schema.table(self.dialect, copy)} limit 0")

    def folded(self, name: str) -> str:
        """A name in the form that all its spellings share."""
        return name

    def type_of(self, kind: Kind) -> str:
        plain = {Kind.INTEGER: "bigint", Kind.BOOLEAN: "boolean", Kind.TIMESTAMP: "timestamp"}
        return {**plain, Kind.TEXT: self.dialect.text, Kind.FLOAT: self.dialect.double}[kind]

    def names(self, columns: Iterable[str]) -> str:
        return ", ".join(map(self.dialect.quote_as_dbt, columns))

    def _is_named(self, schema: Schema, database_column: str, schema_column: str) -> str:
        database = self.dialect.string(schema.database) if schema.database else "current_database()"
        name = schema_column if self.folded("A") == "A" else f"lower({schema_column})"
        return (
            f"lower({database_column}) = lower({database}) "
            f"and {name} = {self.dialect.string(self.folded(schema.name))}"
        )

    def _refuse_others(
        self, schema: Schema, names: Sequence[str], foreign: Sequence[str], owner: str
    ) -> None:
        if foreign:
            raise WarehouseError(
                f"The schema {schema.name} has {listed(foreign)}, which dq did not make, so nothing was written. "
                f"Use --take-over, which first copies each to <name>{KEPT}, or choose another --schema."
            )
        column = self.dialect.quote_as_dbt(OWNER)
        for name in names:
            relation = schema.table(self.dialect, name)
            others = f"select {column} from {relation} where {column} <> {self.dialect.string(owner)} limit 1"
            for (other,) in self.execute(others):
                raise WarehouseError(
                    f"The schema {schema.name} holds what was published for '{other}', and this is '{owner}', so "
                    "nothing was written. Choose another --schema, or replace those rows with --take-over."
                )

    def _take_over(
        self, schema: Schema, names: Sequence[str], found: Mapping[str, Existing]
    ) -> tuple[str, ...]:
        copies = {name: name + KEPT for name in names}
        if taken := [copy for copy in copies.values() if copy in found]:
            raise WarehouseError(
                f"The schema {schema.name} already has {listed(taken)} from an earlier --take-over, so nothing "
                "was written. Rename or drop those, and see that re_data itself no longer runs."
            )
        # All are copied before any is changed, since some are views of the others.
        for name, copy in copies.items():
            source, target = (schema.table(self.dialect, table) for table in (name, copy))
            self.execute(f"create table {target} as select * from {source}")
        for name, copy in copies.items():
            if found[name].is_view:
                self.turn_into_table(schema, name, copy)
        return tuple(copies.values())

    def _fill(self, schema: Schema, table: Contents, existing: Existing | None, owner: str) -> None:
        relation, columns = schema.table(self.dialect, table.name), {**table.columns, OWNER: Kind.TEXT}
        self.fit(relation, columns, existing)
        if existing:
            # TRUNCATE would make readers wait, or show them an empty table.
            self.execute(f"delete from {relation} where true")
        if isinstance(table.rows, str):
            self.copy_rows(schema.table(self.dialect, table.rows), relation, columns)
        else:
            self.load(relation, columns, ((*row, owner) for row in table.rows))

    def fit(self, relation: str, columns: TableColumns, existing: Existing | None) -> None:
        """Create the table, or add the columns that it lacks."""
        lacking = [
            f"{self.dialect.quote_as_dbt(name)} {self.type_of(kind)}"
            for name, kind in columns.items()
            if existing is None or name not in existing.columns
        ]
        if existing is None:
            self.execute(f"create table {relation} ({', '.join(lacking)})")
        else:
            for column in lacking:
                self.execute(f"alter table {relation} add column {column}")

    def copy_rows(self, source: str, relation: str, columns: TableColumns) -> None:
        names = self.names(columns)
        self.execute(f"insert into {relation} ({names}) select {names} from {source}")

    def _count(self, schema: Schema, name: str) -> int:
        return int(self.execute(f"select count(*) from {schema.table(self.dialect, name)}")[0][0])


def open_writer(credentials: Credentials) -> Writer:
    engine = credentials.engine
    if engine not in _WRITERS:
        raise WarehouseError(f"Nothing can be published to '{engine}', only to {listed(list(_WRITERS), 9)}.")
    writer = open_with(f"{engine}_writing", _WRITERS[engine], credentials.used_by("publish"))
    assert isinstance(writer, Writer)
    return writer


@contextmanager
def as_csv(columns: TableColumns, rows: Iterable[Row]) -> Iterator[Path]:
    """A temporary file with no header. Text is in quotes, and NULL is an empty field without them."""
    # Most cells repeat a name or a time, and looking one up is quicker than spelling it.
    text, time = lru_cache(4096)(_quoted), lru_cache(64)(str)
    spellers = [{Kind.TEXT: text, Kind.TIMESTAMP: time}.get(kind, str) for kind in columns.values()]
    with TemporaryDirectory(prefix="dq-publish-") as folder:
        file = Path(folder) / "rows.csv"
        with file.open("w", encoding="utf-8", errors="replace", newline="") as stream:
            for row in rows:
                cells = [
                    "" if cell is None else spell(cell) for spell, cell in zip(spellers, row, strict=True)
                ]
                stream.write(",".join(cells) + "\n")
        yield file


def _quoted(text: str) -> str:
    # No engine's CSV reader takes a NUL.
    return '"' + text.replace('"', '""').replace("\0", "\ufffd") + '"'
