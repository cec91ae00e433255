"""Working out each table's policy in one build of the project, from its parents' policies and its SQL."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import TYPE_CHECKING

from dq_dagster.errors import nearest, unknown
from dq_dagster.model.clearance import Clearance
from dq_dagster.privacy.catalog import Catalog
from dq_dagster.privacy.declared import Declared, declared_on
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.artifacts.manifest import Node, display_name, parents_first, physical_name
from dq_dagster.project.config.tables import keys_on
from dq_dagster.project.lineage.names import mentioned_in, with_ids
from dq_dagster.project.project import Project
from dq_dagster.wording import listed

if TYPE_CHECKING:
    from dq_dagster.privacy.value_tracing import Flow
    from dq_dagster.project.lineage.model_code import ModelCode

_SNAPSHOT_TIMES = frozenset({"dbt_valid_from", "dbt_valid_to"})
_TRACED = "Private, as private values may reach them: {}. `dq_private: false` on a column clears it."


@dataclass(frozen=True)
class Traced:
    """A table's policy, and what its children need to know of it."""

    policy: TablePolicy
    #: The names that are declared private on it or upstream.
    names: frozenset[str] = frozenset()
    #: Those of them that no table on the way is known to have.
    unseen: frozenset[str] = frozenset()
    #: As its SQL gives them, for a table whose columns cannot be read.
    outputs: Sequence[str] | None = None
    #: The id of the table whose setting is wrong, and what is wrong with it.
    fault: tuple[str, str] | None = None


