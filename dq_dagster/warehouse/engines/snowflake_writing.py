"""Writing to Snowflake."""

from dq_dagster.warehouse.engines.snowflake import SnowflakeWarehouse
from dq_dagster.warehouse.remote_writing import RemoteWriter
from dq_dagster.warehouse.types import Kind
from dq_dagster.warehouse.writer import Existing, Schema, TableColumns


class SnowflakeWriter(SnowflakeWarehouse, RemoteWriter):
    def survey(self, schema: Schema) -> dict[str, Existing]:
        found: dict[str, Existing] = {}
        for name, kind, column in self.execute(f"""
            select t.table_name, t.table_type, c.column_name
            from {self._catalog(schema)}.tables as t
            left join {self._catalog(schema)}.columns as c
                on c.table_schema = t.table_schema and c.table_name = t.table_name
            where t.table_schema = {self._stored_name(schema)}"""):
            # A table that was made with a quoted lower-case name is another table than ours.
            if name == name.upper():
                found.setdefault(name.lower(), Existing(kind == "VIEW")).columns.add((column or "").lower())
        return found

    def create_schema(self, schema: Schema) -> None:
        # Even with IF NOT EXISTS, creating it takes a right that filling it does not.
        named = f"schema_name = {self._stored_name(schema)}"
        if not self.execute(f"select 1 from {self._catalog(schema)}.schemata where {named}"):
            self.execute(f"create schema if not exists {schema.quoted(self.dialect)}")

    def put_in_place(
        self, relation: str, staged: str, columns: TableColumns, existing: Existing | None
    ) -> None:
        self.fit(relation, columns, existing)
        names = self.names(columns)
        self.execute(f"insert overwrite into {relation} ({names}) select {names} from {staged}")

    def type_of(self, kind: Kind) -> str:
        return "timestamp_ntz" if kind is Kind.TIMESTAMP else super().type_of(kind)

    def float_literal(self, number: float) -> str:
        return self.dialect.float_literal(number)

    def _catalog(self, schema: Schema) -> str:
        """Each database has one of its own."""
        return Schema(schema.database, "information_schema").quoted(self.dialect)

    def _stored_name(self, schema: Schema) -> str:
        return self.dialect.string(self.dialect.name_as_dbt(schema.name))
