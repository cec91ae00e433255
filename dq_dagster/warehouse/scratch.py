"""A temporary DuckDB in which rows from two connections meet. It spills to disk, and goes when closed."""

import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path

import duckdb

from dq_dagster.warehouse.connection import Credentials, Warehouse
from dq_dagster.warehouse.engines.duckdb import DuckDBWarehouse
from dq_dagster.warehouse.execution import QueryLimits
from dq_dagster.warehouse.types import MOST_DECIMAL_DIGITS, Column, Columns, Kind

_TYPES = {
    Kind.INTEGER: "hugeint",
    Kind.FLOAT: "double",
    Kind.BOOLEAN: "boolean",
    Kind.DATE: "date",
    Kind.TIMESTAMP: "timestamp",
    Kind.TIMESTAMP_TZ: "timestamptz",
    Kind.COMPLEX: "json",
}
_LONGEST_ROW_BYTES = 16_000_000


class Scratch(DuckDBWarehouse):
    def __init__(self, limits: QueryLimits) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="dq-diff-")
        path = str(Path(self._folder.name) / "scratch.duckdb")
        duckdb.connect(path).close()
        super().__init__(Credentials(self.dialect.name, {"path": path}, limits=limits, may_write=True))

    def download(self, home: Warehouse, source: str, columns: Sequence[Column]) -> tuple[str, Columns]:
        """Copy some columns of a table or subquery here. The copy's columns are in the same order."""
        table = f"copy_{uuid.uuid4().hex}"
        file = Path(self._folder.name) / f"{table}.csv"
        values = [
            home.dialect.to_json(column) if column.kind is Kind.COMPLEX else home.dialect.fetchable(column)
            for column in columns
        ]
        names = [f"c{at}" for at in range(len(columns))]
        # Without the constant, a row of one NULL would be a blank line.
        rows = self._read_csv(file, ["marker", *names])
        try:
            home.export(f"select 1, {', '.join(values)} from {source} as exported", file)
            casts = (
                f"cast({name} as {self._type_for(column, name, rows)}) as {name}"
                for name, column in zip(names, columns, strict=True)
            )
            self.execute(f"create table {table} as select {', '.join(casts)} from {rows}")
        finally:
            file.unlink(missing_ok=True)
        return table, self.columns(table)

    def close(self) -> None:
        super().close()
        self._folder.cleanup()

    def _read_csv(self, file: Path, names: Sequence[str]) -> str:
        """The SQL for the rows of a file that `export` wrote, as text."""
        columns = ", ".join(f"{name}: 'varchar'" for name in names)
        return f"""read_csv({self.dialect.string(str(file))}, columns = {{{columns}}}, auto_detect = false,
            header = false, delim = ',', quote = '"', escape = '"', new_line = '\\n', allow_quoted_nulls = false,
            parallel = false, max_line_size = {_LONGEST_ROW_BYTES}, buffer_size = {2 * _LONGEST_ROW_BYTES})"""

    def _type_for(self, column: Column, name: str, rows: str) -> str:
        if column.kind is not Kind.DECIMAL:
            return "timestamp_ns" if column.type == "TIMESTAMP_NS" else _TYPES.get(column.kind, "varchar")
        # A decimal need not declare its size, so the values are asked.
        [(whole, scale, is_plain)] = self.query(f"""
            select coalesce(max(length(split_part(ltrim({name}, '-'), '.', 1))), 1),
                   coalesce(max(length(split_part({name}, '.', 2))), 0),
                   bool_and(regexp_full_match({name}, '[-.0-9]+')) is not false
            from {rows}""").rows
        fits = is_plain and whole + scale <= MOST_DECIMAL_DIGITS
        return f"decimal({whole + scale}, {scale})" if fits else "double"
