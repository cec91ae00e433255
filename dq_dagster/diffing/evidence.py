"""Whether each side's table is known to have been built from that side's code, and after its parents."""

import json
import os
import shlex
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

from dq_dagster.diffing.changes import changed_config
from dq_dagster.diffing.lineage import Lineage
from dq_dagster.diffing.measures import Both
from dq_dagster.diffing.results import Doubt
from dq_dagster.project.artifacts.attempts import BuildAttempt
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.artifacts.manifest import dependencies, display_name, parents_first, reachable
from dq_dagster.project.config.profile import secrets_in
from dq_dagster.project.config.settings import PREFIXES
from dq_dagster.wording import listed

_BAD_OUTCOMES = {
    "failed": "dbt failed to build it {where}",
    "skipped": "dbt skipped it {where}",
    "partial": "dbt built only some of its batches {where}",
    "sampled": "dbt built it {where} with --empty or --sample",
}
_NO_RECORD = "there is no record that dbt built it on the branch"
_DEFERRED = "the branch deferred it, and did not build it"
_EDITED = "its code may have changed since dbt built it"


@dataclass(frozen=True)
class _Gap:
    """What is missing from the evidence for a table of the branch."""

    reason: str
    #: The topmost tables that have to be built again, with all that is downstream of them.
    roots: frozenset[str]
    is_unbuilt: bool = False
    #: Whether the tables that were built from this one are in doubt too.
    spreads: bool = True


