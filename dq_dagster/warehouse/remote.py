"""What the engines that are reached through a dbt adapter or a SQLAlchemy URL have in common."""

import re
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from dq_dagster.errors import DqError, WarehouseError
from dq_dagster.warehouse import sign_in
from dq_dagster.warehouse.connection import Credentials, Rows, Warehouse, redact
from dq_dagster.warehouse.statements import only_query
from dq_dagster.warehouse.types import Column, Columns, Kind

#: The options that say which server is meant, as opposed to who asks and where dbt builds.
_PLACE = (
    *("host", "port", "account", "location", "cluster", "cluster_id", "endpoint", "http_path"),
    *("organization", "connection_string_suffix", "server_side_parameters"),
)
_ROWS_PER_FETCH = 10_000


class NotFound(WarehouseError):
    """The engine knows no such table or schema."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} does not exist.")
        self.name = path.rpartition(".")[2].strip('"`')


class RemoteWarehouse(Warehouse):
    """A pool of DB-API connections. No session is read-only, so each statement is proven to be a query first."""

    #: Patterns for the engine's names of types. Any other type is complex.
    kinds: Mapping[Kind, str]
    #: For the driver's `connect`, beside what a URL gives it.
    driver_arguments: Mapping[str, Any] = {}

    def __init__(self, credentials: Credentials) -> None:
        super().__init__(credentials)
        self._credentials = credentials
        self._new_connection: Callable[[], Any] | None = None
        self._signing_in = threading.Lock()
        self._opened: list[Any] = []
        self._idle = [self._connect()]

    def query(self, sql: str) -> Rows:
        return self._run(only_query(sql, self.dialect.name))

    def columns(self, relation: str) -> Columns:
        try:
            return self._columns_of("*", relation)
        except NotFound as error:
            # A view that lost its table is reported by that table's name instead.
            if error.name.lower() in (part.strip('"`').lower() for part in relation.split(".")):
                raise self._missing(relation) from None
            raise

    def columns_of_query(self, sql: str) -> Columns:
        described = self._describe(only_query(sql, self.dialect.name))
        return Columns([Column(name, type_, self._kind(type_)) for name, type_ in described])

    def kind_of(self, expression: str, relation: str) -> Kind:
        [column] = self._columns_of(f"{expression} as dq_value", relation).all
        return column.kind

    def address_of(self, relation: str, home: Warehouse) -> str | None:
        if not isinstance(home, type(self)) or self._place != home._place:
            return None
        try:
            self.columns(relation)
        except WarehouseError:
            return None
        return relation

    def export(self, sql: str, file: Path) -> None:
        def write(cursor: Any, tagged: str) -> None:
            self._execute(cursor, tagged)
            for rows in iter(lambda: list(cursor.fetchmany(_ROWS_PER_FETCH)), []):
                stream.writelines(",".join(map(_field, row)) + "\n" for row in rows)

        with file.open("w", encoding="utf-8", newline="") as stream:
            self._send(only_query(sql, self.dialect.name), write)

    def close(self) -> None:
        super().close()
        while self._opened:
            attempt(self._opened.pop().close)

    @abstractmethod
    def _describe(self, sql: str) -> Sequence[tuple[str, str]]:
        """The names and types of a query's columns, found without reading a row."""

    @abstractmethod
    def _session(self) -> Sequence[str]:
        """The statements that a new connection starts with. They put it in UTC."""

    @abstractmethod
    def _refusal(self, error: Exception) -> WarehouseError | None:
        """The engine's answer, free of secrets and rows' values. None if it was the connection that failed."""

    def _columns_of(self, items: str, relation: str) -> Columns:
        return self.columns_of_query(f"select {items} from {relation}")

    def _open(self) -> Any:
        """A new DB-API connection."""
        url = self._credentials.url
        self._new_connection = self._new_connection or (
            sign_in.through_sqlalchemy(url, self.driver_arguments)
            if url
            else sign_in.through_dbt(self._credentials)
        )
        return self._new_connection() if url else self._unwrap(self._new_connection())

    def _unwrap(self, handle: Any) -> Any:
        """The DB-API connection in the dbt adapter's handle."""
        return handle

    def _execute(self, cursor: Any, sql: str) -> None:
        cursor.execute(sql)

    def _interrupt(self, cursor: Any) -> None:
        attempt(lambda: cursor.cancel())

    def _run(self, statement: str) -> Rows:
        """Only for statements of our own, or ones that `only_query` has passed."""
        return self._send(statement, self._fetch)

    def _fetch(self, cursor: Any, sql: str) -> Rows:
        self._execute(cursor, sql)
        rows = list(map(tuple, cursor.fetchall())) if cursor.description else []
        return Rows(tuple(item[0] for item in cursor.description or ()), rows)

    def _kind(self, type_: str) -> Kind:
        found = (kind for kind, pattern in self.kinds.items() if re.fullmatch(pattern, type_, re.IGNORECASE))
        return next(found, Kind.COMPLEX)

    @property
    def _place(self) -> list[Any]:
        return [self._credentials.options.get(key) for key in _PLACE]

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect()
        is_sound = True
        try:
            with _closing(connection.cursor()) as cursor:
                yield cursor
        except DqError:
            raise
        except Exception as error:  # noqa: BLE001 - drivers share no base class, and some raise a bare Exception
            refusal = self._refusal(error)
            is_sound = refusal is not None
            lost = f"The connection to {self.dialect.name} failed: {type(error).__name__}: {error}"
            raise refusal or self._error(lost, quotes_data=True) from None
        finally:
            if is_sound:
                self._idle.append(connection)

    def _connect(self) -> Any:
        try:
            # One at a time, so that a sign-in through the browser is asked for once.
            with self._signing_in:
                connection = self._open()
                self._opened.append(connection)
                for statement in self._session():
                    with _closing(connection.cursor()) as cursor:
                        self._execute(cursor, self._tagged(statement))
        except (DqError, ModuleNotFoundError):
            raise
        except Exception as error:  # noqa: BLE001 - as above
            cause = " ".join(redact(str(self._refusal(error) or error), self._secrets).split()).rstrip(".")
            raise WarehouseError(
                f"Could not connect to {self.dialect.name}: {cause}. Check the dbt target or URL."
            ) from None
        return connection


@contextmanager
def _closing(cursor: Any) -> Iterator[Any]:
    try:
        yield cursor
    finally:
        attempt(cursor.close)


def attempt(action: Callable[[], object]) -> None:
    """For tidying up, when the connection may be gone already."""
    with suppress(Exception):
        action()


def _field(value: object) -> str:
    if value is None:
        return ""
    text = f"{value:f}" if isinstance(value, Decimal) else str(value)
    return '"' + text.replace('"', '""') + '"'
