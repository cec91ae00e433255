"""The bound on what a run spends on explaining."""

import threading
import time
from datetime import timedelta

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Row, Warehouse
from dq_dagster.warehouse.execution import TimedOut, time_limit


class BudgetSpent(WarehouseError):
    pass


class Budget:
    """The queries and the time that are left. All the tables of a run draw on one, from their own threads."""

    def __init__(self, queries: int, duration: timedelta) -> None:
        self._queries, self._seconds = queries, duration.total_seconds()
        self._lock = threading.Lock()
        self._reason = (
            f"A run explains for at most {queries:,} queries and {self._seconds:g} seconds, "
            "which the vars dq:explain_queries and dq:explain_timeout set."
        )

    def fetch(self, warehouse: Warehouse, sql: str) -> list[Row]:
        """Send a query, and stop it when the time is up."""
        with self._lock:
            if self._queries <= 0 or self._seconds <= 0:
                raise BudgetSpent(self._reason)
            self._queries -= 1
        started = time.monotonic()
        try:
            with time_limit(self._seconds):
                return warehouse.query(sql).rows
        except TimedOut:
            if time.monotonic() - started < self._seconds:
                raise
            raise BudgetSpent(self._reason) from None
        finally:
            with self._lock:
                self._seconds -= time.monotonic() - started
