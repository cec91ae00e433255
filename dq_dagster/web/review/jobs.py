"""Work that the page asks for. Each job can be cancelled alone, and no connection is open while none runs."""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from dq_dagster.diffing.compare.connections import Connections
from dq_dagster.diffing.comparison import Comparison
from dq_dagster.errors import DqError

T = TypeVar("T")
U = TypeVar("U")


class Board:
    """Named entries, of which a page fetches those that changed since it last asked."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[int, Any]] = {}
        self._version = 0
        #: A page that sees this change forgets every entry that it holds.
        self._generation = 1
        self._lock = threading.Lock()

    def put(self, name: str, value: Any) -> None:
        with self._lock:
            self._version += 1
            self._entries.pop(name, None)
            self._entries[name] = self._version, value

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._generation += 1

    def since(self, version: int) -> dict[str, Any]:
        """The entries that changed after that version, in the order in which they did."""
        with self._lock:
            entries = {name: value for name, (at, value) in self._entries.items() if at > version}
            return {"version": self._version, "generation": self._generation, "entries": entries}

    def __contains__(self, name: str) -> bool:
        return name in self._entries


class _JobCancelled(Exception):
    pass


class Job:
    def __init__(self, name: str, title: str, comparison: Comparison, board: Board, threads: int) -> None:
        self.name, self.comparison, self.threads = name, comparison, threads
        self.is_cancelled = False
        self.has_ended = threading.Event()
        self._board = board
        self._status: dict[str, Any] = {"title": title, "state": "running", "done": 0, "total": 0}
        self._lock = threading.RLock()
        self.report()

    def put(self, name: str, value: Any) -> None:
        """Put an entry on the board, unless the job was cancelled: it would then hold only an interrupted query's
        error.
        """
        with self._lock:
            self._stop_if_cancelled()
            self._board.put(name, value)

    def advance(self, *, done: int = 0, total: int = 0) -> None:
        with self._lock:
            self._stop_if_cancelled()
            self.report(done=self._status["done"] + done, total=self._status["total"] + total)

    def each(self, function: Callable[[T], U], items: Collection[T]) -> list[U]:
        def one(item: T) -> U:
            self._stop_if_cancelled()
            found = function(item)
            self.advance(done=1)
            return found

        self.advance(total=len(items))
        with ThreadPoolExecutor(self.threads, thread_name_prefix="dq") as pool:
            return list(pool.map(one, items))

    def report(self, **changes: Any) -> None:
        with self._lock:
            if not self.is_cancelled:
                self._status = self._status | changes
                self._board.put(f"job/{self.name}", self._status)

    def abandon(self) -> None:
        with self._lock:
            self.report(state="cancelled")
            self.is_cancelled = True

    def interrupt(self) -> None:
        # A query that was about to start misses the first interrupt.
        while not self.has_ended.is_set():
            self.comparison.cancel()
            self.has_ended.wait(0.2)

    def _stop_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise _JobCancelled


class Jobs:
    def __init__(self, comparison: Comparison, board: Board, threads: int) -> None:
        self._comparison, self._board, self._threads = comparison, board, threads
        self._running: set[Job] = set()
        # A job's connections are kept for the next job. All are closed once no job is running.
        self._spare: list[Connections] = []
        self._spoilt: list[Connections] = []
        self._lock = threading.Lock()

    def start(self, name: str, title: str, work: Callable[[Job], object]) -> None:
        """Start a job, unless one of this name is running."""
        with self._lock:
            if any(job.name == name and not job.is_cancelled for job in self._running):
                return
            comparison = self._comparison.fork(self._spare.pop() if self._spare else None)
            job = Job(name, title, comparison, self._board, self._threads)
            self._running.add(job)
        # Python kills a daemon thread at exit, and inside DuckDB that aborts the process.
        threading.Thread(target=self._run, args=(job, work), name="dq-job", daemon=False).start()

    def cancel(self, name: str | None = None) -> None:
        """Cancel the job of this name, or all jobs, and wait until they have ended."""
        with self._lock:
            jobs = [job for job in self._running if name in (None, job.name)]
            for job in jobs:
                job.abandon()
        for job in jobs:
            job.interrupt()

    def _run(self, job: Job, work: Callable[[Job], object]) -> None:
        ending = {
            "state": "failed",
            "error": "An unexpected failure. The terminal of dq review has the details.",
        }
        try:
            work(job)
            ending = {"state": "done"}
        except DqError as error:
            ending["error"] = str(error)
        except _JobCancelled:
            pass
        finally:
            with self._lock:
                self._running.remove(job)
                if connections := job.comparison.open_connections:
                    (self._spoilt if job.is_cancelled or job.comparison.is_cancelled else self._spare).append(
                        connections
                    )
                if not self._running:
                    self._close_all()
                job.report(**ending)
                job.has_ended.set()

    def _close_all(self) -> None:
        opened, self._spare, self._spoilt = [*self._spare, *self._spoilt], [], []
        # When the branch's query fails, the base's is left running in a thread of its own.
        for thread in threading.enumerate():
            while thread.name.startswith("dq-base") and thread.is_alive():
                for connections in opened:
                    connections.cancel()
                thread.join(0.2)
        for connections in opened:
            connections.close()
