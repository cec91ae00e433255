"""What is known of the tables' columns: from the warehouse, from the history, or from both."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from dq_dagster.model.clearance import Clearance
from dq_dagster.model.column import StoredColumn

if TYPE_CHECKING:
    from dq_dagster.history import History

#: A table's columns in order, each with its type. None if they cannot be read.
ColumnTypes = Mapping[str, str] | None


class Catalog:
    def __init__(self, read_live: Callable[[str], ColumnTypes] | None, history: "History | None") -> None:
        """Without `read_live`, which asks the warehouse, the columns are those that the last run stored."""
        self._read_live = read_live
        self._live: dict[str, ColumnTypes] = {}
        self._stored_columns: Mapping[str, Sequence[StoredColumn]] = {}
        self._clearances: Mapping[str, Clearance] = {}
        if history:
            # Read now, as a policy may be asked for within another transaction.
            with history.reading() as tx:
                self._stored_columns, self._clearances = tx.columns.read_all(), tx.clearances.read_all()

    @property
    def is_live(self) -> bool:
        return self._read_live is not None

    def columns(self, table_id: str) -> list[str] | None:
        """A table's column names, in lower case and in order. None if they are not known."""
        types = self._types(table_id)
        return [name.lower() for name in types] if types else None

    def stored_columns(self, table_id: str) -> Sequence[StoredColumn]:
        """A table's columns as its last run saw them."""
        return self._stored_columns.get(table_id, ())

    def clearance(self, table_id: str) -> Clearance | None:
        return self._clearances.get(table_id)

    def renamed(self, table_id: str, private: frozenset[str], cleared: frozenset[str]) -> dict[str, str]:
        """By its present name, the private name that a column had before the warehouse renamed it.

        A column that appears as a private one of its type disappears is taken to be that column.
        """
        types = self._types(table_id) or {}
        before = {column.name: column for column in self.stored_columns(table_id)}
        gone_by_type = {
            column.type: column.private_as
            for column in before.values()
            if column.private_as in private and column.name not in types
        }
        renamed = {}
        for name, column_type in types.items():
            earlier = before[name].private_as if name in before else gone_by_type.get(column_type)
            if earlier and earlier in private and name.lower() not in private | cleared:
                renamed[name.lower()] = earlier
        return renamed

    def _types(self, table_id: str) -> ColumnTypes:
        if self._read_live is None:
            return {column.name: column.type for column in self.stored_columns(table_id)}
        if table_id not in self._live:
            self._live[table_id] = self._read_live(table_id)
        return self._live[table_id]
