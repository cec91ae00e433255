"""The code behind a table: its own, and that of the macros and ephemeral models that dbt pastes into it."""

import re
from collections.abc import Iterator
from functools import cached_property

from dq_dagster.project.artifacts.manifest import Manifest, Node, dependencies, materialization, reachable

_JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_READS_VARS = re.compile(r"\b(var|env_var)\s*[(.]")
_CALL = re.compile(r"(\w+)\s*\(")


class Code:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    def macros(self, key: str) -> dict[str, Node]:
        """Those that a table uses at any depth, less dbt's own, which differ only with its version."""
        node, known = self.manifest.tables[key], self.manifest.raw["macros"]
        # dbt lists a macro that is called only while executing, as under is_incremental(), once it has compiled.
        called = (name for block in _JINJA.findall(source_of(node)) for name in _CALL.findall(block))
        own = (f"macro.{node['package_name']}.{name}" for name in called)
        used = reachable(
            [*dependencies(node, "macros"), *own], lambda macro: dependencies(known.get(macro, {}), "macros")
        )
        return {
            macro: known[macro]
            for macro in sorted(used)
            if macro in known and macro.split(".")[1] not in self._built_in
        }

    def uses(self, key: str, pattern: re.Pattern[str]) -> bool:
        """Whether the pattern is in the Jinja of a table or of its macros."""
        templates = map(source_of, (self.manifest.tables[key], *self.macros(key).values()))
        return any(pattern.search(block) for template in templates for block in _JINJA.findall(template))

    def reads_vars(self, key: str) -> bool:
        """If it does, the same source can compile to other SQL, as the manifest records no var."""
        return self.uses(key, _READS_VARS)

    def with_ephemeral_parents(self, key: str) -> set[str]:
        def ephemeral_parents(child: str) -> Iterator[str]:
            parents = self.manifest.parents(self.manifest.tables[child])
            return (parent["unique_id"] for parent in parents if materialization(parent) == "ephemeral")

        return reachable([key], ephemeral_parents)

    def parts(self, key: str) -> dict[str, Node]:
        """Every node and macro whose text goes into the table's statement, by id."""
        parts: dict[str, Node] = {}
        for table in self.with_ephemeral_parents(key):
            parts |= {table: self.manifest.tables[table], **self.macros(table)}
        return parts

    def parsed_at(self, key: str) -> float:
        """When dbt last read any of its parts afresh. Partial parsing keeps the time of what was not edited."""
        return max(float(part.get("created_at") or "inf") for part in self.parts(key).values())

    def fingerprint(self, key: str) -> object:
        """It is equal in two manifests if the table has the same text in both."""
        return {name: (source_of(part), part.get("checksum")) for name, part in self.parts(key).items()}

    @cached_property
    def _built_in(self) -> set[str]:
        return {"dbt", f"dbt_{self.manifest.engine}"}


def source_of(node: Node) -> str:
    """A node's or a macro's text, whatever its line ends."""
    return plain_lines(node.get("raw_code") or node.get("macro_sql") or "")


def plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def lacks_checksum(node: Node) -> bool:
    """Of a seed over 1 MB, dbt records only the path."""
    return node["resource_type"] == "seed" and (node.get("checksum") or {}).get("name") == "path"
