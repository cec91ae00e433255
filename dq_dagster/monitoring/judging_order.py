"""The order in which a run judges its tables, so that each can learn what was found upstream of it."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager

from dq_dagster.model.finding import Finding
from dq_dagster.model.results import TableResult
from dq_dagster.model.window import Window
from dq_dagster.project.artifacts.manifest import Manifest, parents_first
from dq_dagster.project.config.tables import Table

#: The findings of each judged window of one table. A good window has none.
WindowFindings = Mapping[Window, Sequence[Finding]]


class JudgingOrder:
    """Hands out tables to a run's threads, and passes on what was found in them."""

    def __init__(self, tables: Iterable[Table] = ()) -> None:
        self._waiting, self._lock = iter(tables), threading.Lock()
        self._found: dict[str, Future[WindowFindings]] = {}

    @classmethod
    def upstream_first(cls, tables: Iterable[Table], manifest: Manifest) -> "JudgingOrder":
        depths: dict[str, int] = {}

        def parents(key: str) -> list[str]:
            return [parent["unique_id"] for parent in manifest.parents(manifest.tables[key])]

        def depth(table: Table) -> int:
            for key in parents_first(table.id, parents, depths):
                depths[key] = 1 + max((depths.get(parent, 0) for parent in parents(key)), default=0)
            return depths[table.id]

        return cls(sorted(tables, key=depth))

    @contextmanager
    def taking_next(self) -> Iterator[Table]:
        """Take the next table. From now on others may wait for its findings, but never beyond the block."""
        with self._lock:
            table = next(self._waiting)
            found = self._found[table.id] = Future()
        try:
            yield table
        finally:
            if not found.done():
                found.set_result({})

    def announce(self, result: TableResult) -> None:
        """Pass on the findings of a table that was taken."""
        judged = {window.record.window: window.findings for window in result.windows if window.record}
        self._found[result.id].set_result(judged)

    def wait_for(self, table_id: str) -> WindowFindings:
        """What the run has found in a table. Nothing if no thread has taken it."""
        return self._found[table_id].result() if table_id in self._found else {}
