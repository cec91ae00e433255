"""Rendering a model's or a saved query's Jinja as one side would, without starting dbt."""

from collections.abc import Callable, Mapping
from typing import Any

from dq_dagster.errors import SettingsError
from dq_dagster.project.artifacts.manifest import Node
from dq_dagster.project.jinja.macros import MacroCall, Macros
from dq_dagster.project.project import Project
from dq_dagster.warehouse.connection import Rows, Warehouse

_NAME = "dq_template"


class SqlRenderer:
    def __init__(
        self,
        project: Project,
        warehouse: Warehouse,
        relations: Mapping[str, str | None],
        query: Callable[[str], Rows] | None = None,
    ) -> None:
        """`relations` gives, by id, what `ref` and `source` should say instead of the manifest's name."""
        tables = project.manifest.tables
        renamed = {key: {**tables[key], "relation_name": relation} for key, relation in relations.items()}
        self._macros = Macros(project.seen_through(project.manifest.with_nodes(renamed)), warehouse, query)

    @classmethod
    def naming_ids(cls, project: Project, warehouse: Warehouse) -> "SqlRenderer":
        """A renderer whose SQL calls each table by its id, and so is for reading, not for running."""
        return cls(project, warehouse, {key: f'"{key}"' for key in project.manifest.tables})

    def model_sql(self, node: Node) -> str | None:
        """A model's SQL as in a full refresh. None for a table that is not an SQL model."""
        if node["resource_type"] != "model" or node.get("language", "sql") != "sql":
            return None
        return self.render(
            node.get("raw_code") or "", config=lambda *_, **__: "", is_incremental=lambda: False, this="this"
        )

    def render(self, template: str, **helpers: Any) -> str:
        project = self._macros.project
        source = f"{{% macro {_NAME}() %}}{template}{{% endmacro %}}"
        macro = {
            "unique_id": source,
            "name": _NAME,
            "package_name": project.manifest.project_name,
            "macro_sql": source,
        }
        try:
            return MacroCall(self._macros, {"flags": {"WHICH": "run"}, **helpers}, project.variables.var)(
                macro
            )
        except SettingsError as error:
            raise SettingsError(str(error).replace(f"the macro {_NAME} failed", "Its Jinja failed")) from None
