"""Small values that belong to a table. They follow it through a rename, and are never pruned."""

from collections.abc import Mapping
from typing import Generic, TypeVar

from sqlalchemy import Connection

from dq_dagster.history import schema
from dq_dagster.history.section import Section
from dq_dagster.model.serializing import adapter_for

Value = TypeVar("Value")


class TableValues(Section, Generic[Value]):
    """The values of one kind. A table may have several, each under a key of its own."""

    def __init__(self, connection: Connection, history: str, kind: str, value_type: type[Value]) -> None:
        super().__init__(connection, history)
        self._kind, self._type = kind, value_type

    def read(self, table_id: str, key: str = "") -> Value | None:
        return next((value for *_, value in self._read(table_id=table_id, key=key)), None)

    def read_all(self) -> dict[str, Value]:
        """By table id, the values that have no key."""
        return {table_id: value for table_id, _, value in self._read(key="")}

    def read_keyed(self, table_id: str) -> dict[str, Value]:
        """By key, all of one table's values."""
        return {key: value for _, key, value in self._read(table_id=table_id)}

    def write(self, table_id: str, value: Value, key: str = "") -> None:
        self.write_all({table_id: value}, key)

    def write_all(self, values: Mapping[str, Value], key: str = "") -> None:
        """Write a value for each table id."""
        dump = adapter_for(self._type).dump_json
        rows = [
            {"kind": self._kind, "table_id": table_id, "key": key, "body": dump(value).decode()}
            for table_id, value in values.items()
        ]
        self._upsert(schema.table_values, rows)

    def delete(self, table_id: str, key: str = "") -> None:
        statement = self._delete(schema.table_values).filter_by(kind=self._kind, table_id=table_id, key=key)
        self._connection.execute(statement)

    def _read(self, **wanted: str) -> list[tuple[str, str, Value]]:
        rows = self._look_up(schema.table_values, kind=self._kind, **wanted)
        return [(row.table_id, row.key, adapter_for(self._type).validate_json(row.body)) for row in rows]
