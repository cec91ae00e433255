"""The causes that come from the project's lineage and the history: changed code, and trouble upstream.

They read no rows. The warehouse is asked only for the columns of the models on the way.
"""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cache, cached_property
from itertools import chain
from operator import itemgetter

from dq_dagster.errors import DqError, WarehouseError
from dq_dagster.explaining.code_causes import CodeCauses
from dq_dagster.explaining.code_changes import Dependence
from dq_dagster.explaining.upstream import UpstreamCauses
from dq_dagster.history import History
from dq_dagster.model.cause import Cause, CodeCause, UpstreamCause
from dq_dagster.model.finding import Finding
from dq_dagster.model.incident import window_of
from dq_dagster.model.watch import CodeInUse
from dq_dagster.model.window import Baseline, Window
from dq_dagster.monitoring.judging_order import WindowFindings
from dq_dagster.monitoring.metrics.plan import definition_of
from dq_dagster.project.artifacts.code_parts import CodeParts
from dq_dagster.project.config.tables import Table
from dq_dagster.project.lineage.effects import AFTER, Effects
from dq_dagster.project.lineage.model_code import ModelCode
from dq_dagster.project.lineage.reach import upstream_of
from dq_dagster.warehouse.connection import Warehouse

#: The last good window is sought among so many before a finding's.
_WINDOWS_SEARCHED = 100


class LineageCauses:
    """Adds code and upstream causes to findings. Threads may share it."""

    def __init__(
        self,
        code: CodeParts,
        history: History,
        warehouse: Warehouse,
        judged_now: Callable[[str], WindowFindings] = lambda table_id: {},
    ) -> None:
        """`judged_now` gives what the present run has found in a table, which may not be stored yet."""
        self._code, self._project = code, code.project
        self._history, self._warehouse, self._judged_now = history, warehouse, judged_now
        self._columns_of = cache(self._read_columns)
        self._stored_findings_of = cache(self._read_findings)
        self._compare_with = cache(self._read_code_causes)
        self._seconds_spent = 0.0

    def add_to(self, table: Table, baseline: Baseline, findings: Sequence[Finding]) -> list[Finding]:
        """A table's findings with their code and upstream causes.

        Raises:
            DqError: Earlier tables have used up the time for reading SQL, or the history cannot be read.
        """
        limit = self._project.settings.explain_timeout.total_seconds()
        if limit and self._seconds_spent > limit:
            raise DqError(
                f"a run reads models' SQL for at most {limit:g} seconds. "
                "Ask `dq why`, or raise the var dq:explain_timeout."
            )
        # Waiting for a table upstream does not count.
        begun = time.thread_time()
        explained = self._explain(table, baseline, findings)
        self._seconds_spent += time.thread_time() - begun
        return explained

    def find_changes_to(self, table_id: str, column: str, since: CodeInUse) -> tuple[CodeCause, ...]:
        """The changes of code that can have added, removed or retyped a column."""
        causes = self._compare_with(since.revision)
        found = (
            causes.find(Dependence(table_id, column, reads_any_column=False, row_filter="")) if causes else []
        )
        return tuple(cause for cause in found if cause.column)

    def _explain(self, table: Table, baseline: Baseline, findings: Sequence[Finding]) -> list[Finding]:
        windows = list(filter(None, map(window_of, findings)))
        if not windows:
            return list(findings)
        span = Window(min(window.start for window in windows), max(window.end for window in windows))
        find_code_causes = self._prepare_code_causes(table, baseline, span, min(windows))
        upstream_near = _index_by_time(self._read_findings_upstream(table, span))

        def explain(finding: Finding) -> Finding:
            of_ancestors = upstream_near(finding)
            origins = self._upstream.find_origins(finding, of_ancestors) if of_ancestors else []
            # The table upstream may have been mended since the finding was stored.
            stored = next((cause for cause in finding.causes if cause.kind == "upstream"), None)
            origin = self._upstream.name_furthest(finding, origins) if origins else stored
            in_rows = (cause for cause in finding.causes if cause.kind in ("segment", "hours"))
            causes = (*in_rows, *self._rank(find_code_causes(finding), origin))
            troubled = {other.table_id for other in of_ancestors if other.overlaps(finding)}
            unrelated = troubled - {other.table_id for other in origins}
            return replace(finding, causes=causes, unrelated_upstream=tuple(sorted(unrelated)))

        return [explain(finding) if finding.window_start else finding for finding in findings]

    def _rank(self, changes: Sequence[CodeCause], origin: UpstreamCause | None) -> Sequence[Cause]:
        """A change downstream of where the trouble starts cannot have started it, so it comes last.

        It is left out unless it bears on the finding's own column.
        """
        if origin is None:
            return list(changes)
        manifest = self._project.manifest
        above = {origin.table_id, *upstream_of(manifest, manifest.tables[origin.table_id])}
        return [
            *(change for change in changes if change.table_id in above),
            origin,
            *(change for change in changes if change.table_id not in above and change.column),
        ]

    def _prepare_code_causes(
        self, table: Table, baseline: Baseline, span: Window, first: Window
    ) -> Callable[[Finding], Sequence[CodeCause]]:
        searched = Window(span.start - _WINDOWS_SEARCHED * (first.end - first.start), span.end)
        with self._history.reading() as tx:
            stored = tx.periods.findings(table.id, baseline.definition, searched)
            watch = tx.watches.read(table.id, baseline.watch_key)
        in_use, judged_now = watch.code_in_use if watch else (), self._judged_now(table.id)
        good_windows = cache(lambda column: _list_good_windows(column, stored, judged_now))

        def find(finding: Finding) -> Sequence[CodeCause]:
            window = window_of(finding)
            assert window
            for known in stored.get(window, ()):
                # It was just as wrong before, so code that has changed since is not why.
                if (known.id, known.value) == (finding.id, finding.value):
                    return [cause for cause in known.causes if cause.kind == "code"]
            last_good = _find_last_good_code(finding, window, in_use, stored, good_windows(finding.column))
            if last_good is None or last_good.digest == self._code.digest(table.id):
                return []
            causes = self._compare_with(last_good.revision)
            return causes.find(_dependence_of(finding, table)) if causes else []

        return find

    def _read_findings_upstream(self, table: Table, span: Window) -> Iterator[Finding]:
        manifest = self._project.manifest
        for key in sorted(upstream_of(manifest, manifest.tables[table.id]) & self._definitions.keys()):
            judged_now = self._judged_now(key)
            found = {**self._stored_findings_of(key, span), **judged_now}
            yield from chain.from_iterable(found.values())

    def _read_findings(self, table_id: str, span: Window) -> WindowFindings:
        with self._history.reading() as tx:
            return tx.periods.findings(table_id, self._definitions[table_id], span)

    @cached_property
    def _definitions(self) -> dict[str, str]:
        tables = self._project.all_monitored_tables()
        return {table.id: definition_of(table) for table in tables if isinstance(table, Table)}

    @cached_property
    def _upstream(self) -> UpstreamCauses:
        manifest, model_code = self._project.manifest, ModelCode(self._project, self._columns_of)

        def sql_of(key: str, side: int) -> str | None:
            rendered = model_code.render_versions(manifest.tables[key])
            return rendered[0] if rendered else model_code.compiled(manifest.tables[key])

        unchanged = Effects(
            [manifest] * 2, set(), lambda key: "none", sql_of, lambda key: [self._columns_of(key)] * 2
        )
        return UpstreamCauses(manifest, lambda key: unchanged.shape(key, AFTER))

    def _read_code_causes(self, revision: int) -> CodeCauses | None:
        with self._history.reading() as tx:
            before = tx.code.read(revision)
            columns = {column.name for known in tx.columns.read_all().values() for column in known}
        return CodeCauses(self._code, before, self._columns_of, columns) if before else None

    def _read_columns(self, table_id: str) -> list[str]:
        if relation := self._project.manifest.tables.get(table_id, {}).get("relation_name"):
            with suppress(WarehouseError):
                return [column.name for column in self._warehouse.columns(relation).all]
        return []


