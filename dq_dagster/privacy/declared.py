"""The privacy settings that are written for a table, in the project's vars, folders, tables and columns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from dq_dagster.project.artifacts.manifest import Node
from dq_dagster.project.config.mistakes import as_switch, folder_settings
from dq_dagster.project.config.settings import PREFIXES
from dq_dagster.project.config.spelling import PRIVATE, PRIVATE_COLUMNS
from dq_dagster.project.config.tables import keys_on
from dq_dagster.project.jinja.templates import render
from dq_dagster.project.project import Project


@dataclass(frozen=True)
class Declared:
    """Lower-cased column names."""

    #: From lists that cover many tables, and so need not be columns of this one.
    shared: frozenset[str] = frozenset()
    #: Written on this table alone, so each must be one of its columns.
    own: frozenset[str] = frozenset()
    #: Marked `dq_private: false`, and named by no list.
    cleared: frozenset[str] = frozenset()
    #: In a diff, those that only the other build declares.
    borrowed: frozenset[str] = frozenset()

    @property
    def names(self) -> frozenset[str]:
        return self.shared | self.own | self.borrowed


def declared_on(project: Project, node: Node) -> Declared:
    """dbt lets a deeper list replace an outer one. Here they are united, so that none can make a column public."""
    places = [*folder_settings(project.file, node), node.get("source_meta") or {}]
    keys = [f"{prefix}_{PRIVATE_COLUMNS}" for prefix in PREFIXES]
    lists = [render(place[key], project.jinja_context) for place in places for key in keys if key in place]
    if default := project.table_defaults.get(PRIVATE_COLUMNS):
        lists.append(default.value)
    shared = _names(lists)
    listed = _names(written.value for _, key, written in keys_on(node) if key == PRIVATE_COLUMNS)
    marks = [
        (name, as_switch(written.value))
        for name, column in (node.get("columns") or {}).items()
        for _, key, written in keys_on(column)
        if key == PRIVATE
    ]
    marked = _names([name] for name, is_private in marks if is_private)
    unmarked = frozenset(_bare(name) for name, is_private in marks if is_private is False)
    return Declared(shared, (listed | marked) - shared, unmarked - shared - listed - marked)


def _names(lists: Iterable[Any]) -> frozenset[str]:
    names: set[str] = set()
    for value in lists:
        # "email, phone" is more likely a list without its brackets than one name.
        items = value if isinstance(value, list) else str(value or "").split(",")
        names.update(_bare(str(item)) for item in items)
    return frozenset(names - {""})


def _bare(name: str) -> str:
    return re.sub(r'^["`]|["`]$', "", name.strip()).lower()
