"""The privacy settings that apply to each table: those written for it, and those of the tables that it reads."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dq_dagster.model.digests import digest_text
from dq_dagster.project.artifacts.manifest import Node, parents_first
from dq_dagster.project.config.mistakes import as_switch, folder_settings
from dq_dagster.project.config.settings import PREFIXES
from dq_dagster.project.config.spelling import PRIVATE, PRIVATE_COLUMNS
from dq_dagster.project.config.tables import keys_on
from dq_dagster.project.jinja.templates import render
from dq_dagster.project.lineage.names import TableNames
from dq_dagster.project.project import Project


class Fault(NamedTuple):
    """A privacy setting that is wrong."""

    table_id: str
    problem: str


@dataclass(frozen=True)
class Declared:
    """What the settings say of one table, before any SQL is read. Column names are in lower case."""

    #: From lists that cover many tables (a var, a folder, a source), and so need not be columns of this one.
    shared: frozenset[str] = frozenset()
    #: Written on this table alone, so each must be one of its columns.
    own: frozenset[str] = frozenset()
    #: Marked `dq_private: false`, and named by no list.
    cleared: frozenset[str] = frozenset()
    #: Written only on another description of the same table: a source that points at it, or a diff's other build.
    elsewhere: frozenset[str] = frozenset()
    #: Declared on a table that this one reads, directly or not.
    inherited: frozenset[str] = frozenset()
    #: Changes whenever a setting here or upstream does. None if no column is declared private in either place.
    digest: str | None = None
    #: A misspelt or misplaced key, here or upstream.
    fault: Fault | None = None

    @property
    def written(self) -> frozenset[str]:
        return self.shared | self.own | self.elsewhere

    @property
    def names(self) -> frozenset[str]:
        """A column of any of these names is private."""
        return (self.written | self.inherited) - self.cleared

    def also(self, other: "Declared") -> "Declared":
        """This declaration, with the names that another description of the same table makes private."""
        extra = other.written - self.written
        return replace(self, elsewhere=self.elsewhere | extra, cleared=self.cleared - extra)


class Declarations:
    """The settings of every table in one build of the project. Reading them needs no warehouse and parses no SQL."""

    def __init__(self, project: Project, other: Project | None = None, *, is_base: bool = False) -> None:
        """In a diff, what the `other` build declares private is private in this one too."""
        self.project, self._other, self._is_base = project, other, is_base
        self.table_names = TableNames(project.manifest)
        self._known: dict[str, Declared] = {}

    def of(self, table_id: str) -> Declared:
        for key in parents_first(table_id, self.parents, self._known):
            self._known[key] = self._inherit(key)
        return self._known[table_id]

    def parents(self, table_id: str) -> list[str]:
        """The tables that dbt knows it to read, and any that its SQL or its custom metrics name without `ref`.

        A source that points at a table which the project builds has that table as its parent.
        """
        tables = self.project.manifest.tables
        node = tables[table_id]
        if node["resource_type"] == "source":
            return [
                key
                for key in self.table_names.same_table_as(node)
                if tables[key]["resource_type"] != "source"
            ]
        metrics = [str(written.value) for _, key, written in keys_on(node) if key == "metrics"]
        by_hand = self.table_names.read_by_hand(node, " ".join([node.get("raw_code") or "", *metrics]))
        return [*(parent["unique_id"] for parent in self.project.manifest.parents(node)), *by_hand]

    def must_be_right(self, table_id: str) -> bool:
        """A wrong setting in a diff's base must not stop the branch that mends it."""
        return not (self._is_base and self._other and table_id in self._other.manifest.tables)

    def _inherit(self, key: str) -> Declared:
        tables = self.project.manifest.tables
        declared = written_on(self.project, tables[key])
        for other_name in self.table_names.same_table_as(tables[key]):
            declared = declared.also(written_on(self.project, tables[other_name]))
        if self._other and (twin := self._other.manifest.tables.get(key)):
            declared = declared.also(written_on(self._other, twin))
        # Tables that name each other by hand can form a cycle, in which one parent is not known yet.
        parents = [self._known[parent] for parent in self.parents(key) if parent in self._known]
        mistakes = self.project.mistakes.on(key) if self.must_be_right(key) else []
        faults = [Fault(key, mistake.message) for mistake in mistakes if mistake.is_about_privacy]
        faults += [parent.fault for parent in parents if parent.fault]
        upstream = sorted({parent.digest for parent in parents if parent.digest})
        if not (declared.written or upstream or faults):
            return declared
        settings = repr([sorted(declared.written), sorted(declared.cleared), upstream])
        return replace(
            declared,
            inherited=frozenset().union(*(parent.names for parent in parents)),
            digest=digest_text(settings, 24),
            fault=next(iter(faults), None),
        )


def written_on(project: Project, node: Node) -> Declared:
    """The privacy settings that are written on a table, its folders and the project.

    dbt lets a deeper list replace an outer one. Here they are united, so that none can make a column public.
    """
    places: list[Mapping[str, Any]] = [*folder_settings(project.file, node), node.get("source_meta") or {}]
    keys = [f"{prefix}_{PRIVATE_COLUMNS}" for prefix in PREFIXES]
    lists = [render(place[key], project.jinja_context) for place in places for key in keys if key in place]
    if default := project.table_defaults.get(PRIVATE_COLUMNS):
        lists.append(default.value)
    shared = _names_in(lists)
    listed = _names_in(written.value for _, key, written in keys_on(node) if key == PRIVATE_COLUMNS)
    marks = [
        (_unquoted(name), as_switch(written.value))
        for name, column in (node.get("columns") or {}).items()
        for _, key, written in keys_on(column)
        if key == PRIVATE
    ]
    own = listed | {name for name, is_private in marks if is_private}
    cleared = frozenset(name for name, is_private in marks if is_private is False)
    return Declared(shared, own - shared, cleared - shared - own)


def written_time_filter(project: Project, table_id: str) -> str | None:
    """A table's time filter as written. It is read apart from the other settings, which may be wrong."""
    own = (written for _, key, written in keys_on(project.manifest.tables[table_id]) if key == "time_filter")
    written = next(own, project.table_defaults.get("time_filter"))
    return str(written.value) if written and written.value else None


def _names_in(lists: Iterable[Any]) -> frozenset[str]:
    names: set[str] = set()
    for value in lists:
        # "email, phone" is more likely a list without its brackets than one name.
        items = value if isinstance(value, list) else str(value or "").split(",")
        names.update(_unquoted(str(item)) for item in items)
    return frozenset(names - {""})


def _unquoted(name: str) -> str:
    return re.sub(r'^["`]|["`]$', "", name.strip()).lower()
