"""Both manifests' graphs as one, with each node marked by what the branch did to it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from dq_dagster.diffing.changes import Changes
from dq_dagster.diffing.measures import Both
from dq_dagster.diffing.results import Graph, GraphNode, NodeChange
from dq_dagster.errors import SettingsError, unknown
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.artifacts.manifest import Node, dependencies, display_name, materialization, reachable
from dq_dagster.project.artifacts.selection import select_tables


class Lineage:
    """What changed between two builds, and what is downstream of it. It needs no warehouse."""

    def __init__(self, builds: Both[Build], base_names: Mapping[str, str]) -> None:
        """`base_names` holds, by id, what each renamed or moved table is called in the base."""
        self._current = builds.current.project
        self._base_names = base_names
        self.manifests = builds.map(lambda build: build.manifest)
        self.changes = Changes(builds)
        base, current = self.manifests
        self._merged = current.with_nodes(
            {key: base.tables[key] for key in base.tables.keys() - current.tables}
        )
        everything = {**self._merged.tables, **current.exposures}
        self.parents: dict[str, set[str]] = {key: set() for key in everything}
        self.children: dict[str, set[str]] = {key: set() for key in everything}
        for key, node in (*base.tables.items(), *everything.items()):
            for parent in everything.keys() & dependencies(node):
                self.parents[key].add(parent)
                self.children[parent].add(key)
        uses = Counter(map(display_name, self._merged.tables.values()))
        self.nodes = {key: self._graph_node(node, uses) for key, node in everything.items()}
        #: Added, removed, renamed or modified.
        self.changed = {key for key, node in self.nodes.items() if node.change != "unchanged"}
        downstream = reachable(self.changed, self.children.__getitem__) - self.changed
        self.nodes |= {key: replace(self.nodes[key], change="downstream") for key in downstream}
        #: The tables that changed or are downstream of a change.
        self.affected = (self.changed | downstream) & self.tables

    @property
    def tables(self) -> set[str]:
        return set(self._merged.tables)

    def find(self, name: str) -> str:
        """The unique id of the one table that has this name or id."""
        if name in self._merged.tables:
            return name
        tables = [self.nodes[key] for key in self._merged.tables]
        found = [node.id for node in tables if name == node.name] or [
            key
            for key, node in self._merged.tables.items()
            if name in (node["name"], f"{node.get('source_name')}.{node['name']}")
            and node.get("version") == node.get("latest_version")
        ]
        found = found or [key for key, base_name in self._base_names.items() if name == base_name]
        if not found:
            raise SettingsError(unknown("model", name, (node.name for node in tables)))
        if len(found) > 1:
            raise SettingsError(f"'{name}' could be {' or '.join(sorted(found))}. Write one of those.")
        return found[0]

    def select(
        self,
        select: Sequence[str] = (),
        exclude: Sequence[str] = (),
        packages: Sequence[str] = (),
        otherwise: Iterable[str] | None = None,
    ) -> set[str]:
        """The tables that dbt's selectors give; without `select`, those of `otherwise` that the rest leave."""
        known = {node.package for node in self.nodes.values()}
        for package in packages:
            if package not in known:
                raise SettingsError(unknown("package", package, known))
        chosen = select_tables(
            self._merged, select, exclude, lambda words: self._current.select(words, ()), self._states()
        )
        if not select and otherwise is not None:
            chosen &= set(otherwise)
        return {key for key in chosen if not packages or self.nodes[key].package in packages}

    def changed_view(self) -> set[str]:
        """What changed, all that is downstream of it, and the first parents of what changed."""
        return self.affected | reachable(self.changed, self.parents.__getitem__, steps=1)

    def graph(self, tables: Iterable[str]) -> Graph:
        """These tables, the exposures that read them, and the edges between them all."""
        keys = set(tables)
        keys |= {
            child for key in keys for child in self.children[key] if self.nodes[child].type == "exposure"
        }
        edges = sorted((parent, key) for key in keys for parent in self.parents[key] & keys)
        return Graph(tuple(self.nodes[key] for key in sorted(keys)), tuple(edges))

    def _graph_node(self, node: Node, uses: Counter[str]) -> GraphNode:
        key, name = node["unique_id"], display_name(node)
        if uses[name] > 1 and node["resource_type"] == "source":
            name = f"{node['source_name']}.{name}"
        in_base, in_current = (key in manifest.tables for manifest in self.manifests)
        modified = self.changes.of(key) if in_base and in_current else ()
        change: NodeChange = "modified" if modified else "unchanged"
        if in_base != in_current:
            change = "removed" if in_base else "added"
        elif key in self._base_names:
            change = "renamed"
        kind, package = node["resource_type"], node["package_name"]
        return GraphNode(
            key, name, kind, package, materialization(node), change, modified, self._base_names.get(key)
        )

    def _states(self) -> dict[str, set[str]]:
        def modified_in(*ways: str) -> set[str]:
            nodes = self.nodes.values()
            return {
                node.id
                for node in nodes
                if node.change in ("added", "renamed") or set(ways) & set(node.modified)
            }

        return {
            "modified": self.changed,
            "unmodified": self.tables - self.changed,
            "new": modified_in(),
            "old": self.tables - modified_in(),
            "modified.body": modified_in("sql", "data", "compiled_sql"),
            "modified.macros": modified_in("macros"),
            **dict.fromkeys(
                ("modified.configs", "modified.contract", "modified.relation"), modified_in("config")
            ),
        }
