"""The connections to the two sides, and how two tables come to be read by one."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from dq_dagster.diffing.compare.sides import Side
from dq_dagster.diffing.measures import Both
from dq_dagster.diffing.results import NotCompared
from dq_dagster.warehouse.connection import Credentials, Warehouse
from dq_dagster.warehouse.engines import connect, open_scratch
from dq_dagster.warehouse.types import Column

if TYPE_CHECKING:
    from dq_dagster.warehouse.scratch import Scratch


class Connections:
    def __init__(self, current: Credentials, base: Credentials | None, *, allow_download: bool) -> None:
        with ExitStack() as stack:
            self.current = stack.enter_context(closing(connect(current.used_by("diff"))))
            self.base = stack.enter_context(closing(connect(base.used_by("diff")))) if base else self.current
            self._stack = stack.pop_all()
        self.may_download = allow_download or (self.base.is_local and self.current.is_local)
        self._limits = current.limits
        self._scratch: Scratch | None = None
        self._lock = threading.Lock()

    @property
    def share_an_engine(self) -> bool:
        return self.base.dialect.name == self.current.dialect.name

    def reader_of_base(self, relation: str) -> tuple[Warehouse, str]:
        """Who reads a relation of the base, and under what name: the branch's connection wherever it can."""
        address = relation if self.base is self.current else self.current.address_of(relation, self.base)
        return (self.current, address) if address else (self.base, relation)

    def download(self, sides: Both[Side], columns: Both[Sequence[Column]]) -> Both[Side]:
        """Copies of the two sides in one place, with these columns in this order."""
        if not self.may_download:
            raise NotCompared(
                "no one connection reads both sides; --allow-download compares their rows on this machine"
            )
        with self._lock:
            scratch = self._scratch = self._scratch or self._stack.enter_context(
                closing(open_scratch(self._limits))
            )
        jobs = Both((sides.base, columns.base), (sides.current, columns.current))
        return jobs.map_at_once(
            lambda job: Side(scratch, *scratch.download(job[0].warehouse, job[0].source, job[1]))
        )

    def cancel(self) -> None:
        for warehouse in filter(None, (self.current, self.base, self._scratch)):
            warehouse.cancel()

    def close(self) -> None:
        self._stack.close()
