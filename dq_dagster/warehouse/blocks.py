"""Rows that are to be written, held by column, so that what they share is turned into text only once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import md5
from itertools import islice, repeat

from dq_dagster.warehouse.connection import Row, T

#: Few enough that a block stays small even if each row holds a sample or a test's SQL.
_ROWS_IN_A_BLOCK = 500
#: Well under the 122,880 rows that DuckDB stores together. It stores parts a little above that twice over.
_ROWS_IN_A_PART = 30_000


@dataclass(frozen=True)
class Hashes:
    """A column that has the MD5 of a text in each row, which an engine may work out itself.

    The texts differ only in the middle, and can all be encoded as UTF-8.
    """

    start: str
    middles: list[str]
    end: str

    def to_list(self) -> list[str]:
        start, end = self.start, self.end
        return [
            md5(f"{start}{each}{end}".encode(), usedforsecurity=False).hexdigest() for each in self.middles
        ]


@dataclass(frozen=True)
class Block:
    size: int
    #: For each column, a list with a cell for every row, or `Hashes`, or the one value that all the rows have.
    #: A column has the same one of these forms in all the blocks of a table.
    columns: Sequence[object]

    def with_shared(self, *values: object) -> "Block":
        """The same rows with further columns, in each of which every row has the same value."""
        return Block(self.size, (*self.columns, *values))

    def hash_columns(self) -> list[object]:
        """The columns, with a list in the place of any `Hashes`."""
        return [cells.to_list() if isinstance(cells, Hashes) else cells for cells in self.columns]


def to_blocks(rows: Iterable[Row]) -> Iterator[Block]:
    for chunk in in_chunks(rows, _ROWS_IN_A_BLOCK):
        yield Block(len(chunk), list(map(list, zip(*chunk, strict=True))))


def to_rows(blocks: Iterable[Block]) -> Iterator[Row]:
    for block in blocks:
        columns = (
            cells if isinstance(cells, list) else repeat(cells, block.size) for cells in block.hash_columns()
        )
        yield from zip(*columns, strict=True)


def in_parts(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    """The blocks in groups that are worth sending by themselves."""
    part, size = [], 0
    for block in blocks:
        part.append(block)
        size += block.size
        if size >= _ROWS_IN_A_PART:
            yield part
            part, size = [], 0
    if part:
        yield part


def in_chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def to_storable(text: str) -> str:
    """The text without what not every engine can hold: a NUL, and half of a surrogate pair."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()
