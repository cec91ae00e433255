"""Blocks as files from which DuckDB makes the rows, which is several times as quick as making them in Python.

Each block is one line of JSON. DuckDB repeats the shared values, unnests the lists and works out the hashes.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic_core import to_json

from dq_dagster.warehouse.blocks import Block, Hashes, in_parts, to_storable
from dq_dagster.warehouse.dialect import Dialect

_TEXT = "varchar"


@contextmanager
def as_query(dialect: Dialect, types: Sequence[str], blocks: Iterable[Block]) -> Iterator[str | None]:
    """A query that gives the blocks' rows with these types, or None if there are no blocks."""
    with TemporaryDirectory(prefix="dq-publish-") as folder:
        # DuckDB shares the files out among its threads.
        files, longest = list[str](), 0
        for part in in_parts(blocks):
            lines = [_spell_block(types, block) for block in part]
            file = Path(folder, f"{len(files)}.json")
            file.write_bytes(b"\n".join(lines))
            files.append(dialect.string(str(file)))
            longest = max(longest, *map(len, lines))
        yield _select_rows(files, longest, types, part[0]) if files else None


def _spell_block(types: Sequence[str], block: Block) -> bytes:
    columns = enumerate(zip(types, block.columns, strict=True))
    return to_json(
        {f"c{at}": _storable_cells(cells) if type_ == _TEXT else cells for at, (type_, cells) in columns}
    )


def _storable_cells(cells: Any) -> Any:
    if isinstance(cells, str):
        return to_storable(cells)
    if isinstance(cells, list) and to_storable(whole := "".join(filter(None, cells))) != whole:
        return [cell and to_storable(cell) for cell in cells]
    return cells


def _select_rows(files: Sequence[str], longest_line: int, types: Sequence[str], example: Block) -> str:
    items, fields = [], []
    for at, (type_, cells) in enumerate(zip(types, example.columns, strict=True)):
        if isinstance(cells, Hashes):
            items.append(f'md5(c{at}.start || unnest(c{at}.middles) || c{at}."end")')
            fields.append(f"""c{at}: 'struct(start {_TEXT}, middles {_TEXT}[], "end" {_TEXT})'""")
        elif isinstance(cells, list):
            items.append(f"unnest(c{at})")
            fields.append(f"c{at}: '{type_}[]'")
        else:
            items.append(f"c{at}")
            fields.append(f"c{at}: '{type_}'")
    return f"""
        select {", ".join(items)}
        from read_json([{", ".join(files)}], columns = {{{", ".join(fields)}}}, format = 'newline_delimited',
            hive_partitioning = false, maximum_object_size = {longest_line + 1000})"""
