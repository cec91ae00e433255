"""Opening a driver's connection through the installed dbt adapter or SQLAlchemy, whose job it is to sign in."""

import logging
from collections.abc import Callable, Mapping
from importlib import import_module
from multiprocessing import get_context
from types import SimpleNamespace
from typing import Any

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Credentials, redact

#: These are dbt's own, and no part of an adapter's credentials.
_NOT_CREDENTIALS = ("type", "threads")


def through_dbt(credentials: Credentials) -> Callable[[], Any]:
    """Each call gives a new handle, as the adapter has it. None of dbt-core is loaded."""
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
    config = SimpleNamespace(
        credentials=plugin.credentials.from_dict(fields),
        flags=dict(credentials.dbt_flags),
        log_cache_events=False,
        query_comment=None,
    )
    # A whole adapter takes up to a second to make. Only Trino's is needed, as it reads the flags.
    arguments = config, get_context("spawn")
    is_needed = engine == "trino"
    manager = (
        plugin.adapter(*arguments).connections if is_needed else plugin.adapter.ConnectionManager(*arguments)
    )

    def new_handle() -> Any:
        # The manager keeps one connection for each thread, and would give that one again.
        manager.clear_thread_connection()
        return manager.set_connection_name("dq").handle

    return new_handle


def through_sqlalchemy(url: str, arguments: Mapping[str, Any]) -> Callable[[], Any]:
    """Each call gives a new DB-API connection."""
    from sqlalchemy import NullPool, create_engine, event
    from sqlalchemy.exc import NoSuchModuleError

    try:
        engine = create_engine(url, connect_args=arguments, poolclass=NullPool, pool_reset_on_return=None)
    except NoSuchModuleError:
        raise ModuleNotFoundError(name=f"for {url.partition(':')[0]}://") from None

    @event.listens_for(engine, "do_connect")
    def ask_the_driver(dialect: Any, _: Any, positional: Any, named: Any) -> Any:
        # Snowflake's dialect would report each connection, with the versions of what is installed.
        return dialect.loaded_dbapi.connect(*positional, **named)

    return engine.raw_connection
