"""Finding the tables that a property file refers to, and the foreign keys that it declares."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dq_dagster.project.artifacts.manifest import Manifest, Node, dependencies

_CALL = re.compile(r"\b(ref|source)\s*\(([^()]*)\)")
_VERSION = re.compile(r"""\b(?:v|version)\s*=\s*['"]?([\w.]+)['"]?""")
#: The older way to write a constraint's parent: `other_table (id)`.
_TABLE_AND_COLUMNS = re.compile(r"(?is)\s*(?:references\s+)?(\{\{.*\}\}[^(]*?|[^(]+?)\s*(?:\(([^()]*)\).*)?")


@dataclass(frozen=True)
class ForeignKey:
    """A `relationships` test or a `foreign_key` constraint."""

    columns: tuple[str, ...]
    #: As it is written.
    to: str
    #: None if `to` names no table of the project.
    parent: Node | None
    parent_columns: tuple[str, ...]
    #: SQL conditions. Only the rows that meet them need a parent, or count as one.
    where: tuple[str, ...] = ()
    parent_where: str | None = None


def tables_named(manifest: Manifest, written: str) -> list[Node]:
    """The tables that a `ref`, a `source`, a name in dbt, `source_name.table` or a unique id may stand for."""
    version = None
    if call := _CALL.search(written):
        version = found[1] if (found := _VERSION.search(call[2])) else None
        parts = re.findall(r"""['"]([^'"]+)['"]""", _VERSION.sub("", call[2])) or [""]
    elif written in manifest.tables:
        return [manifest.tables[written]]
    else:
        parts = written.strip().split(".")
        if not manifest.named(parts[-1]) and (found := re.fullmatch(r"(.+)_v(\w+)", parts[-1])):
            parts[-1], version = found.groups()
    return [
        node
        for node in manifest.named(parts[-1])
        if not call or (call[1] == "source") == (node["resource_type"] == "source")
        if parts[:-1] in ([], [node.get("source_name") or node.get("package_name")])
        if str(node.get("version")) == (version or str(node.get("latest_version")))
    ]


def foreign_keys(manifest: Manifest, table_id: str) -> Iterator[ForeignKey]:
    """Those that are declared on a table, by tests first and then by constraints."""
    for test in manifest.tests_on(table_id):
        if test["test_metadata"]["name"] in ("relationships", "relationships_where"):
            yield _read_test(manifest, test)
    node = manifest.tables[table_id]
    constraints = [(each.get("columns") or (), each) for each in node.get("constraints") or ()]
    for name, column in (node.get("columns") or {}).items():
        constraints += [([name], each) for each in column.get("constraints") or ()]
    for columns, constraint in constraints:
        if constraint.get("type") == "foreign_key" and columns:
            yield _read_constraint(manifest, node, columns, constraint)


def _read_test(manifest: Manifest, test: Node) -> ForeignKey:
    arguments = test["test_metadata"].get("kwargs") or {}
    arguments = {**arguments, **(arguments.get("arguments") or {})}
    to, conditions = str(arguments.get("to")), [(test.get("config") or {}).get("where")]
    return ForeignKey(
        (str(arguments.get("column_name") or test.get("column_name")),),
        to,
        _find_parent(manifest, test, to),
        (str(arguments.get("field")),),
        tuple(filter(None, [*conditions, arguments.get("from_condition")])),
        arguments.get("to_condition"),
    )


def _read_constraint(
    manifest: Manifest, node: Node, columns: Sequence[str], constraint: Mapping[str, Any]
) -> ForeignKey:
    to, parent_columns = constraint.get("to") or "", constraint.get("to_columns")
    if not to and (written := _TABLE_AND_COLUMNS.fullmatch(constraint.get("expression") or "")):
        to, parent_columns = written[1], written[2] and written[2].split(",")
    parent = _find_parent(manifest, node, to)
    parent_columns = parent_columns or (parent or {}).get("primary_key") or columns
    return ForeignKey(tuple(columns), to, parent, tuple(name.strip() for name in parent_columns))


def _find_parent(manifest: Manifest, declarer: Node, to: str) -> Node | None:
    found = tables_named(manifest, to) if _CALL.search(to) else _tables_at(manifest, to)
    # Several packages may have the name, and dbt has recorded which of them it took.
    return max(found, key=lambda node: node["unique_id"] in dependencies(declarer), default=None)


def _tables_at(manifest: Manifest, relation: str) -> list[Node]:
    """The tables of a name in the warehouse, as dbt writes it into a constraint once the model is compiled."""
    parts = _split(relation.rpartition("}}.")[2])

    def is_there(node: Node) -> bool:
        return _split(node.get("relation_name") or "")[-len(parts) :] == parts

    # Only a table with an alias needs a search of the whole project.
    return [*filter(is_there, manifest.named(parts[-1]))] or [*filter(is_there, manifest.tables.values())]


def _split(relation: str) -> list[str]:
    return re.sub('["`]', "", relation).strip().lower().split(".")
