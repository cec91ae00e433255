"""A private Postgres server on loopback, from whichever Postgres is installed."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import psycopg2

PASSWORD = "s3cret-Pa55"
_PATTERNS = (
    "usr/lib/postgresql/*/bin/initdb",
    "usr/pgsql-*/bin/initdb",
    "opt/homebrew/opt/postgresql*/bin/initdb",
    "usr/local/opt/postgresql*/bin/initdb",
)


def find_programs():
    installed = [path for pattern in _PATTERNS for path in sorted(Path("/").glob(pattern), reverse=True)]
    initdb = next(iter(installed), None) or shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclass(frozen=True)
class Server:
    port: int
    #: Stop it at once, as a crash would, and bring it back.
    crash: Callable[[], None] | None = field(default=None, kw_only=True)
    start: Callable[[], None] | None = field(default=None, kw_only=True)

    def url(self, database):
        return f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def dagster_storage(self, database):
        # dagster-postgres installs psycopg2, which is no longer SQLAlchemy's default driver.
        return {
            "postgres": {"postgres_url": self.url(database).replace("postgresql:", "postgresql+psycopg2:")}
        }

    def target(self, database):
        login = {"host": "127.0.0.1", "port": self.port, "user": "postgres", "password": PASSWORD}
        return {"type": "postgres", **login, "dbname": database, "schema": "main"}

    def execute(self, database, sql):
        with closing(psycopg2.connect(self.url(database))) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def new_database(self):
        name = f"db_{uuid.uuid4().hex[:12]}"
        self.execute("postgres", f"create database {name}")
        return name


@contextmanager
def running(programs, settings="-c fsync=off -c timezone=Asia/Tokyo"):
    """The default zone is not UTC, so that SQL which leans on the session's zone shows."""
    folder = Path(tempfile.mkdtemp(prefix="dq-postgres-"))
    (folder / "password").write_text(PASSWORD)
    # Postgres refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    if user:
        shutil.chown(folder, user)

    def run(program, *arguments):
        command = [programs / program, "-D", folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    port = free_port()
    run(
        "initdb",
        "-U",
        "postgres",
        "-A",
        "scram-sha-256",
        "--pwfile",
        "password",
        "-E",
        "UTF8",
        "--locale=C",
        "-N",
    )
    start = partial(
        run, "pg_ctl", "-w", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k {folder} {settings}", "start"
    )
    crash = partial(run, "pg_ctl", "-w", "-m", "immediate", "stop")
    start()
    try:
        yield Server(port, crash=crash, start=start)
    finally:
        crash()
        shutil.rmtree(folder)
