"""Rows as a CSV file, for the engines that load one in bulk. Unlike Python's `csv`, it tells NULL from empty text."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import starmap
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dq_dagster.warehouse.connection import Row
from dq_dagster.warehouse.types import Kind
from dq_dagster.warehouse.writer import TableColumns, in_chunks


@contextmanager
def as_csv(columns: TableColumns, rows: Iterable[Row]) -> Iterator[Path]:
    """A temporary file with no header. Text is in quotes, and NULL is an empty field without them."""
    with TemporaryDirectory(prefix="dq-publish-") as folder:
        file = Path(folder) / "rows.csv"
        with file.open("w", encoding="utf-8", errors="replace", newline="") as stream:
            for chunk in in_chunks(rows):
                by_column = zip(columns.values(), zip(*chunk, strict=True), strict=True)
                lines = map(",".join, zip(*starmap(_spell_column, by_column), strict=True))
                stream.write("\n".join(lines) + "\n")
        yield file


def _spell_column(kind: Kind, cells: Sequence[Any]) -> Iterator[str]:
    """A column's cells as CSV. Each distinct value is written out once, since most repeat a name or a time."""
    spell = _quoted if kind is Kind.TEXT else str
    spelt = {cell: "" if cell is None else spell(cell) for cell in set(cells)}
    return map(spelt.__getitem__, cells)


def _quoted(text: str) -> str:
    # No engine's CSV reader takes a NUL.
    return '"' + text.replace('"', '""').replace("\0", "\ufffd") + '"'
