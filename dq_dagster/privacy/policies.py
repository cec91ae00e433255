"""The one place to ask what may be shown."""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import TypeVar

from dq_dagster.errors import DqError, SettingsError, WarehouseError
from dq_dagster.history import History
from dq_dagster.privacy.catalog import Catalog, ColumnTypes
from dq_dagster.privacy.declared import declared_on
from dq_dagster.privacy.inheritance import Inheritance
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.privacy.screening import Screen
from dq_dagster.project.lineage.names import mentioned_in
from dq_dagster.project.project import Project
from dq_dagster.warehouse.connection import Warehouse

logger = logging.getLogger(__name__)

Value = TypeVar("Value")

#: What dbt's own generic tests call the tested column and its count.
_GENERIC_COLUMNS = ("unique_field", "value_field", "from_field", "n_records")


class Privacy:
    """A project's policies. Where one cannot be worked out, it shows only counts and rates. Threads may share it."""

    def __init__(self, builds: Sequence[Inheritance]) -> None:
        """A diff has two builds, the base first. Anything else has one."""
        self._builds = builds
        self._lock = threading.RLock()
        self._known: dict[str, TablePolicy] = {}
        self._unreadable: str | None = None
        self._screen = Screen(self.of, self.of_test)

    @classmethod
    def in_warehouse(
        cls, project: Project, warehouse: Warehouse, history: History | None = None
    ) -> "Privacy":
        def read_columns(table_id: str) -> ColumnTypes:
            if relation := project.manifest.tables[table_id].get("relation_name"):
                with suppress(WarehouseError):
                    return {column.name: column.type for column in warehouse.columns(relation).all}
            return None

        return cls([Inheritance(project, Catalog(read_columns, history))])

    @classmethod
    def in_history(cls, project: Project, history: History) -> "Privacy":
        """It never asks the warehouse, and goes by what the runs have stored."""
        catalog = Catalog(None, history)
        # Read now, as a policy may be asked for within another transaction.
        _ = catalog.stored
        return cls([Inheritance(project, catalog)])

    @classmethod
    def of_builds(
        cls, projects: Iterable[Project], columns_of: Callable[[str], Iterable[Sequence[str]]]
    ) -> "Privacy":
        """What is private in the base or on the branch is private in both. `columns_of` answers for each."""
        base, branch = projects

        def read_columns(side: int, table_id: str) -> ColumnTypes:
            sides = list(columns_of(table_id))
            # A table that the branch did not build is read from the base.
            return dict.fromkeys(sides[side] or sides[0], "")

        catalogs = [Catalog(partial(read_columns, side), None) for side in (0, 1)]
        return cls(
            [
                Inheritance(base, catalogs[0], other=(branch, catalogs[1]), is_superseded=True),
                Inheritance(branch, catalogs[1], other=(base, catalogs[0])),
            ]
        )

    def of(self, table_id: str) -> TablePolicy:
        """Of a table that has left the project nothing is known, so all of it counts as private."""
        if table_id not in self._known:
            self._known[table_id] = self._guarded(partial(self._of_table, table_id))
        return self._known[table_id]

    def of_test(self, test_id: str, sql: str | None, columns: Iterable[str] = ()) -> TablePolicy:
        """For the failing rows of a dbt test, which have these columns."""
        return self._guarded(partial(self._of_test, test_id, sql, [name.lower() for name in columns]))

    def of_query(self, sql: str, columns: Iterable[str]) -> TablePolicy:
        """For the result of a user's query, which calls the project's tables by their ids."""
        names = [name.lower() for name in columns]
        return self._guarded(
            lambda: reduce(_united, (_of_query(build, sql, names) for build in self._builds))
        )

    def errors(self) -> dict[str, str]:
        """By table, what is wrong with the privacy settings that are written on it."""
        build = self._builds[-1]
        project = build.project
        with self._lock:
            faults = (
                build.of(key).fault
                for key, node in project.manifest.tables.items()
                if project.mistakes.on(key) or declared_on(project, node).own
            )
            return dict(filter(None, faults))

    def screen(self, value: Value, table_id: str | None = None) -> Value:
        """A copy of anything that was stored, less what is private now. Windows need their table's id."""
        return self._screen(value, table_id)

    def _guarded(self, work_out: Callable[[], TablePolicy]) -> TablePolicy:
        with self._lock:
            if self._unreadable is None:
                try:
                    for mistake in self._builds[-1].project.mistakes.of_no_table:
                        if mistake.is_about_privacy:
                            raise SettingsError(mistake.message)
                    return work_out()
                except DqError as error:
                    self._unreadable = str(error)
                    logger.warning(
                        "Only counts and rates are shown, as the private columns are not known: %s", error
                    )
            return TablePolicy.closed(error=self._unreadable)

    def _of_table(self, table_id: str) -> TablePolicy:
        having = [build for build in self._builds if table_id in build.project.manifest.tables]
        return reduce(_united, [build.of(table_id).policy for build in having] or [TablePolicy.closed()])

    def _of_test(self, test_id: str, sql: str | None, columns: Sequence[str]) -> TablePolicy:
        build = self._builds[-1]
        manifest = build.project.manifest
        test = manifest.raw["nodes"].get(test_id)
        if test is None:
            return TablePolicy.closed()
        parents = [parent["unique_id"] for parent in manifest.parents(test)]
        policies = [self.of(key) for key in parents]
        if all(policy.is_open for policy in policies):
            return TablePolicy()
        written = f"{sql} {test.get('raw_code')} {test.get('test_metadata')}"
        if any(policy.error or mentioned_in(written, policy.private) for policy in policies):
            return TablePolicy.closed(note="No rows are kept, as the test reads a private column.")
        if not any(policy.has_private for policy in policies):
            return TablePolicy(private=frozenset().union(*(policy.private for policy in policies)))

        # Beside private columns, one of unknown origin may be a whole row in one value.
        public = set(_GENERIC_COLUMNS if test.get("test_metadata") else ())
        for key, policy in zip(parents, policies, strict=True):
            known = build.columns(key) or manifest.tables[key].get("columns") or ()
            public |= {name.lower() for name in known if not policy.hides(name)}
        public -= {name for policy in policies for name in policy.private}
        for version in [sql] if sql else [] if test.get("test_metadata") else build.code.versions(test):
            flow = build.flow(version, {*parents, *build.tables_named_in(version)})
            public = {
                name for name in public if flow.shape and not flow.carried.get(name, not flow.shape.is_exact)
            }
        left_out = [name for name in dict.fromkeys(columns) if name not in public]
        notes = (f"Left out, as they are or may be private: {', '.join(left_out)}.",) if left_out else ()
        return TablePolicy(has_private=True, public=frozenset(public), notes=notes)


def _of_query(build: Inheritance, sql: str, columns: Sequence[str]) -> TablePolicy:
    named = build.tables_named_in(sql)
    policies = [build.of(key).policy for key in named]
    if not any(policy.has_private for policy in policies):
        return TablePolicy()
    if error := next((policy.error for policy in policies if policy.error), None):
        return TablePolicy.closed(error=error)
    flow = build.flow(sql, named)
    if flow.outputs is None or len(flow.outputs) != len(columns):
        return TablePolicy(has_private=True, private=frozenset(columns))
    private = frozenset(name for name, carried in zip(columns, flow.carried.values(), strict=True) if carried)
    return TablePolicy(bool(private), private)


def _united(base: TablePolicy, branch: TablePolicy) -> TablePolicy:
    for policy in (branch, base):
        if policy.public == frozenset():
            return replace(policy, private=base.private | branch.private)
    return replace(
        branch,
        has_private=base.has_private or branch.has_private,
        private=base.private | branch.private,
        public=None,
    )
