"""Compiling a model's Jinja here, to see a changed var where dbt's own compiled SQL cannot be compared."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from dq_dagster.diffing.measures import Both
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.artifacts.manifest import Manifest, Node, dependencies

if TYPE_CHECKING:
    from dq_dagster.project.lineage.model_code import ModelCode

SqlWords = tuple[str, ...]


class Recompiler:
    def __init__(self, build: Build, *others: Manifest) -> None:
        """The `others` name further relations that compiled SQL may hold, as that of a deferred parent."""
        self._build = build
        self._manifests = (build.manifest, *others)

    def is_unchanged(self, nodes: Both[Node]) -> bool:
        """Whether the branch's vars are known to give the SQL that the base has."""
        base, current = nodes.map(self._compiled_by_dbt)
        if base is None or base == current:
            return base is not None
        results, key = self._build.run_results, nodes.current["unique_id"]
        # After a command such as `dbt test`, the known vars need not be those that the table was built with.
        is_overtaken = self._build.last_attempt(key) and not (results and results.is_of_a_build)
        if self._build.vars is None or (current is None and is_overtaken):
            return False
        versions = self._compiled_here(nodes.current)
        return base in versions and (current is None or current in versions)

    def reproduces(self, node: Node) -> bool:
        """Whether today's vars give the SQL that dbt compiled."""
        return self._compiled_by_dbt(node) in self._compiled_here(node)

    def _compiled_by_dbt(self, node: Node) -> SqlWords | None:
        sql = node.get("compiled_code")
        if not sql:
            return None
        for cte in node.get("extra_ctes") or ():
            if text := (cte.get("sql") or "").strip():
                sql = re.sub(rf"{re.escape(text)}\s*,?", "", sql)
                sql = re.sub(rf"{re.escape(text.split()[0])}\b", f'"{cte["id"]}"', sql)
        return self._words(sql, node)

    def _compiled_here(self, node: Node) -> set[SqlWords]:
        # Without its compiled SQL, Jinja that cannot be rendered here gives a text that matches nothing.
        return {self._words(sql, node) for sql in self._model_code.versions({**node, "compiled_code": None})}

    def _words(self, sql: str, node: Node) -> SqlWords:
        key = node["unique_id"]
        related = (side.tables.get(other) for side in self._manifests for other in (key, *dependencies(node)))
        words = with_ids(sql, filter(None, related)).replace(f'"{key}"', "this").split()
        # dbt adds a WITH for the SQL of an ephemeral parent.
        return tuple(word for word in words if word.lower() != "with")

    @cached_property
    def _model_code(self) -> "ModelCode":
        from dq_dagster.project.lineage.model_code import ModelCode

        project = self._build.project.with_options(vars=self._build.vars).seen_through(self._build.manifest)
        return ModelCode(project, lambda _: None)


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
