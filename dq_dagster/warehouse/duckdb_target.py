"""Opening a dbt-duckdb target as dbt-duckdb does, with its extensions, secrets and attachments, but only to read.

The adapter itself would open every file to write, and create one that is missing.
"""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Credentials, redact
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.duckdb_attachments import ATTACHING
from dq_dagster.warehouse.failures import EngineFailure

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

LOCK_WAIT_SECONDS = 20.0
#: The kinds of attachment whose path is a file's. That of any other is a connection string.
_FILE_TYPES = ("duckdb", "sqlite", "ducklake")
_MOTHERDUCK = ("md:", "motherduck:")
#: They can be set only before MotherDuck is reached, and in this order, as the last one locks the others.
_MOTHERDUCK_SETTINGS = ("motherduck_token", "motherduck_attach_mode", "motherduck_saas_mode")


class DuckDBTarget:
    """What a target or a URL says of a DuckDB database."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        path = str(credentials.options.get("path") or ":memory:")
        if credentials.may_write and path.startswith(":memory:"):
            raise WarehouseError(
                "This DuckDB is in memory, where nothing would last. Give the target a path."
            )
        self._path = _locate(path, credentials)
        self.is_local = not path.startswith(_MOTHERDUCK)
        settings = credentials.options.get("settings") or {}
        self._settings = {
            "TimeZone": "UTC",
            # Views over files name them relative to where dbt ran.
            "file_search_path": ",".join(map(str, credentials.folders)),
            **{name: value for name, value in settings.items() if not _motherduck_name(name)},
        }

    @property
    def location(self) -> str:
        if _has_scheme(self._path):
            return redact(self._path.partition("?")[0], self._credentials.secrets)
        return str(Path(self._path).resolve())

    def open(self) -> "DuckDBPyConnection":
        """Open the database, and wait if another process is writing to its file."""
        return _open_when_unlocked(self._path, self._credentials)

    def apply_settings(self, cursor: "DuckDBPyConnection") -> None:
        """Apply the target's settings to a cursor. Each cursor is a session of its own, and starts without them."""
        for name, value in self._settings.items():
            _set_up(cursor, f"set {name} = {_literal(str(value))}", f"apply the setting {name}")


def read_duckdb_error(error: Exception) -> EngineFailure:
    """DuckDB's message, without the excerpt of the SQL and the list of signatures that follow it."""
    message = str(error).partition("\n\nLINE ")[0].partition("\n\tCandidate functions")[0]
    return EngineFailure(type(error).__name__, message)


def _open_when_unlocked(path: str, credentials: Credentials) -> "DuckDBPyConnection":
    import duckdb

    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            return _open(path, credentials)
        except duckdb.Error as error:
            failure = read_duckdb_error(error)
        if not _is_locked(failure) or time.monotonic() > deadline:
            break
        time.sleep(0.1)
    if _is_locked(failure):
        problem = (
            f"A DuckDB file is still locked by another process after {LOCK_WAIT_SECONDS:g} seconds. "
            f"Let dbt finish, or close the program that has the file open. {failure.message}"
        )
    elif _has_scheme(path):
        problem = f"Could not open DuckDB at {path.partition(':')[0]}:… {failure.describe('')}"
    else:
        problem = f"Could not open DuckDB at {path}: {failure.message}"
    raise WarehouseError(" ".join(redact(problem, credentials.secrets).split()))


def _is_locked(failure: EngineFailure) -> bool:
    return bool(re.search("Could not set lock|already open in", failure.message))


def _open(path: str, credentials: Credentials) -> "DuckDBPyConnection":
    options = credentials.options
    config = dict(options.get("config_options") or {})
    if path.startswith(_MOTHERDUCK):
        config |= _motherduck_settings(options)
    database = _connect(path, config, credentials.may_write)
    try:
        for extension in options.get("extensions") or ():
            _load_extension(database, {"name": extension} if isinstance(extension, str) else extension)
        with ATTACHING:
            for purpose, statement in set_up_statements(credentials):
                _set_up(database, statement, purpose)
    except BaseException:
        database.close()
        raise
    return database


def _load_extension(database: "DuckDBPyConnection", extension: Mapping[str, Any]) -> None:
    """Load an extension. Install it only if that fails, since installing needs the network."""
    import duckdb

    name, repo = extension["name"], extension.get("repo")
    with suppress(duckdb.Error):
        database.load_extension(name)
        return
    source = f" from {repo if repo.isidentifier() else _literal(repo)}" if repo else ""
    _set_up(database, f"install {_literal(name)}{source}; load {_literal(name)}", f"install {name}")


def _connect(path: str, config: dict[str, Any], may_write: bool) -> "DuckDBPyConnection":
    import duckdb

    if may_write or path.startswith(":memory:"):
        return duckdb.connect(path, config=config)
    # A process can hold a file in one way only. If dagster-dbt or the caller has it open, join them.
    with suppress(duckdb.ConnectionException):
        return duckdb.connect(path, read_only=True, config=config)
    with suppress(duckdb.ConnectionException):
        return duckdb.connect(path, config={**config, "access_mode": "READ_ONLY"})
    return duckdb.connect(path, config=config)


