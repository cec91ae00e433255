"""Each table's last known columns, and the log of their changes."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from dq_dagster.history import schema
from dq_dagster.history.section import Section, from_seconds, to_seconds
from dq_dagster.model.column import SchemaChange, StoredColumn


class KnownColumns(Section):
    def read(self, table_id: str) -> list[StoredColumn] | None:
        """A table's columns at its last run. None if the table has never been seen."""
        rows = self._look_up(schema.columns, table_id=table_id)
        return _decode(rows[0].snapshot) if rows else None

    def read_all(self) -> dict[str, list[StoredColumn]]:
        """Every table's columns, by table id."""
        return {row.table_id: _decode(row.snapshot) for row in self._rows(self._select(schema.columns))}

    def write(
        self,
        table_id: str,
        columns: Sequence[StoredColumn],
        changes: Sequence[SchemaChange],
        seen_at: datetime,
    ) -> None:
        self._upsert(schema.columns, [{"table_id": table_id, "snapshot": json.dumps(columns)}])
        for name, change, before, after in changes:
            row = {"column_name": name, "change": change, "before": before, "after": after}
            self._insert(schema.schema_changes, {**row, "table_id": table_id, "seen_at": to_seconds(seen_at)})

    def changes(self, start: datetime, end: datetime) -> dict[str, list[tuple[datetime, SchemaChange]]]:
        """The schema changes seen in [start, end), by table id and newest first, each with the time at which it was
        seen.
        """
        c = schema.schema_changes.c
        query = self._select(schema.schema_changes).where(
            c.seen_at >= to_seconds(start), c.seen_at < to_seconds(end)
        )
        changes = defaultdict(list)
        for row in self._rows(query.order_by(c.seen_at.desc(), c.id)):
            change = SchemaChange(row.column_name, row.change, row.before, row.after)
            changes[row.table_id].append((from_seconds(row.seen_at), change))
        return dict(changes)


def _decode(snapshot: str) -> list[StoredColumn]:
    return [StoredColumn(*column) for column in json.loads(snapshot)]
