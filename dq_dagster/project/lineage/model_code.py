"""A model's SQL, in a form that is for reading and not for running: it calls each table by its id."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from types import SimpleNamespace
from typing import NoReturn, cast

from dq_dagster.errors import DqError, WarehouseError
from dq_dagster.project.artifacts.manifest import Node, dependencies
from dq_dagster.project.jinja.macros import Relation
from dq_dagster.project.jinja.model_sql import SqlRenderer
from dq_dagster.project.lineage.names import with_ids
from dq_dagster.project.lineage.sql_trees import THIS
from dq_dagster.project.project import Project
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.engines import dialect_of
from dq_dagster.warehouse.types import Column, Columns, Kind

_CONFIG_CALL = re.compile(r"(?s)\{\{-?\s*config\s*\(.*?\)\s*-?\}\}")
_RUNS_A_QUERY = re.compile(r"\b(run_query|statement)\s*\(")
#: A Jinja expression, with the rest of the word or the quoted text that it is part of, and any `as` before it.
_EXPRESSION = re.compile(r"""(?si)(\bas\s+)?(['"]?)(?:\w*\{\{.*?\}\})+\w*\2""")


class ModelCode:
    """Renders models' SQL for analysis.

    It needs no warehouse. A macro may ask for a table's columns, but a macro that runs a query fails.
    """

    def __init__(self, project: Project, columns_of: Callable[[str], Sequence[str] | None]) -> None:
        self._project, self._columns_of = project, columns_of

    def versions(self, node: Node) -> list[str]:
        """Each query that may have filled the table: an incremental model has two. A Python model has none."""
        rendered = self.render_versions(node)
        if rendered is not None:
            return rendered
        # Compiled SQL holds a query's results as plain literals, which would pass for public.
        compiled = None if _RUNS_A_QUERY.search(self.text(node)) else node.get("compiled_code")
        return [compiled or self._with_opaque_macros(node["raw_code"])]

    def render_versions(self, node: Node) -> list[str] | None:
        """Those queries exactly as the model's Jinja gives them, or None if it cannot be rendered."""
        code = node.get("raw_code") or ""
        if node.get("language", "sql") != "sql" or not code:
            return []
        try:
            return list(dict.fromkeys(self._render(code, is_incremental=again) for again in (False, True)))
        except DqError:
            return None

    def compiled(self, node: Node) -> str | None:
        """The SQL that dbt compiled, if the manifest has it, with ids for the tables that it reads."""
        sql = node.get("compiled_code")
        return sql and with_ids(sql, self._project.manifest.parents(node))

    def text(self, node: Node) -> str:
        """A model's source and that of the macros that it calls, without its config."""
        macros = self._project.manifest.raw["macros"]
        called = self._project.manifest.macros_reached(dependencies(node, "macros")) & macros.keys()
        own = _CONFIG_CALL.sub("", node.get("raw_code") or "")
        return "\n".join([own, *(macros[key]["macro_sql"] for key in sorted(called))])

    def _render(self, code: str, *, is_incremental: bool) -> str:
        return self._renderer.render(
            code,
            config=lambda *_, **__: "",
            is_incremental=lambda: is_incremental,
            this=Relation.of({"relation_name": THIS, "name": THIS, "database": "dq", "schema": "dq"}),
            flags={"WHICH": "run", "FULL_REFRESH": not is_incremental},
            invocation_id="0",
        )

    def _with_opaque_macros(self, code: str) -> str:
        """Each Jinja expression that cannot be rendered alone becomes a function of the whole row."""

        def as_sql(match: re.Match[str]) -> str:
            with suppress(DqError):
                if sql := self._render(match[0], is_incremental=False):
                    return sql
            return f"as dq_alias_{match.start()}" if match[1] else "dq_macro(*)"

        without_statements = re.sub(r"(?s)\{#.*?#\}|\{%.*?%\}", " ", _CONFIG_CALL.sub("", code))
        return _EXPRESSION.sub(as_sql, without_statements)

    @cached_property
    def _renderer(self) -> SqlRenderer:
        dialect = dialect_of(self._project.manifest.engine)
        # This is all of a warehouse that macros use.
        catalog = SimpleNamespace(dialect=dialect, columns=self._columns, query=_refuse_query)
        return SqlRenderer.naming_ids(self._project, cast(Warehouse, catalog))

    def _columns(self, relation: str) -> Columns:
        names = self._columns_of(relation.strip('"'))
        if not names:
            raise WarehouseError(f"The columns of {relation} are not known.")
        return Columns([Column(name, "text", Kind.TEXT) for name in names])


def _refuse_query(sql: str) -> NoReturn:
    raise WarehouseError("A query's result could put any value into the SQL.")
