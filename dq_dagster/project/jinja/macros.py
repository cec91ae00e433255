"""Calling the project's macros from the manifest, without starting dbt."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from dq_dagster.errors import DqError, SettingsError
from dq_dagster.project.artifacts.manifest import Node, physical_name
from dq_dagster.project.jinja.templates import REQUIRED, counting_steps, environment, public_env_var
from dq_dagster.project.project import Project
from dq_dagster.warehouse.connection import Rows, Warehouse
from dq_dagster.warehouse.types import Kind

if TYPE_CHECKING:
    from jinja2 import Template

#: With these, dbt_utils checks that an argument is one of dbt's own relation objects. Ours only resemble those.
_RELATION_CHECKS = ("_is_relation", "_is_ephemeral")


class _Return(Exception):
    def __init__(self, value: Any) -> None:
        self.value = value


class Macros:
    """The manifest's macros, each compiled when first called."""

    def __init__(
        self, project: Project, warehouse: Warehouse, query: Callable[[str], Rows] | None = None
    ) -> None:
        """`query` answers `run_query` and `statement` in the warehouse's place."""
        self.project = project
        self.warehouse = warehouse
        self.query = query or warehouse.query
        self._compiled: dict[str, tuple[Template, frozenset[str]]] = {}

    @cached_property
    def by_package(self) -> dict[str, dict[str, Node]]:
        packages: dict[str, dict[str, Node]] = {self.project.manifest.project_name: {}}
        for macro in self.project.manifest.raw["macros"].values():
            packages.setdefault(macro["package_name"], {})[macro["name"]] = macro
        return packages

    def find(self, name: str, packages: Sequence[str] | None = None) -> Node | None:
        """The macro of a name. By default the root project is searched first, and then every package."""
        candidates = (self.by_package.get(package, {}).get(name) for package in packages or self.by_package)
        return next(filter(None, candidates), None)

    def compiled(self, macro: Node) -> tuple["Template", frozenset[str]]:
        """The macro's template, and the words in it, among which are the global names that it needs."""
        if macro["unique_id"] not in self._compiled:
            source = macro["macro_sql"]
            words = frozenset(re.findall(r"\w+", source))
            self._compiled[macro["unique_id"]] = environment().from_string(source), words
        return self._compiled[macro["unique_id"]]


