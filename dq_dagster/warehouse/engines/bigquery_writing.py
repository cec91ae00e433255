"""Writing to BigQuery. Rows arrive by load jobs, which cost nothing and have no limit on a statement's length."""

import json
import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from tempfile import TemporaryFile
from typing import Any

from dq_dagster.warehouse.connection import Row
from dq_dagster.warehouse.engines.bigquery import BigQueryWarehouse, NoDataset
from dq_dagster.warehouse.remote_writing import RemoteWriter
from dq_dagster.warehouse.types import Kind
from dq_dagster.warehouse.writer import Contents, Existing, Schema, TableColumns, WriteResult


class BigQueryWriter(BigQueryWarehouse, RemoteWriter):
    def replace(self, schema: Schema, tables: Sequence[Contents], owner: str, **choices: Any) -> WriteResult:
        # A dataset without a project would be looked for in the one that pays, which may be another.
        options = self._credentials.options
        own = (
            options.get("host") if self._credentials.url else options.get("project", options.get("database"))
        )
        return super().replace(Schema(schema.database or own, schema.name), tables, owner, **choices)

    def survey(self, schema: Schema) -> dict[str, Existing]:
        catalog = f"{schema.quoted(self.dialect)}.INFORMATION_SCHEMA"
        found: dict[str, Existing] = {}
        try:
            rows = self.execute(f"""
                select table_name, table_type, column_name
                from {catalog}.TABLES join {catalog}.COLUMNS using (table_name)""")
        except NoDataset:
            self._has_dataset = False
            return found
        self._has_dataset = True
        for name, kind, column in rows:
            found.setdefault(name, Existing(kind == "VIEW")).columns.add(column.lower())
        return found

    def create_schema(self, schema: Schema) -> None:
        # Even with IF NOT EXISTS, creating it takes a right that filling it does not.
        if not self._has_dataset:
            self.execute(f"create schema if not exists {schema.quoted(self.dialect)}")

    def load(self, relation: str, columns: TableColumns, rows: Iterable[Row]) -> None:
        with TemporaryFile() as file:
            for row in rows:
                record = dict(zip(columns, map(_as_json, row), strict=True))
                file.write(json.dumps(record, ensure_ascii=False).encode(errors="replace") + b"\n")
            if file.tell():
                table = relation.replace("`", "")
                self._send(f"load {table}", lambda jobs, _: jobs.load(file, table))

    def put_in_place(
        self, relation: str, staged: str, columns: TableColumns, existing: Existing | None
    ) -> None:
        self.fit(relation, columns, existing)
        names = self.names(columns)
        # BigQuery rolls back a script's transaction if any statement fails.
        self.execute(f"""begin transaction;
            delete from {relation} where true;
            insert into {relation} ({names}) select {names} from {staged};
            commit transaction""")

    def type_of(self, kind: Kind) -> str:
        return {Kind.INTEGER: "int64", Kind.BOOLEAN: "bool"}.get(kind) or super().type_of(kind)


def _as_json(cell: object) -> object:
    """As Google's client spells it. A whole number of 16 digits or more keeps them all only as text."""
    is_text = type(cell) is int or isinstance(cell, datetime)
    is_text |= isinstance(cell, float) and not math.isfinite(cell)
    return str(cell) if is_text else cell