def set_up_statements(credentials: Credentials) -> Iterator[tuple[str, str]]:
    """The target's secrets and attachments: for each statement its purpose, which holds no secret, and its SQL."""
    options = credentials.options
    for number, secret in enumerate(options.get("secrets") or (), start=1):
        fields = {key: value for key, value in secret.items() if key not in ("name", "persistent")}
        name = secret.get("name") or f"dq_secret_{number}"
        yield f"create the secret {name}", f"create or replace secret {name} ({_list_options(fields)})"
    attachments = options.get("attach") or ()
    attaches_motherduck = any(item["path"].startswith(_MOTHERDUCK) for item in attachments)
    if attaches_motherduck and not str(options.get("path")).startswith(_MOTHERDUCK):
        yield "load motherduck", "install motherduck; load motherduck"
        for name, value in _motherduck_settings(options).items():
            yield f"apply the setting {name}", f"set {name} = {_literal(str(value))}"
    for number, attachment in enumerate(attachments, start=1):
        yield f"attach {attachment.get('alias') or f'database {number}'}", attach_sql(attachment, credentials)


def _set_up(cursor: "DuckDBPyConnection", statement: str, purpose: str) -> None:
    """Run a statement that prepares the database.

    Its error may repeat a connection string, so the error's text is not passed on.
    """
    import duckdb

    try:
        cursor.execute(statement)
        return
    except duckdb.Error as error:
        failure = read_duckdb_error(error)
        # The caller waits for a file that dbt is writing.
        if _is_locked(failure):
            raise
    raise WarehouseError(f"DuckDB could not {purpose}. {failure.describe(purpose)} Check the dbt target.")


def attach_sql(attachment: Mapping[str, Any], credentials: Credentials) -> str:
    """The statement for one entry of a target's `attach`."""
    fields = {key.lower(): _unquote(value) for key, value in (attachment.get("options") or {}).items()}
    fields |= {key: attachment[key] for key in ("type", "secret") if attachment.get(key)}
    path = attachment["path"]
    if path.startswith(_MOTHERDUCK):
        # ATTACH takes no query string. Its settings have been applied already.
        path = path.partition("?")[0]
    elif str(fields.get("type", "duckdb")).lower() in _FILE_TYPES:
        path = _locate(path, credentials)
    # A database in memory is empty, and cannot be opened only to read.
    fields["read_only"] = not path.startswith(":memory:")
    alias = f" as {attachment['alias']}" if attachment.get("alias") else ""
    return f"attach if not exists {_literal(path)}{alias} ({_list_options(fields)})"


def _motherduck_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """MotherDuck's settings from every place where dbt-duckdb looks. A later place overrides an earlier one."""
    paths = (item["path"] for item in options.get("attach") or () if item["path"].startswith(_MOTHERDUCK))
    plugins = (item for item in options.get("plugins") or () if item.get("module") == "motherduck")
    given = [
        *(pair for path in paths for pair in parse_qsl(path.partition("?")[2])),
        *(pair for plugin in plugins for pair in (plugin.get("config") or {}).items()),
        *(options.get("settings") or {}).items(),
        ("motherduck_token", options.get("motherduck_token")),
    ]
    found = {_motherduck_name(name): value for name, value in given if value is not None}
    return {name: found[name] for name in _MOTHERDUCK_SETTINGS if name in found}


def _motherduck_name(setting: str) -> str | None:
    """The full name of one of MotherDuck's settings, which may be written without its prefix."""
    name = "motherduck_" + setting.lower().removeprefix("motherduck_")
    return name if name in _MOTHERDUCK_SETTINGS else None


def _unquote(value: Any) -> Any:
    """An attachment's option, without the SQL quotes in which it may have been written."""
    quoted = re.fullmatch(r"(['\"])(.*)\1", value.strip()) if isinstance(value, str) else None
    return quoted[2].replace(quoted[1] * 2, quoted[1]) if quoted else value


def _list_options(fields: Mapping[str, Any]) -> str:
    keywords = ("type", "provider", "secret")
    given = ((key, value) for key, value in fields.items() if value is not None)
    return ", ".join(f"{key} {value if key in keywords else _literal(value)}" for key, value in given)


def _literal(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"map {{{', '.join(f'{_literal(key)}: {_literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return Dialect().string(value) if isinstance(value, str) else str(value)


def _has_scheme(path: str) -> bool:
    return bool(re.match(r":memory:|\w\w+:", path))


def _locate(path: str, credentials: Credentials) -> str:
    if _has_scheme(path):
        return path
    candidates = [folder / Path(path).expanduser() for folder in credentials.folders or (Path.cwd(),)]
    if found := next((candidate for candidate in candidates if candidate.exists()), None):
        return str(found)
    if "=" in path:
        raise WarehouseError(
            "A DuckDB path is a connection string. Give its attachment a `type`, such as mysql."
        )
    raise WarehouseError(
        f"There is no DuckDB file at {candidates[-1]}. Build the project with dbt, or correct the path."
    )
