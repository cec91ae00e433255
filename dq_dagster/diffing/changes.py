"""How one node differs between two manifests."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from dq_dagster.diffing.edits import Edits
from dq_dagster.diffing.measures import Both
from dq_dagster.diffing.recompiling import Recompiler
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.artifacts.code import lacks_checksum, plain_lines, source_of
from dq_dagster.project.artifacts.manifest import Node, dependencies, physical_name
from dq_dagster.project.lineage.names import with_ids

#: The one way of a node that may or may not be modified.
UNKNOWN = "unknown"
#: Where a table is built, and how it is filed, say nothing of what is in it. dbt's state:modified agrees.
_PLACEMENT = frozenset({"database", "schema", "target_database", "target_schema", "tags", "group"})
_FOLLOWS_DEPLOYMENT = re.compile(r"\b(target|env_var)\b")
#: With these, one source compiles to other SQL in each deployment or each run.
_VOLATILE = re.compile(
    r"\b(is_incremental|run_started_at|invocation_id|thread_id|modules\.datetime)\b(?!['\"])|\btarget\s*[.\[]"
)
#: With these, the compiled SQL can hold rows' values or secrets.
_INLINES_VALUES = re.compile(r"\b(run_query|statement|load_result|env_var)\b")


class Changes:
    def __init__(self, builds: Both[Build]) -> None:
        self._builds = builds
        self._manifests = builds.map(lambda build: build.manifest)
        self._recompiler = Recompiler(builds.current, builds.base.manifest)
        self.edits = Edits(builds.current)

    def of(self, key: str) -> tuple[str, ...]:
        """The ways in which a node that both sides have is modified."""
        nodes = self._nodes(key)
        ways = {
            "sql": nodes.map(source_of).differ,
            "data": nodes.base["resource_type"] == "seed"
            and nodes.map(lambda node: node.get("checksum")).differ,
            "macros": any(macro.differ for macro in self._macros(key).values()),
            "config": bool(changed_config(nodes)),
        }
        if not any(ways.values()):
            # A ref can come to mean another model, as when a new version becomes the latest.
            ways["parents"] = nodes.map(lambda node: set(dependencies(node))).differ
            compiled = self.compiled(key)
            ways["compiled_sql"] = compiled is not None and compiled.map(str.split).differ
        found = tuple(way for way, applies in ways.items() if applies)
        return found or ((UNKNOWN,) if self._may_hide_a_change(key) else ())

    def compiled(self, key: str) -> Both[str] | None:
        """Both sides' compiled SQL with ids for relations, if both have it and it can be compared."""
        nodes = self._nodes(key)
        if not all(node.get("compiled_code") for node in nodes) or self._uses(_VOLATILE, key):
            return None
        return nodes.map(self.compiled_with_ids).map(lambda sql: self._without_places(sql, key))

    def inlines_values(self, key: str) -> bool:
        return self._uses(_INLINES_VALUES, key)

    def _may_hide_a_change(self, key: str) -> bool:
        """Whether a node that is alike in both manifests may still have been changed."""
        nodes = self._nodes(key)
        code = self._builds.current.code
        if lacks_checksum(nodes.current) or self.edits.is_edited(key) or code.has_hook_with_vars(key):
            return True
        if not code.reads_vars(key):
            return False
        is_unchanged = self.compiled(key) or self._recompiler.is_unchanged(nodes)
        return not is_unchanged or self._recompiler.was_built_otherwise(nodes)

    def _uses(self, pattern: re.Pattern[str], key: str) -> bool:
        return any(build.code.uses(key, pattern) for build in self._builds if key in build.manifest.tables)

    def _without_places(self, sql: str, key: str) -> str:
        """Jinja that takes a relation apart leaves a schema or database in the SQL, which differs by deployment."""
        if not self._uses(re.compile(r"\.(schema|database)\b"), key):
            return sql
        related = (
            manifest.tables.get(other, {})
            for manifest in self._manifests
            for other in (key, *dependencies(manifest.tables[key]))
        )
        places = {
            re.escape(node[part]) for node in related for part in ("schema", "database") if node.get(part)
        }
        return re.sub(rf"\b({'|'.join(sorted(places))})\b", "…", sql) if places else sql

    def compiled_with_ids(self, node: Node) -> str:
        sql = plain_lines(node["compiled_code"])
        for cte in node.get("extra_ctes") or ():
            # An ephemeral parent's change is its own, though its SQL is pasted in here.
            text = plain_lines(cte.get("sql") or "")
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
        texts = {str(node.get("original_file_path") or node["name"]): found.map(source_of)}
        if found.base and found.current:
            texts |= {f"macro {name.split('.')[-1]}": macro for name, macro in self._macros(key).items()}
            config = changed_config(found)
            texts["config"] = Both(*(_config_text(config, side) for side in ("base", "current")))
            compiled = self.compiled(key)
            if compiled and not any(text.differ for text in texts.values()):
                withheld = Both(
                    "-- not shown: its Jinja reads the warehouse or the environment", "-- differs"
                )
                texts["compiled SQL"] = withheld if self.inlines_values(key) else compiled
        return "\n".join(line for title, text in texts.items() for line in _unified(title, text))

    def _nodes(self, key: str) -> Both[Node]:
        return self._manifests.map(lambda manifest: manifest.tables[key])

    def _macros(self, key: str) -> dict[str, Both[str]]:
        """The source of each macro that either side uses."""
        used = {macro for build in self._builds for macro in build.code.macros(key)}
        known = self._manifests.map(lambda manifest: manifest.raw["macros"])
        return {macro: Both(*(source_of(side.get(macro, {})) for side in known)) for macro in sorted(used)}


