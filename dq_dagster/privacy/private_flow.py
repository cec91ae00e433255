"""Which of a model's columns can hold private values, by following its SQL with the warehouse's real columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

from dq_dagster.errors import DqError, WarehouseError
from dq_dagster.privacy.declarations import Privacy, PrivateNames
from dq_dagster.project.artifacts.manifest import Manifest, dependencies, parents_first
from dq_dagster.project.jinja.model_sql import SqlRenderer
from dq_dagster.project.project import Project
from dq_dagster.warehouse.connection import Warehouse

if TYPE_CHECKING:
    from dq_dagster.project.lineage.shapes import Shape

#: Stands for the columns of an ephemeral model whose SQL cannot be followed.
_UNKNOWN = "*"
_SNAPSHOT_TIMES = {"dbt_valid_from", "dbt_valid_to"}


class PrivateFlow:
    """Names alone miss a `select *` under a union, a list of aliases, or a whole row turned into JSON.

    A diff has two manifests, and `columns_of` and `shapes_of` then answer for each. Private on one is private.
    """

    def __init__(
        self,
        manifests: Iterable[Manifest],
        declared: Callable[[str], PrivateNames],
        columns_of: Callable[[str], Iterable[Sequence[str]]],
        shapes_of: Callable[[str], Iterable["Shape | None"]],
    ) -> None:
        self._manifests, self._declared = tuple(manifests), declared
        self._columns_of, self._shapes_of = columns_of, shapes_of
        #: The lower-cased private columns that a table really has.
        self._held = cache(self._held_by)
        self._traced: set[str] = set()

    @classmethod
    def in_warehouse(cls, project: Project, warehouse: Warehouse) -> "PrivateFlow":
        built = _BuiltTables(project, warehouse)
        return cls(
            [project.manifest],
            Privacy(project).of,
            lambda key: [built.columns(key)],
            lambda key: [built.shape(key)],
        )

    def of(self, key: str) -> PrivateNames:
        declared = self._declared(key)
        if not declared.all:
            return declared
        for ancestor in parents_first(key, self._parents, self._traced):
            self._held(ancestor, frozenset())
            self._traced.add(ancestor)
        traced = self._held(key, frozenset()) - declared.all
        return replace(declared, all=declared.all | traced, traced=traced)

    def _held_by(self, key: str, children: frozenset[str]) -> frozenset[str]:
        declared = self._declared(key)
        if not declared.all:
            return frozenset()
        held = declared.all & self._columns(key)
        # A branch can turn an edge around, and the two lineages together then have a cycle.
        parents = {
            parent: self._held(
                parent, children | {key} if self._is_on_one_side_only(key, parent) else children
            )
            for parent in self._parents(key) - children
        }
        if not any(parents.values()):
            return held
        public = {name for parent, names in parents.items() for name in self._columns(parent) - names}
        public |= _SNAPSHOT_TIMES
        for manifest, names, shape in zip(
            self._manifests, self._columns_of(key), self._shapes_of(key), strict=True
        ):
            if key in manifest.tables and (names or not manifest.tables[key].get("relation_name")):
                held |= _carriers([name.lower() for name in names], shape, parents, public)
        return held - declared.cleared

    def _columns(self, key: str) -> frozenset[str]:
        return frozenset(name.lower() for names in self._columns_of(key) for name in names)

    def _parents(self, key: str) -> set[str]:
        return {
            parent["unique_id"]
            for manifest in self._manifests
            for parent in manifest.parents(manifest.tables.get(key, {}))
        }

    def _is_on_one_side_only(self, key: str, parent: str) -> bool:
        return not all(
            parent in dependencies(manifest.tables[key])
            for manifest in self._manifests
            if key in manifest.tables
        )


class _BuiltTables:
    """One project's tables, as its warehouse has them."""

    def __init__(self, project: Project, warehouse: Warehouse) -> None:
        self._project, self._warehouse = project, warehouse
        self.columns, self.shape = cache(self._columns), cache(self._shape)

    @cached_property
    def _renderer(self) -> SqlRenderer:
        return SqlRenderer.naming_ids(self._project, self._warehouse)

    def _columns(self, key: str) -> Sequence[str]:
        relation = self._project.manifest.tables[key].get("relation_name")
        try:
            return self._warehouse.columns(relation).names if relation else ()
        except WarehouseError:
            return ()

    def _shape(self, key: str) -> "Shape | None":
        from dq_dagster.project.lineage.shapes import shape_of

        manifest = self._project.manifest
        try:
            sql = self._renderer.model_sql(manifest.tables[key])
        except DqError:
            return None
        parents = (parent["unique_id"] for parent in manifest.parents(manifest.tables[key]))
        tables = {parent: {name: name for name in self._outputs(parent)} for parent in parents}
        return shape_of(sql, manifest.engine, tables) if sql else None

    def _outputs(self, key: str) -> list[str]:
        shape = None if self.columns(key) else self.shape(key)
        return list(shape.columns) if shape else [name.lower() for name in self.columns(key)]


def _carriers(
    outputs: Sequence[str], shape: "Shape | None", private: Mapping[str, Set[str]], public: Set[str]
) -> frozenset[str]:
    if shape is None or (outputs and len(outputs) != len(shape.columns)):
        return frozenset(outputs or [_UNKNOWN]) - public
    # An incremental model keeps its columns' first order, so names decide wherever they can.
    names = shape.columns if not outputs or set(outputs) == set(shape.columns) else outputs
    # A column without an alias has one name in the warehouse, and another in its children's shapes.
    return frozenset(
        either
        for name, (own, formula) in zip(names, shape.columns.items(), strict=True)
        if any({column, _UNKNOWN} & set(private.get(table, ())) for table, column in formula.carried)
        for either in (name, own)
    )
