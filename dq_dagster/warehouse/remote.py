"""What the engines that are servers have in common: a pool of DB-API connections."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from sqlalchemy.pool import QueuePool

from dq_dagster.errors import DqError, WarehouseError
from dq_dagster.warehouse import sign_in
from dq_dagster.warehouse.connection import Credentials, Rows, Warehouse
from dq_dagster.warehouse.guard import only_query

_ROWS_PER_FETCH = 10_000


class RemoteWarehouse(Warehouse):
    """A warehouse on a server.

    Few engines have a read-only session, so each statement is proven to be a query first.
    """

    #: For the driver's `connect`, beside what a URL gives it.
    driver_arguments: Mapping[str, Any] = {}
    #: Whether the dbt adapter's handle is a wrapper, with the driver's connection as its `handle`.
    adapter_wraps_connection = False
    #: Of the options that name the server, and of those that name the database, the first one given counts.
    host_options: tuple[str, ...] = ("host",)
    database_options: tuple[str, ...] = ("catalog", "dbname", "database")
    #: None for a service that is known by its host alone.
    default_port: int | None = None
    #: The options that say which server is meant, as opposed to who asks and where dbt builds.
    server_options: tuple[str, ...] = (
        *("host", "port", "account", "location", "cluster", "cluster_id", "endpoint", "http_path"),
        *("organization", "connection_string_suffix", "server_side_parameters"),
    )

    def __init__(self, credentials: Credentials) -> None:
        super().__init__(credentials)
        self._signing_in = threading.Lock()
        # The pool has no size of its own, since the run's limits already bound the statements at once.
        self._pool = QueuePool(self._connect, pool_size=0, use_lifo=True, reset_on_return=None)
        # A target that is wrong fails here, once, and not in each query.
        self._pool.connect().close()

    @property
    def location(self) -> str:
        options = self.credentials.options
        host, database = (
            next((str(options[key]) for key in keys if options.get(key)), "")
            for keys in (self.host_options, self.database_options)
        )
        host = "localhost" if host in ("127.0.0.1", "::1") else host.lower()
        port = f":{options.get('port') or self.default_port}" if self.default_port else ""
        # A URL may name a schema after the database.
        database = self.dialect.fold_case(self.dialect.name_as_dbt(database.partition("/")[0]))
        return f"{self.dialect.name}://{host}{port}/{database}".removesuffix("/")

    def query(self, sql: str) -> Rows:
        return self._send(self._only_query(sql), self._fetch)

    def address_of(self, relation: str, home: Warehouse) -> str | None:
        if not isinstance(home, type(self)) or self._identify_server() != home._identify_server():
            return None
        try:
            self._columns_of("*", relation)
        except WarehouseError:
            return None
        return relation

    def export(self, sql: str, file: Path) -> None:
        def write(cursor: Any, tagged: str) -> None:
            self._start(cursor, tagged)
            while rows := self._read_rows(cursor, _ROWS_PER_FETCH):
                stream.writelines(",".join(map(_csv_field, row)) + "\n" for row in rows)

        with file.open("w", encoding="utf-8", newline="") as stream:
            self._send(self._only_query(sql), write)

    def close(self) -> None:
        super().close()
        self._pool.dispose()

    def _session_statements(self) -> Sequence[str]:
        """What a new connection starts with. They put it in UTC."""
        return ["set time zone 'UTC'"]

    def _only_query(self, sql: str) -> str:
        return only_query(sql, self.dialect.name)

    def _identify_server(self) -> object:
        """A value that two connections share if they read the same tables under the same names."""
        return [self.credentials.options.get(key) for key in self.server_options]

    def _describe(self, sql: str) -> Sequence[tuple[str, Any]]:
        def describe(cursor: Any, tagged: str) -> list[tuple[str, Any]]:
            self._fetch(cursor, tagged)
            return [(item[0], self._type_at(cursor, at)) for at, item in enumerate(cursor.description)]

        return self._send(f"select * from (\n{self._only_query(sql)}\n) as described limit 0", describe)

    def _type_at(self, cursor: Any, position: int) -> Any:
        return cursor.description[position][1]

    def _interrupt(self, cursor: Any) -> None:
        attempt(lambda: cursor.cancel())

    @cached_property
    def _sign_in(self) -> Callable[[], Any]:
        if url := self.credentials.url:
            return sign_in.through_sqlalchemy(url, self.driver_arguments)
        return sign_in.through_dbt(self.credentials)

    def _open(self) -> Any:
        """A new DB-API connection."""
        handle = self._sign_in()
        return handle.handle if self.adapter_wraps_connection and not self.credentials.url else handle

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        connection = self._pool.connect()
        try:
            with _closing(connection.cursor()) as cursor:
                yield cursor
        except Exception as error:
            if not isinstance(error, DqError) and self._read_failure(error, "") is None:
                connection.invalidate()
            raise
        finally:
            connection.close()

    def _connect(self) -> Any:
        connection = None
        try:
            # One at a time, so that a sign-in through the browser is asked for once.
            with self._signing_in:
                connection = self._open()
            for statement in self._session_statements():
                with _closing(connection.cursor()) as cursor:
                    self._start(cursor, self._tag(statement))
        except (DqError, ModuleNotFoundError):
            raise
        except Exception as error:  # noqa: BLE001 - drivers share no base class, and some raise a bare Exception
            if connection is not None:
                attempt(connection.close)
            # No row has been read, so the driver's words are safe once the secrets are gone.
            failure = self._read_failure(error, "")
            cause = self._redact(failure.message if failure else str(error)).rstrip(".")
        else:
            # The pool would print a traceback if a connection that is lost failed to close.
            return SimpleNamespace(cursor=connection.cursor, close=partial(attempt, connection.close))
        raise WarehouseError(
            f"Could not connect to {self.dialect.name}: {cause}. Check the dbt target or URL."
        )


@contextmanager
def _closing(cursor: Any) -> Iterator[Any]:
    try:
        yield cursor
    finally:
        attempt(cursor.close)


def attempt(action: Callable[[], object]) -> None:
    """Run a step of cleaning up and ignore its errors, since the connection may be gone already."""
    with suppress(Exception):
        action()


def _csv_field(value: object) -> str:
    if value is None:
        return ""
    text = f"{value:f}" if isinstance(value, Decimal) else str(value)
    return '"' + text.replace('"', '""') + '"'
