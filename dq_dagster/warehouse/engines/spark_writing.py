"""Writing to Spark."""

from collections.abc import Sequence

from dq_dagster.warehouse.engines.spark import SparkWarehouse
from dq_dagster.warehouse.remote import NotFound
from dq_dagster.warehouse.remote_writing import RemoteWriter
from dq_dagster.warehouse.writer import Existing, Schema, TableColumns


class SparkWriter(SparkWarehouse, RemoteWriter):
    longest_statement = 2_000_000

    def survey(self, schema: Schema) -> dict[str, Existing]:
        place = schema.quoted(self.dialect)
        try:
            names = [
                name for _, name, is_temporary in self.execute(f"show tables in {place}") if not is_temporary
            ]
        except NotFound:
            return {}
        return {self.folded(name): self._existing(schema.table(self.dialect, name)) for name in names}

    def create_schema(self, schema: Schema) -> None:
        try:
            self.execute(f"describe schema {schema.quoted(self.dialect)}")
        except NotFound:
            self.execute(f"create schema if not exists {schema.quoted(self.dialect)}")

    def put_in_place(
        self, relation: str, staged: str, columns: TableColumns, existing: Existing | None
    ) -> None:
        # Plain tables cannot delete, and those of Delta Lake and Iceberg overwrite in one step.
        self.fit(relation, columns, existing)
        names = self.names(columns)
        self.execute(f"insert overwrite table {relation} ({names}) select {names} from {staged}")

    def folded(self, name: str) -> str:
        return name.lower()

    def _existing(self, relation: str) -> Existing:
        # The columns come first, and then a blank line and the details.
        lines = [
            (name.lower(), value) for name, value, _ in self.execute(f"describe table extended {relation}")
        ]
        end = next(at for at, (name, _) in enumerate(lines) if not name or name.startswith("# "))
        return Existing(("type", "VIEW") in lines[end:], {name for name, _ in lines[:end]})

    def _session(self) -> Sequence[str]:
        # Before Spark 4 a table is text by default, and a line break in a value would split its row.
        return [*super()._session(), "set spark.sql.legacy.createHiveTableByDefault = false"]
