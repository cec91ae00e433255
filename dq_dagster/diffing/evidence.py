"""Whether each side's table is known to have been built from that side's code, and after its parents."""

import os
import shlex
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from dq_dagster.diffing.lineage import Lineage
from dq_dagster.diffing.measures import Both
from dq_dagster.diffing.results import Doubt
from dq_dagster.project.artifacts.attempts import BuildAttempt
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.artifacts.manifest import dependencies, display_name, parents_first, reachable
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


class BuildEvidence:
    """It reads only dbt's artifacts, once for each table. Threads may share it."""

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

    def build_command(self, key: str) -> str:
        """The dbt command after which a table of the branch has evidence."""
        gap = self._gap(key)
        return self._command(gap.roots if gap else frozenset([key]))

    def _gap(self, key: str) -> _Gap | None:
        with self._lock:
            for table in parents_first(key, self._affected_parents, self._gaps):
                self._gaps[table] = self._find_gap(table)
            return self._gaps[key]

    def _affected_parents(self, key: str) -> set[str]:
        return self._lineage.affected.intersection(dependencies(self._branch.manifest.tables[key]))

    def _find_gap(self, key: str) -> _Gap | None:
        node = self._lineage.nodes[key]
        if node.type == "source":
            return None
        inherited = {gap for parent in self._affected_parents(key) if (gap := self._gaps[parent])}
        roots = frozenset(root for gap in inherited for root in gap.roots)
        own = None if node.materialized == "ephemeral" else self._own_gap(key)
        if own:
            return replace(own, roots=roots or own.roots)
        if roots:
            names = listed(sorted(self._lineage.nodes[root].name for root in roots))
            return _Gap(f"it depends on {names}, which may be out of date", roots)
        return None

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
        if key in self._lineage.affected and not attempt.made_all_rows:
            yield "it is incremental, and may hold rows of an earlier build"

    def _reads_from_base(self, attempt: BuildAttempt, parent: str) -> bool:
        base, current = (build.manifest.tables.get(parent, {}).get("relation_name") for build in self._builds)
        return bool(base and current and base in attempt.sql and current not in attempt.sql)

    def _command_for(self, roots: frozenset[str]) -> str:
        branch = self._branch
        words = ["dbt", "build", "--select"]
        words += sorted(f"{display_name(branch.manifest.tables[root])}+" for root in roots)
        rebuilt = reachable(roots, branch.manifest.children.__getitem__)
        if any(self._lineage.nodes[key].materialized == "incremental" for key in rebuilt):
            words.append("--full-refresh")
        if branch.run_results and (target := branch.run_results.arguments.get("target")):
            words += ["--target", str(target)]
        if branch.may_have_deferred:
            state = os.path.relpath(self._builds.base.manifest_path.parent, branch.directory)
            words += ["--defer", "--state", state]
        return shlex.join(words)
