"""Imports a program once, and forks a copy for each process that `sitecustomize` hands over."""

import gc
import marshal
import os
import select
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path


def load_dbt():
    from dbt.cli.main import cli, dbtRunner

    with suppress(ImportError):
        # dbt's own switch for its tests: a macro's text is parsed once.
        import_module("dbt_common.tests").enable_test_caching()
    for name in ("dbt.adapters.postgres", "dbt.task.build", "dbt.task.list"):
        import_module(name)
    Path("dbt_project.yml").write_text("{name: warm, profile: warm}")
    Path("profiles.yml").write_text("warm: {target: dev, outputs: {dev: {type: duckdb}}}")
    dbtRunner().invoke(["parse", "--quiet", "--no-send-anonymous-usage-stats", "--log-level-file", "none"])
    return cli


def load_dq():
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for name in ("alembic.command", "rich.console", "sqlalchemy.dialects.postgresql", "sqlglot.optimizer"):
        import_module(name)
    for name in ("alerts", "diffs", "monitoring"):
        import_module(f"dq_dagster.api.{name}")
    return import_module("dq_dagster.cli").main


def serve():
    """Returns only in a copy that is ready to run the program."""
    listener = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        if not select.select([listener], [], [], 1)[0]:
            # This raises, and so ends the server, once the tests have ended.
            os.kill(int(os.environ["WARM_START_OWNER"]), 0)
            continue
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            return take_over(connection)
        connection.close()


def take_over(connection):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _, streams, *_ = socket.recv_fds(connection, 1, 3)
    with connection.makefile("rb") as request:
        sys.argv, variables, folder = marshal.load(request)
    if copy := os.fork():
        for stream in streams:
            os.close(stream)
        threading.Thread(target=pass_signals, args=(connection, copy), daemon=True).start()
        status = os.waitstatus_to_exitcode(os.waitpid(copy, 0)[1])
        with suppress(OSError):
            connection.sendall(marshal.dumps(status))
        os._exit(0)
    connection.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    time.tzset()


def pass_signals(connection, copy):
    with suppress(OSError):
        while number := connection.recv(1):
            os.kill(copy, number[0])
    with suppress(OSError):
        os.kill(copy, signal.SIGKILL)


if __name__ == "__main__":
    program = {"dbt": load_dbt, "dq": load_dq}[sys.argv[1]]()
    # click names a program after the module that Python was told to run.
    __package__ = None
    gc.freeze()
    serve()
    sys.exit(program())
