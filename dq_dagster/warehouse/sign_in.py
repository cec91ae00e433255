"""Opening a driver's connection through the installed dbt adapter or SQLAlchemy, whose job it is to sign in."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from types import SimpleNamespace
from typing import Any

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Credentials, redact

#: These are dbt's own, and no part of an adapter's credentials.
_NOT_CREDENTIALS = ("type", "threads")


def read_target(credentials: Credentials) -> Any:
    """The target as the adapter's own credentials. None of dbt-core is loaded."""
    engine = credentials.engine
    plugin = import_module(f"dbt.adapters.{engine}").Plugin
    from dbt_common.dataclass_schema import ValidationError

    # An adapter's warnings go to the standard output, where they would spoil --json.
    logging.getLogger("stdout_log").handlers = [logging.StreamHandler()]
    fields = {key: value for key, value in credentials.options.items() if key not in _NOT_CREDENTIALS}
    fields = plugin.credentials.translate_aliases(fields)
    try:
        plugin.credentials.validate(fields)
    except ValidationError as error:
        # Its full text lists the whole target.
        problem = redact(error.message, credentials.secrets)
        raise WarehouseError(f"dbt-{engine} does not accept the target: {problem}.") from None
    return plugin.credentials.from_dict(fields)


def through_dbt(credentials: Credentials) -> Callable[[], Any]:
    """A function that opens a new connection through the dbt adapter each time it is called."""
    config = SimpleNamespace(credentials=read_target(credentials), query_comment=None)
    # A whole adapter takes up to a second to make.
    adapter = import_module(f"dbt.adapters.{credentials.engine}").Plugin.adapter
    manager = adapter.ConnectionManager(config, get_context("spawn"))

    def new_handle() -> Any:
        # The manager keeps one connection for each thread, and would give that one again.
        manager.clear_thread_connection()
        return manager.set_connection_name("dq").handle

    return new_handle


def through_sqlalchemy(url: str, arguments: Mapping[str, Any]) -> "partial[Any]":
    """The driver's own `connect`, with the arguments that the URL means."""
    from sqlalchemy import create_engine
    from sqlalchemy.exc import NoSuchModuleError

    try:
        engine = create_engine(url)
    except NoSuchModuleError:
        raise ModuleNotFoundError(name=f"for {url.partition(':')[0]}://") from None
    positional, named = engine.dialect.create_connect_args(engine.url)
    # Snowflake's dialect would report each connection that it made, with the versions of what is installed.
    return partial(engine.dialect.loaded_dbapi.connect, *positional, **{**named, **arguments})
