"""The keys that a dbt project declares for a table, the most trusted first."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dq_dagster.project.artifacts.manifest import Manifest, Node

#: Tests of several columns' uniqueness, and the argument that lists the columns.
_COMPOSITE_TESTS = {
    "unique_combination_of_columns": "combination_of_columns",
    "expect_compound_columns_to_be_unique": "column_list",
}
_EXPRESSION = re.compile(r"[(,+*]|\|\||::")


@dataclass(frozen=True)
class Key:
    columns: tuple[str, ...]
    source: str
    #: The user named it for diffs, so it is an error if it does not exist.
    is_explicit: bool = False

    def taken_apart(self) -> "Key":
        """The columns of a key that is written as an expression. If `concat(a, b)` is unique, so are a and b."""
        written = ", ".join(self.columns)
        if not _EXPRESSION.search(written):
            return self
        return replace(self, columns=tuple(dict.fromkeys(_columns_in(written))) or self.columns)


def _columns_in(written: str) -> list[str]:
    import sqlglot

    def listed_names(call: re.Match[str]) -> str:
        """A macro such as generate_surrogate_key takes its columns as a list of strings."""
        names = re.findall(r"""['"]([A-Za-z_]\w*)['"]""", call[0])
        return f"concat({', '.join(names) or 'null'})"

    sql = re.sub(r"\{\{.*?\}\}", listed_names, written).replace("`", '"')
    try:
        tree = sqlglot.parse_one(f"select {sql}")
    except sqlglot.errors.SqlglotError:
        return []
    return [column.name for column in tree.find_all(sqlglot.exp.Column, bfs=False)]


def declared_keys(manifest: Manifest, node: Node) -> Iterator[Key]:
    if node["resource_type"] == "snapshot":
        renamed = (node.get("config") or {}).get("snapshot_meta_column_names") or {}
        yield Key((renamed.get("dbt_scd_id") or "dbt_scd_id",), "snapshot")
        return
    yield from _constraints(node, "primary_key", "primary key")
    if unique_key := (node.get("config") or {}).get("unique_key"):
        yield Key(_names(unique_key), "unique_key")
    tests = [
        (test["test_metadata"]["name"], _tested_columns(test), bool((test.get("config") or {}).get("where")))
        for test in manifest.tests_on(node["unique_id"])
    ]
    # A test with a filter promises nothing about the other rows.
    tests.sort(key=lambda test: test[2])
    not_null = {columns for name, columns, _ in tests if name == "not_null"}
    unique = [columns for name, columns, _ in tests if name in ("unique", *_COMPOSITE_TESTS) and columns]
    yield from (Key(columns, "unique and not-null tests") for columns in unique if columns in not_null)
    yield from (Key(columns, "unique test") for columns in unique)
    yield from _constraints(node, "unique", "unique constraint")


def _constraints(node: Node, kind: str, source: str) -> Iterator[Key]:
    for constraint in node.get("constraints") or ():
        if constraint.get("type") == kind and constraint.get("columns"):
            yield Key(_names(constraint["columns"]), source)
    marked = tuple(
        name
        for name, column in (node.get("columns") or {}).items()
        if any(constraint.get("type") == kind for constraint in column.get("constraints") or ())
    )
    if marked:
        groups = [marked] if kind == "primary_key" else [(name,) for name in marked]
        yield from (Key(columns, source) for columns in groups)


def _tested_columns(test: Node) -> tuple[str, ...]:
    metadata = test["test_metadata"]
    arguments = metadata.get("kwargs") or {}
    arguments = {**arguments, **(arguments.get("arguments") or {})}
    given = arguments.get(_COMPOSITE_TESTS.get(metadata["name"], "column_name")) or test.get("column_name")
    return _names(given or ())


def _names(given: Any) -> tuple[str, ...]:
    return tuple(str(name).strip() for name in (given.split(",") if isinstance(given, str) else given))
