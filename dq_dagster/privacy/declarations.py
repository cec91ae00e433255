"""Which columns are private."""

from collections.abc import Collection, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

from dq_dagster.errors import SettingsError, nearest, unknown
from dq_dagster.privacy.value_flow import mentioned_in, names_reached, readings_of
from dq_dagster.project.artifacts.manifest import Node, parents_first
from dq_dagster.project.config.settings import PREFIXES
from dq_dagster.project.config.tables import keys_on
from dq_dagster.project.jinja.templates import render
from dq_dagster.project.project import Project
from dq_dagster.wording import listed


@dataclass(frozen=True)
class PrivateNames:
    """Lower-cased column names. Most come from lists that cover many tables, and need not be in this one."""

    all: frozenset[str] = frozenset()
    #: Written on this table alone and not renamed by its SQL, so each must be one of its columns.
    required: frozenset[str] = frozenset()
    #: Marked `dq_private: false`, which stops a column from inheriting privacy.
    cleared: frozenset[str] = frozenset()
    #: Marked `dq_private: true`. Such an entry often outlives its column, so only a near miss is an error.
    marked: frozenset[str] = frozenset()
    #: Private only because the SQL may carry private values into them.
    traced: frozenset[str] = frozenset()

    @property
    def notes(self) -> tuple[str, ...]:
        text = "Private, as private values may reach them: {}. `dq_private: false` on a column clears it."
        return (text.format(listed(sorted(self.traced), 8)),) if self.traced else ()

    def refuse_misspelt(self, columns: Collection[str], accounted_for: Set[str]) -> None:
        """A misspelt name would leave its column public. `accounted_for` are the names known to be in the table."""
        public = [name for name in columns if name.lower() not in self.all]
        for name in sorted((self.required | self.marked) - accounted_for):
            if name in self.required or nearest(name, public, 0.8):
                raise SettingsError(f"private_columns: {unknown('column', name, columns)}")


class Privacy:
    """Private names follow the lineage: through `select *`, an alias, or an expression that keeps the value."""

    def __init__(self, project: Project) -> None:
        self._project = project
        default = project.table_defaults.get("private_columns")
        self._everywhere = _names(default.value if default else None)
        self._known: dict[str, PrivateNames] = {}

    def of(self, table_id: str) -> PrivateNames:
        manifest = self._project.manifest

        def parents(key: str) -> list[str]:
            return [parent["unique_id"] for parent in manifest.parents(manifest.tables[key])]

        for key in parents_first(table_id, parents, self._known):
            self._known[key] = self._resolve(manifest.tables[key])
        return self._known[table_id]

    def _resolve(self, node: Node) -> PrivateNames:
        shared = self._everywhere.union(*self._folder_lists(node))
        own = {
            name
            for _, key, written in keys_on(node)
            if key == "private_columns"
            for name in _names(written.value)
        }
        marks = {
            name: written.value
            for written_as, column in (node.get("columns") or {}).items()
            for name in _names([written_as])
            for _, key, written in keys_on(column)
            if key == "private"
        }
        declared = shared | own | {name for name, private in marks.items() if private}
        parents = (self._known.get(parent["unique_id"]) for parent in self._project.manifest.parents(node))
        names = declared.union(*(parent.all for parent in parents if parent))
        mentioned: set[str] = set()
        for sql in readings_of(node, self._project.manifest) if names else ():
            if found := mentioned_in(sql, names):
                mentioned |= found
                names |= names_reached(sql, found, self._project.manifest.engine)
        cleared = {name for name, private in marks.items() if not private} - declared
        return PrivateNames(
            frozenset(names - cleared),
            frozenset(own - shared - mentioned),
            frozenset(cleared),
            frozenset(set(marks) - cleared),
        )

    def _folder_lists(self, node: Node) -> Iterator[set[str]]:
        """dbt lets a deeper list replace an outer one, which must not make a column public."""
        levels = [self._project.file.get(f"{node['resource_type']}s")]
        for step in node["fqn"]:
            if isinstance(levels[-1], Mapping):
                levels.append(levels[-1].get(step))
        for level in [*levels, node.get("source_meta")]:
            if isinstance(level, Mapping):
                for place in (level, level.get("+meta") or {}, level.get("meta") or {}):
                    for key in (
                        f"{plus}{prefix}_private_columns" for plus in ("", "+") for prefix in PREFIXES
                    ):
                        yield _names(render(place.get(key), self._project.jinja_context))


def _names(value: Any) -> set[str]:
    names = {str(name) for name in (value if isinstance(value, list) else [value]) if name}
    if isinstance(value, str):
        # "email, phone" is more likely a list without its brackets than one name.
        names = set(value.split(","))
    return {name.strip().strip('"`').lower() for name in names} - {""}
