"""Opening the store, bringing it up to date, and its transactions."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from types import TracebackType

from sqlalchemy import URL, Connection, StaticPool, create_engine, inspect
from sqlalchemy.exc import ArgumentError, DBAPIError

from dq_dagster.errors import StoreError
from dq_dagster.history.schema import REVISION, VERSION_TABLE, metadata
from dq_dagster.model.digests import digest_text
from dq_dagster.warehouse.engines import parse_url

_LOCK_WAIT_SECONDS = 120
#: Any number will do, as long as every writer uses the same one.
_ADVISORY_LOCK = 0x64715F73746F7265
_TAKE_TURN = (
    f"set local lock_timeout = '{_LOCK_WAIT_SECONDS}s'; select pg_advisory_xact_lock({_ADVISORY_LOCK})"
)
#: By what SQLite or Postgres says.
_ADVICE = {
    "malformed": "Restore it from a backup, or move it away to start a new one.",
    "disk is full|disk i/o error|no space left": "Check that its disk has room, and run again.",
    "read-?only|permission denied": "Let this user write to it (with SQLite, also to its folder).",
    "is locked|lock timeout": "Another process is holding it. Run again once that has ended.",
    "closed the connection|terminating connection|already closed": "Run again once the server is back.",
}
#: Alembic keeps the migration in progress in module-level state.
_MIGRATING = threading.Lock()


class Store:
    """The database that holds histories. Writers take turns, and a transaction is stored whole or not at all."""

    def __init__(self, url: str) -> None:
        self._url = _parse(url)
        self._is_sqlite = self._url.get_backend_name() == "sqlite"
        timeout = {"timeout": _LOCK_WAIT_SECONDS} if self._is_sqlite else {"connect_timeout": 10}
        try:
            self._engine = create_engine(
                self._url, connect_args=timeout, hide_parameters=True, max_overflow=-1
            )
        except (ModuleNotFoundError, ArgumentError) as error:
            raise StoreError(f"{error}. Install dq-dagster with its 'postgres' extra.") from None
        # SQLite waits for a lock by sleeping, which is slow among threads.
        self._turn = threading.Lock()

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()

    @classmethod
    def in_memory(cls) -> "Store":
        """An empty store that ends when it is closed."""
        store = cls("sqlite:///memory")
        store.use_empty_stand_in()
        return store

    def has_todays_format(self) -> bool:
        """Whether there is a store that can be read as it is. Asking neither makes nor upgrades one."""
        if self._is_sqlite and not Path(str(self._url.database)).exists():
            return False
        with self.reading() as connection:
            return _revision(connection) == REVISION

    def use_empty_stand_in(self) -> None:
        """From now on read an empty history in memory, so that no reader needs a case for a missing one."""
        self.close()
        self._is_sqlite = True
        self._engine = create_engine(
            "sqlite://", poolclass=StaticPool, connect_args={"check_same_thread": False}
        )
        metadata.create_all(self._engine)

    def prepare(self, *, create: bool = True) -> bool:
        """Migrate the store to today's format. Returns False if there is none and none is to be created."""
        try:
            if self._is_sqlite and not (path := Path(str(self._url.database))).exists():
                if not create:
                    return False
                path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._error(error) from None
        with self.reading() as connection:
            revision = _revision(connection)
        if revision is None and not create:
            return False
        if revision != REVISION:
            if revision is not None and revision > REVISION:
                raise StoreError(
                    f"The history at {self.name} was written by a newer dq-dagster. Upgrade this one."
                )
            with _MIGRATING, self.writing() as connection:
                migrate(connection)
        return True

    def try_writing(self) -> bool:
        """Raise what a run would, and change nothing. Returns whether there is a history yet."""
        exists = self.prepare(create=False)
        if self._is_sqlite and not (path := Path(str(self._url.database)).absolute()).exists():
            try:
                TemporaryFile(dir=next(folder for folder in path.parents if folder.exists())).close()
            except OSError as error:
                raise self._error(error.strerror) from None
            return False
        with _MIGRATING, self.writing() as connection:
            if not exists:
                migrate(connection)
            connection.exec_driver_sql(f"update {VERSION_TABLE} set version_num = version_num")
            connection.rollback()
        return exists

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise self._error(error.orig) from None

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._turn, self.reading() as connection, connection.begin():
            connection.exec_driver_sql("begin immediate" if self._is_sqlite else _TAKE_TURN)
            yield connection

    @contextmanager
    def claiming(self, name: str, *, once: bool = False) -> Iterator[bool]:
        """Hold a named lock if nobody else does, and say whether that worked.

        The lock ends with its process, so a holder that was killed keeps nobody waiting.
        With `once`, the name will not be needed again and leaves nothing behind.
        """
        digest = digest_text(name, 15)
        if not self._is_sqlite:
            with self.reading() as connection:
                # Tied to a transaction, not to the session, so that it also holds behind a connection pooler.
                connection.exec_driver_sql("set local idle_in_transaction_session_timeout = 0")
                query = f"select pg_try_advisory_xact_lock({int(digest, 16)})"
                yield bool(connection.exec_driver_sql(query).scalar())
            return
        from filelock import FileLock, Timeout

        path = Path(f"{self._url.database}-locks") / digest
        lock = FileLock(path, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            pass
        except OSError as error:
            raise self._error(error) from None
        try:
            yield lock.is_locked
        finally:
            if lock.is_locked:
                lock.release()
                if once:
                    with suppress(OSError):
                        path.unlink()

    @property
    def folder(self) -> Path | None:
        """The folder of a SQLite store's file."""
        return Path(str(self._url.database)).resolve().parent if self._is_sqlite else None

    @property
    def name(self) -> str:
        return self._url.set(query={}).render_as_string(hide_password=True)

    def _error(self, cause: object) -> StoreError:
        detail = " ".join(str(cause).split()).rstrip(".")
        fitting = (advice for words, advice in _ADVICE.items() if re.search(words, detail.lower()))
        advice = next(fitting, "Check --store or DQ_STORE.")
        return StoreError(f"The history at {self.name} could not be used: {detail}. {advice}")


def migrate(connection: Connection, revision: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
    command.upgrade(config, revision)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.exec_driver_sql(f"select version_num from {VERSION_TABLE}").scalar()


def _parse(text: str) -> URL:
    examples = "sqlite:///history.db or postgresql://user:password@host/database"
    try:
        url = parse_url(text, "store")
    except (ArgumentError, ValueError):
        raise StoreError(f"The store is not a SQLAlchemy URL. Write it like {examples}.") from None
    if url.drivername in ("postgres", "postgresql"):
        # SQLAlchemy's default driver depends on its version; this is the one that dbt-postgres brings.
        return url.set(drivername="postgresql+psycopg2")
    backend = url.get_backend_name()
    if backend not in ("sqlite", "postgresql") or (
        backend == "sqlite" and url.database in (None, "", ":memory:")
    ):
        raise StoreError(f"The store must be a SQLite file or a Postgres database, such as {examples}.")
    return url
