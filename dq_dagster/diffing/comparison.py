"""A branch beside its base. It gives any one model's diff on request, from any thread."""

import copy
import logging
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from typing_extensions import Self

from dq_dagster.diffing.changes import UNKNOWN
from dq_dagster.diffing.compare.connections import Connections
from dq_dagster.diffing.compare.sides import Side
from dq_dagster.diffing.compare.table_pair import TableDeclarations, TablePair, absent
from dq_dagster.diffing.compare.verdicts import compare
from dq_dagster.diffing.evidence import BuildEvidence
from dq_dagster.diffing.large_seeds import holds_file, with_checksums
from dq_dagster.diffing.lineage import Lineage
from dq_dagster.diffing.measures import Both
from dq_dagster.diffing.monitors.checking import MonitorChecks
from dq_dagster.diffing.newer_rows import Until, check_until, cut_off
from dq_dagster.diffing.options import DiffRequest, Scope
from dq_dagster.diffing.predecessors import follow_renames
from dq_dagster.diffing.results import Doubt, ModelDiff, NotCompared
from dq_dagster.errors import DqError, WarehouseError
from dq_dagster.privacy.policies import Privacy
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.artifacts.code import lacks_checksum
from dq_dagster.project.artifacts.keys import Key, declared_keys
from dq_dagster.project.artifacts.manifest import Node
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.config.tables import keys_on, settings_of
from dq_dagster.project.context import RunContext
from dq_dagster.warehouse.connection import Credentials, MissingRelation, OtherDatabase
from dq_dagster.warehouse.execution import on_behalf_of
from dq_dagster.warehouse.types import Columns

if TYPE_CHECKING:
    from dq_dagster.diffing.impact import Impacts
    from dq_dagster.project.lineage.effects import TracedSql

logger = logging.getLogger(__name__)


