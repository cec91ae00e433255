"""Following changes of code through the SQL, to the columns and rows that they can alter."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Literal

from dq_dagster.project.artifacts.manifest import Manifest, dependencies, materialization, parents_first
from dq_dagster.project.lineage.shapes import Shape, shape_of
from dq_dagster.project.lineage.sql_trees import THIS

#: How a table's own code differs: not at all, in ways that its SQL shows, in its rows, or beyond what SQL shows.
OwnChange = Literal["none", "sql", "rows", "unknown"]
#: The ids of the changed tables that something comes from.
ChangedTables = set[str]
#: The two versions of the code, as indexes.
BEFORE, AFTER = 0, 1


@dataclass
class Effect:
    """What the changes can do to one table."""

    rows: ChangedTables = field(default_factory=set)
    unknown: ChangedTables = field(default_factory=set)
    columns: dict[str, ChangedTables] = field(default_factory=dict)
    added: dict[str, ChangedTables] = field(default_factory=dict)
    #: The earlier name by the later one, for columns with the same expression.
    renames: dict[str, str] = field(default_factory=dict)

    @property
    def causes(self) -> ChangedTables:
        """The changed models behind whatever existing readers of this table could notice."""
        return self.rows.union(self.unknown, *self.columns.values())


@dataclass
class TracedSql:
    """What has been worked out so far, free of any connection."""

    shapes: dict[tuple[str, int], Shape | None] = field(default_factory=dict)
    effects: dict[str, Effect] = field(default_factory=dict)

    def copy(self) -> "TracedSql":
        return TracedSql(dict(self.shapes), dict(self.effects))


class Effects:
    """Compares two versions of a project's code. A diff and the cause of a finding both rest on it."""

    def __init__(
        self,
        manifests: Sequence[Manifest],
        affected: Set[str],
        own_change_of: Callable[[str], OwnChange],
        sql_of: Callable[[str, int], str | None],
        columns_of: Callable[[str], Iterable[Sequence[str]]],
        known: TracedSql | None = None,
    ) -> None:
        """
        Args:
            manifests: The code before and after.
            affected: The changed tables and all that are built from them.
            own_change_of: Tells how an affected table's own code differs.
            sql_of: Gives a table's SQL on one side, in which tables are called by their ids.
            columns_of: Gives a table's columns in the warehouse on each side; none for a side that lacks it.
            known: What an earlier object has worked out for the same code.
        """
        self._manifests, self._affected, self._own_change_of = manifests, affected, own_change_of
        self._sql_of, self._columns_of = sql_of, columns_of
        self.traced = known.copy() if known else TracedSql()
        self._lock = threading.RLock()

    def on(self, key: str) -> Effect:
        """What the changes can do to a table."""
        if key not in self._affected:
            return Effect()
        with self._lock:
            for each in parents_first(key, self._affected_parents, self.traced.effects):
                self.traced.effects[each] = self._work_out(each)
            return self.traced.effects[key]

    def renames(self, key: str) -> Mapping[str, str]:
        return self.traced.effects.get(key, Effect()).renames

    def shape(self, key: str, side: int) -> Shape | None:
        """What a model's columns are made from, or None. A side at a time: the two together may have a cycle."""
        with self._lock:
            if (key, side) not in self.traced.shapes:
                self.traced.shapes[key, side] = self._read(key, side)
            return self.traced.shapes[key, side]

    def _affected_parents(self, key: str) -> set[str]:
        """Only the later edges count. With the earlier ones too, a reversed edge would make a cycle."""
        return {
            parent
            for parent in dependencies(self._manifests[AFTER].tables.get(key, {}))
            if parent in self._affected
        }

    def _work_out(self, key: str) -> Effect:
        change = self._own_change_of(key)
        if change == "rows":
            return Effect(rows={key})
        parents = {parent: self.traced.effects[parent] for parent in self._affected_parents(key)}
        own = set() if change == "none" else {key}
        effect = Effect(
            rows=set().union(*(parent.rows for parent in parents.values())),
            unknown=set().union(*(parent.unknown for parent in parents.values())),
        )
        if change == "unknown":
            effect.unknown.add(key)
        before, after = self.shape(key, BEFORE), self.shape(key, AFTER)
        widened = set().union(*(causes for parent in parents.values() for causes in parent.added.values()))
        if before is None or after is None:
            effect.unknown |= own.union(widened, *(parent.causes for parent in parents.values()))
            return effect

        def upstream(inputs: frozenset[tuple[str, str]]) -> ChangedTables:
            touched = ((parents[table], name) for table, name in inputs if table in parents)
            return set().union(*(parent.columns.get(name, ()) for parent, name in touched))

        effect.rows |= upstream(after.rows.inputs)
        if before.rows.signature != after.rows.signature:
            effect.rows |= own or widened | upstream(before.rows.inputs)
        for name, formula in before.columns.items():
            now = after.columns.get(name)
            is_rewritten = now is None or now.signature != formula.signature
            if causes := upstream((now or formula).inputs) | (own if is_rewritten else set()):
                effect.columns[name] = causes
        gone = {
            formula.signature: name for name, formula in before.columns.items() if name not in after.columns
        }
        for name, formula in after.columns.items():
            if name not in before.columns:
                effect.added[name] = own or widened
                if formula.signature in gone:
                    effect.renames[name] = gone.pop(formula.signature)
        return effect

    def _read(self, key: str, side: int) -> Shape | None:
        manifest = self._manifests[side]
        sql = self._sql_of(key, side) if key in manifest.tables else None
        if sql is None:
            return None
        parents = (parent["unique_id"] for parent in manifest.parents(manifest.tables[key]))
        tables = {parent: self._inputs(parent, side) for parent in parents}
        if THIS in sql:
            tables[THIS] = {name: name for name in self._columns_in_warehouse(key, side)}
        return shape_of(sql, manifest.engine, tables)

    def _inputs(self, parent: str, side: int) -> dict[str, str]:
        is_ephemeral = materialization(self._manifests[side].tables[parent]) == "ephemeral"
        shape = self.shape(parent, side) if parent in self._affected or is_ephemeral else None
        names = list(shape.columns) if shape else self._columns_in_warehouse(parent, side)
        renames = self.renames(parent) if side == AFTER else {}
        return {name: renames.get(name, name) for name in names}

    def _columns_in_warehouse(self, key: str, side: int) -> list[str]:
        found = tuple(self._columns_of(key))
        # A deferred table is only in a diff's base.
        return [name.lower() for name in found[side] or found[BEFORE]]
