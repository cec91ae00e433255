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
    """Hands out groups of tables to a run's threads, and passes on what was found in them."""

    def __init__(self, groups: Sequence[Sequence[Table]] = ()) -> None:
        self.groups = groups
        self._waiting, self._lock = iter(groups), threading.Lock()
        self._found: dict[str, Future[WindowFindings]] = {}

    @classmethod
    def upstream_first(cls, groups: Iterable[Sequence[Table]], manifest: Manifest) -> "JudgingOrder":
        depths: dict[str, int] = {}

        def parents(key: str) -> list[str]:
            return [parent["unique_id"] for parent in manifest.parents(manifest.tables[key])]

        def depth(table: Table) -> int:
            for key in parents_first(table.id, parents, depths):
                depths[key] = 1 + max((depths.get(parent, 0) for parent in parents(key)), default=0)
            return depths[table.id]

        return cls(sorted(groups, key=lambda group: max(map(depth, group))))

    @contextmanager
    def taking_next(self) -> Iterator[Sequence[Table]]:
        """Take the next group. From now on others may wait for its findings, but never beyond the block."""
        with self._lock:
            group = next(self._waiting)
            self._found |= {table.id: Future() for table in group}
        try:
            yield group
        finally:
            self.announce(group, ())

    def announce(self, group: Sequence[Table], results: Iterable[TableResult]) -> None:
        """Pass on a group's findings. A thread must do this before it waits for any, or two could wait for ever."""
        found = {
            result.id: {window.record.window: window.findings for window in result.windows if window.record}
            for result in results
        }
        for table in group:
            if not self._found[table.id].done():
                self._found[table.id].set_result(found.get(table.id, {}))

    def wait_for(self, table_id: str) -> WindowFindings:
        """What the run has found in a table. Nothing if it has not begun with it."""
        return self._found[table_id].result() if table_id in self._found else {}
