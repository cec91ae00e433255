"""A copy in memory of what is stored about one table, so that it can be judged without touching the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Table, select

from dq_dagster.history import schema
from dq_dagster.history.history import History
from dq_dagster.history.ownership import KnownWarehouse, Ownership
from dq_dagster.history.section import from_seconds
from dq_dagster.history.store import Store
from dq_dagster.model.window import Baseline

#: More than any detector looks back by default. A run measures whatever else it needs.
_MOST_WINDOWS = 2000
_NAME = "excerpt"

_Rows = Mapping[Table, list[dict[str, Any]]]


@dataclass(frozen=True)
class Excerpt:
    """One table's windows and small values, as rows of the store. By default it is empty."""

    rows: _Rows | None = None

    @classmethod
    def read(cls, url: str, project: str, baseline: Baseline, location: str | None) -> "Excerpt":
        """Read the newest windows of a baseline, from whichever of the project's histories has them.

        No store is made or upgraded, so one of an earlier format gives nothing.

        Args:
            url: The store.
            project: The dbt project's name.
            baseline: Its definition holds the table's relation, which tells production's history from a developer's.
            location: If it is given, only a history that was measured in this warehouse counts.
        """
        with Store(url) as store:
            if not store.has_todays_format():
                return cls()
            with store.reading() as connection:
                names: Sequence[str] = connection.scalars(select(schema.histories.c.history)).all()
                found = [
                    rows
                    for name in names
                    if name.startswith(f"{project}/")
                    if location is None or _was_measured_in(location, store, Ownership(connection, name))
                    if (rows := _read_rows(connection, name, baseline))
                ]
        return cls(max(found, key=lambda rows: rows[schema.windows][0]["window_end"], default=None))

    @property
    def end(self) -> datetime | None:
        """The end of its newest window."""
        return from_seconds(self.rows[schema.windows][0]["window_end"]) if self.rows else None

    def open(self, table_id: str) -> History:
        """A history in memory that holds these rows under a table's id, which may be a newer one."""
        store = Store.in_memory()
        with store.writing() as connection:
            for table, rows in (self.rows or {}).items():
                key = {"history": _NAME, "table_id": table_id} if "table_id" in table.c else {}
                if rows:
                    connection.execute(table.insert(), [row | key for row in rows])
        return History(store, _NAME, _NAME, exists=False)


def _was_measured_in(location: str, store: Store, ownership: Ownership) -> bool:
    identity, given = ownership.read(), KnownWarehouse.at(location, store.folder)
    return identity is not None and any(each.is_same_as(given, store.folder) for each in identity.warehouses)


def _read_rows(connection: Connection, history: str, baseline: Baseline) -> _Rows | None:
    def read(query: Any) -> list[dict[str, Any]]:
        return [dict(row) for row in connection.execute(query).mappings()]

    of_table = {"history": history, "table_id": baseline.table_id}
    windows = read(
        select(schema.windows)
        .filter_by(**of_table, grain=baseline.grain, definition=baseline.definition)
        .order_by(schema.windows.c.window_start.desc())
        .limit(_MOST_WINDOWS)
    )
    if not windows:
        return None
    layout_ids = {row["layout_id"] for row in windows}
    return {
        schema.windows: windows,
        schema.layouts: read(select(schema.layouts).where(schema.layouts.c.id.in_(layout_ids))),
        schema.table_values: read(select(schema.table_values).filter_by(**of_table)),
    }
