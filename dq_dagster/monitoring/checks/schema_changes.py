"""Comparing a table's columns with its own last snapshot."""

import re
from collections.abc import Sequence

from dq_dagster.model.window import SchemaChange, StoredColumn
from dq_dagster.privacy.declarations import PrivateNames
from dq_dagster.warehouse.types import Columns

_SIZE = re.compile(r"\((\d+)(?:, ?(\d+))?\)")


def snapshot_of(
    columns: Columns, private: PrivateNames, previous: Sequence[StoredColumn] | None
) -> list[StoredColumn]:
    """The columns, each marked private or not.

    A column that appears as a private one of its type disappears may be that column renamed, so it inherits the name.
    """
    before = {column.name: column for column in previous or ()}
    gone = {
        column.type: column.private_as
        for column in before.values()
        if column.private_as in private.all and column.name not in columns.names
    }

    def private_as(name: str, type_: str) -> str | None:
        if name.lower() in private.all:
            return name.lower()
        inherited = before[name].private_as if name in before else gone.get(type_)
        return inherited if inherited in private.all and name.lower() not in private.cleared else None

    return [StoredColumn(c.name, c.type, c.nullable, private_as(c.name, c.type)) for c in columns.all]


def private_columns(snapshot: Sequence[StoredColumn], private: PrivateNames) -> set[str]:
    """Lower-cased names."""
    private.refuse_misspelt(
        [column.name for column in snapshot], {column.private_as or "" for column in snapshot}
    )
    return {*private.all, *(column.name.lower() for column in snapshot if column.private_as)}


def changes_between(previous: Sequence[StoredColumn], current: Sequence[StoredColumn]) -> list[SchemaChange]:
    """At most one for each column. Order does not count, nor does a type that only grew."""
    before, after = ({column.name: column for column in columns} for columns in (previous, current))
    changes = [SchemaChange(old.name, "removed", old.type, None) for old in previous if old.name not in after]
    for new in current:
        old = before.get(new.name)
        if old is None:
            changes.append(SchemaChange(new.name, "added", None, new.type))
        elif not _holds_everything(new.type, old.type):
            changes.append(SchemaChange(new.name, "retyped", old.type, new.type))
        elif old.nullable != new.nullable:
            old_state, new_state = ("nullable" if column.nullable else "not null" for column in (old, new))
            changes.append(SchemaChange(new.name, "nullability", old_state, new_state))
    return changes


def describe(change: SchemaChange) -> str:
    if change.change == "added":
        return f"column {change.column} was added ({change.after})"
    if change.change == "removed":
        return f"column {change.column} was removed ({change.before})"
    return f"column {change.column} changed from {change.before} to {change.after}"


def _holds_everything(new: str, old: str) -> bool:
    if _SIZE.sub("", new) != _SIZE.sub("", old):
        return False
    new_size, old_size = _SIZE.search(new), _SIZE.search(old)
    if new_size is None or old_size is None:
        return new_size is None
    (new_length, new_scale), (old_length, old_scale) = (
        map(int, size.groups("0")) for size in (new_size, old_size)
    )
    return new_scale >= old_scale and new_length - new_scale >= old_length - old_scale
