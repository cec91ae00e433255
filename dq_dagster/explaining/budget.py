"""The bound on what a run spends on explaining."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Row, Warehouse
from dq_dagster.warehouse.execution import TimedOut, time_limit

#: Sends a query, and gives its rows.
Fetch = Callable[[str], list[Row]]


class Budget:
    """The queries and the time that are left. All the tables of a run draw on one, from their own threads."""

    def __init__(self, queries: int, duration: timedelta) -> None:
        """A duration of 0 is no limit."""
        self._queries, self._seconds = queries, duration.total_seconds() or math.inf
        #: When each table that is being explained began.
        self._begun: list[float] = []
        self._lock = threading.Lock()
        self._refusal = (
            f"a run spends at most {queries:,} queries and {self._seconds:g} seconds on them. "
            "Ask `dq why`, or raise the vars dq:explain_queries and dq:explain_timeout."
        )

    @contextmanager
    def spend(self, warehouse: Warehouse) -> Iterator[Fetch]:
        """All the time inside counts. A query raises a `WarehouseError` once the queries or the time are used up."""
        begun = time.monotonic()
        with self._lock:
            self._begun.append(begun)
        try:
            yield lambda sql: self._fetch(warehouse, sql)
        finally:
            with self._lock:
                self._begun.remove(begun)
                self._seconds -= time.monotonic() - begun

    def _fetch(self, warehouse: Warehouse, sql: str) -> list[Row]:
        with self._lock:
            self._queries -= 1
            if self._queries < 0 or (seconds := self._seconds_left()) <= 0:
                raise WarehouseError(self._refusal)
        try:
            with time_limit(seconds):
                return warehouse.query(sql).rows
        except TimedOut:
            if self._seconds_left() > 0:
                raise
            raise WarehouseError(self._refusal) from None

    def _seconds_left(self) -> float:
        return self._seconds - sum(time.monotonic() - begun for begun in self._begun)