class BuildEvidence:
    """Tells whether each table of the branch was built from today's code.

    It reads only dbt's artifacts, once for each table. Threads may share it.
    """

    def __init__(self, builds: Both[Build], lineage: Lineage) -> None:
        self._builds, self._lineage = builds, lineage
        self._branch = builds.current
        self._gaps: dict[str, _Gap | None] = {}
        self._command = cache(self._command_for)
        self._lock = threading.Lock()

    def doubt(self, key: str) -> Doubt | None:
        """Why a comparison of this table cannot be trusted, or None if it can."""
        if key in self._branch.manifest.tables and (gap := self._gap(key)):
            may_differ = key in self._lineage.affected
            return Doubt(gap.reason, self.build_command(key), may_differ or gap.is_unbuilt, gap.is_unbuilt)
        # A base is often only compiled, so its tables are trusted unless its own artifacts speak against them.
        base = self._builds.base
        attempt = base.last_attempt(key) if key in base.manifest.tables else None
        if attempt and attempt.outcome != "built":
            return Doubt(_BAD_OUTCOMES[attempt.outcome].format(where="in the base"))
        return None

    def doubt_about_query(self, tables: Iterable[str]) -> Doubt | None:
        """The gravest doubt about the tables that a query reads, with the name of the one that it is about."""
        doubts = {
            key: doubt
            for key in sorted(tables)
            # A query reads a table from the base if the branch neither affects nor built it.
            if (doubt := self.doubt(key)) and (key in self._lineage.affected or not doubt.is_unbuilt)
        }
        if not doubts:
            return None
        key = max(doubts, key=lambda key: doubts[key].forbids_same)
        return replace(doubts[key], reason=f"{self._lineage.nodes[key].name}: {doubts[key].reason}")

    def build_command(self, key: str, *, is_missing: bool = False) -> str:
        """The dbt command after which a table of the branch has evidence. The parents of a missing one may be too."""
        gap = self._gap(key)
        return self._command(gap.roots if gap else frozenset([key]), is_missing)

    def _gap(self, key: str) -> _Gap | None:
        with self._lock:
            for table in parents_first(key, self._parents, self._gaps):
                self._gaps[table] = self._find_gap(table)
            return self._gaps[key]

    def _parents(self, key: str) -> set[str]:
        tables = self._branch.manifest.tables
        return tables.keys() & dependencies(tables[key])

    def _find_gap(self, key: str) -> _Gap | None:
        node = self._lineage.nodes[key]
        if node.type == "source":
            return None
        inherited = {gap for parent in self._parents(key) if (gap := self._gaps[parent]) and gap.spreads}
        roots = frozenset(root for gap in inherited for root in gap.roots)
        own = None if node.materialized == "ephemeral" else self._own_gap(key)
        if own:
            # A table that was deferred is read from the base, whatever its parents on the branch hold.
            passes_on = bool(roots) and not own.is_unbuilt
            spreads = passes_on or key in self._lineage.affected or self._is_known_to_be_wrong(key)
            return replace(own, roots=roots or own.roots, spreads=spreads)
        if roots:
            names = listed(sorted(self._lineage.nodes[root].name for root in roots))
            return _Gap(f"it depends on {names}, which may be out of date", roots)
        return None

    def _is_known_to_be_wrong(self, key: str) -> bool:
        """Whether a table holds only some rows, or those of an edit that has since been taken back."""
        attempt = self._branch.last_attempt(key)
        if attempt is None or attempt.outcome != "built":
            return attempt is not None and attempt.outcome in ("sampled", "partial")
        # After dbt has parsed the whole project again, every table looks edited.
        return not attempt.used_this_code and self._branch.code.first_parsed_at < attempt.at

    def _own_gap(self, key: str) -> _Gap | None:
        attempt, alone = self._branch.last_attempt(key), frozenset([key])
        if attempt and attempt.outcome != "built":
            return _Gap(_BAD_OUTCOMES[attempt.outcome].format(where="on the branch"), alone, is_unbuilt=True)
        if self._branch.may_have_deferred and not (attempt and attempt.used_this_code):
            return _Gap(_DEFERRED, alone, is_unbuilt=True)
        reason = next(self._objections(key, attempt), None) if attempt else _NO_RECORD
        return _Gap(reason, alone) if reason else None

    def _objections(self, key: str, attempt: BuildAttempt) -> Iterator[str]:
        """What speaks against a table that dbt did build."""
        pasted = self._branch.code.with_ephemeral_parents(key)
        if not attempt.used_this_code or any(map(self._lineage.changes.edits.is_edited, pasted)):
            yield _EDITED
        manifest = self._branch.manifest
        parents = {
            parent["unique_id"] for table in pasted for parent in manifest.parents(manifest.tables[table])
        }
        for parent in sorted(parents - pasted):
            name, earlier = self._lineage.nodes[parent].name, self._branch.last_attempt(parent)
            if earlier and earlier.outcome == "built" and earlier.at > attempt.at:
                yield f"it was built before its parent {name}"
            if parent in self._lineage.affected and self._reads_from_base(attempt, parent):
                yield f"it was built from the base's {name}"
        if not attempt.made_anew and (leftover := self._may_be_left_over(key)):
            yield leftover

    def _may_be_left_over(self, key: str) -> str | None:
        """What a table may have kept from an earlier build, and that could hide the branch's change."""
        node = self._lineage.nodes[key]
        if key not in self._lineage.affected:
            return None
        if node.type == "snapshot":
            return "it is a snapshot, and may hold rows of an earlier build until you drop its table on the branch"
        if node.type != "seed":
            return "it is incremental, and may hold rows of an earlier build"
        return "dbt may have kept the old types of its columns" if self._has_new_column_types(key) else None

    def _has_new_column_types(self, key: str) -> bool:
        base, current = (build.manifest.tables.get(key) for build in self._builds)
        return bool(base and current and "column_types" in changed_config(Both(base, current)))

    def _reads_from_base(self, attempt: BuildAttempt, parent: str) -> bool:
        base, current = (build.manifest.tables.get(parent, {}).get("relation_name") for build in self._builds)
        return bool(base and current and base in attempt.sql and current not in attempt.sql)

    def _command_for(self, roots: frozenset[str], is_missing: bool) -> str:
        branch = self._branch
        rebuilt = reachable(roots, branch.manifest.children.__getitem__)
        upstream = reachable(rebuilt, self._parents) - rebuilt
        needs_parents = is_missing and not branch.may_have_deferred and any(map(self._gap, upstream))
        # With @, dbt also builds all that the selected tables and their descendants read.
        selector = "@{}" if needs_parents else "{}+"
        words = ["dbt", "build", "--select"]
        words += sorted(selector.format(display_name(branch.manifest.tables[root])) for root in roots)
        if any(
            self._lineage.nodes[key].materialized == "incremental" or self._has_new_column_types(key)
            for key in rebuilt
        ):
            words.append("--full-refresh")
        if branch.run_results and branch.run_results.arguments.get("target"):
            # If the last command built the base, its target is production's.
            words += ["--target", branch.project.target_name if self._shares_tables() else branch.target_name]
        if branch.is_checked_out and branch.project.target_path != branch.directory / "target":
            words += ["--target-path", os.path.relpath(branch.project.target_path, branch.directory)]
        if variables := _without_secrets(branch.vars):
            words += ["--vars", json.dumps(variables, default=str)]
        if branch.may_have_deferred:
            state = os.path.relpath(self._builds.base.manifest_path.parent, branch.directory)
            words += ["--defer", "--state", state]
        return shlex.join(words)

    def _shares_tables(self) -> bool:
        base, current = (
            {
                node.get("relation_name")
                for node in build.manifest.tables.values()
                if node["resource_type"] == "model"
            }
            for build in self._builds
        )
        return any(base & current)


def _without_secrets(variables: object) -> dict[str, object]:
    """The command goes into a pull request's comment, and our own vars may hold the address of a webhook."""
    given = variables if isinstance(variables, Mapping) else {}
    return {
        name: value
        for name, value in given.items()
        if name.partition(":")[0] not in PREFIXES and not any(secrets_in(value, name.lower()))
    }
