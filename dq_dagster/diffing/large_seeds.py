"""Telling whether a seed over 1 MB has changed, though dbt keeps no checksum of it."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal

from dq_dagster.diffing.compare.sides import Side
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.artifacts.manifest import Node
from dq_dagster.warehouse.types import Column, Kind

#: Each puts a value's text in the file, and the warehouse's text of it, in one form.
_READERS: dict[Kind, Callable[[str], object]] = {
    Kind.INTEGER: int,
    Kind.DECIMAL: Decimal,
    Kind.FLOAT: float,
    Kind.BOOLEAN: str.lower,
    Kind.TIMESTAMP: lambda text: text.replace("T", " "),
}


def holds_file(table: Side, build: Build, seed: Node) -> bool:
    """Whether the table has just the seed file's columns and rows. If they cannot be matched up, it has not."""
    columns, dialect = table.columns.all, table.warehouse.dialect
    delimiter = seed["config"].get("delimiter") or ","
    try:
        with build.file_of(seed).open(encoding="utf-8-sig", newline="") as lines:
            header, *rows = filter(None, csv.reader(lines, delimiter=delimiter))
        if tuple(map(table.columns.find, header)) != columns or len(rows) != table.count():
            return False
        stored = table.rows(", ".join(map(dialect.as_text, columns)))
        return _tally(([cell or None for cell in row] for row in rows), columns) == _tally(stored, columns)
    except (OSError, ValueError, ArithmeticError, csv.Error):
        return False


def with_checksums(build: Build, seeds: Iterable[str]) -> Build:
    """The build with a checksum for each of these seeds, which is the same in any build."""
    checksum = {"name": "rows", "checksum": "the base's"}
    nodes = {key: {**build.manifest.tables[key], "checksum": checksum} for key in seeds}
    return replace(build, project=build.project.seen_through(build.manifest.with_nodes(nodes)))


def _tally(rows: Iterable[Sequence[str | None]], columns: Sequence[Column]) -> Counter[object]:
    readers = [_READERS.get(column.kind, str) for column in columns]
    return Counter(
        tuple(None if cell is None else read(cell) for read, cell in zip(readers, row, strict=True))
        for row in rows
    )