def _index_by_time(findings: Iterable[Finding]) -> Callable[[Finding], list[Finding]]:
    """A quick way to those of the findings whose windows may overlap another finding's, in the order given."""
    dated = sorted(((window, at, each) for at, each in enumerate(findings) if (window := window_of(each))))
    starts = [window.start for window, _, _ in dated]
    longest = max((window.end - window.start for window, _, _ in dated), default=timedelta(0))

    def find_near(finding: Finding) -> list[Finding]:
        window = window_of(finding)
        assert window
        near = dated[bisect_left(starts, window.start - longest) : bisect_left(starts, window.end)]
        return [each for _, _, each in sorted(near, key=itemgetter(1))]

    return find_near


def _list_good_windows(column: str | None, *findings: WindowFindings) -> list[Window]:
    """The windows in which a column was sound, when they were stored or in this run. The oldest comes first."""
    return sorted({window for each in findings for window in each if _is_good(each, window, column)})


def _is_good(findings: WindowFindings, window: Window, column: str | None) -> bool:
    return window in findings and all(finding.column != column for finding in findings[window])


def _find_last_good_code(
    finding: Finding,
    window: Window,
    in_use: Sequence[CodeInUse],
    stored: WindowFindings,
    good: Sequence[Window],
) -> CodeInUse | None:
    """The code of the last window in which the finding's column was sound. None if it is today's or not known."""
    if finding.kind == "restated":
        # The last run saw the window as it was, however long ago it was first judged.
        return in_use[-1] if in_use else None
    # A window that passed before its table was rebuilt is its own last good one. A comparison is with earlier ones.
    count = (bisect_left if finding.kind == "comparison" else bisect_right)(good, window)
    if not (count and _is_good(stored, good[count - 1], finding.column)):
        return None
    start = good[count - 1].start
    return next((code for code in reversed(in_use) if not code.since or code.since <= start), None)


def _dependence_of(finding: Finding, table: Table) -> Dependence:
    filters = (table.settings.time_filter, table.settings.where, *(finding.dimension or ()))
    counts_rows = finding.metric in (None, "row_count", "freshness")
    return Dependence(
        table.id,
        finding.column,
        reads_any_column=finding.column is None and not counts_rows,
        row_filter=" ".join(filter(None, filters)),
    )