class Inheritance:
    def __init__(
        self,
        project: Project,
        catalog: Catalog,
        other: tuple[Project, Catalog] | None = None,
        *,
        is_superseded: bool = False,
    ) -> None:
        """In a diff, what the `other` build declares private is private in this one too.

        The base `is_superseded`: a wrong setting in it is no error where the branch has settings of its own.
        """
        self.project, self._catalog = project, catalog
        self._other, self._is_superseded = other, is_superseded
        self._known: dict[str, Traced] = {}

    def of(self, table_id: str) -> Traced:
        manifest = self.project.manifest

        def parents(key: str) -> list[str]:
            return [parent["unique_id"] for parent in manifest.parents(manifest.tables[key])]

        for key in parents_first(table_id, parents, self._known):
            self._known[key] = self._resolve(manifest.tables[key], [self._known[p] for p in parents(key)])
        return self._known[table_id]

    def columns(self, table_id: str) -> Sequence[str] | None:
        if table_id not in self.project.manifest.tables:
            return None
        return self._catalog.columns(table_id) or self.of(table_id).outputs

    def flow(
        self, sql: str | None, table_ids: Iterable[str], own_names: frozenset[str] = frozenset()
    ) -> "Flow":
        from dq_dagster.privacy.value_tracing import Flow, InputTable

        manifest = self.project.manifest
        nodes = {key: manifest.tables[key] for key in table_ids}
        inputs = {
            key: InputTable(physical_name(node), self.columns(key), self.of(key).policy)
            for key, node in nodes.items()
        }
        inherited = frozenset().union(*(self.of(key).names for key in nodes))
        return Flow(sql and with_ids(sql, nodes.values()), manifest.engine, inputs, own_names, inherited)

    def tables_named_in(self, sql: str) -> list[str]:
        """By their ids, or by their names in the warehouse."""
        tables = self.project.manifest.tables
        named = mentioned_in(sql, {physical_name(node) for node in tables.values()})
        return [key for key, node in tables.items() if f'"{key}"' in sql or physical_name(node) in named]

    @cached_property
    def code(self) -> "ModelCode":
        from dq_dagster.project.lineage.model_code import ModelCode

        return ModelCode(self.project, self.columns)

    def _resolve(self, node: Node, parents: Sequence[Traced]) -> Traced:
        key = node["unique_id"]
        declared = self._declared(node)
        names = declared.names.union(*(parent.names for parent in parents)) - declared.cleared
        vetted = self._vetted(key, declared, parents)
        fault = self._misplaced(key) or next((parent.fault for parent in parents if parent.fault), None)
        traced = Traced(TablePolicy(), names)
        if not fault and (names or any(parent.policy.has_private for parent in parents)):
            # A run has followed the SQL under these very settings, and it could ask the warehouse.
            is_vetted = not self._catalog.is_live and vetted is self._catalog.clearance(key) is not None
            if is_vetted and vetted and vetted.error:
                fault = key, vetted.error
            elif is_vetted:
                traced = Traced(self._policy(key, names, None), names)
            else:
                traced = self._follow(node, declared, names, parents)
                fault = traced.fault
        elif not fault and not self._catalog.is_live:
            traced = Traced(self._policy(key, names, None))
        if fault:
            closed = TablePolicy.closed(error=self._explain(fault, key))
            return Traced(replace(closed, vetted=vetted and replace(vetted, series=())), names, fault=fault)
        written = next((written for _, name, written in keys_on(node) if name == "time_filter"), None)
        written = written or self.project.table_defaults.get("time_filter")
        policy = replace(
            traced.policy,
            cleared=declared.cleared,
            vetted=vetted,
            time_filter=str(written.value) if written and written.value else None,
            find_exposure=partial(self._find_exposure, key),
        )
        return replace(traced, policy=policy)

    def _declared(self, node: Node) -> Declared:
        own = declared_on(self.project, node)
        if not (self._other and (twin := self._twin(node["unique_id"]))):
            return own
        borrowed = declared_on(self._other[0], twin).names - own.names
        return replace(own, borrowed=borrowed, cleared=own.cleared - borrowed)

    def _twin(self, key: str) -> Node | None:
        return self._other[0].manifest.tables.get(key) if self._other else None

    def _is_checked(self, key: str) -> bool:
        return not (self._is_superseded and self._twin(key))

    def _vetted(self, key: str, declared: Declared, parents: Sequence[Traced]) -> Clearance | None:
        """The table's stored clearance if it still holds, and otherwise an empty one."""
        upstream = sorted({parent.policy.vetted.settings for parent in parents if parent.policy.vetted})
        if not declared.names and not upstream:
            return None
        settings = repr([sorted(declared.names), sorted(declared.cleared), upstream])
        digest = hashlib.sha256(settings.encode()).hexdigest()[:24]
        stored = self._catalog.clearance(key)
        return stored if stored and stored.settings == digest else Clearance(digest)

    def _misplaced(self, key: str) -> tuple[str, str] | None:
        mistakes = self.project.mistakes.on(key) if self._is_checked(key) else []
        return next(((key, mistake.message) for mistake in mistakes if mistake.is_about_privacy), None)

    def _follow(
        self, node: Node, declared: Declared, names: frozenset[str], parents: Sequence[Traced]
    ) -> Traced:
        key = node["unique_id"]
        columns = self._catalog.columns(key)
        flows, code = self._flows(node, declared, parents)
        outputs = flows[0].outputs if flows else None
        columns = columns or outputs
        renamed = {
            new: old for new, old in self._catalog.renamed(key, names).items() if new not in declared.cleared
        }
        # A private field makes its whole struct private.
        private = names | renamed.keys() | {name.partition(".")[0] for name in names}
        carriers: set[str] = set()
        if columns:
            for flow in flows:
                carriers |= set(columns) - flow.public_among(columns, code) - _SNAPSHOT_TIMES
        elif all(flow.passes_unlisted for flow in flows):
            carriers = {name for flow in flows for name, carried in flow.carried.items() if carried}
        else:
            return Traced(replace(TablePolicy.closed(), private=private), names)
        carriers -= private | declared.cleared
        notes = (_TRACED.format(listed(sorted(carriers), 8)),) if carriers else ()
        policy = replace(self._policy(key, private | carriers, columns), notes=notes, renamed=renamed)

        read = {name for flow in flows for name in flow.names_read}
        in_twin = self._other[1].columns(key) if self._other else None
        seen = {*(columns or ()), *read, *renamed.values(), *(in_twin or ())}
        unseen = frozenset(
            name
            for name in declared.own.union(declared.shared, *(parent.unseen for parent in parents))
            if not {name, name.partition(".")[0]} & seen
        )
        problem = self._misspelt(key, declared, unseen, sorted(read.union(columns or ()) - private))
        return Traced(policy, names, unseen, outputs, (key, problem) if problem else None)

    def _flows(self, node: Node, declared: Declared, parents: Sequence[Traced]) -> tuple[list["Flow"], str]:
        """None are read where no private value can enter the SQL."""
        if node["resource_type"] not in ("model", "snapshot"):
            return [], ""
        code = self.code.text(node)
        if not any(parent.policy.has_private for parent in parents) and not mentioned_in(
            code, declared.names
        ):
            return [], code
        table_ids = [parent["unique_id"] for parent in self.project.manifest.parents(node)]
        versions: Sequence[str | None] = self.code.versions(node) or [None]
        return [self.flow(sql, table_ids, declared.names) for sql in versions], code

    def _policy(self, key: str, private: frozenset[str], columns: Sequence[str] | None) -> TablePolicy:
        if not self._catalog.is_live:
            private |= {
                column.name.lower() for column in self._catalog.stored_columns(key) if column.private_as
            }
        columns = columns or self._catalog.columns(key)
        if not columns:
            return TablePolicy(bool(private), private)
        public = frozenset(columns) - private
        has_private = len(public) < len(set(columns))
        return TablePolicy(has_private, private, public if has_private else None)

    def _misspelt(
        self, key: str, declared: Declared, unseen: frozenset[str], public: Sequence[str]
    ) -> str | None:
        """A name that is no column would leave public the column that was meant."""
        columns = self._catalog.columns(key)
        for name in sorted(unseen) if self._is_checked(key) else ():
            is_required = name in declared.own and columns
            if is_required or (_is_a_slip(name, public) and not self._is_in_any_table(name)):
                return f"private_columns: {unknown('column', name, columns or public)}"
        return None

    def _is_in_any_table(self, name: str) -> bool:
        tables = self.project.manifest.tables
        return any(name in (self._catalog.columns(key) or ()) for key in tables)

    def _explain(self, fault: tuple[str, str], key: str) -> str:
        table_id, problem = fault
        if table_id == key:
            return problem
        name = display_name(self.project.manifest.tables[table_id])
        return f"it is built from {name}, whose privacy setting is wrong: {problem}"

    def _find_exposure(self, key: str, sql: str) -> str | None:
        """`sql` is an expression over the table. With a subquery, it can read other tables too."""
        policy, columns = self.of(key).policy, self.columns(key) or ()
        if sql.lower() in columns:
            return f"{sql} is private" if policy.hides(sql) else None
        others = self.tables_named_in(sql) if re.search(r"(?i)\bfrom\b", sql) else []
        policies = [policy, *(self.of(other).policy for other in others)]
        if not any(each.has_private for each in policies):
            return None
        from dq_dagster.privacy.value_tracing import describe_exposure

        flow = self.flow(f'select (\n{sql}\n) as dq_value from "{key}"', [key, *others])
        return describe_exposure(flow, {name for each in policies for name in each.private})


def _is_a_slip(name: str, columns: Sequence[str]) -> bool:
    """Whether a name is nearly a column's, holds one among other words, or is a pattern for one."""
    pattern = name.replace("%", "*").replace(".*", "*")
    return bool(
        nearest(name, columns, 0.8)
        or mentioned_in(name, columns)
        or any(fnmatchcase(column, pattern) for column in columns)
    )
