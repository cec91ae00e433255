"""Comparing a table's columns with its own last snapshot."""

import re
from collections.abc import Sequence

from dq_dagster.model.column import SchemaChange, StoredColumn
from dq_dagster.model.finding import ColumnChanged, Finding

_SIZE = re.compile(r"\((\d+)(?:, ?(\d+))?\)")


def changes_between(previous: Sequence[StoredColumn], current: Sequence[StoredColumn]) -> list[SchemaChange]:
    """How the columns changed, at most once each. Their order does not count, nor does a type that only grew."""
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


def report_change(table_id: str, table: str, change: SchemaChange) -> Finding:
    """The finding for one changed column. It has no window yet."""
    return Finding(
        table=table,
        table_id=table_id,
        kind="schema_change",
        severity="warn",
        column=change.column,
        detail=ColumnChanged(change=change.change, before=change.before, after=change.after),
    )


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