class MacroCall:
    """One call of a macro, in the part of dbt's context that makes sense while only reading.

    `helpers` are offered bare and under the namespaces re_data and dq; `vars` outrank the project's.
    """

    def __init__(self, macros: Macros, helpers: Mapping[str, Any], vars: Callable[..., Any]) -> None:
        self._macros = macros
        self._helpers = helpers
        self._results: dict[str, Any] = {}
        project, dialect = macros.project, macros.warehouse.dialect
        self._root = project.manifest.project_name
        self._adapters = (dialect.name, *dialect.dbt_parents)
        self._built_in = [*(f"dbt_{adapter}" for adapter in self._adapters), "dbt"]
        context = project.jinja_context()
        self._globals = {
            **context,
            "var": vars,
            "env_var": lambda name, default=REQUIRED: public_env_var(project.env, name, default),
            "target": {**context["target"], "type": dialect.name},
            "return": _return,
            "execute": True,
            "graph": project.manifest.raw,
            "project_name": self._root,
            "ref": self._ref,
            "source": self._source,
            "run_query": lambda sql: _agate_like(macros.query(str(sql))),
            "adapter": SimpleNamespace(
                dispatch=self._dispatch,
                quote=dialect.quote,
                type=lambda: dialect.name,
                get_columns_in_relation=self._columns,
                behavior=defaultdict(lambda: defaultdict(bool)),
            ),
            "api": {
                "Column": {
                    "translate_type": lambda name: dialect.dbt_types.get(name.upper(), name),
                    "numeric_type": lambda name, precision, scale: f"{name}({precision},{scale})",
                }
            },
            "statement": self._statement,
            "load_result": self._results.get,
            "exceptions": {"raise_compiler_error": _refuse, "warn": _say_nothing},
            "log": _say_nothing,
            "print": _say_nothing,
        }

    def __call__(self, macro: Node, *arguments: Any) -> str:
        try:
            with counting_steps():
                return str(self._call(macro, *arguments)).strip()
        except Exception as error:  # noqa: BLE001 - a template can raise whatever Python can
            cause = str(error) if isinstance(error, DqError) else f"{error}."
            cause = re.sub(
                r"'[\w. ]+ object' has no attribute ('\w+')", r"\1 is not available outside dbt", cause
            )
            raise SettingsError(f"the macro {macro['name']} failed: {cause}") from None

    def _call(self, macro: Node, /, *arguments: Any, **keywords: Any) -> Any:
        if macro["name"] in _RELATION_CHECKS:
            return ""
        template, words = self._macros.compiled(macro)
        search = [macro["package_name"], self._root, *self._built_in]
        names = {word: found for word in words if (found := self._lookup(word, search)) is not None}
        try:
            return getattr(template.make_module(names), macro["name"])(*arguments, **keywords)
        except _Return as returned:
            return returned.value

    def _lookup(self, name: str, packages: Sequence[str]) -> Any:
        if name in self._globals:
            return self._globals[name]
        if name in ("re_data", "dq"):
            return {**self._namespace(name), **self._helpers}
        if name in self._macros.by_package:
            return self._namespace(name)
        if name in self._helpers:
            return self._helpers[name]
        macro = self._macros.find(name, packages)
        return partial(self._call, macro) if macro else None

    def _namespace(self, package: str) -> dict[str, Any]:
        packages = reversed(self._built_in) if package == "dbt" else [package]
        macros = (macro for name in packages for macro in self._macros.by_package.get(name, {}).values())
        return {macro["name"]: partial(self._call, macro) for macro in macros}

    def _dispatch(self, macro_name: str, macro_namespace: str | None = None) -> Callable[..., Any]:
        named = [] if macro_namespace in (None, "dbt") else [[str(macro_namespace)]]
        for packages in ([self._root], *named, self._built_in):
            for prefix in (*self._adapters, "default"):
                if macro := self._macros.find(f"{prefix}__{macro_name}", packages):
                    return partial(self._call, macro)
        raise SettingsError(f"no macro implements {macro_name} for {self._adapters[0]}.")

    def _statement(self, name: str = "main", *_: Any, caller: Callable[[], str], **__: Any) -> str:
        table = _agate_like(self._macros.query(caller()))
        self._results[name] = {"table": table, "data": table.rows}
        return ""

    def _ref(self, *names: str, version: Any = None, v: Any = None) -> str:
        wanted = version or v
        for node in self._macros.project.manifest.named(names[-1]):
            is_version = str(node.get("version")) == str(wanted or node.get("latest_version"))
            if (
                node["resource_type"] != "source"
                and is_version
                and names[:-1] in ((), (node["package_name"],))
                and node["relation_name"]
            ):
                return Relation.of(node)
        raise SettingsError(f"ref('{names[-1]}') is not a table or view of this project.")

    def _source(self, source_name: str, table_name: str) -> str:
        for node in self._macros.project.manifest.named(table_name):
            if node.get("source_name") == source_name:
                return Relation.of(node)
        raise SettingsError(f"source('{source_name}', '{table_name}') is not declared in this project.")

    def _columns(self, relation: str) -> list[dict[str, Any]]:
        quote = self._macros.warehouse.dialect.quote
        return [
            {
                **{"name": c.name, "column": c.name, "quoted": quote(c.name)},
                **{"dtype": c.type, "data_type": c.type, "string_size": lambda: 0},
                "is_string": partial(bool, c.kind is Kind.TEXT),
            }
            for c in self._macros.warehouse.columns(str(relation)).all
        ]


class Relation(str):
    """A quoted name, with the parts that dbt's relations have."""

    @classmethod
    def of(cls, node: Node) -> "Relation":
        relation, name = cls(node["relation_name"]), physical_name(node)
        vars(relation).update(
            database=node.get("database"), schema=node.get("schema"), identifier=name, name=name
        )
        return relation

    def render(self) -> str:
        return str(self)


class _ByNameOrPosition(tuple[Any, ...]):
    """A row, a column or a table's columns, indexed as in the agate tables that dbt's run_query gives."""

    names: Sequence[str] = ()

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self.names.index(key) if key in self.names else key)

    def values(self) -> tuple[Any, ...]:
        return tuple(self)


def _agate_like(result: Rows) -> Any:
    def named(items: Any) -> Any:
        made = _ByNameOrPosition(items)
        made.names = result.names
        return made

    table = named(map(named, result.rows))
    table.rows, table.column_names = tuple(table), result.names
    table.columns = named(
        _ByNameOrPosition(row[at] for row in result.rows) for at in range(len(result.names))
    )
    return table


def _return(value: Any) -> NoReturn:
    raise _Return(value)


def _refuse(message: str, *_: Any) -> NoReturn:
    raise SettingsError(message)


def _say_nothing(*_: Any, **__: Any) -> str:
    return ""
