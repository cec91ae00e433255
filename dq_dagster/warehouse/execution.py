"""How a statement runs: it is tagged, waits its turn, is timed out, and can be stopped."""

import json
import math
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from dq_dagster.errors import SettingsError, WarehouseError

T = TypeVar("T")

DEFAULT_THREADS = 4
MOST_THREADS = 64
DEFAULT_TIMEOUT = timedelta(hours=1)
#: How often a waiting thread checks for a cancellation or a time-out.
_POLL_SECONDS = 0.1
#: How long an engine gets to end a statement, before we stop waiting for it.
_STOPPING_SECONDS = 10.0

_table: ContextVar[str | None] = ContextVar("dq_table", default=None)
_time_limit: ContextVar[float] = ContextVar("dq_time_limit", default=math.inf)


class Cancelled(WarehouseError):
    def __init__(self, message: str = "The run was cancelled.") -> None:
        super().__init__(message)


class TimedOut(WarehouseError):
    """A statement ran for longer than it may."""


class QueryLimits:
    """The limits on a run's queries. All its connections share one, so that they take turns with each other too."""

    def __init__(
        self,
        threads: int = DEFAULT_THREADS,
        timeout: timedelta | None = DEFAULT_TIMEOUT,
        cancel: threading.Event | None = None,
    ) -> None:
        if not isinstance(threads, int) or not 1 <= threads <= MOST_THREADS:
            raise SettingsError(f"threads must be from 1 to {MOST_THREADS}, not {threads!r}.")
        #: None for no limit.
        self.seconds = timeout.total_seconds() if timeout else None
        #: Set by whoever started the run, to end it.
        self.cancel = cancel or threading.Event()
        self._turns = threading.Semaphore(threads)

    @contextmanager
    def turn(self, is_cancelled: Callable[[], bool]) -> Iterator[None]:
        while not self._turns.acquire(timeout=_POLL_SECONDS):
            if is_cancelled():
                raise Cancelled
        try:
            yield
        finally:
            self._turns.release()


@contextmanager
def on_behalf_of(table_id: str) -> Iterator[None]:
    """Name this table in the tags of the statements that are sent from here."""
    token = _table.set(table_id)
    try:
        yield
    finally:
        _table.reset(token)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Stop each statement that is sent from here after this long, even if the run's limits allow it longer."""
    token = _time_limit.set(seconds)
    try:
        yield
    finally:
        _time_limit.reset(token)


def tag(command: str | None) -> str:
    """A comment that is the same from run to run, since some engines cache results by the statement's text."""
    labels = {"app": "dq", "command": command, "table": _table.get()}
    # Nothing is left that could end the comment, open another, or be taken for a quote or a parameter.
    plain = {key: re.sub(r"[^\w.-]", "_", value)[:200] for key, value in labels.items() if value}
    return f"/* {json.dumps(plain, ensure_ascii=False)} */"


class StatementThreads:
    """Runs each job at once, on an idle thread if there is one. A new thread costs as much as a small query.

    Unlike an executor's they are daemons, so that an engine which ignores every interrupt cannot keep the process
    alive.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], None], threading.Event] | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)

    def start(self, job: Callable[[], None]) -> threading.Event:
        """The event is set once the thread has finished the job and let go of it."""
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="dq-statement", daemon=True).start()
        finished = threading.Event()
        self._jobs.put((job, finished))
        return finished

    def close(self) -> None:
        """End each thread as soon as it is idle."""
        self._jobs.put(None)

    def _serve(self) -> None:
        while taken := self._jobs.get():
            job, finished = taken
            job()
            del job, taken
            self._idle.release()
            finished.set()
        self.close()


class Statement(Generic[T]):
    """One statement, run on another thread.

    A thread that is inside a driver cannot notice Ctrl-C or a time-out.
    """

    def __init__(
        self,
        cursor: AbstractContextManager[Any],
        work: Callable[[Any], T],
        interrupt: Callable[[Any], None],
    ) -> None:
        self._opening, self._work, self._interrupt = cursor, work, interrupt
        self._cursor: Any = None
        self._is_stopped = False
        #: Keeps an interrupt from reaching a connection that has moved on to another statement.
        self._lock = threading.Lock()
        self.outcome: Future[T] = Future()

    def run(self, limits: QueryLimits, threads: StatementThreads) -> None:
        """Wait until `outcome` is set. However the wait ends, the engine is not left working."""
        finished = None
        try:
            finished = threads.start(self._perform)
            seconds = min(limits.seconds or math.inf, _time_limit.get())
            deadline = time.monotonic() + seconds
            while not finished.wait(_POLL_SECONDS) and not self._is_stopped:
                if limits.cancel.is_set():
                    raise Cancelled
                if time.monotonic() > deadline:
                    raise TimedOut(
                        f"A query was stopped after {seconds:g} seconds. Give it less to read, or allow it "
                        "longer with the var dq:query_timeout or with DQ_QUERY_TIMEOUT, such as '2 hours'."
                    )
        finally:
            was_cancelled = self._is_stopped
            stop([self])
            if finished and self.outcome.done():
                # The thread may still be freeing its cursor, and DuckDB releases the GIL for that. If Python began to
                # shut down meanwhile, it would kill the thread inside a C++ destructor, which aborts the process.
                finished.wait()
        # On some engines an interrupted query just ends early, and its rows must not pass for the answer.
        if was_cancelled:
            raise Cancelled

    def interrupt(self) -> None:
        with self._lock:
            self._is_stopped = True
            if self._cursor is not None:
                self._interrupt(self._cursor)

    def _perform(self) -> None:
        try:
            with self._opening as cursor, self._holding(cursor):
                result = self._work(cursor)
            self.outcome.set_result(result)
        except BaseException as error:  # noqa: BLE001 - raised again in the thread that waits
            self.outcome.set_exception(error)

    @contextmanager
    def _holding(self, cursor: Any) -> Iterator[None]:
        with self._lock:
            if self._is_stopped:
                raise Cancelled
            self._cursor = cursor
        try:
            yield
        finally:
            with self._lock:
                self._cursor = None


def stop(statements: Sequence[Statement[Any]]) -> None:
    """Interrupt statements until they end.

    An engine ignores an interrupt that arrives just before the statement.
    """
    deadline = time.monotonic() + _STOPPING_SECONDS
    while running := [statement for statement in statements if not statement.outcome.done()]:
        for statement in running:
            statement.interrupt()
        if time.monotonic() > deadline:
            return
        wait([statement.outcome for statement in running], _POLL_SECONDS)
