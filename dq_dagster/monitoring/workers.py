"""Forked processes that share a run's work, since Python's threads cannot use more than one core between them.

A worker starts as a copy of the run, so it has the project without reading it again. It opens no connection to the
warehouse: the main process sends its queries, and so the limits, the time-outs and Ctrl-C work as they do for threads.
"""

import gc
import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from typing import Any, NamedTuple, NoReturn, TypeVar, cast

from dq_dagster.errors import DqError

T = TypeVar("T")

#: What a pipe raises once the process at its other end is gone. In the middle of a message it is a plain OSError.
_HUNG_UP = (EOFError, OSError)


class WorkerLost(DqError):
    """A worker ended before it had answered."""


class _Call(NamedTuple):
    """A worker asks the main process to call a method of a shared object."""

    #: The object's index among the shared ones.
    place: int
    method: str
    arguments: tuple[Any, ...]


class _Answer(NamedTuple):
    value: Any = None
    error: Exception | None = None

    def result(self) -> Any:
        if self.error:
            raise self.error
        return self.value


def count_cores() -> int:
    """The cores that workers can use. Outside Linux there are none, as a fork may crash in the system's libraries."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else 0


class Workers:
    """The workers of one run."""

    def __init__(self) -> None:
        self._shared: list[object] = []
        self._by_process_id: dict[int, Connection] = {}
        self._idle: SimpleQueue[Connection] = SimpleQueue()
        #: Set only inside a worker.
        self._to_main: Connection | None = None

    def share(self, target: T) -> T:
        """A stand-in for an object whose methods must run in the main process, whoever calls them."""
        self._shared.append(target)
        return cast("T", _StandIn(partial(self._attribute_of, len(self._shared) - 1)))

    def start(self, count: int, work: Callable[[str], T]) -> Callable[[str], T]:
        """Fork the workers. Returns a function that has one of them do the work, and that threads may call at once."""
        # A terminal and a scheduler signal every process of a job. Workers ignore that, and the main one ends them.
        blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
        try:
            for _ in range(count):
                to_worker, to_main = Pipe()
                if (process_id := os.fork()) == 0:
                    self._serve(work, to_main, not_ours=[to_worker, *self._by_process_id.values()])
                to_main.close()
                self._by_process_id[process_id] = to_worker
                self._idle.put(to_worker)
        except OSError:
            # A container may allow no more processes. The work then only takes longer.
            pass
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)
        return self._delegate if self._by_process_id else work

    def close(self) -> None:
        """End the workers. They write nothing, so they can be stopped wherever they are."""
        for process_id in self._by_process_id:
            with suppress(ProcessLookupError):
                os.kill(process_id, signal.SIGKILL)
        for process_id, to_worker in self._by_process_id.items():
            to_worker.close()
            # Under a scheduler that ignores SIGCHLD, the system clears ended processes away by itself.
            with suppress(ChildProcessError):
                os.waitpid(process_id, 0)

    def _delegate(self, key: str) -> Any:
        worker = self._idle.get()
        try:
            worker.send(key)
            while isinstance(message := worker.recv(), _Call):
                method = self._attribute_of(message.place, message.method)
                worker.send_bytes(_answer(method, *message.arguments))
        except _HUNG_UP:
            raise WorkerLost(
                "One of the run's processes was killed, perhaps for lack of memory. The tables that were done are "
                "stored. Run again, with fewer --threads if memory is short."
            ) from None
        finally:
            self._idle.put(worker)
        return message.result()

    def _serve(
        self, work: Callable[[str], object], to_main: Connection, not_ours: list[Connection]
    ) -> NoReturn:
        """A worker's whole life. It ends with the main process, even if that is killed."""
        try:
            # Collecting what was inherited would copy its memory, and could close the main process's connections.
            gc.freeze()
            # The thread of a progress bar may have held the old stream's lock, and is not here to release it.
            sys.stderr = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115
            for connection in not_ours:
                connection.close()
            self._to_main = to_main
            while True:
                to_main.send_bytes(_answer(work, to_main.recv()))
        finally:
            os._exit(0)

    def _attribute_of(self, place: int, name: str) -> Any:
        attribute, to_main = getattr(self._shared[place], name), self._to_main
        if to_main is None or not callable(attribute):
            return attribute

        def call_in_main(*arguments: Any) -> Any:
            try:
                to_main.send(_Call(place, name, arguments))
                answer = to_main.recv()
            except _HUNG_UP:
                os._exit(0)
            return answer.result()

        return call_in_main


class _StandIn:
    def __init__(self, attribute_of: Callable[[str], Any]) -> None:
        self._attribute_of = attribute_of

    def __getattr__(self, name: str) -> Any:
        return self._attribute_of(name)


def _answer(function: Callable[..., object], *arguments: object) -> bytes:
    """The outcome of a call, ready to be sent. A value that cannot be sent is an error like any other."""
    try:
        return pickle.dumps(_Answer(function(*arguments)))
    except Exception as error:  # noqa: BLE001 - raised again in the process that asked
        return pickle.dumps(_Answer(error=error))
