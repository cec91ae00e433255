"""Working out each table's policy in one build of the project, from its parents' policies and its SQL."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING

from dq_dagster.errors import nearest, unknown
from dq_dagster.model.clearance import Clearance
from dq_dagster.privacy.catalog import Catalog
from dq_dagster.privacy.declared import Declarations, Declared, Fault
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.artifacts.manifest import Node, display_name, parents_first, physical_name
from dq_dagster.project.lineage.names import mentioned_in, with_ids
from dq_dagster.wording import listed

# These import sqlglot, which a project without private columns never needs.
if TYPE_CHECKING:
    from dq_dagster.privacy.value_tracing import Flow
    from dq_dagster.project.lineage.model_code import ModelCode

_SNAPSHOT_TIMES = frozenset({"dbt_valid_from", "dbt_valid_to"})
_REACHED_NOTE = "Private, as private values may reach them: {}. `dq_private: false` on a column clears it."


@dataclass(frozen=True)
class Traced:
    """A table's policy, and what its children need to know of it."""

    policy: TablePolicy
    #: Private names that neither this table nor any upstream is known to have. One may be misspelt.
    unseen: frozenset[str] = frozenset()
    #: The columns that its SQL gives, for a table that is ephemeral or not built.
    outputs: Sequence[str] | None = None
    fault: Fault | None = None


