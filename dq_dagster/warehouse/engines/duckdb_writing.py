"""Writing to DuckDB."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import duckdb

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Row
from dq_dagster.warehouse.engines.duckdb import DuckDBWarehouse
from dq_dagster.warehouse.writer import TableColumns, Writer, as_csv


class DuckDBWriter(DuckDBWarehouse, Writer):
    @contextmanager
    def transaction(self) -> Iterator[None]:
        # Closing the cursor rolls back whatever was not committed.
        with self._cursor() as self._writing:
            self._writing.begin()
            yield
            self._writing.commit()

    def execute(self, sql: str) -> list[Row]:
        return self._execute(sql, self._writing)

    def load(self, relation: str, columns: TableColumns, rows: Iterable[Row]) -> None:
        types = ", ".join(f"c{at}: '{self.type_of(kind)}'" for at, kind in enumerate(columns.values()))
        with as_csv(columns, rows) as file:
            # A test's SQL or a sample can be longer than the default limit of a row.
            longest = min(file.stat().st_size, 64_000_000) + 1000
            self.execute(f"""
                insert into {relation} ({self.names(columns)})
                select * from read_csv(
                    {self.dialect.string(str(file))}, columns = {{{types}}}, auto_detect = false, header = false,
                    delim = ',', quote = '"', escape = '"', new_line = '\\n', allow_quoted_nulls = false,
                    parallel = false, max_line_size = {longest}, buffer_size = {2 * longest}
                )""")

    def folded(self, name: str) -> str:
        return name.lower()

    def _open(self, path: str, options: Mapping[str, Any]) -> duckdb.DuckDBPyConnection:
        if path.startswith(":memory:"):
            raise WarehouseError(
                "This DuckDB is in memory, where nothing would last. Give the target a path."
            )
        # Opening the file for writing first makes the warehouse join that connection.
        with duckdb.connect(path, config=dict(options.get("config_options") or {})):
            return super()._open(path, options)
