"""The code behind a table: its own, and that of the macros and ephemeral models that dbt pastes into it."""

import re
from collections.abc import Iterator
from functools import cached_property

from dq_dagster.project.artifacts.manifest import Manifest, Node, dependencies, materialization, reachable

_JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_READS_VARS = re.compile(r"\b(var|env_var)\s*[(.]")
_CHANGES_ROWS = re.compile(r"(?i)\b(insert\s+into|merge\s+into|delete\s+from|update\s+\{\{)")
_THIS = re.compile(r"\{\{-?\s*this\s*-?\}\}(?!\\?')")
_PASSES_THIS = re.compile(r"[(,=]\s*this\s*[,)]")
_WRITES_TO_NAME = re.compile(r"(?i)\b(into|delete\s+from|update)\s+\{\{-?\s*\w+\s*-?\}\}")
#: What a source's YAML says of where its table is.
_ADDRESS = ("identifier", "unrendered_database", "unrendered_schema")
#: Config that does not go into a table.
_LABELS = ("meta", "tags", "docs", "group")
#: Config that cannot change what a table holds.
_HARMLESS_CONFIG = frozenset(
    {
        *(*_LABELS, "access", "alias", "grants", "indexes", "persist_docs", "unlogged"),
        *("database", "schema", "target_database", "target_schema"),
    }
)
_STATELESS = frozenset({"table", "view", "ephemeral"})
_CALL = re.compile(r"(\w+)\s*\(")


class Code:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    def macros(self, key: str) -> dict[str, Node]:
        """The macros that a table uses at any depth, less dbt's own, which differ only with dbt's version."""
        node, known = self.manifest.tables[key], self.manifest.raw["macros"]
        # dbt lists a macro that is called only while executing, as under is_incremental(), once it has compiled.
        called = (name for block in _JINJA.findall(source_of(node)) for name in _CALL.findall(block))
        own = (f"macro.{node['package_name']}.{name}" for name in called)
        used = self.manifest.macros_reached([*dependencies(node, "macros"), *own])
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
        """Whether a table's Jinja reads a var.

        The same source can then give other SQL, and no manifest shows it.
        """
        return self.uses(key, _READS_VARS)

    def has_hook_with_vars(self, key: str) -> bool:
        """Whether a var goes into a hook that may change the table's rows. dbt keeps no compiled SQL of a hook."""
        config = self.manifest.tables[key].get("config") or {}
        hooks = (str(hook) for name in ("pre-hook", "post-hook") for hook in config.get(name) or ())
        texts = (self._with_macros(hook, key) for hook in hooks)
        return any(all(part.search(text) for part in (_READS_VARS, _CHANGES_ROWS, _THIS)) for text in texts)

    def _with_macros(self, hook: str, key: str) -> str:
        """A hook's text, with that of the macros that it calls at any depth."""
        used, called = self.macros(key), set(_CALL.findall(hook))
        reached = self.manifest.macros_reached(
            [name for name, macro in used.items() if macro["name"] in called]
        )
        macros = "\n".join(source_of(used[name]) for name in used.keys() & reached)
        # A macro that is handed the table knows it by a parameter's name.
        return hook + (_WRITES_TO_NAME.sub(r"\1 {{ this }}", macros) if _PASSES_THIS.search(hook) else macros)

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

    def is_alike_in(self, other: "Code", key: str) -> bool:
        """Whether the table has the same text and config in another manifest."""
        if not all(key in code.manifest.tables for code in (self, other)):
            return False
        # A compiled manifest lists more of a table's macros than a parsed one does.
        parts = self.parts(key).keys() | other.parts(key).keys()
        return all(self._definition(part) == other._definition(part) for part in parts)

    @cached_property
    def first_parsed_at(self) -> float:
        """When dbt last parsed the whole project."""
        return min(float(node.get("created_at") or "inf") for node in self.manifest.tables.values())

    def _definition(self, part_id: str) -> object:
        part = self.manifest.tables.get(part_id) or self.manifest.raw["macros"].get(part_id, {})
        config = {**(part.get("unrendered_config") or {}), **dict.fromkeys(_LABELS)}
        return source_of(part), config, set(dependencies(part)), *map(part.get, ("checksum", *_ADDRESS))

    @cached_property
    def _built_in(self) -> set[str]:
        return {"dbt", f"dbt_{self.manifest.engine}"}


def source_of(node: Node) -> str:
    """A node's or a macro's text, whatever its line ends."""
    return plain_lines(node.get("raw_code") or node.get("macro_sql") or "")


def is_harmless_config(name: str) -> bool:
    """Whether no value of a config key can change what a table holds."""
    return name in _HARMLESS_CONFIG or name.startswith(("dq_", "re_data_"))


def is_harmless_change(name: str, before: object, after: object) -> bool:
    """Whether a table holds the same with either value of a config key."""
    return (
        before == after
        or is_harmless_config(name)
        or (name == "materialized" and {before, after} <= _STATELESS)
    )


def without_jinja(template: str) -> str:
    return _JINJA.sub(" ", template)


def plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def lacks_checksum(node: Node) -> bool:
    """Whether it is a seed over 1 MB, of which dbt records only the path."""
    return node["resource_type"] == "seed" and (node.get("checksum") or {}).get("name") == "path"
