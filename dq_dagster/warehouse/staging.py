"""Writing to engines that have no transaction over several tables, and no bulk load that every deployment offers.

All rows first go to staging tables: new ones by batched inserts, and the others from the table that has them. Only
when every staging table is complete does each take its place.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.blocks import Block, to_rows, to_storable
from dq_dagster.warehouse.types import Kind
from dq_dagster.warehouse.writer import Contents, Existing, Schema, TableColumns, Writer

_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


class StagingWriter(Writer):
    #: The length of one insert, in characters. Most engines take a million, and some count bytes.
    longest_statement = 250_000
    #: The statements that give a table the rows of its staging table.
    put_in_place_sql: tuple[str, ...] = (
        "delete from {table} where true",
        "insert into {table} ({names}) select {names} from {staged}",
    )
    #: Without an exponent a number would be a decimal.
    float_sql = "{0:.16e}"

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

    def load(self, relation: str, columns: TableColumns, blocks: Iterable[Block]) -> None:
        for batch in self._batches(f"({', '.join(map(self.literal, row))})" for row in to_rows(blocks)):
            self.execute(f"insert into {relation} ({self.names(columns)}) values {', '.join(batch)}")

    def literal(self, cell: object) -> str:
        if cell is None or isinstance(cell, int):
            return "null" if cell is None else str(cell)
        if isinstance(cell, float):
            name = _NOT_FINITE.get(str(cell))
            return self.dialect.as_double(f"'{name}'") if name else self.float_sql.format(cell)
        if isinstance(cell, datetime):
            return self.dialect.time_literal(cell, Kind.TIMESTAMP)
        return self.dialect.string(to_storable(str(cell)))

    def turn_into_table(self, schema: Schema, view: str, copy: str) -> None:
        self._last_step.append(partial(super().turn_into_table, schema, view, copy))

    def put_in_place(
        self, relation: str, staged: str, columns: TableColumns, existing: Existing | None
    ) -> None:
        self.ensure_columns(relation, columns, existing)
        for template in self.put_in_place_sql:
            self.execute(template.format(table=relation, names=self.names(columns), staged=staged))

    def _fill(self, schema: Schema, table: Contents, existing: Existing | None, owner: str) -> None:
        # Two writers at once must not fill one staging table.
        name = f"{table.name}_dq_{uuid.uuid4().hex[:8]}"
        relation, staged = (schema.table(self.dialect, part) for part in (table.name, name))
        self._temporary.append(staged)
        rows = self._staged[table.rows] if isinstance(table.rows, str) else table.rows
        self.ensure_columns(staged, table.all_columns, None)
        kept = self._copy_unchanged(table, existing, staged) if existing else set()
        self._add_rows(schema, replace(table, name=name, rows=rows), kept, owner)
        self._staged[table.name] = name
        self._last_step.append(partial(self.put_in_place, relation, staged, table.all_columns, existing))

    def _copy_unchanged(self, table: Contents, existing: Existing, staged: str) -> set[str]:
        """Stage the wanted batches that the table has already, so that they need not be sent. Returns their digests."""
        unchanged = table.find_whole(self._count_batches(table, existing))
        for condition in self._in_batches(unchanged):
            self._copy_rows(existing.relation, staged, table.all_columns, condition)
        return unchanged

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
