"""Rows that are to be written, held by column, so that what they share is turned into text only once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, repeat

from dq_dagster.warehouse.connection import Row, T

#: How many rows are turned into text at once, and how many digests one statement lists.
_CHUNK = 5000


@dataclass(frozen=True)
class Block:
    size: int
    #: For each column, a list with a cell for every row, or else the one value that all the rows have.
    columns: Sequence[object]

    def with_shared(self, *values: object) -> "Block":
        """The same rows with further columns, in each of which every row has the same value."""
        return Block(self.size, (*self.columns, *values))


def to_blocks(rows: Iterable[Row]) -> Iterator[Block]:
    for chunk in in_chunks(rows):
        yield Block(len(chunk), list(map(list, zip(*chunk, strict=True))))


def to_rows(blocks: Iterable[Block]) -> Iterator[Row]:
    for block in blocks:
        columns = (cells if isinstance(cells, list) else repeat(cells, block.size) for cells in block.columns)
        yield from zip(*columns, strict=True)


def in_chunks(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, _CHUNK)), [])
