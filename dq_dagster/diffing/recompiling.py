"""Compiling a model's Jinja here, to see a changed var where dbt's own compiled SQL cannot be compared."""

import re
from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING

from dq_dagster.diffing.measures import Both
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.artifacts.code import without_jinja
from dq_dagster.project.artifacts.manifest import Manifest, Node, dependencies, materialization
from dq_dagster.project.lineage.names import with_ids

if TYPE_CHECKING:
    from dq_dagster.project.lineage.model_code import ModelCode

SqlWords = tuple[str, ...]

_TOKEN = re.compile(r"\w+")


class Recompiler:
    def __init__(self, build: Build, *others: Manifest) -> None:
        """The `others` name further relations that compiled SQL may hold, as that of a deferred parent."""
        self._build = build
        self._manifests = (build.manifest, *others)

    def is_unchanged(self, nodes: Both[Node]) -> bool:
        """Whether the branch's vars are known to give the SQL that the base has."""
        base, current = nodes.map(self._compiled_by_dbt)
        is_compiled_now = current is not None
        if not is_compiled_now and self._build.last_attempt(nodes.current["unique_id"]):
            # The build may have had other environment variables than we have.
            current = self._compiled_earlier(nodes.current) or ()
        if base is None or self._has_values_beyond(base, current, nodes.current):
            return False
        if is_compiled_now and base == current:
            return True
        versions = self._compiled_here(nodes.current) if self._build.vars is not None else []
        return base in versions and (current is None or current in versions)

    def was_built_otherwise(self, nodes: Both[Node]) -> bool:
        """Whether the table was filled by other SQL than the base's, under vars that a later command lacked."""
        attempt = self._build.last_attempt(nodes.current["unique_id"])
        if attempt is None or attempt.used_this_code or not attempt.made_anew:
            return False
        base, sent = (
            " ".join(self._words(sql, nodes.current))
            for sql in (nodes.base.get("compiled_code") or "", attempt.sql)
        )
        return not re.search(rf"{re.escape(base)}(?![\w.])", sent)

    def reproduces(self, node: Node) -> bool:
        """Whether today's vars give the SQL that dbt compiled."""
        return self._compiled_by_dbt(node) in self._compiled_here(node)

    def _has_values_beyond(self, base: SqlWords, current: SqlWords | None, node: Node) -> bool:
        """Whether Jinja puts values into a part of an incremental model that the base's SQL does not hold.

        dbt compiles either the first build's SQL or the later runs', so a var in the other cannot be checked.
        """
        if materialization(node) != "incremental" or len(versions := self._compiled_here(node)) < 2:
            return False
        key = node["unique_id"]
        written = " ".join([without_jinja(self._model_code.text(node)), "this", *dependencies(node), key])
        known = set(_TOKEN.findall(written))
        shown = Counter(_TOKEN.findall(" ".join(base)))
        return any(
            (Counter(_TOKEN.findall(" ".join(sql))) - shown).keys() - known
            for sql in (versions[0], current or ())
        )

    def _compiled_by_dbt(self, node: Node) -> SqlWords | None:
        sql = node.get("compiled_code")
        if not sql:
            return None
        for cte in node.get("extra_ctes") or ():
            if text := (cte.get("sql") or "").strip():
                sql = re.sub(rf"{re.escape(text)}\s*,?", "", sql)
                sql = re.sub(rf"{re.escape(text.split()[0])}\b", f'"{cte["id"]}"', sql)
        return self._words(sql, node)

    def _compiled_earlier(self, node: Node) -> SqlWords | None:
        """What dbt compiled in an earlier command than the one that wrote the manifest."""
        build, key = self._build, node["unique_id"]
        ctes = [
            {
                "id": parent,
                "sql": f"__dbt__cte__{build.manifest.tables[parent]['name']} as (\n{build.compiled_sql(parent)}\n)",
            }
            for parent in build.code.with_ephemeral_parents(key) - {key}
        ]
        return self._compiled_by_dbt({**node, "compiled_code": build.compiled_sql(key), "extra_ctes": ctes})

    def _compiled_here(self, node: Node) -> list[SqlWords]:
        """The first build's SQL comes first."""
        from dq_dagster.project.lineage.sql_trees import THIS

        # Without its compiled SQL, Jinja that cannot be rendered here gives a text that matches nothing.
        versions = self._model_code.versions({**node, "compiled_code": None})
        return [self._words(sql.replace(THIS, "this"), node) for sql in versions]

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