class Inheritance:
    def __init__(
        self, declared: Declarations, catalog: Catalog, other_catalog: Catalog | None = None
    ) -> None:
        """In a diff, a private name may be a column of the other build only, which `other_catalog` describes."""
        self.project, self.declared = declared.project, declared
        self._catalog, self._other_catalog = catalog, other_catalog
        self._known: dict[str, Traced] = {}

    def of(self, table_id: str) -> Traced:
        for key in parents_first(table_id, self._parents_to_follow, self._known):
            self._known[key] = self._resolve(key)
        return self._known[table_id]

    def columns(self, table_id: str) -> Sequence[str] | None:
        """A table's column names, in lower case and in order. None if they are not known."""
        if table_id not in self.project.manifest.tables:
            return None
        return self._catalog.columns(table_id) or self.of(table_id).outputs

    def flow(self, sql: str | None, table_ids: Iterable[str]) -> "Flow":
        """Where the private values of these tables go in a query that reads them."""
        from dq_dagster.privacy.value_tracing import Flow, InputTable

        manifest = self.project.manifest
        nodes = {key: manifest.tables[key] for key in table_ids}
        inputs = {
            key: InputTable(physical_name(node), self.columns(key), self.of(key).policy)
            for key, node in nodes.items()
        }
        inherited = frozenset().union(*(self.declared.of(key).names for key in nodes))
        return Flow(sql and with_ids(sql, nodes.values()), manifest.engine, inputs, inherited_names=inherited)

    @cached_property
    def code(self) -> "ModelCode":
        from dq_dagster.project.lineage.model_code import ModelCode

        return ModelCode(self.project, self.columns)

    def _parents_to_follow(self, key: str) -> list[str]:
        return self.declared.parents(key) if self._must_follow_sql(key) else []

    def _must_follow_sql(self, key: str) -> bool:
        """Away from the warehouse, what a run found under the same settings is better than a new guess."""
        declared = self.declared.of(key)
        if declared.fault or not declared.digest:
            return False
        return self._catalog.is_live or self._stored_clearance(key) is None

    def _stored_clearance(self, key: str) -> Clearance | None:
        """What the last run found, unless a privacy setting has changed since."""
        stored = self._catalog.clearance(key)
        return stored if stored and stored.settings == self.declared.of(key).digest else None

    def _resolve(self, key: str) -> Traced:
        declared = self.declared.of(key)
        clearance = (self._stored_clearance(key) or Clearance(declared.digest)) if declared.digest else None
        if self._must_follow_sql(key):
            traced = self._follow(key, declared)
        elif declared.fault or not clearance:
            traced = Traced(self._policy(key, declared.names), fault=declared.fault)
        else:
            found = TablePolicy(clearance.has_private, clearance.private, clearance.public)
            traced = Traced(found, fault=Fault(key, clearance.error) if clearance.error else None)
        if traced.fault:
            policy = TablePolicy.closed(error=self._word_fault(traced.fault, key))
            clearance = clearance and replace(clearance, series=())
        else:
            policy = replace(traced.policy, cleared=declared.cleared)
        return replace(traced, policy=replace(policy, vetted=clearance))

    def _follow(self, key: str, declared: Declared) -> Traced:
        node = self.project.manifest.tables[key]
        parents = {
            parent: self._known[parent] for parent in self.declared.parents(key) if parent in self._known
        }
        if fault := next((parent.fault for parent in parents.values() if parent.fault), None):
            return Traced(TablePolicy.closed(), fault=fault)

        flows = self._flows(node, declared, list(parents))
        outputs = flows[0].outputs if flows else None
        columns = self._catalog.columns(key) or outputs
        renamed = self._catalog.renamed(key, declared.names, declared.cleared)
        # A private field, such as address.city, makes its whole struct private.
        named = declared.names.union(renamed, (name.partition(".")[0] for name in declared.names))
        if node["resource_type"] == "source":
            # A source has a parent only if it is another name for that table.
            named = named.union(*(parent.policy.private for parent in parents.values()))
        reached = self._reached(node, flows, columns, named)
        if reached is None:
            policy = replace(TablePolicy.closed(), private=named)
        else:
            reached -= named | declared.cleared
            notes = (_REACHED_NOTE.format(listed(sorted(reached), 8)),) if reached else ()
            policy = replace(self._policy(key, named | reached, columns), notes=notes, renamed=renamed)
            if columns and any(p.policy.has_private or p.policy.public for p in parents.values()):
                # Even if no private value reaches the table now, one may have reached a column that is gone.
                policy = replace(policy, public=frozenset(columns) - policy.private)

        in_other_build = self._other_catalog.columns(key) if self._other_catalog else None
        seen = {*(columns or ()), *(name for flow in flows for name in flow.names_read)}
        accounted_for = {*seen, *renamed.values(), *(in_other_build or ())}
        expected = declared.own.union(declared.shared, *(parent.unseen for parent in parents.values()))
        unseen = frozenset(name for name in expected if not {name, name.partition(".")[0]} & accounted_for)
        return Traced(
            policy, unseen, outputs, self._find_misspelt(key, unseen, columns, sorted(seen - named))
        )

    def _flows(self, node: Node, declared: Declared, parents: Sequence[str]) -> list["Flow"]:
        """One for each query that may have filled the table, or none if reading them would tell nothing."""
        if node["resource_type"] not in ("model", "snapshot"):
            return []
        is_worth_reading = (
            any(self._known[parent].policy.has_private for parent in parents)
            or mentioned_in(self.code.text(node), declared.written)
            or (declared.own and not self._catalog.columns(node["unique_id"]))
        )
        versions: Sequence[str | None] = (self.code.versions(node) or [None]) if is_worth_reading else []
        own_columns = self._catalog.columns(node["unique_id"])
        return [
            replace(self.flow(sql, parents), own_names=declared.written, own_columns=own_columns)
            for sql in versions
        ]

    def _reached(
        self, node: Node, flows: Sequence["Flow"], columns: Sequence[str] | None, named: frozenset[str]
    ) -> set[str] | None:
        """The columns that private values may reach. None if that is any, and the columns are not known."""
        flows = [flow for flow in flows if flow.reads_private(self.code.text(node))]
        if not columns:
            if not all(flow.passes_unlisted for flow in flows):
                return None
            return {name for flow in flows for name, carried in flow.carried.items() if carried}
        reached: set[str] = set()
        for flow in flows:
            reached |= set(columns) - flow.public_among(columns, self.code.text(node)) - _SNAPSHOT_TIMES
        for hook in _writing_hooks(node):
            if mentioned_in(hook, named | reached):
                reached |= mentioned_in(hook, columns)
        return reached

    def _policy(self, key: str, private: frozenset[str], columns: Sequence[str] | None = None) -> TablePolicy:
        if not self._catalog.is_live:
            private |= {
                column.name.lower() for column in self._catalog.stored_columns(key) if column.private_as
            }
        if not private:
            return TablePolicy()
        columns = columns or self._catalog.columns(key)
        if not columns:
            return TablePolicy(has_private=True, private=private)
        has_private = not private.isdisjoint(columns)
        return TablePolicy(has_private, private, frozenset(columns) - private if has_private else None)

    def _find_misspelt(
        self, key: str, unseen: frozenset[str], columns: Sequence[str] | None, public: Sequence[str]
    ) -> Fault | None:
        """A name that is no column would leave public the column that was meant.

        A list for many tables may name what this one lacks, so there only a near miss is wrong.
        """
        for name in sorted(unseen) if self.declared.must_be_right(key) else ():
            is_required = columns and name in self.declared.of(key).own
            if is_required or (_is_near_miss(name, public) and not self._is_in_any_table(name)):
                return Fault(key, f"private_columns: {unknown('column', name, columns or public)}")
        return None

    def _is_in_any_table(self, name: str) -> bool:
        # Asking the warehouse about each table is slow, so those whose YAML lists the name come first.
        tables = self.project.manifest.tables
        likely_first = sorted(tables, key=lambda key: name not in (tables[key].get("columns") or ()))
        return any(name in (self._catalog.columns(key) or ()) for key in likely_first)

    def _word_fault(self, fault: Fault, key: str) -> str:
        if fault.table_id == key:
            return fault.problem
        name = display_name(self.project.manifest.tables[fault.table_id])
        return f"it is built from {name}, whose privacy setting is wrong: {fault.problem}"


def _writing_hooks(node: Node) -> list[str]:
    """The SQL of those post-hooks that can move a value from one column to another."""
    hooks = map(str, (node.get("config") or {}).get("post-hook") or ())
    return [hook for hook in hooks if re.search(r"(?i)\b(update|insert|merge)\b", hook)]


def _is_near_miss(name: str, columns: Sequence[str]) -> bool:
    """Whether a name is nearly a column's, holds one among other words, or is a pattern for one."""
    pattern = name.replace("%", "*").replace(".*", "*")
    return bool(
        nearest(name, columns, 0.8)
        or mentioned_in(name, columns)
        or any(fnmatchcase(column, pattern) for column in columns)
    )
