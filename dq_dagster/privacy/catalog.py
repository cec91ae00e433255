"""What is known of the tables' columns: from the warehouse, from the history, or from both."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from dq_dagster.history import History
from dq_dagster.model.clearance import Clearance
from dq_dagster.model.column import StoredColumn

#: A table's columns in order, each with its type. None if they cannot be read.
ColumnTypes = Mapping[str, str] | None


class Catalog:
    """Column names are in lower case."""

    def __init__(self, read_live: Callable[[str], ColumnTypes] | None, history: History | None) -> None:
        self._read_live, self._history = read_live, history
        self._live: dict[str, ColumnTypes] = {}

    @property
    def is_live(self) -> bool:
        return self._read_live is not None

    def columns(self, table_id: str) -> list[str] | None:
        types = self._types(table_id)
        return [name.lower() for name in types] if types else None

    def stored_columns(self, table_id: str) -> Sequence[StoredColumn]:
        """As the table's last run saw them."""
        return self.stored[0].get(table_id, ())

    def clearance(self, table_id: str) -> Clearance | None:
        return self.stored[1].get(table_id)

    def renamed(self, table_id: str, private: frozenset[str]) -> dict[str, str]:
        """A column that appears as a private one of its type disappears may be that column under a new name."""
        types = self._types(table_id) or {}
        before = {column.name: column for column in self.stored_columns(table_id)}
        gone = {
            c.type: c.private_as for c in before.values() if c.private_as in private and c.name not in types
        }
        earlier = {
            name: before[name].private_as if name in before else gone.get(types[name]) for name in types
        }
        return {
            name.lower(): old
            for name, old in earlier.items()
            if old in private and name.lower() not in private and old
        }

    @cached_property
    def stored(self) -> tuple[Mapping[str, Sequence[StoredColumn]], Mapping[str, Clearance]]:
        if self._history is None:
            return {}, {}
        # Not through a subclass's `reading`, which would ask privacy in turn.
        with History.reading(self._history) as tx:
            return tx.columns.read_all(), tx.clearances.read_all()

    def _types(self, table_id: str) -> ColumnTypes:
        if self._read_live is None:
            return {column.name: column.type for column in self.stored_columns(table_id)}
        if table_id not in self._live:
            self._live[table_id] = self._read_live(table_id)
        return self._live[table_id]
