"""The bound on what a run spends on explaining."""

import math
import threading
import time
from collections.abc import Callable
from datetime import timedelta

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Row, Warehouse
from dq_dagster.warehouse.execution import TimedOut, time_limit

#: Sends a query, and gives its rows.
Fetch = Callable[[str], list[Row]]


class Budget:
    """The queries and the time that are left. All the tables of a run draw on one, from their own threads."""

    def __init__(self, warehouse: Warehouse, queries: int, duration: timedelta) -> None:
        """A duration of 0 is no limit."""
        self._warehouse, self._queries = warehouse, queries
        self._seconds = duration.total_seconds() or math.inf
        #: When each table that is being explained began.
        self._begun: list[float] = []
        self._lock = threading.Lock()
        self._refusal = (
            f"a run spends at most {queries:,} queries and {self._seconds:g} seconds on them. "
            "Ask `dq why`, or raise the vars dq:explain_queries and dq:explain_timeout."
        )

    def start_clock(self) -> float:
        """Count the time from now on, until `stop_clock` is given what this returns."""
        begun = time.monotonic()
        with self._lock:
            self._begun.append(begun)
        return begun

    def stop_clock(self, begun: float) -> None:
        with self._lock:
            self._begun.remove(begun)
            self._seconds -= time.monotonic() - begun

    def fetch(self, sql: str) -> list[Row]:
        """A query's rows. It raises a `WarehouseError` once the queries or the time are used up."""
        with self._lock:
            self._queries -= 1
            if self._queries < 0 or (seconds := self._seconds_left()) <= 0:
                raise WarehouseError(self._refusal)
        try:
            with time_limit(seconds):
                return self._warehouse.query(sql).rows
        except TimedOut:
            if self._seconds_left() > 0:
                raise
            raise WarehouseError(self._refusal) from None

    def _seconds_left(self) -> float:
        return self._seconds - sum(time.monotonic() - begun for begun in self._begun)
