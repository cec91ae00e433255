"""Each table's last known columns, and the log of their changes."""

import json
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, select

from dq_dagster.history import schema
from dq_dagster.history.store import upsert
from dq_dagster.model.window import SchemaChange, StoredColumn


def read_columns(connection: Connection, environment: str, table_id: str) -> list[StoredColumn] | None:
    """None if the table has never been seen."""
    c = schema.columns.c
    text = connection.scalar(select(c.snapshot).where(c.environment == environment, c.table_id == table_id))
    return None if text is None else [StoredColumn(*column) for column in json.loads(text)]


def write_columns(
    connection: Connection,
    environment: str,
    table_id: str,
    columns: Sequence[StoredColumn],
    changes: Sequence[SchemaChange],
    seen_at: datetime,
) -> None:
    key = {"environment": environment, "table_id": table_id}
    upsert(connection, schema.columns, [{**key, "snapshot": json.dumps(columns)}])
    if changes:
        rows = [
            {
                **key,
                "seen_at": int(seen_at.timestamp()),
                "column_name": name,
                "change": change,
                "before": old,
                "after": new,
            }
            for name, change, old, new in changes
        ]
        connection.execute(schema.schema_changes.insert(), rows)
