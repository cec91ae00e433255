"""Finding the names of tables and columns in SQL without parsing it."""

import re
from collections.abc import Iterable
from functools import cached_property

from dq_dagster.project.artifacts.manifest import Manifest, Node, dependencies, physical_name, reachable

_PART = r"""(?:\{\{[^{}]*\}\}|"[^"]+"|`[^`]+`|\w)+"""
_READ_TABLE = re.compile(rf"(?i)\b(?:from|join)\s+({_PART}(?:\.{_PART})*)")
_CTE_NAME = re.compile(r"(?i)\b(\w+)\s+as\s*\(")


class TableNames:
    """Finds a project's tables by the names that they have in the warehouse."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest

    def named_in(self, sql: str) -> list[str]:
        """The ids of the tables whose id or name stands anywhere in the SQL."""
        by_name = [key for name in mentioned_in(sql, self._ids) for key in self._ids[name]]
        return sorted({*by_name, *(key for key in self._manifest.tables if f'"{key}"' in sql)})

    def same_table_as(self, node: Node) -> list[str]:
        """The ids of the other nodes that stand for the same table, such as a source that points at a model."""
        tables, relation = self._manifest.tables, node.get("relation_name")
        return [
            key
            for key in self._ids.get(physical_name(node).lower(), ())
            if relation
            and key != node["unique_id"]
            and _parts(tables[key].get("relation_name") or "") == _parts(relation)
        ]

    def read_by_hand(self, node: Node, code: str) -> list[str]:
        """The ids of the tables that a node's code reads without `ref` or `source`, unknown to dbt's lineage."""
        tables, found = self._manifest.tables, []
        for written in _READ_TABLE.findall(code):
            *qualifiers, name = _parts(written)
            if name not in self._ids or (not qualifiers and name in _CTE_NAME.findall(code.lower())):
                continue
            for key in self._ids[name]:
                # A schema that Jinja computes could be any.
                is_elsewhere = qualifiers and "{{" not in written
                if is_elsewhere and qualifiers[-1:] != _parts(tables[key].get("relation_name") or "")[-2:-1]:
                    continue
                upstream = reachable([key], lambda each: dependencies(tables.get(each, {})))
                if node["unique_id"] not in upstream:
                    found.append(key)
        return found

    @cached_property
    def _ids(self) -> dict[str, list[str]]:
        ids: dict[str, list[str]] = {}
        for key, node in self._manifest.tables.items():
            ids.setdefault(physical_name(node).lower(), []).append(key)
        return ids


def _parts(relation: str) -> list[str]:
    return re.sub('["`]', "", relation).lower().split(".")


def with_ids(sql: str, nodes: Iterable[Node]) -> str:
    """The SQL with each node's relation replaced by its quoted unique id."""
    ids = {
        str(place["relation_name"]): f'"{node["unique_id"]}"'
        for node in nodes
        for place in (node, node.get("defer_relation") or {})
        if place.get("relation_name")
    }
    if not ids:
        return sql
    pattern = "|".join(map(re.escape, sorted(ids, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.])(?:{pattern})(?!\w)", lambda match: ids[match[0]], sql)


def mentioned_in(text: str, names: Iterable[str]) -> set[str]:
    """Those of the names that stand in the text as whole words, in any case."""
    text = text.lower()
    return {
        name
        for name in names
        if name.lower() in text and re.search(rf"(?<!\w){re.escape(name.lower())}(?!\w)", text)
    }
