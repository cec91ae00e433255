"""Following each change through the SQL, to the columns and exposures that it can reach."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from dq_dagster.diffing.changes import UNKNOWN, changed_config
from dq_dagster.diffing.lineage import Lineage
from dq_dagster.diffing.measures import Both
from dq_dagster.diffing.results import Impact, ImpactKind
from dq_dagster.errors import DqError
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.artifacts.manifest import Node, dependencies, parents_first
from dq_dagster.project.jinja.model_sql import SqlRenderer
from dq_dagster.project.lineage.shapes import Shape, shape_of
from dq_dagster.warehouse.connection import Warehouse

#: Config that cannot change what a table holds.
_HARMLESS_CONFIG = frozenset(
    {"access", "alias", "docs", "grants", "group", "indexes", "meta", "persist_docs", "tags", "unlogged"}
)
_STATELESS = frozenset({"table", "view", "ephemeral"})

#: The ids of the changed tables that something comes from.
Causes = set[str]


@dataclass
class _Effect:
    rows: Causes = field(default_factory=set)
    unknown: Causes = field(default_factory=set)
    columns: dict[str, Causes] = field(default_factory=dict)
    added: dict[str, Causes] = field(default_factory=dict)
    #: Base name by current name, for columns with the same expression.
    renames: dict[str, str] = field(default_factory=dict)

    @property
    def kind(self) -> ImpactKind:
        found: dict[ImpactKind, object] = {
            "rows": self.rows,
            "unknown": self.unknown,
            "columns": self.columns,
            "additive": self.added,
        }
        return next((kind for kind, causes in found.items() if causes), "none")

    @property
    def causes(self) -> Causes:
        """The changed models behind whatever existing readers of this table could notice."""
        return self.rows.union(self.unknown, *self.columns.values())


@dataclass(frozen=True)
class TracedSql:
    """What has been worked out so far, free of any connection."""

    shapes: Mapping[tuple[str, int], Shape | None]
    effects: Mapping[str, _Effect]


class Impacts:
    def __init__(
        self,
        lineage: Lineage,
        builds: Both[Build],
        warehouse: Warehouse,
        columns_of: Callable[[str], Both[Sequence[str]]],
        known: TracedSql | None = None,
    ) -> None:
        """`columns_of` gives a table's columns in the warehouse; none for a side that lacks it."""
        self._lineage = lineage
        self._columns_of = columns_of
        self._renderers = builds.map(lambda build: SqlRenderer.naming_ids(build.project, warehouse))
        self._shapes: dict[tuple[str, int], Shape | None] = dict(known.shapes) if known else {}
        self._effects: dict[str, _Effect] = dict(known.effects) if known else {}
        self._lock = threading.RLock()
        for start in sorted(lineage.affected):
            for key in parents_first(start, self._affected_parents, self._effects):
                self._effects[key] = self._effect(key)
        #: By cause, the tables that it reaches.
        self._reached: dict[str, dict[str, _Effect]] = {}
        for key, effect in self._effects.items():
            for cause in effect.causes:
                self._reached.setdefault(cause, {})[key] = effect

    def _affected_parents(self, key: str) -> set[str]:
        """A model's affected parents in the branch.

        With the base's edges too, a reversed one would make a cycle.
        """
        node = self._lineage.manifests.current.tables.get(key, {})
        return self._lineage.affected.intersection(dependencies(node))

    def traced(self) -> TracedSql:
        return TracedSql(dict(self._shapes), dict(self._effects))

    def of(self, key: str) -> Impact:
        effect, nodes = self._effects.get(key, _Effect()), self._lineage.nodes
        reached = self._reached.get(key, {})
        readers = (nodes[child] for other in reached for child in self._lineage.children[other])
        return Impact(
            effect.kind,
            columns=tuple(effect.columns),
            added_columns=tuple(effect.added),
            causes=tuple(
                sorted(nodes[cause].name for cause in effect.causes.union(*effect.added.values()) - {key})
            ),
            reaches={
                nodes[other].name: ()
                if key in found.rows or key in found.unknown
                else tuple(name for name, causes in found.columns.items() if key in causes)
                for other, found in sorted(reached.items())
                if other != key
            },
            exposures=tuple(sorted({node.name for node in readers if node.type == "exposure"})),
        )

    def renames(self, key: str) -> Mapping[str, str]:
        """Base name by current name, lower-cased, of the columns that kept their expression."""
        return self._effects[key].renames if key in self._effects else {}

    def origins(self, key: str) -> dict[str, list[tuple[str, str]]] | None:
        """For each column, the (parent, column) pairs that it is made from. None if the SQL cannot be followed."""
        base, current = self.shapes(key)
        shape = base if self._lineage.nodes[key].change == "removed" else current
        if shape is None:
            return None
        # A shape knows a renamed column by its name in the base.
        names_now = {
            (parent, old): new
            for parent in self._lineage.parents[key]
            for new, old in self.renames(parent).items()
        }
        return {
            name: sorted(
                (table, names_now.get((table, column), column)) for table, column in formula.inputs if table
            )
            for name, formula in shape.columns.items()
        }

    def shapes(self, key: str) -> Both[Shape | None]:
        """Which of its parents' columns each column of a model is made from. None where that cannot be read."""
        return Both(self._shape(key, 0), self._shape(key, 1))

    def _shape(self, key: str, side: int) -> Shape | None:
        """A side at a time: each has no cycle, but the two together may."""
        with self._lock:
            if (key, side) not in self._shapes:
                self._shapes[key, side] = self._read(key, side)
            return self._shapes[key, side]

    def _effect(self, key: str) -> _Effect:
        node = self._lineage.nodes[key]
        if node.change in ("added", "removed"):
            return _Effect(rows={key})
        if node.type in ("seed", "source"):
            is_harmless = set(node.modified) <= {"config"} and self._is_harmless_config(key)
            return _Effect() if is_harmless else _Effect(rows={key})
        parents = {parent: self._effects[parent] for parent in self._affected_parents(key)}
        own = {key} if node.modified else set()
        effect = _Effect(
            rows=set().union(*(parent.rows for parent in parents.values())),
            unknown=set().union(*(parent.unknown for parent in parents.values())),
        )
        if UNKNOWN in node.modified or ("config" in node.modified and not self._is_harmless_config(key)):
            effect.unknown.add(key)
        base, current = self.shapes(key)
        widened = set().union(*(causes for parent in parents.values() for causes in parent.added.values()))
        if base is None or current is None:
            effect.unknown |= own.union(widened, *(parent.causes for parent in parents.values()))
            return effect

        def upstream(inputs: frozenset[tuple[str, str]]) -> Causes:
            touched = ((parents[table], name) for table, name in inputs if table in parents)
            return set().union(*(parent.columns.get(name, ()) for parent, name in touched))

        effect.rows |= upstream(current.rows.inputs)
        if base.rows.signature != current.rows.signature:
            effect.rows |= own or widened | upstream(base.rows.inputs)
        for name, formula in base.columns.items():
            now = current.columns.get(name)
            is_rewritten = now is None or now.signature != formula.signature
            if causes := upstream((now or formula).inputs) | (own if is_rewritten else set()):
                effect.columns[name] = causes
        gone = {
            formula.signature: name for name, formula in base.columns.items() if name not in current.columns
        }
        for name, formula in current.columns.items():
            if name not in base.columns:
                effect.added[name] = own or widened
                if formula.signature in gone:
                    effect.renames[name] = gone.pop(formula.signature)
        return effect

    def _is_harmless_config(self, key: str) -> bool:
        changed = changed_config(self._lineage.manifests.map(lambda manifest: manifest.tables[key]))
        return all(
            name in _HARMLESS_CONFIG
            or name.startswith(("dq_", "re_data_"))
            or (name == "materialized" and set(values) <= _STATELESS)
            for name, values in changed.items()
        )

    def _read(self, key: str, side: int) -> Shape | None:
        manifests = tuple(self._lineage.manifests)
        manifest, node = manifests[side], manifests[side].tables.get(key)
        if node is None:
            return None
        compiled = self._lineage.changes.compiled(key) if key in manifests[1 - side].tables else None
        sql = tuple(compiled)[side] if compiled else self._sql(node, side)
        tables = {
            parent: self._inputs(parent, side) for parent in dependencies(node) if parent in manifest.tables
        }
        return None if sql is None else shape_of(sql, manifest.engine, tables)

    def _sql(self, node: Node, side: int) -> str | None:
        try:
            return tuple(self._renderers)[side].model_sql(node)
        except DqError:
            return self._lineage.changes.compiled_with_ids(node) if node.get("compiled_code") else None

    def _inputs(self, parent: str, side: int) -> dict[str, str]:
        is_readable = (
            parent in self._lineage.affected or self._lineage.nodes[parent].materialized == "ephemeral"
        )
        shape = self._shape(parent, side) if is_readable else None
        found = () if shape else tuple(self._columns_of(parent))
        # A deferred parent is only in the base.
        names = list(shape.columns) if shape else [name.lower() for name in found[side] or found[0]]
        renames = self.renames(parent) if side else {}
        return {name: renames.get(name, name) for name in names}
