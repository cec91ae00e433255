"""The one place to ask what may be shown."""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, TypeVar

from dq_dagster.errors import DqError, SettingsError, WarehouseError
from dq_dagster.privacy.catalog import Catalog, ColumnTypes
from dq_dagster.privacy.declared import Declarations, Fault, written_on, written_time_filter
from dq_dagster.privacy.inheritance import Inheritance
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.privacy.queries import find_exposure, policy_of_query, policy_of_test
from dq_dagster.project.project import Project
from dq_dagster.warehouse.connection import Rows, Warehouse

# A diff has no history, and must not wait for SQLAlchemy and numpy to load.
if TYPE_CHECKING:
    from dq_dagster.history import History
    from dq_dagster.privacy.screening import Screen

logger = logging.getLogger(__name__)

Value = TypeVar("Value")


class Privacy:
    """A project's policies. Where one cannot be worked out, it shows only counts and rates. Threads may share it."""

    def __init__(self, builds: Sequence[Inheritance]) -> None:
        """A diff has two builds, the base first. Anything else has one."""
        self._builds = builds
        self._lock = threading.RLock()
        self._known: dict[str, TablePolicy] = {}
        self._unreadable: str | None = None

    @classmethod
    def in_warehouse(
        cls, project: Project, warehouse: Warehouse, history: "History | None" = None
    ) -> "Privacy":
        """The policies for a command that queries the warehouse.

        The history tells which private columns were renamed.
        """

        def read_columns(table_id: str) -> ColumnTypes:
            if relation := project.manifest.tables[table_id].get("relation_name"):
                with suppress(WarehouseError):
                    return {column.name: column.type for column in warehouse.columns(relation).all}
            return None

        return cls([Inheritance(Declarations(project), Catalog(read_columns, history))])

    @classmethod
    def in_history(cls, project: Project, history: "History") -> "Privacy":
        """The policies for a command that only reads the history. They go by the columns that runs have stored."""
        return cls([Inheritance(Declarations(project), Catalog(None, history))])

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
                Inheritance(Declarations(base, branch, is_base=True), catalogs[0], catalogs[1]),
                Inheritance(Declarations(branch, base), catalogs[1], catalogs[0]),
            ]
        )

    def of(self, table_id: str) -> TablePolicy:
        """A table's policy. Of one that has left the project nothing is known, so all of it counts as private."""
        if table_id not in self._known:
            self._known[table_id] = self._guarded(partial(self._of_table, table_id))
        return self._known[table_id]

    def of_test(self, test_id: str, sql: str | None, columns: Iterable[str] = ()) -> TablePolicy:
        """The policy for the failing rows of a dbt test, which have these columns."""
        names = [name.lower() for name in columns]
        return self._guarded(partial(policy_of_test, self._builds[-1], test_id, sql, names))

    def of_query(self, sql: str, columns: Iterable[str]) -> TablePolicy:
        """The policy for the result of a user's query, which calls the project's tables by their ids or names."""
        names = [name.lower() for name in columns]
        return self._guarded(
            lambda: reduce(
                TablePolicy.united_with, (policy_of_query(build, sql, names) for build in self._builds)
            )
        )

    def query_public(self, warehouse: Warehouse, sql: str) -> Rows:
        """Answer a macro's `run_query`, whose result the macro can write into a metric's SQL."""
        result = warehouse.query(sql)
        if self.of_query(sql, result.names).has_private:
            raise SettingsError("run_query would put a private column's values in the SQL.")
        return result

    def misspelt_columns(self) -> dict[str, str]:
        """By table id, the error about a private name that is written on the table and is none of its columns."""
        build = self._builds[-1]
        project = build.project
        faults: list[Fault | None] = []
        for key, node in project.manifest.tables.items():
            # A setting that cannot be read at all closes the policies that depend on it.
            with self._lock, suppress(DqError):
                if written_on(project, node).own and not build.declared.of(key).fault:
                    faults.append(build.of(key).fault)
        return dict(filter(None, faults))

    def screen(self, value: Value, table_id: str | None = None) -> Value:
        """A copy of anything that was stored, less what is private now. Windows need their table's id."""
        return self._screen(value, table_id)

    @cached_property
    def _screen(self) -> "Screen":
        from dq_dagster.privacy.screening import Screen

        return Screen(self.of, self.of_test)

    def _guarded(self, work_out: Callable[[], TablePolicy]) -> TablePolicy:
        """Work out a policy. If the project or its vars cannot be read, every policy is closed."""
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
        builds = [build for build in self._builds if table_id in build.project.manifest.tables]
        if not builds:
            return TablePolicy.closed()
        policy = reduce(TablePolicy.united_with, (build.of(table_id).policy for build in builds))
        if policy.error:
            return policy
        project = builds[-1].project
        return replace(
            policy,
            columns=frozenset(() if policy.is_open else builds[-1].columns(table_id) or ()),
            time_filter=written_time_filter(project, table_id),
            load_time=project.manifest.tables[table_id].get("loaded_at_field"),
            find_exposure=partial(self._find_exposure, builds[-1], table_id),
        )

    def _find_exposure(self, build: Inheritance, table_id: str, sql: str) -> str | None:
        with self._lock:
            return find_exposure(build, table_id, sql)
