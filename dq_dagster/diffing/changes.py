"""How one node differs between two manifests."""

import difflib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dq_dagster.diffing.measures import Both
from dq_dagster.project.artifacts.manifest import Manifest, Node, dependencies, physical_name, reachable

#: Where a table is built says nothing of what is in it.
_PLACEMENT = frozenset({"database", "schema", "target_database", "target_schema"})
_JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
#: With these, one source compiles to other SQL in each deployment or each run.
_VOLATILE = re.compile(
    r"\b(is_incremental|run_started_at|invocation_id|thread_id|modules\.datetime)\b(?!['\"])|\btarget\s*[.\[]"
)
#: With these, the compiled SQL can hold rows' values or secrets.
_INLINES_VALUES = re.compile(r"\b(run_query|statement|load_result|env_var)\b")


class Changes:
    def __init__(self, manifests: Both[Manifest]) -> None:
        self._manifests = manifests

    def of(self, key: str) -> tuple[str, ...]:
        """The ways in which a node that both sides have is modified."""
        nodes = self._nodes(key)
        ways = {
            "sql": nodes.map(_source).differ,
            "data": nodes.base["resource_type"] == "seed"
            and nodes.map(lambda node: node.get("checksum")).differ,
            "macros": any(macro.differ for macro in self._macros(nodes).values()),
            "config": bool(changed_config(nodes)),
        }
        if not any(ways.values()):
            # A ref can come to mean another model, as when a new version becomes the latest.
            ways["parents"] = nodes.map(lambda node: set(dependencies(node))).differ
            compiled = self.compiled(key)
            ways["compiled_sql"] = compiled is not None and compiled.map(str.split).differ
        return tuple(way for way, applies in ways.items() if applies)

    def compiled(self, key: str) -> Both[str] | None:
        """Both sides' compiled SQL with ids for relations, if both have it and it can be compared."""
        nodes = self._nodes(key)
        if not all(node.get("compiled_code") for node in nodes):
            return None
        if self._uses(_VOLATILE, nodes):
            return None
        return nodes.map(self.compiled_with_ids).map(lambda sql: self._without_places(sql, nodes))

    def _uses(self, pattern: re.Pattern[str], nodes: Both[Node]) -> bool:
        templates = [*nodes.map(_source), *(text for macro in self._macros(nodes).values() for text in macro)]
        return any(pattern.search(block) for template in templates for block in _JINJA.findall(template))

    def _without_places(self, sql: str, nodes: Both[Node]) -> str:
        """Jinja that takes a relation apart leaves a schema or database in the SQL, which differs by deployment."""
        if not self._uses(re.compile(r"\.(schema|database)\b"), nodes):
            return sql
        related = (
            manifest.tables.get(key, {})
            for manifest, node in zip(self._manifests, nodes, strict=True)
            for key in (node["unique_id"], *dependencies(node))
        )
        places = {
            re.escape(node[part]) for node in related for part in ("schema", "database") if node.get(part)
        }
        return re.sub(rf"\b({'|'.join(sorted(places))})\b", "…", sql) if places else sql

    def compiled_with_ids(self, node: Node) -> str:
        sql = _lines(node["compiled_code"])
        for cte in node.get("extra_ctes") or ():
            # An ephemeral parent's change is its own, though its SQL is pasted in here.
            text = _lines(cte.get("sql") or "")
            if text:
                sql = sql.replace(text, f'{text.split()[0]} as (select * from "{cte["id"]}")')
        # A deferred parent has the base's relation in the branch's SQL.
        related = [
            manifest.tables[key]
            for manifest in self._manifests
            for key in (node["unique_id"], *dependencies(node))
            if key in manifest.tables
        ]
        return with_ids(sql, related)

    def code_diff(self, key: str) -> str:
        """A unified diff of whatever changed: the SQL, each macro, the config or the compiled SQL."""
        found = self._manifests.map(lambda manifest: manifest.tables.get(key) or {})
        node = found.current or found.base
        texts = {str(node.get("original_file_path") or node["name"]): found.map(_source)}
        if found.base and found.current:
            texts |= {f"macro {name.split('.')[-1]}": macro for name, macro in self._macros(found).items()}
            config = changed_config(found)
            texts["config"] = Both(*(_config_text(config, side) for side in ("base", "current")))
            compiled = self.compiled(key)
            if compiled and not any(text.differ for text in texts.values()):
                withheld = Both(
                    "-- not shown: its Jinja reads the warehouse or the environment", "-- differs"
                )
                texts["compiled SQL"] = withheld if self._uses(_INLINES_VALUES, found) else compiled
        return "\n".join(line for title, text in texts.items() for line in _unified(title, text))

    def _nodes(self, key: str) -> Both[Node]:
        return self._manifests.map(lambda manifest: manifest.tables[key])

    def _macros(self, nodes: Both[Node]) -> dict[str, Both[str]]:
        """The source of each macro that either side uses. dbt's own differ only with its version."""
        known = self._manifests.map(lambda manifest: manifest.raw["macros"])
        built_in = {"dbt", *(f"dbt_{manifest.engine}" for manifest in self._manifests)}
        used = reachable(
            (key for node in nodes for key in dependencies(node, "macros")),
            lambda key: (inner for macros in known for inner in dependencies(macros.get(key, {}), "macros")),
        )
        return {
            key: Both(*(_lines(macros.get(key, {}).get("macro_sql", "")) for macros in known))
            for key in sorted(used)
            if key.split(".")[1] not in built_in
        }


def changed_config(nodes: Both[Node]) -> dict[str, Both[Any]]:
    rendered = nodes.map(lambda node: node.get("config") or {})
    written = nodes.map(lambda node: node.get("unrendered_config") or {})
    changed = {}
    for name in sorted({*rendered.base, *rendered.current} - _PLACEMENT):
        values, as_written = (
            Both(*(_unless_empty(config.get(name)) for config in configs)) for configs in (rendered, written)
        )
        follows_deployment = not as_written.differ and re.search(
            r"\b(target|env_var)\b", str(as_written.base)
        )
        # Each version of dbt adds defaults of its own.
        is_new_default = (
            written.base and not any(as_written) and not all(name in config for config in rendered)
        )
        if values.differ and not follows_deployment and not is_new_default:
            changed[name] = values
    if nodes.base["resource_type"] == "source" and nodes.map(physical_name).differ:
        changed["identifier"] = nodes.map(physical_name)
    return changed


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


def _unless_empty(value: Any) -> Any:
    if isinstance(value, Mapping):
        value = {key: item for key, item in value.items() if _unless_empty(item) is not None}
    return None if value in ([], {}, "") else value


def _source(node: Node) -> str:
    return _lines(node.get("raw_code") or "")


def _lines(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _config_text(config: Mapping[str, Both[Any]], side: str) -> str:
    values = {name: getattr(both, side) for name, both in config.items()}
    return "\n".join(f"{name}: {json.dumps(value)}" for name, value in values.items() if value is not None)


def _unified(title: str, text: Both[str]) -> Iterator[str]:
    before, after = text.map(str.splitlines)
    return difflib.unified_diff(before, after, f"{title} (base)", f"{title} (current)", lineterm="")
