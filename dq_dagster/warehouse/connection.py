"""What every engine's connection offers."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from dq_dagster.errors import DqError, WarehouseError
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.execution import Cancelled, QueryLimits, Statement, StatementThreads, stop, tag
from dq_dagster.warehouse.failures import EngineFailure
from dq_dagster.warehouse.types import Column, Columns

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
    may_write: bool = field(default=False, kw_only=True)
    #: Where a relative path is looked for. The last is the project's folder.
    folders: tuple[Path, ...] = ()
    #: Text that must appear in no message.
    secrets: tuple[str, ...] = field(default=(), repr=False)
    #: The SQLAlchemy URL, if that is what was given.
    url: str | None = field(default=None, repr=False)

    def used_by(self, command: str) -> "Credentials":
        return replace(self, command=command)


class NotFound(WarehouseError):
    """The engine knows no table or schema of a name that a statement uses."""

    def __init__(self, message: str, path: str = "") -> None:
        super().__init__(message)
        self.name = path.rpartition(".")[2].strip('"`')


class MissingRelation(WarehouseError):
    """The table or view whose columns were asked for is not there."""


class OtherDatabase(WarehouseError):
    """The relation is in a database that this connection cannot read."""


@dataclass(frozen=True)
class Rows:
    names: tuple[str, ...]
    rows: list[Row]


class Warehouse(ABC):
    """A connection that several threads may use at once. Only a writer changes anything through it.

    Every statement goes through `_send`, which tags it, makes it wait its turn, times it out, cancels it, and words
    its error.
    """

    dialect: Dialect
    #: Whether the rows are on this machine already.
    is_local = False
    #: Whether it answers so quickly that a run waits for Python instead, and its driver is unharmed by a fork.
    suits_workers = False
    #: For an engine that drops a leading comment from its query history.
    tags_at_end = False
    #: The target's options that name a file.
    file_options: tuple[str, ...] = ()
    #: Patterns for the engine's messages. The first one's group is the name that was not found.
    not_found_pattern: str
    other_database_pattern: str | None = None
    missing_relation_advice = "Build it with dbt, or stop monitoring it."

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = _locate_files(credentials, self.file_options)
        self._is_cancelled, self._admitting = False, threading.Lock()
        self._statements: set[Statement[Any]] = set()
        self._threads = StatementThreads()
        self._held_cursor: Any = None

    @property
    @abstractmethod
    def location(self) -> str:
        """Where the data is. It is the same for a target and for a URL, whoever signs in, and holds no secret."""

    @abstractmethod
    def query(self, sql: str) -> Rows:
        """Run one statement that only reads. Any other is refused."""

    def query_whole_tables(self, sql: str) -> Rows:
        """Run a query that joins every row of its tables, however few the planner expects."""
        return self.query(sql)

    def query_large_groups(self, sql: str) -> Rows:
        """Run a query that holds about as many groups as it reads values."""
        return self.query(sql)

    def confine(self, sql: str) -> None:  # noqa: B027 - an engine that is a service leaves this to its grants
        """Refuse a user's query that could read or write a file, or reach a table that it does not name."""

    def columns(self, relation: str) -> Columns:
        """The columns of a quoted relation, in their order."""
        try:
            return self._columns_of("*", self.dialect.source(relation))
        except NotFound as error:
            # A view that lost its table is reported by that table's name instead.
            if error.name.lower() in (part.strip('"`').lower() for part in relation.split(".")):
                raise self._missing(relation) from None
            raise

    def columns_of_query(self, sql: str) -> Columns:
        """The columns that a query would give, found without reading a row."""
        kind_of = self.dialect.kind_of_type
        return Columns([Column(name, type_, kind_of(type_)) for name, type_ in self._describe(sql)])

    def column_of(self, expression: str, source: str) -> Column:
        """The type of an SQL expression, found without reading a row. `source` is what follows FROM."""
        return self._columns_of(f"{expression} as dq_value", source).all[0]

    def members_of(self, column: Column, source: str) -> Columns:
        """The fields of a struct under their own names, found without reading a row. Other columns have none."""
        items = self.dialect.struct_members(column)
        return self._columns_of(items, source) if items else Columns(())

    @abstractmethod
    def address_of(self, relation: str, home: "Warehouse") -> str | None:
        """The name under which this connection reads a relation of another, or None if it cannot."""

    @abstractmethod
    def export(self, sql: str, file: Path) -> None:
        """Stream a query's rows to a CSV file with no header. NULL is an empty field without quotes."""

    def execute(self, sql: str, work: Callable[[Any, str], Rows | None] | None = None) -> list[Row]:
        """Run a statement of our own, which may write. `work` is given a cursor and the SQL, to run it another way."""
        found = self._send(sql, work or self._fetch, self._held_cursor)
        return found.rows if found else []

    @contextmanager
    def one_session(self) -> Iterator[None]:
        """Whatever is executed inside shares one cursor, as a transaction must."""
        with self._cursor() as self._held_cursor:
            try:
                yield
            finally:
                self._held_cursor = None

    @property
    def is_cancelled(self) -> bool:
        return self._is_cancelled or self.credentials.limits.cancel.is_set()

    def cancel(self) -> None:
        """Stop the queries that are running, and refuse new ones."""
        with self._admitting:
            self._is_cancelled = True
        stop(list(self._statements))

    def close(self) -> None:
        """Stop whatever still runs. An engine goes on to release every connection and lock."""
        self.cancel()
        self._threads.close()

    @abstractmethod
    def _cursor(self) -> AbstractContextManager[Any]:
        """A cursor that no other thread has."""

    @abstractmethod
    def _interrupt(self, cursor: Any) -> None:
        """Ask the engine to end the cursor's statement. It is called from another thread, and does not raise."""

    @abstractmethod
    def _describe(self, sql: str) -> Sequence[tuple[str, str]]:
        """The names and types of a query's columns, found without reading a row."""

    @abstractmethod
    def _read_failure(self, error: Any, sql: str) -> EngineFailure | None:
        """The engine's answer in a driver's exception. None if there is none, as when the connection failed."""

    def _columns_of(self, items: str, source: str) -> Columns:
        return self.columns_of_query(f"select {items} from {source}")

    def _start(self, cursor: Any, sql: str) -> None:
        """Run the statement, so that its rows can be fetched from the cursor."""
        cursor.execute(sql)

    def _fetch(self, cursor: Any, sql: str) -> Rows:
        self._start(cursor, sql)
        names = tuple(item[0] for item in cursor.description or ())
        return Rows(names, [] if cursor.description is None else self._read_rows(cursor))

    def _read_rows(self, cursor: Any, most: int | None = None) -> list[Row]:
        """The cursor's next rows, or all that are left."""
        return list(map(tuple, cursor.fetchall() if most is None else cursor.fetchmany(most)))

    def _send(self, sql: str, work: Callable[[Any, str], T], cursor: Any = None) -> T:
        """What `work` makes of a cursor and the tagged SQL. It must not send another statement meanwhile."""
        tagged, limits = self._tag(sql), self.credentials.limits
        with limits.turn(lambda: self.is_cancelled):
            opening = self._cursor() if cursor is None else nullcontext(cursor)
            statement = Statement(opening, lambda opened: work(opened, tagged), self._interrupt)
            with self._admitting:
                if self.is_cancelled:
                    raise Cancelled
                self._statements.add(statement)
            try:
                statement.run(limits, self._threads)
            finally:
                self._statements.discard(statement)
        error = statement.outcome.exception()
        if isinstance(error, Exception) and not isinstance(error, DqError):
            # The driver's exception is not chained to ours, since a traceback would show its message.
            raise self._translate(error, sql)
        return statement.outcome.result()

    def _tag(self, sql: str) -> str:
        comment = tag(self.credentials.command)
        return f"{sql}\n{comment}" if self.tags_at_end else f"{comment}\n{sql}"

    def _translate(self, error: Exception, sql: str) -> WarehouseError:
        """Our error for a driver's, free of secrets and of rows' values."""
        failure = self._read_failure(error, sql) or EngineFailure(type(error).__name__, str(error))
        text = self._redact(failure.describe(sql))
        if missing := re.search(self.not_found_pattern, failure.message):
            return NotFound(text, missing[1])
        if self.other_database_pattern and re.search(self.other_database_pattern, failure.message):
            return OtherDatabase(text)
        return WarehouseError(text)

    def _redact(self, text: str) -> str:
        return " ".join(redact(text, self.credentials.secrets).split())

    def _missing(self, relation: str) -> WarehouseError:
        return MissingRelation(f"{relation} does not exist. {self.missing_relation_advice}")


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", "*****", text)
    return text


def _locate_files(credentials: Credentials, file_options: Iterable[str]) -> Credentials:
    """Resolve the target's relative paths. dbt runs in the project's folder, so that is searched first."""
    options = dict(credentials.options)
    for key in file_options:
        if isinstance(path := options.get(key), str) and path:
            candidates = (folder / path for folder in reversed(credentials.folders))
            options[key] = next((str(file) for file in candidates if file.exists()), path)
    return replace(credentials, options=options)
