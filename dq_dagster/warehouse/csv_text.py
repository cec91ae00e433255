"""Rows as CSV, which Postgres loads in bulk. Unlike Python's `csv`, it tells NULL from empty text."""

from collections.abc import Iterable
from typing import Any

from dq_dagster.warehouse.blocks import Block, to_storable
from dq_dagster.warehouse.types import Kind
from dq_dagster.warehouse.writer import TableColumns


def to_csv(columns: TableColumns, blocks: Iterable[Block]) -> bytes:
    """The rows with no header. Text is in quotes, and NULL is an empty field without them."""
    return b"".join(_spell_block(columns.values(), block).encode(errors="replace") for block in blocks)


def _spell_block(kinds: Iterable[Kind], block: Block) -> str:
    """Fill in one template for each row. The values that the rows share are part of the template."""
    fields, lists = [], []
    for kind, cells in zip(kinds, block.hash_columns(), strict=True):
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
    return '"' + to_storable(cell).replace('"', '""') + '"' if kind is Kind.TEXT else str(cell)
