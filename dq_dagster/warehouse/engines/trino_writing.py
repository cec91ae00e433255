"""Writing to Trino."""

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.engines.trino import TrinoWarehouse
from dq_dagster.warehouse.remote_writing import RemoteWriter
from dq_dagster.warehouse.types import Kind
from dq_dagster.warehouse.writer import Existing, Schema, TableColumns


class TrinoWriter(TrinoWarehouse, RemoteWriter):
    longest_statement = 900_000

    def survey(self, schema: Schema) -> dict[str, Existing]:
        found: dict[str, Existing] = {}
        for name, kind, column in self.execute(f"""
            select table_name, table_type, column_name
            from {self._listing(schema, "tables")}
            join {self._listing(schema, "columns")} using (table_schema, table_name)
            where table_schema = {self.dialect.string(schema.name.lower())}"""):
            found.setdefault(name, Existing(kind == "VIEW")).columns.add(column)
        return found

    def create_schema(self, schema: Schema) -> None:
        named = f"schema_name = {self.dialect.string(schema.name.lower())}"
        if not self.execute(f"select 1 from {self._listing(schema, 'schemata')} where {named}"):
            self.execute(f"create schema if not exists {schema.quoted(self.dialect)}")

    def put_in_place(
        self, relation: str, staged: str, columns: TableColumns, existing: Existing | None
    ) -> None:
        """By renaming, as dbt-trino does: not every connector can delete, and none can delete and insert at once."""
        aside = f'{staged[:-1]}_old"'
        if existing:
            self.execute(f"alter table {relation} rename to {aside}")
        try:
            self.execute(f"alter table {staged} rename to {relation}")
        except WarehouseError:
            if existing:
                self.execute(f"alter table {aside} rename to {relation}")
            raise
        if existing:
            self.execute(f"drop table {aside}")

    def folded(self, name: str) -> str:
        return name.lower()

    def type_of(self, kind: Kind) -> str:
        # Iceberg and Delta Lake keep microseconds, and a plain TIMESTAMP has milliseconds.
        return "timestamp(6)" if kind is Kind.TIMESTAMP else super().type_of(kind)

    def _listing(self, schema: Schema, name: str) -> str:
        """Each catalog has an information schema of its own."""
        return Schema(schema.database, "information_schema").table(self.dialect, name)
