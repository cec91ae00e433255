"""What the sections of a transaction share."""

from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from functools import cache
from importlib import import_module
from typing import Any

from sqlalchemy import Connection, Delete, Select, Table, Update, bindparam, select

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MICROSECOND = timedelta(microseconds=1)


class Section:
    """Reads and writes one kind of record. Its statements reach no other history's rows."""

    def __init__(self, connection: Connection, history: str) -> None:
        self._connection, self._history = connection, history

    def _select(self, table: Table, *columns: Any) -> Select[Any]:
        return select(*columns or table.c).where(table.c.history == self._history)

    def _delete(self, table: Table) -> Delete:
        return table.delete().where(table.c.history == self._history)

    def _update(self, table: Table) -> Update:
        return table.update().where(table.c.history == self._history)

    def _rows(self, query: Any, **values: Any) -> list[Any]:
        """`values` are for the parameters of a query that `select_in_history` has begun."""
        return list(self._connection.execute(query, {**values, "in_history": self._history}).all())

    def _look_up(self, table: Table, **wanted: str) -> list[Any]:
        """The rows whose columns hold these values."""
        return self._rows(_look_up_statement(table, *wanted), **wanted)

    def _insert(self, table: Table, row: dict[str, Any]) -> int:
        """Returns the new row's id."""
        statement = table.insert().returning(table.c.id)
        return int(self._connection.scalar(statement, {**row, "history": self._history}))

    def _upsert(self, table: Table, rows: list[dict[str, Any]], where: Any = None) -> None:
        upsert(self._connection, table, [{**row, "history": self._history} for row in rows], where)


def select_in_history(table: Table, *columns: Any, by: Iterable[str] = ()) -> Select[Any]:
    """Begin a query that is sent for every table. It is built once, as that takes longer than running it.

    Each column in `by` must equal the parameter of its name.
    """
    query = select(*columns or table.c).where(table.c.history == bindparam("in_history"))
    return query.where(*(table.c[name] == bindparam(name) for name in by))


def upsert(connection: Connection, table: Table, rows: list[dict[str, Any]], where: Any = None) -> None:
    """Insert rows, replacing those with the same key, or only those of them that satisfy `where`."""
    if rows:
        connection.execute(_upsert_statement(connection.dialect.name, table, where), rows)


@cache
def _look_up_statement(table: Table, *columns: str) -> Select[Any]:
    return select_in_history(table, by=columns)


@cache
def _upsert_statement(dialect: str, table: Table, where: Any) -> Any:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    changes = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes, where=where)


def to_seconds(time: datetime) -> int:
    return int(time.timestamp())


def from_seconds(seconds: int) -> datetime:
    return _EPOCH + timedelta(seconds=seconds)


def to_microseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def from_microseconds(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND
