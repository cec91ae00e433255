"""fakesnow's server on loopback, which Snowflake's own connector talks to. It translates the SQL and runs DuckDB."""

import json
import re
import sys
import threading
from collections import defaultdict
from contextlib import contextmanager

import fakesnow.server
import fakesnow.transforms
import snowflake.connector
import uvicorn
from fakesnow.cursor import FakeSnowflakeCursor
from starlette.responses import JSONResponse

from dq_dagster.warehouse.engines.snowflake import SnowflakeWarehouse
from tests.engines.mirrors import Mirror
from tests.support.postgres import free_port
from tests.support.queries import eventually

_LOGIN = {
    "account": "made-up",
    "user": "dq",
    "password": "s3cret-Pa55",
    "host": "127.0.0.1",
    "protocol": "http",
}


def _response(content, status_code=200):
    """Where fakesnow itself fails it answers 500, which the connector would repeat for ever.

    It also has DuckDB's words for a missing table.
    """
    if status_code == 500:
        content = {
            **content,
            "data": {"sqlState": "0A000"},
            "message": f"fakesnow: {sys.exc_info()[1].__context__!r}",
        }
    if missing := re.search(r'Table with name "?(\S+?)"? does not exist', content.get("message") or ""):
        content["message"] = (
            f"SQL compilation error:\nObject '{missing[1]}' does not exist or not authorized."
        )
    return JSONResponse(content, 200 if status_code == 500 else status_code)


def _cancellable(execute):
    """A query for 'endless' lasts until its session's queries are cancelled."""
    cancelled = defaultdict(threading.Event)

    def holding(cursor, sql, *arguments, **keywords):
        if "system$cancel_all_queries" in sql:
            cancelled[cursor._conn].set()
            sql = "select 1"
        elif "'endless'" in sql and not sql.startswith("DESCRIBE"):
            cancelled[cursor._conn].clear()
            cancelled[cursor._conn].wait()
        return execute(cursor, sql, *arguments, **keywords)

    return holding


class SnowflakeMirror(Mirror):
    """Columns keep the case that a test gave them, as if they had been quoted."""

    engine = "snowflake"
    types = {  # noqa: RUF012
        "UUID": "varchar",
        "JSON": "variant",
        "HUGEINT": "number(38, 0)",
        "TIMESTAMP": "timestamp_ntz",
        "TIMESTAMP WITH TIME ZONE": "timestamp_tz",
        "[]": "variant",
    }

    @classmethod
    @contextmanager
    def running(cls, _request):
        # It takes few session parameters, and is always in UTC.
        fakesnow.server.shared_fs.nop_regexes = [r"alter session set "]
        FakeSnowflakeCursor.execute = _cancellable(FakeSnowflakeCursor.execute)
        fakesnow.server.JSONResponse = _response
        # It would take every sum and average of floats, to allow for text.
        fakesnow.transforms.numeric_agg_implicit_cast = lambda expression: expression
        # It would undo a pattern's escapes a second time.
        fakesnow.transforms.regex_replace = lambda expression: expression
        # SQLAlchemy's dialect takes plain HTTP only as an argument.
        SnowflakeWarehouse.driver_arguments = {**SnowflakeWarehouse.driver_arguments, "protocol": "http"}
        port = free_port()
        server = uvicorn.Server(uvicorn.Config(fakesnow.server.app, port=port, log_level="critical"))
        threading.Thread(target=server.run, daemon=True).start()
        eventually(lambda: server.started)
        yield cls(port)
        server.should_exit = True

    def connect(self):
        self._duckdb = fakesnow.server.shared_fs.duck_conn.cursor()
        return snowflake.connector.connect(
            **_LOGIN, port=self.port, database="shop", schema="main", platform_detection_timeout_seconds=0.0
        )

    def target(self):
        return {"type": "snowflake", **_LOGIN, "port": self.port, "database": "shop", "schema": "main"}

    def url(self):
        return f"snowflake://dq:{_LOGIN['password']}@127.0.0.1:{self.port}/shop/main?account=made-up"

    def quote(self, name):
        return '"' + name.replace('"', '""') + '"'

    def relation(self, schema, name):
        return f"shop.{schema}.{name if name.isidentifier() else self.quote(name)}"

    def empty(self):
        listed = "select schema_name from duckdb_schemas() where database_name = 'SHOP' and not internal"
        for (schema,) in self._duckdb.execute(f"{listed} and schema_name not like '_fs%'").fetchall():
            self._duckdb.execute(f"drop schema shop.{self.quote(schema)} cascade")
        listed = "select table_name, table_type from information_schema.tables where table_catalog = 'SHOP'"
        for name, kind in self._duckdb.execute(f"{listed} and table_schema = 'main'").fetchall():
            self._duckdb.execute(f"drop {kind.split()[-1]} shop.main.{self.quote(name)}")
        self._copied.clear()

    def cells(self, rows, width):
        table = f"""(select unnest(from_json('{rows.replace("'", "''")}', '[["varchar"]]')) as cells)"""
        return table, [f"cells[{at + 1}]" for at in range(width)]

    def cast(self, text, type_):
        return f"cast({text} as {type_})"

    def _load(self, schema, name, columns, rows):
        """The table is declared in Snowflake's SQL, and filled behind the translation, which is slow."""
        relation = self.relation(schema, name)
        declared = ", ".join(f"{self.quote(column)} {self._type(type_)}" for column, type_ in columns)
        self.execute(f"create schema if not exists shop.{schema}")
        self.execute(f"create table {relation} ({declared})")
        table, texts = self.cells(json.dumps(rows), len(columns))
        self._duckdb.execute(f"insert into {relation} select {', '.join(texts)} from {table}")
