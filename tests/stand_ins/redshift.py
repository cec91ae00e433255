"""Postgres behind a relay on loopback, so that Amazon's driver and dbt-redshift take it for Redshift.

It shows that the SQL means what it should. It cannot show that Redshift accepts it.
"""

import re
import socket
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg2

from tests.engines.mirrors import Mirror
from tests.support.postgres import PASSWORD
from tests.support.queries import eventually

_KNOWN_AT_START = (b"user", b"database", b"application_name")
#: Redshift's words, and what Postgres has for them.
_WORDS = {
    b"set query_group": b"set application_name",
    b"approximate count(": b"count(",
    b"listagg(": b"string_agg(",
}
_VERSION = re.compile(rb"S\0\0\0.server_version\0[^\0]*\0", re.DOTALL)
_AS_REDSHIFT = f"""
    set password_encryption = md5;
    create role dq superuser login password '{PASSWORD}';
    create function fnv_hash(value anyelement, seed bigint = 0) returns bigint
        language sql as 'select hashtextextended(value::text, seed)';
    alter database shop set standard_conforming_strings = off;
    alter database shop set escape_string_warning = off;
    alter database shop set extra_float_digits = 0;
    alter database shop set jit = off;
    alter database shop set search_path = main, public"""


class _Relay(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with (
            socket.create_connection(("127.0.0.1", self.server.postgres_port)) as postgres,
            suppress(OSError),
        ):
            postgres.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass_back, args=[postgres], daemon=True).start()
            start = self._body()
            words = start[4:].split(b"\0")
            kept = (
                k + b"\0" + v + b"\0"
                for k, v in zip(words[::2], words[1::2], strict=False)
                if k in _KNOWN_AT_START
            )
            postgres.sendall(_sized(start[:4] + b"".join(kept) + b"\0"))
            while kind := self.rfile.read(1):
                body = self._body()
                for theirs, ours in _WORDS.items():
                    body = body.replace(theirs, ours)
                postgres.sendall(kind + _sized(body))

    def _body(self):
        return self.rfile.read(struct.unpack("!i", self.rfile.read(4))[0] - 4)

    def _pass_back(self, postgres):
        with suppress(OSError):
            while data := postgres.recv(1 << 16):
                self.connection.sendall(
                    _VERSION.sub(lambda _: b"S" + _sized(b"server_version\0008.0.2\0"), data)
                )
            self.connection.shutdown(socket.SHUT_RDWR)


def _sized(body):
    return struct.pack("!i", len(body) + 4) + body


class RedshiftMirror(Mirror):
    engine = "redshift"
    types = {  # noqa: RUF012
        "DOUBLE": "double precision",
        "FLOAT": "real",
        "TINYINT": "smallint",
        "UUID": "varchar",
        "HUGEINT": "decimal(38, 0)",
        "JSON": "jsonb",
        "[]": "jsonb",
    }

    @classmethod
    @contextmanager
    def running(cls, request):
        cls.postgres = request.getfixturevalue("postgres")
        cls.postgres.execute("postgres", "create database shop")
        cls.postgres.execute("shop", _AS_REDSHIFT)
        # Amazon's driver cannot sign in with SCRAM.
        [(rules, loaded)] = cls.postgres.execute(
            "shop", "select current_setting('hba_file'), pg_conf_load_time()"
        )
        Path(rules).write_text("host all all 127.0.0.1/32 md5\n")
        cls.postgres.execute("shop", "select pg_reload_conf()")
        eventually(lambda: cls.postgres.execute("shop", "select pg_conf_load_time()") != [(loaded,)])
        with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as relay:
            relay.daemon_threads, relay.postgres_port = True, cls.postgres.port
            threading.Thread(target=relay.serve_forever, daemon=True).start()
            yield cls(relay.server_address[1])
            relay.shutdown()

    def connect(self):
        options = "-c standard_conforming_strings=on -c extra_float_digits=1 -c timezone=UTC"
        connection = psycopg2.connect(self.postgres.url("shop"), options=options)
        connection.autocommit = True
        return connection

    def target(self):
        login = {"port": self.port, "user": "dq", "sslmode": "disable"}
        return {**self.postgres.target("shop"), "type": "redshift", **login}

    def url(self):
        return f"redshift+psycopg2://dq:{PASSWORD}@127.0.0.1:{self.port}/shop?sslmode=disable"

    def quote(self, name):
        return '"' + name.replace('"', '""') + '"'

    def relation(self, schema, name):
        return ".".join(map(self.quote, ("shop", schema, name)))

    def empty(self):
        ours = "nspname !~ '^(pg_|information_schema$|public$)'"
        for (schema,) in self.execute(f"select nspname from pg_namespace where {ours}"):
            self.execute(f"drop schema {self.quote(schema)} cascade")
        self.execute("create schema main")
        self._copied.clear()

    def cells(self, rows, width):
        table = f"""json_array_elements('{rows.replace("'", "''")}') as loaded(cells)"""
        return table, [f"cells ->> {at}" for at in range(width)]

    def cast(self, text, type_):
        return f"cast({text} as {type_})"
