"""A project's code in parts that can be stored and compared: its tables, and the macros and vars that they use."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from dq_dagster.model.digests import digest_json
from dq_dagster.project.artifacts.code import Code, is_harmless_config, source_of
from dq_dagster.project.artifacts.manifest import Manifest, Node, dependencies, materialization, parents_first
from dq_dagster.project.config.variables import Variables
from dq_dagster.project.project import Project

#: Each part as JSON, by its id. A var's id is "var." and its name, and the others have their ids in dbt.
Parts = Mapping[str, str]

_OF_A_TABLE = (
    *("name", "package_name", "resource_type", "version", "latest_version", "language", "source_name"),
    *("identifier", "unrendered_database", "unrendered_schema"),
)
_READS_VARS = re.compile(r"\bvar\s*[(.]")
_QUOTED_NAME = re.compile(r"""(?<=['"])[\w:.-]+(?=\\?['"])""")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class CodeParts:
    """Today's code. Threads may share it."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._digests: dict[str, str] = {}

    def digest(self, table_id: str) -> str:
        """A digest of the code of a table and of all its ancestors."""
        for key in parents_first(table_id, self._parents, self._digests):
            parents = [self._digests[parent] for parent in sorted(self._parents(key))]
            self._digests[key] = digest_json([self._parts_of(key), parents])
        return self._digests[table_id]

    @cached_property
    def all(self) -> Parts:
        return {part: text for key in self._tables for part, text in self._parts_of(key).items()}

    def used_by(self, table_id: str, var_names: Iterable[str]) -> list[str]:
        """The ids of a table, of the macros that it calls, and of those of these vars that either reads."""
        node, macros = self._tables[table_id], self._code.macros(table_id)
        text = "\n".join([str(node.get("unrendered_config")), *map(source_of, (node, *macros.values()))])
        # A var's name may be passed to a macro that reads it, so any name in quotes counts.
        quoted = set(_QUOTED_NAME.findall(text)) if _READS_VARS.search(text) else set()
        return [table_id, *macros, *(f"var.{name}" for name in sorted(quoted.intersection(var_names)))]

    def as_project(self, parts: Parts) -> Project:
        """The project with these parts in place of today's. It is for rendering models' SQL."""
        today, manifest = self.project.variables.as_written(), self.project.manifest
        variables = {name: value for name, value in today.items() if f"var.{name}" not in self.all}
        tables, macros = {}, dict(manifest.raw["macros"])
        for part, text in parts.items():
            kind, _, name = part.partition(".")
            if kind == "var":
                variables[name] = json.loads(text)
            elif kind == "macro":
                macros[part] = {"unique_id": part, **json.loads(text)}
            else:
                tables[part] = {**self._tables.get(part, {}), "unique_id": part, **json.loads(text)}
        raw = {**manifest.raw, "nodes": tables, "sources": {}, "macros": macros}
        project = self.project.seen_through(Manifest(raw))
        project.variables = Variables({}, variables, project.jinja_context)
        return project

    def _parts_of(self, table_id: str) -> dict[str, str]:
        return {part: to_part(self._fields_of(part)) for part in self.used_by(table_id, self._vars)}

    def _fields_of(self, part: str) -> Any:
        kind, _, name = part.partition(".")
        if kind == "var":
            return self._vars[name]
        if kind == "macro":
            macro = self.project.manifest.raw["macros"][part]
            return {
                "name": macro["name"],
                "package_name": macro["package_name"],
                "macro_sql": source_of(macro),
            }
        return _fields_of_table(self._tables[part])

    def _parents(self, table_id: str) -> list[str]:
        return [key for key in dependencies(self._tables[table_id]) if key in self._tables]

    @property
    def _tables(self) -> Mapping[str, Node]:
        return self.project.manifest.tables

    @cached_property
    def _code(self) -> Code:
        return Code(self.project.manifest)

    @cached_property
    def _vars(self) -> dict[str, Any]:
        """A date in --vars tells one run which rows to load, and is no part of the code."""
        variables = self.project.variables
        return {
            name: value
            for name, value in variables.as_written().items()
            if not (name in variables.overrides and _DATE.match(str(value)))
        }


def to_part(fields: Any) -> str:
    return json.dumps(fields, default=str, skipkeys=True)


def _fields_of_table(node: Node) -> dict[str, Any]:
    """Only what can decide the table's rows, so that a new description or tag is no change."""
    written = node.get("unrendered_config") or {}
    config = {name: written[name] for name in sorted(written) if not is_harmless_config(name)}
    return {
        **{name: node[name] for name in _OF_A_TABLE if node.get(name) is not None},
        "raw_code": source_of(node),
        "checksum": node.get("checksum") if node["resource_type"] == "seed" else None,
        "depends_on": {"nodes": sorted(set(dependencies(node)))},
        "config": {**config, "materialized": materialization(node)},
    }
