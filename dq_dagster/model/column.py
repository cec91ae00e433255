"""A table's columns as the history knows them, and their changes."""

from typing import NamedTuple


class StoredColumn(NamedTuple):
    name: str
    type: str
    nullable: bool
    #: The private name that the column has, or had before it was renamed.
    private_as: str | None


class SchemaChange(NamedTuple):
    column: str
    #: added, removed, retyped or nullability.
    change: str
    before: str | None
    after: str | None
