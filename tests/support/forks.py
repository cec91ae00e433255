"""The `dq` command in a process that has done its imports already, with mishaps at chosen steps."""

import itertools
import multiprocessing
import os
import resource
import signal
import sys
import time
from uuid import uuid4

from sqlalchemy import Engine, event

from dq_dagster.cli import main

PATIENCE_SECONDS = 180

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    [
        *(__name__, "tests.support.mortal_sender", "pytest", "filelock", "psycopg2", "alembic.command"),
        *("sqlalchemy.dialects.postgresql", "sqlalchemy.dialects.sqlite", "jinja2.sandbox", "sqlglot"),
        *(
            "dq_dagster.api.monitoring",
            "dq_dagster.api.alerts",
            "dq_dagster.api.incidents",
            "dq_dagster.rendering.terminal",
        ),
    ]
)


def until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return result


class Dq:
    """A running command. A step is a statement or a commit in the history.

    `killed_at` is a step; `room` is the size beyond which no file can grow.
    """

    def __init__(self, site, *arguments, killed_at=None, room=None, barrier=None, variables=None):
        self._log = site.folder.parent / uuid4().hex
        self._log.mkdir()
        command = site.command(*arguments)
        settings = (command, {**os.environ, **(variables or {})}, self._log, killed_at, room, barrier)
        self._process = processes.Process(target=_become_dq, args=settings, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    @property
    def has_ended(self):
        return not self._process.is_alive()

    def wait(self):
        self._process.join(PATIENCE_SECONDS)
        assert self.has_ended
        self.code = self._process.exitcode
        self.out, self.err = ((self._log / name).read_text() for name in ("out", "err"))
        assert "Traceback" not in self.out + self.err, self.out + self.err
        return self

    @property
    def steps(self):
        return int((self._log / "steps").read_text())


def _become_dq(command, environment, log, killed_at, room, barrier):
    # As in a terminal, where Ctrl-C goes to the command and to the programs that it has started.
    os.setpgrp()
    os.environ.clear()
    os.environ.update(environment)
    for number, name in enumerate(("out", "err"), 1):
        os.dup2(os.open(log / name, os.O_WRONLY | os.O_CREAT), number)
    steps = itertools.count()

    def step(*_):
        if next(steps) == killed_at:
            os.kill(os.getpid(), signal.SIGKILL)

    for name in ("before_cursor_execute", "commit"):
        event.listen(Engine, name, step)
    if room is not None:
        # Python would keep the part of a .pyc file that fits, and fail on it ever after.
        sys.dont_write_bytecode = True
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    if barrier:
        barrier.wait(PATIENCE_SECONDS)
    sys.argv = command
    try:
        main()
    finally:
        (log / "steps").write_text(str(next(steps)))
