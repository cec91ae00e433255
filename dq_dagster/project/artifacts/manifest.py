"""The parts of dbt's manifest.json that are used here."""

import json
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from dq_dagster.errors import ProjectError
from dq_dagster.project.files import read_bytes

TABLE_TYPES = ("model", "seed", "snapshot", "source")
MAX_MANIFEST_MEGABYTES = 1000
#: dbt Core has written v12 since 1.8. Fusion has also called the same format v20.
_FORMATS = ("v12", "v20")

Node = Mapping[str, Any]


@dataclass(frozen=True)
class Manifest:
    raw: Mapping[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        try:
            raw = json.loads(read_bytes(path, MAX_MANIFEST_MEGABYTES))
        except (ValueError, RecursionError) as error:
            raise ProjectError(
                f"{path} is not valid JSON ({error}). Write it again with dbt parse."
            ) from None
        return cls.checked(raw, path)

    @classmethod
    def checked(cls, raw: Any, path: Path) -> "Manifest":
        """A manifest from the JSON that was read from `path`. Anything that is not one is an error."""
        if not isinstance(raw, dict) or not isinstance(raw.get("nodes"), dict) or "macros" not in raw:
            raise ProjectError(f"{path} is not a dbt manifest. Give the manifest.json that dbt parse writes.")
        _refuse_unknown_format(path, raw.get("metadata") or {})
        return cls(raw)

    @cached_property
    def tables(self) -> dict[str, Node]:
        """Models, seeds, snapshots and sources, by unique id."""
        nodes = {**self.raw["nodes"], **self.raw.get("sources", {})}
        return {key: node for key, node in nodes.items() if node["resource_type"] in TABLE_TYPES}

    @cached_property
    def exposures(self) -> dict[str, Node]:
        return dict(self.raw.get("exposures") or {})

    @cached_property
    def children(self) -> dict[str, list[str]]:
        """The ids of the tables that read each table."""
        children: dict[str, list[str]] = {key: [] for key in self.tables}
        for key, node in self.tables.items():
            for parent in self.parents(node):
                children[parent["unique_id"]].append(key)
        return children

    def named(self, name: str) -> list[Node]:
        """The tables of a name, which packages, versions and sources may share."""
        return self._by_name.get(name, [])

    def tests_on(self, table_id: str) -> list[Node]:
        """The generic tests that are declared on a table or its columns."""
        return self._tests.get(table_id, [])

    def macros_reached(self, macro_ids: Iterable[str]) -> set[str]:
        """These macros' ids, and those of the macros that they call at any depth. The manifest may lack some."""
        macros = self.raw["macros"]
        return reachable(macro_ids, lambda key: dependencies(macros.get(key, {}), "macros"))

    def with_nodes(self, nodes: Mapping[str, Node]) -> "Manifest":
        """A copy in which these tables are added or replaced."""
        sources = {key: node for key, node in self.raw.get("sources", {}).items() if key not in nodes}
        return Manifest({**self.raw, "nodes": {**self.raw["nodes"], **nodes}, "sources": sources})

    @cached_property
    def _by_name(self) -> dict[str, list[Node]]:
        by_name: dict[str, list[Node]] = {}
        for node in self.tables.values():
            by_name.setdefault(node["name"], []).append(node)
        return by_name

    @cached_property
    def _tests(self) -> dict[str, list[Node]]:
        tests: dict[str, list[Node]] = {}
        for node in self.raw["nodes"].values():
            if node.get("test_metadata") and (key := node.get("attached_node") or self._tested_source(node)):
                tests.setdefault(key, []).append(node)
        return tests

    def _tested_source(self, test: Node) -> str | None:
        """A source's test is attached to nothing, and may read other tables too. Its `model` names the source."""
        written = str((test["test_metadata"].get("kwargs") or {}).get("model"))
        ending = "." + ".".join(re.findall(r"'([^']+)'", written))
        return max(reversed(dependencies(test)), key=lambda key: key.endswith(ending), default=None)

    @property
    def project_name(self) -> str:
        return str(self.raw.get("metadata", {}).get("project_name", ""))

    @property
    def engine(self) -> str:
        return str(self.raw.get("metadata", {}).get("adapter_type", ""))

    def parents(self, node: Node) -> list[Node]:
        return [self.tables[key] for key in dependencies(node) if key in self.tables]


def _refuse_unknown_format(path: Path, metadata: Mapping[str, Any]) -> None:
    found = re.search(r"/(v(\d+))\b", str(metadata.get("dbt_schema_version")))
    if found and found[1] not in _FORMATS:
        fix = "Write it with dbt 1.8 or later" if int(found[2]) < 12 else "Upgrade dq-dagster"
        raise ProjectError(
            f"{path} is in manifest format {found[1]}, from dbt {metadata.get('dbt_version')}. "
            f"Only {' and '.join(_FORMATS)} are read. {fix}."
        )


def dependencies(node: Node, kind: str = "nodes") -> list[str]:
    return list((node.get("depends_on") or {}).get(kind) or ())


def reachable(
    start: Iterable[str], neighbours: Callable[[str], Iterable[str]], steps: int | None = None
) -> set[str]:
    """The keys at the start, and every key that can be reached from them, up to a depth if one is given."""
    frontier = set(start)
    found = set(frontier)
    for _ in count() if steps is None else range(steps):
        frontier = {key for known in frontier for key in neighbours(known)} - found
        if not frontier:
            break
        found |= frontier
    return found


def parents_first(key: str, parents: Callable[[str], Iterable[str]], done: Container[str]) -> Iterator[str]:
    """A table's ancestors and then itself, without recursion: a lineage can be thousands of models deep."""
    pending, entered = [(key, False)], set()
    while pending:
        current, is_ready = pending.pop()
        if is_ready:
            yield current
        elif current not in entered and current not in done:
            entered.add(current)
            pending += [(current, True), *((parent, False) for parent in parents(current))]


def materialization(node: Node) -> str | None:
    return (node.get("config") or {}).get("materialized")


def display_name(node: Node) -> str:
    version = node.get("version")
    return str(node["name"]) if version is None else f"{node['name']}_v{version}"


def physical_name(node: Node) -> str:
    return str(node.get("identifier") or node.get("alias") or node["name"])


def meta_of(node: Node) -> dict[str, Any]:
    """A table's or column's meta. Which of these places dbt fills depends on its version."""
    config = node.get("config") or {}
    return {**(node.get("source_meta") or {}), **(node.get("meta") or {}), **(config.get("meta") or {})}
