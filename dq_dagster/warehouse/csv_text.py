"""Rows as a CSV file, for the engines that load one in bulk. Unlike Python's `csv`, it tells NULL from empty text."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dq_dagster.warehouse.blocks import Block
from dq_dagster.warehouse.types import Kind
from dq_dagster.warehouse.writer import TableColumns


@contextmanager
def as_csv(columns: TableColumns, blocks: Iterable[Block]) -> Iterator[Path]:
    """A temporary file with no header. Text is in quotes, and NULL is an empty field without them."""
    with TemporaryDirectory(prefix="dq-publish-") as folder:
        file = Path(folder) / "rows.csv"
        with file.open("w", encoding="utf-8", errors="replace", newline="") as stream:
            stream.writelines(_spell_block(columns.values(), block) for block in blocks)
        yield file


def _spell_block(kinds: Iterable[Kind], block: Block) -> str:
    """Fill in one template for each row. The values that the rows share are part of the template."""
    fields, lists = [], []
    for kind, cells in zip(kinds, block.columns, strict=True):
        if not isinstance(cells, list):
            fields.append(_spell(kind, cells).replace("%", "%%"))
        elif _are_plain(kind, cells):
            fields.append('"%s"' if kind is Kind.TEXT else "%s")
            lists.append(cells)
        else:
            fields.append("%s")
            lists.append([_spell(kind, cell) for cell in cells])
    template = ",".join(fields) + "\n"
    return "".join(map(template.__mod__, zip(*lists, strict=True) if lists else [()] * block.size))


def _are_plain(kind: Kind, cells: list[Any]) -> bool:
    """Whether none of the cells is NULL or has a character to escape."""
    if None in cells:
        return False
    text = "".join(cells) if kind is Kind.TEXT else ""
    return '"' not in text and "\0" not in text


def _spell(kind: Kind, cell: Any) -> str:
    if cell is None:
        return ""
    # No engine's CSV reader takes a NUL.
    return '"' + cell.replace('"', '""').replace("\0", "\ufffd") + '"' if kind is Kind.TEXT else str(cell)
