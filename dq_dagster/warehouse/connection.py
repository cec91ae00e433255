"""What every engine's connection offers."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.execution import Cancelled, QueryLimits, Statement, stop, tag
from dq_dagster.warehouse.types import Columns, Kind

Row = tuple[Any, ...]
T = TypeVar("T")


@dataclass(frozen=True)
class Credentials:
    """A rendered dbt target, or a URL put in the same terms."""

    engine: str
    options: Mapping[str, Any] = field(repr=False)
    #: What the connection is for, in its statements' tags.
    command: str | None = field(default=None, kw_only=True)
    limits: QueryLimits = field(default_factory=QueryLimits, kw_only=True, repr=False, compare=False)
    #: Where a relative path is looked for, in order.
    folders: tuple[Path, ...] = ()
    #: Text that must appear in no message.
    secrets: tuple[str, ...] = field(default=(), repr=False)
    #: The SQLAlchemy URL, if that is what was given.
    url: str | None = field(default=None, repr=False)
    #: The `flags` of dbt_project.yml, some of which tell an adapter how to connect.
    dbt_flags: Mapping[str, Any] = field(default_factory=dict)

    def used_by(self, command: str) -> "Credentials":
        return replace(self, command=command)


class MissingRelation(WarehouseError):
    """The table or view is not there."""


class OtherDatabase(WarehouseError):
    """The relation is in a database that this connection cannot read."""


@dataclass(frozen=True)
class Rows:
    names: tuple[str, ...]
    rows: list[Row]


class Warehouse(ABC):
    """A read-only connection that several threads may use at once.

    An engine gives `_cursor` and `_interrupt`, and sends each statement through `_send`. That tags it, makes it
    wait its turn, times it out and cancels it.
    """

    dialect: Dialect
    #: Whether the rows are on this machine already.
    is_local = False
    #: For an engine that drops a leading comment from its query history.
    tags_at_end = False

    def __init__(self, credentials: Credentials) -> None:
        self._secrets = credentials.secrets
        self._command, self._limits = credentials.command, credentials.limits
        self._is_cancelled, self._admitting = False, threading.Lock()
        self._statements: set[Statement[Any]] = set()

    @abstractmethod
    def query(self, sql: str) -> Rows:
        """Run one statement that only reads."""

    def query_whole_tables(self, sql: str) -> Rows:
        """Run a query that joins every row of its tables, however few the planner expects."""
        return self.query(sql)

    def confine(self, sql: str) -> None:  # noqa: B027 - an engine that is a service leaves this to its grants
        """Refuse a user's query that could read or write a file, or reach a table that it does not name."""

    @abstractmethod
    def columns(self, relation: str) -> Columns:
        """The columns of a quoted relation, in their order."""

    @abstractmethod
    def columns_of_query(self, sql: str) -> Columns:
        """The columns that a query would give, found without reading a row."""

    @abstractmethod
    def address_of(self, relation: str, home: "Warehouse") -> str | None:
        """The name under which this connection reads a relation of another, or None if it cannot."""

    @abstractmethod
    def export(self, sql: str, file: Path) -> None:
        """Stream a query's rows to a CSV file with no header. NULL is an empty field without quotes."""

    @abstractmethod
    def kind_of(self, expression: str, relation: str) -> Kind:
        """The kind of an SQL expression over the relation, found without reading a row."""

    @property
    def is_cancelled(self) -> bool:
        return self._is_cancelled or self._limits.cancel.is_set()

    def cancel(self) -> None:
        """Stop the queries that are running, and refuse new ones."""
        with self._admitting:
            self._is_cancelled = True
        stop(list(self._statements))

    def close(self) -> None:
        """Stop whatever still runs. An engine goes on to release every connection and lock."""
        self.cancel()

    @abstractmethod
    def _cursor(self) -> AbstractContextManager[Any]:
        """A cursor that no other thread has. The driver's errors leave it as ours."""

    @abstractmethod
    def _interrupt(self, cursor: Any) -> None:
        """Ask the engine to end the cursor's statement. It is called from another thread, and does not raise."""

    def _send(self, sql: str, work: Callable[[Any, str], T], cursor: Any = None) -> T:
        """What `work` makes of a cursor and the tagged SQL. It must not send another statement meanwhile."""
        tagged = self._tagged(sql)
        with self._limits.turn(lambda: self.is_cancelled):
            opening = self._cursor() if cursor is None else nullcontext(cursor)
            statement = Statement(opening, lambda opened: work(opened, tagged), self._interrupt)
            with self._admitting:
                if self.is_cancelled:
                    raise Cancelled
                self._statements.add(statement)
            try:
                return statement.run(self._limits)
            finally:
                self._statements.discard(statement)

    def _tagged(self, sql: str) -> str:
        comment = tag(self._command)
        return f"{sql}\n{comment}" if self.tags_at_end else f"{comment}\n{sql}"

    def _error(self, message: str, *, quotes_data: bool = False) -> WarehouseError:
        """An error free of secrets and, where the engine may have quoted a row's value, of that too."""
        if quotes_data:
            # A value may hold quotes and line breaks, and DuckDB repeats it bare on a later line.
            message = re.sub(r"""['"\n].*|\d[\d.:e+-]{2,}""", "…", message, flags=re.DOTALL)
        return WarehouseError(" ".join(redact(message, self._secrets).split()))

    @staticmethod
    def _missing(relation: str) -> WarehouseError:
        return MissingRelation(f"{relation} does not exist. Build it with dbt, or stop monitoring it.")


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", "*****", text)
    return text