class Comparison:
    """Two builds of a project, and the diffs between their tables.

    It connects when a diff first needs to, and holds the connections until it is closed.
    """

    def __init__(
        self,
        builds: Both[Build],
        context: RunContext,
        *,
        base_credentials: Credentials | None = None,
        allow_download: bool = False,
        until: Until | None = None,
    ) -> None:
        check_until(until)
        builds, base_names = follow_renames(builds)
        self._set_builds(builds, base_names)
        self.until = until
        self._base_credentials = base_credentials
        self._allow_download = allow_download
        self.context = context
        self._defaults = builds.current.project.table_defaults
        #: Shared with its forks, so that the SQL is followed once.
        self._traced: list[TracedSql] = []
        self._start(None)
        if seeds := self._unchanged_large_seeds():
            self._set_builds(self.builds.map(lambda build: with_checksums(build, seeds)), base_names)

    def _set_builds(self, builds: Both[Build], base_names: Mapping[str, str]) -> None:
        self.builds, self.lineage = builds, Lineage(builds, base_names)
        self.evidence = BuildEvidence(builds, self.lineage)

    def _unchanged_large_seeds(self) -> list[str]:
        """Those that the branch has not loaded, as a slim build does not, and whose file the base's table holds."""
        build, unchanged = self.builds.current, []
        with self.fork() as reader:
            for key, node in build.manifest.tables.items():
                is_in_doubt = lacks_checksum(node) and self.lineage.nodes[key].modified == (UNKNOWN,)
                if not (is_in_doubt and build.is_checked_out and self.evidence.doubt(key)):
                    continue
                # A base that cannot be read is reported when the seed is compared.
                with suppress(DqError):
                    table = reader._side(key, True)
                    is_private = any(map(reader.privacy.of(key).hides, table.columns.names))
                    if not is_private and holds_file(table, build, node):
                        unchanged.append(key)
        return unchanged

    def fork(self, connections: Connections | None = None) -> "Comparison":
        """The same two builds, asked afresh. It is cancelled and closed by itself."""
        other = copy.copy(self)
        other._start(connections)
        return other

    def _start(self, connections: Connections | None) -> None:
        self._connections = connections
        self.is_cancelled = False
        self._impacts: Impacts | None = None
        self._connecting, self._tracing = threading.Lock(), threading.Lock()
        self.privacy = Privacy.of_builds((build.project for build in self.builds), self.column_names)
        self._pair = cache(self._make_pair)
        self._side = cache(self._read_side)
        self.monitors = MonitorChecks(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def connections(self) -> Connections:
        with self._connecting:
            self._connections = self._connections or Connections(
                self.context.credentials, self._base_credentials, allow_download=self._allow_download
            )
            if self.is_cancelled:
                self._connections.cancel()
            return self._connections

    @property
    def open_connections(self) -> Connections | None:
        return self._connections

    @property
    def impacts(self) -> "Impacts":
        from dq_dagster.diffing.impact import Impacts

        with self._tracing:
            if not self._impacts:
                warehouse = self.connections.current
                self._impacts = Impacts(
                    self.lineage, self.builds, warehouse, self.column_names, *self._traced
                )
                # After a cancellation every table seems to have no columns.
                if not self._traced and not self.is_cancelled:
                    self._traced[:] = [self._impacts.traced()]
            return self._impacts

    def table(self, name: str, scope: Scope | None = None) -> TablePair:
        """A model's two sides, for single diffs. It raises `NotCompared`, with the reason, if it does not have two."""
        key = self.lineage.find(name)
        scope = scope or Scope()
        # Lifting a limit that the table is within should not mean comparing it again.
        usual = self._pair(key, self._scope(key, replace(scope, max_rows=None)))
        if scope.max_rows is None or (scope.max_rows == math.inf and not usual.is_too_large):
            return usual
        return self._pair(key, self._scope(key, scope))

    def model(self, name: str, request: DiffRequest | None = None, scope: Scope | None = None) -> ModelDiff:
        """One model's result. Whatever goes wrong with it is in the result."""
        node = self.lineage.nodes[self.lineage.find(name)]
        heading = ModelDiff(
            node.id,
            node.name,
            node.change,
            "error",
            modified=node.modified,
            code_diff=self.lineage.changes.code_diff(node.id) if node.modified else "",
            base_name=node.base_name,
        )
        return self.judge(lambda: self.table(node.id, scope), request, heading)

    @staticmethod
    def judge(
        make_pair: Callable[[], TablePair], request: DiffRequest | None, heading: ModelDiff
    ) -> ModelDiff:
        try:
            with on_behalf_of(heading.id):
                return compare(make_pair(), request or DiffRequest(), heading)
        except NotCompared as reason:
            return replace(
                heading, verdict="not_compared", reason=str(reason), build_command=reason.build_command
            )
        except DqError as error:
            return replace(heading, verdict="error", reason=str(error))
        except Exception as error:
            # A fault of ours on one model must not cost the others their results.
            logger.exception("Unexpected failure on %s", heading.name)
            return replace(
                heading, verdict="error", reason=f"An unexpected {type(error).__name__}; see the log."
            )

    def columns(self, key: str) -> Both[Columns]:
        """A table's columns in the warehouse on both sides. A side that cannot be read has none."""

        def of_side(is_base: bool) -> Columns:
            try:
                return self._side(key, is_base).columns
            except DqError:
                return Columns([])

        return Both(of_side(True), of_side(False))

    def column_names(self, key: str) -> Both[Sequence[str]]:
        return self.columns(key).map(lambda columns: columns.names)

    def why_not_built(self, key: str) -> str | None:
        """Why the branch has no table of its own for a model. One left by an earlier build does not count."""
        try:
            self._side(key, False)
        except NotCompared as reason:
            return str(reason)
        doubt = self.evidence.doubt(key)
        return doubt.text if doubt and doubt.is_unbuilt else None

    def cancel(self) -> None:
        """Stop the queries that are running, and refuse new ones."""
        self.is_cancelled = True
        if self._connections:
            self._connections.cancel()

    def close(self) -> None:
        if self._connections:
            self._connections.close()

    def settings(self, key: str) -> TableSettings:
        """The table's settings, with dbt's `event_time` standing in for a time filter."""
        node = self._node(key)
        settings = settings_of(node, self._defaults)
        event_time = (node.get("config") or {}).get("event_time")
        return settings.model_copy(update={"time_filter": settings.time_filter or event_time})

    def _node(self, key: str) -> Node:
        base, current = self.lineage.manifests
        return current.tables.get(key) or base.tables[key]

    def _scope(self, key: str, given: Scope) -> Scope:
        settings = self.settings(key)
        usual = {
            "key": settings.diff_key,
            "exclude_columns": settings.diff_exclude_columns,
            "where": settings.diff_where,
            "tolerance": settings.diff_tolerance,
            "max_rows": settings.diff_max_rows,
            "approximate": settings.approximate,
        }
        filled: dict[str, Any] = {
            name: value for name, value in usual.items() if getattr(given, name) is None
        }
        if filled.get("where"):
            own = {name: written for _, name, written in keys_on(self._node(key))}
            filled["where_setting"] = {**self._defaults, **own}["diff_where"].name
        return replace(given, **filled)

    def _make_pair(self, key: str, scope: Scope) -> TablePair:
        sides, policy = self._sides(key), self.privacy.of(key)
        policy.check()
        keys = [Key(scope.key, "diff_key", is_explicit=True)] if scope.key else []
        for manifest in reversed(tuple(self.lineage.manifests)):
            if key in manifest.tables and not scope.key:
                keys += declared_keys(manifest, manifest.tables[key])
        declared = TableDeclarations(
            keys, policy, lambda: self.impacts.renames(key), self.evidence.doubt(key)
        )
        pair = TablePair(sides, scope, declared, self.connections)
        return cut_off(pair, self.settings(key), self.until) if self.until else pair

    def _sides(self, key: str) -> Both[Side]:
        change = self.lineage.nodes[key].change
        if change == "removed":
            base = self._side(key, True)
            return Both(base, absent(base))
        current = self._side(key, False)
        base = absent(current) if change == "added" else self._side(key, True)
        if base.warehouse is current.warehouse and base.warehouse.dialect.same_name(
            base.source, current.source
        ):
            advice = (
                "" if self._base_credentials else " (if the base is another database, give --base-target)"
            )
            is_source = self.lineage.nodes[key].type == "source"
            raise NotCompared(
                f"both sides are the one relation {current.source}{'' if is_source else advice}"
            )
        if (doubt := self.evidence.doubt(key)) and doubt.is_unbuilt:
            raise doubt.as_refusal()
        return Both(base, current)

    def _read_side(self, key: str, is_base: bool) -> Side:
        manifests, who = self.lineage.manifests, "the base" if is_base else "the branch"
        relation = (manifests.base if is_base else manifests.current).tables.get(key, {}).get("relation_name")
        if not relation:
            raise NotCompared(
                f"it is ephemeral in {who}, and has no table; its changes show in the models that use it"
            )
        connections = self.connections
        warehouse, address = (
            connections.reader_of_base(relation) if is_base else (connections.current, relation)
        )
        try:
            return Side(warehouse, address, warehouse.columns(address))
        except MissingRelation:
            if is_base or self.lineage.nodes[key].type == "source":
                raise NotCompared(f"{who} did not build it: there is no {relation}") from None
            doubt = self.evidence.doubt(key)
            cause = doubt.reason if doubt and doubt.is_unbuilt else "the branch did not build it"
            missing = Doubt(
                f"{cause}: there is no {relation}", self.evidence.build_command(key, is_missing=True)
            )
            raise missing.as_refusal() from None
        except OtherDatabase:
            option = "--base-target" if is_base else "--target"
            raise WarehouseError(
                f"{who.capitalize()}'s {relation} is in a database that this connection does not read. "
                f"Name the dbt target that built it with {option}."
            ) from None
