"""The one way in which a warehouse is written to: the rows of our own tables are replaced by others."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.blocks import Block, in_chunks, to_blocks
from dq_dagster.warehouse.connection import NotFound, Row, Warehouse
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.types import Kind
from dq_dagster.wording import listed

#: A table is ours if it has this column. It names the dbt target whose history the rows are.
OWNER = "dq_target"
#: Ends the name of the copy that is kept of a table which is taken over.
KEPT = "_before_dq"

#: The column in which a row has its batch's digest.
BATCH = "dq_batch"
_DIGESTS_IN_A_STATEMENT = 5000

TableColumns = Mapping[str, Kind]


class Schema(NamedTuple):
    #: None for the connection's own.
    database: str | None
    name: str

    def table(self, dialect: Dialect, table: str) -> str:
        return f"{self.quoted(dialect)}.{dialect.quote_as_dbt(table)}"

    def quoted(self, dialect: Dialect) -> str:
        return ".".join(dialect.quote_as_dbt(part) for part in self if part)


class Batch(NamedTuple):
    """Rows that need not be made or written if the table has them already."""

    #: It changes whenever any of the rows would.
    digest: str
    make_rows: Callable[[], Block]
    #: Where it is known beforehand. A batch of which the table has another number of rows is written again.
    size: int | None = None


@dataclass(frozen=True)
class Contents:
    name: str
    #: Of the kinds text, integer, float, boolean and timestamp.
    columns: TableColumns
    #: The rows, or the name of a table written before this one that has the same rows.
    rows: Iterable[Row] | str = ()
    #: The rows in batches, in place of `rows` or as the earlier table has them.
    batches: Sequence[Batch] | None = None

    @property
    def all_columns(self) -> TableColumns:
        return {**self.columns, **({} if self.batches is None else {BATCH: Kind.TEXT}), OWNER: Kind.TEXT}

    def find_whole(self, sizes: Mapping[str | None, int]) -> set[str]:
        """The digests of the batches that a table holds whole, given how many rows it has under each digest."""
        return {
            batch.digest
            for batch in self.batches or ()
            if batch.digest in sizes and batch.size in (None, sizes[batch.digest]) and None not in sizes
        }


@dataclass(frozen=True)
class WriteResult:
    #: How many rows each table now has.
    rows: Mapping[str, int]
    #: The copies of the tables that were taken over.
    kept: tuple[str, ...]


@dataclass
class Existing:
    relation: str
    is_view: bool
    #: In lower case.
    columns: set[str] = field(default_factory=set)
    may_keep_rows: bool = True

    @property
    def is_ours(self) -> bool:
        return OWNER in self.columns and not self.is_view


class Writer(ABC):
    """Replaces the rows of the published tables.

    Tables are emptied and filled where the engine can, so that their grants and the views on them last.
    """

    #: The engine's names for the types of published columns, where they are not the usual ones.
    column_types: Mapping[Kind, str] = {}
    #: What opens a transaction, and makes other writers wait.
    begin_sql: tuple[str, ...] = ("begin",)
    # In these {schema} is the quoted schema, {bare} the same without its database, {name} and {database} are
    # strings, and {catalog} is the database's information schema.
    #: A row for each column in the schema: its table, 'VIEW' if that is one, and its name.
    list_columns_sql = """
        select t.table_name, t.table_type, c.column_name
        from {catalog}.tables as t
        left join {catalog}.columns as c on c.table_schema = t.table_schema and c.table_name = t.table_name
        where t.table_schema = {name}"""
    #: It gives a row only if the schema exists.
    find_schema_sql = "select 1 from {catalog}.schemata where schema_name = {name}"
    create_schema_sql = "create schema if not exists {schema}"

    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse, self.dialect = warehouse, warehouse.dialect

    def close(self) -> None:
        self.warehouse.close()

    def execute(self, sql: str) -> list[Row]:
        return self.warehouse.execute(sql)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Whatever is executed inside is done whole or not at all."""
        with self.warehouse.one_session():
            try:
                for statement in self.begin_sql:
                    self.execute(statement)
                yield
            except BaseException:
                # If this is refused too, closing the connection rolls back.
                with suppress(WarehouseError):
                    self.execute("rollback")
                raise
            self.execute("commit")

    @abstractmethod
    def load(self, relation: str, columns: TableColumns, blocks: Iterable[Block]) -> None:
        """Add rows, in bulk."""

    def replace(
        self,
        schema: Schema,
        tables: Sequence[Contents],
        owner: str,
        *,
        take_over: bool = False,
        check: Callable[["Writer", Mapping[str, Existing]], None] | None = None,
    ) -> WriteResult:
        """Give the tables these rows and no others.

        Without `take_over`, a table that is not ours or holds another owner's rows is refused.
        `check` is given those of the tables that are already ours, by name, and may refuse too.
        """
        with self.transaction():
            found = self.survey(schema)
            wanted = {table.name: found[table.name] for table in tables if table.name in found}
            foreign = [name for name, existing in wanted.items() if not existing.is_ours]
            if not take_over:
                self._refuse_others(schema, list(wanted), foreign, owner)
            if check:
                check(self, {name: existing for name, existing in wanted.items() if existing.is_ours})
            kept = self._take_over(schema, foreign, found)
            if not found:
                self.create_schema(schema)
            for table in tables:
                if take_over and table.name in wanted:
                    wanted[table.name].may_keep_rows = False
                self._fill(schema, table, wanted.get(table.name), owner)
            return WriteResult({table.name: self._count(schema, table.name) for table in tables}, kept)

    def survey(self, schema: Schema) -> dict[str, Existing]:
        """The schema's tables and views, by name in lower case."""
        dialect, found = self.dialect, dict[str, Existing]()
        with suppress(NotFound):
            for name, table_type, column in self.list_columns(schema):
                # Where case counts, a table whose name is in another case than we would give it is another table.
                if dialect.fold_case(name) == dialect.name_as_dbt(name.lower()):
                    relation = schema.table(dialect, name.lower())
                    existing = found.setdefault(name.lower(), Existing(relation, table_type == "VIEW"))
                    existing.columns.add((column or "").lower())
        return found

    def list_columns(self, schema: Schema) -> Iterable[Row]:
        return self._execute_for(schema, self.list_columns_sql)

    def create_schema(self, schema: Schema) -> None:
        # Even with IF NOT EXISTS, creating it takes a right that filling it does not.
        with suppress(NotFound):
            if self._execute_for(schema, self.find_schema_sql):
                return
        self._execute_for(schema, self.create_schema_sql)

    def turn_into_table(self, schema: Schema, view: str, copy: str) -> None:
        """Put a table with the columns of `copy` in the view's place."""
        relation = schema.table(self.dialect, view)
        self.execute(f"drop view {relation}")
        self.execute(f"create table {relation} as select * from {schema.table(self.dialect, copy)} limit 0")

    def type_of(self, kind: Kind) -> str:
        usual = {Kind.INTEGER: "bigint", Kind.BOOLEAN: "boolean", Kind.TIMESTAMP: "timestamp"}
        return {**usual, Kind.TEXT: self.dialect.text, Kind.FLOAT: self.dialect.double, **self.column_types}[
            kind
        ]

    def names(self, columns: Iterable[str]) -> str:
        return ", ".join(map(self.dialect.quote_as_dbt, columns))

    def _execute_for(self, schema: Schema, template: str) -> list[Row]:
        dialect = self.dialect
        sql = template.format(
            schema=schema.quoted(dialect),
            bare=dialect.quote_as_dbt(schema.name),
            name=dialect.string(dialect.fold_case(dialect.name_as_dbt(schema.name))),
            database=dialect.string(schema.database) if schema.database else "current_database()",
            catalog=Schema(schema.database, "information_schema").quoted(dialect),
        )
        return self.execute(sql)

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
        self.ensure_columns(schema.table(self.dialect, table.name), table.all_columns, existing)
        kept = self._delete_outdated(table, existing) if existing else set()
        self._add_rows(schema, table, kept, owner)

    def _add_rows(self, schema: Schema, table: Contents, kept: set[str], owner: str) -> None:
        """Write all of the table's rows but those of the batches that are kept."""
        relation, columns = schema.table(self.dialect, table.name), table.all_columns
        missing = [batch for batch in table.batches or () if batch.digest not in kept]
        if isinstance(table.rows, str):
            for condition in self._in_batches(batch.digest for batch in missing) if kept else ["true"]:
                self._copy_rows(schema.table(self.dialect, table.rows), relation, columns, condition)
        elif table.batches is None:
            self.load(relation, columns, (block.with_shared(owner) for block in to_blocks(table.rows)))
        else:
            self.load(
                relation, columns, (batch.make_rows().with_shared(batch.digest, owner) for batch in missing)
            )

    def _copy_rows(self, source: str, target: str, columns: TableColumns, condition: str) -> None:
        names = self.names(columns)
        self.execute(f"insert into {target} ({names}) select {names} from {source} where {condition}")

    def _delete_outdated(self, table: Contents, existing: Existing) -> set[str]:
        """Delete every row that is not in one of the wanted batches. Returns the digests of those that stay."""
        sizes = self._count_batches(table, existing)
        kept = table.find_whole(sizes)
        # TRUNCATE would make readers wait, or show them an empty table.
        for condition in self._in_batches(map(str, sizes.keys() - kept)) if kept else ["true"]:
            self.execute(f"delete from {existing.relation} where {condition}")
        return kept

    def _count_batches(self, table: Contents, existing: Existing) -> dict[str | None, int]:
        """How many rows the table has of each batch, if any may be kept."""
        if not (table.batches and existing.may_keep_rows and existing.columns >= table.all_columns.keys()):
            return {}
        column = self.names([BATCH])
        return dict(self.execute(f"select {column}, count(*) from {existing.relation} group by {column}"))

    def _in_batches(self, digests: Iterable[str]) -> Iterator[str]:
        for chunk in in_chunks(digests, _DIGESTS_IN_A_STATEMENT):
            yield f"{self.names([BATCH])} in ({', '.join(map(self.dialect.string, chunk))})"

    def ensure_columns(self, relation: str, columns: TableColumns, existing: Existing | None) -> None:
        """Create the table, or add the columns that it does not have yet."""
        missing = [
            f"{self.dialect.quote_as_dbt(name)} {self.type_of(kind)}"
            for name, kind in columns.items()
            if existing is None or name not in existing.columns
        ]
        if existing is None:
            self.execute(f"create table {relation} ({', '.join(missing)})")
        else:
            for column in missing:
                self.execute(f"alter table {relation} add column {column}")

    def _count(self, schema: Schema, name: str) -> int:
        return int(self.execute(f"select count(*) from {schema.table(self.dialect, name)}")[0][0])
