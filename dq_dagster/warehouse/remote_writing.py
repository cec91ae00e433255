"""Writing to engines that have no transaction over several tables, and no bulk load that every deployment offers.

All rows first go to staging tables, by batched inserts. Only when every one is complete does each take its place.
"""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Row
from dq_dagster.warehouse.remote import RemoteWarehouse
from dq_dagster.warehouse.types import Kind
from dq_dagster.warehouse.writer import OWNER, Contents, Existing, Schema, TableColumns, Writer

NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


class RemoteWriter(RemoteWarehouse, Writer):
    #: Of one insert, in characters. Most engines take a million, and some count bytes.
    longest_statement = 250_000

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A failure before the last step changes nothing. In that step the tables change one after another."""
        #: By the name of the table whose rows each holds.
        self._staged: dict[str, str] = {}
        self._temporary: list[str] = []
        self._last_step: list[Callable[[], object]] = []
        try:
            yield
            for change in self._last_step:
                change()
        finally:
            for relation in self._temporary:
                with suppress(WarehouseError):
                    self.execute(f"drop table if exists {relation}")

    def execute(self, sql: str) -> list[Row]:
        return self._run(sql).rows

    def load(self, relation: str, columns: TableColumns, rows: Iterable[Row]) -> None:
        for batch in self._batches(map(self.spelt, rows)):
            self.execute(f"insert into {relation} ({self.names(columns)}) {self.query_for(batch, columns)}")

    def spelt(self, row: Row) -> str:
        return f"({', '.join(map(self._literal, row))})"

    def float_literal(self, number: float) -> str:
        if not math.isfinite(number):
            return self.dialect.as_double(f"'{NOT_FINITE[str(number)]}'")
        # Without an exponent it would be a decimal.
        return f"{number:.16e}"

    def query_for(self, rows: Sequence[str], columns: TableColumns) -> str:
        """A query that gives the rows, each of which is as `spelt` wrote it."""
        return f"values {', '.join(rows)}"

    def turn_into_table(self, schema: Schema, view: str, copy: str) -> None:
        self._last_step.append(partial(super().turn_into_table, schema, view, copy))

    def put_in_place(
        self, relation: str, staged: str, columns: TableColumns, existing: Existing | None
    ) -> None:
        """Give a table the rows of its staging table."""
        self.fit(relation, columns, existing)
        self.execute(f"delete from {relation} where true")
        self.copy_rows(staged, relation, columns)

    def _fill(self, schema: Schema, table: Contents, existing: Existing | None, owner: str) -> None:
        # Two writers at once must not fill one staging table.
        name = f"{table.name}_dq_{uuid.uuid4().hex[:8]}"
        relation, staged = (schema.table(self.dialect, part) for part in (table.name, name))
        self._temporary.append(staged)
        rows = self._staged[table.rows] if isinstance(table.rows, str) else table.rows
        super()._fill(schema, Contents(name, table.columns, rows), None, owner)
        self._staged[table.name] = name
        columns = {**table.columns, OWNER: Kind.TEXT}
        self._last_step.append(partial(self.put_in_place, relation, staged, columns, existing))

    def _count(self, schema: Schema, name: str) -> int:
        return super()._count(schema, self._staged.get(name, name))

    def _batches(self, rows: Iterable[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        size = 0
        for row in rows:
            if batch and size + len(row) > self.longest_statement:
                yield batch
                batch, size = [], 0
            batch.append(row)
            size += len(row) + 2
        if batch:
            yield batch

    def _literal(self, cell: object) -> str:
        if cell is None or isinstance(cell, int):
            return "null" if cell is None else str(cell)
        if isinstance(cell, float):
            return self.float_literal(cell)
        if isinstance(cell, datetime):
            return self.dialect.time_literal(cell, Kind.TIMESTAMP)
        return self.dialect.string(str(cell).replace("\0", "\ufffd").encode(errors="replace").decode())