def changed_config(nodes: Both[Node]) -> dict[str, Both[Any]]:
    if nodes.base["resource_type"] == "source":
        return _changed_address(nodes)
    rendered = nodes.map(lambda node: node.get("config") or {})
    written = nodes.map(lambda node: node.get("unrendered_config") or {})
    changed = {}
    for name in sorted({*rendered.base, *rendered.current} - _PLACEMENT):
        values, as_written = (
            Both(*(_unless_empty(config.get(name)) for config in configs)) for configs in (rendered, written)
        )
        follows_deployment = not as_written.differ and _FOLLOWS_DEPLOYMENT.search(str(as_written.base))
        # Each version of dbt adds defaults of its own.
        is_new_default = (
            written.base and not any(as_written) and not all(name in config for config in rendered)
        )
        if values.differ and not follows_deployment and not is_new_default:
            changed[name] = values
    return changed


def _changed_address(sources: Both[Node]) -> dict[str, Both[Any]]:
    """A source that was pointed at another table. One whose address follows the deployment is the same source."""
    changed: dict[str, Both[Any]] = {"identifier": sources.map(physical_name)}
    for part in ("database", "schema"):
        written = [source.get(f"unrendered_{part}") for source in sources]
        if any(written) and not any(_FOLLOWS_DEPLOYMENT.search(str(text)) for text in written):
            changed[part] = Both(sources.base.get(part), sources.current.get(part))
    return {name: values for name, values in changed.items() if values.differ}


def _unless_empty(value: Any) -> Any:
    if isinstance(value, Mapping):
        value = {key: item for key, item in value.items() if _unless_empty(item) is not None}
    return None if value in ([], {}, "") else value


def _config_text(config: Mapping[str, Both[Any]], side: str) -> str:
    values = {name: getattr(both, side) for name, both in config.items()}
    return "\n".join(f"{name}: {json.dumps(value)}" for name, value in values.items() if value is not None)


def _unified(title: str, text: Both[str]) -> Iterator[str]:
    before, after = text.map(str.splitlines)
    return difflib.unified_diff(before, after, f"{title} (base)", f"{title} (current)", lineterm="")
