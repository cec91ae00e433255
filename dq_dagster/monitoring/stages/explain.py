"""The explain stage: fetching what helps a reader to understand a verdict. It never changes the verdict."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from dq_dagster.errors import DqError, WarehouseError
from dq_dagster.explaining.budget import Budget
from dq_dagster.model.finding import Finding
from dq_dagster.model.results import TableResult, WindowResult
from dq_dagster.model.sample import Sample
from dq_dagster.model.watch import CodeInUse
from dq_dagster.monitoring.checks.schema_changes import changes_between
from dq_dagster.monitoring.scan.samples import fetch_newest_rows
from dq_dagster.monitoring.stages.values import Bookmark, Judgement, Run, TablePlan
from dq_dagster.project.config.tables import Table

logger = logging.getLogger(__name__)

#: A table remembers so many states of its code. A window that is older than all of them gets no code cause.
_MOST_CODE_IN_USE = 10


def explain_by_rows(run: Run, budget: Budget, plan: TablePlan, judgement: Judgement) -> Judgement:
    """Add the segments and hours of the table's findings, and a sample, as far as the project wants them."""
    if _wants_causes(run):
        judgement = _attempt(partial(_add_row_causes, run, budget, plan), judgement)
    return (
        _add_sample(run, plan, judgement) if run.context.project.settings.store_table_samples else judgement
    )


def explain_by_lineage(run: Run, table: Table, judgement: Judgement) -> Judgement:
    """Add the causes that lie in changed code or in a table upstream. It waits for the verdicts of those tables."""
    if judgement.bookmark and _wants_causes(run):
        for step in (_add_lineage_causes, _explain_schema_changes, _note_code_in_use):
            judgement = _attempt(partial(step, run, table, judgement.bookmark), judgement)
    return judgement


def _wants_causes(run: Run) -> bool:
    return run.context.project.settings.explain and run.context.may_explain


def _attempt(step: Callable[[Judgement], Judgement], judgement: Judgement) -> Judgement:
    """Whatever goes wrong in explaining costs no finding."""
    try:
        return step(judgement)
    except DqError as error:
        reason = str(error)
    except Exception as error:
        logger.exception("Unexpected failure in explaining %s", judgement.result.name)
        reason = f"an unexpected {type(error).__name__}; see the log."
    return _with_note(judgement, f"Causes may be missing: {reason}")


def _add_row_causes(run: Run, budget: Budget, plan: TablePlan, judgement: Judgement) -> Judgement:
    if not (findings := _findings_of_windows(judgement.result)):
        return judgement
    # It imports sqlglot, which a run without findings never needs.
    from dq_dagster.monitoring.causes.row_causes import add_row_causes

    findings, failure = add_row_causes(run, budget, plan, judgement, findings)
    judgement = _with_findings(judgement, findings)
    return _with_note(judgement, f"Causes may be missing: {failure}") if failure else judgement


def _add_lineage_causes(run: Run, table: Table, bookmark: Bookmark, judgement: Judgement) -> Judgement:
    if findings := _findings_of_windows(judgement.result):
        findings = run.lineage_causes.add_to(table, bookmark.baseline, findings)
    return _with_findings(judgement, findings)


def _explain_schema_changes(run: Run, table: Table, bookmark: Bookmark, judgement: Judgement) -> Judgement:
    """Their findings are made only when the table is stored, so the causes wait for them in the judgement."""
    table_id, in_use = table.id, bookmark.watch.code_in_use
    if not in_use or in_use[-1].digest == run.code.digest(table_id):
        return judgement
    with run.history.reading() as tx:
        changes = changes_between(tx.columns.read(table_id) or (), judgement.shape.columns or ())
    causes = {
        change.column: run.lineage_causes.find_changes_to(table_id, change.column, in_use[-1])
        for change in changes
    }
    return replace(judgement, column_causes=causes)


def _note_code_in_use(run: Run, table: Table, bookmark: Bookmark, judgement: Judgement) -> Judgement:
    """Remember from which window on the table is judged under new code."""
    in_use, digest = bookmark.watch.code_in_use, run.code.digest(table.id)
    if not in_use or in_use[-1].digest != digest:
        since = bookmark.last_verdict_end if in_use else None
        # If the new code has mended the newest window, that is its first good one.
        since = next((window.start for window in judgement.mended if window.end == since), since)
        in_use = (*in_use, CodeInUse(since, digest, run.code_revision))[-_MOST_CODE_IN_USE:]
    return replace(judgement, watch=judgement.watch and replace(judgement.watch, code_in_use=in_use))


def _add_sample(run: Run, plan: TablePlan, judgement: Judgement) -> Judgement:
    result = judgement.result
    try:
        rows = fetch_newest_rows(run.warehouse, plan.metrics, plan.policy)
    except WarehouseError as error:
        return _with_note(judgement, f"No sample was taken: {error}")
    sample = Sample(result.id, result.name, run.context.clock, rows)
    return replace(judgement, result=replace(result, sample=sample))


def _findings_of_windows(result: TableResult) -> list[Finding]:
    return [finding for window in result.windows for finding in window.findings]


def _with_findings(judgement: Judgement, explained: Sequence[Finding]) -> Judgement:
    """Put findings back in the order of `_findings_of_windows`, both where they are told and where they are stored."""
    remaining = iter(explained)

    def renew(window: WindowResult) -> WindowResult:
        findings = tuple(islice(remaining, len(window.findings)))
        if findings == window.findings:
            return window
        record = window.record and replace(window.record, findings=findings)
        return replace(window, findings=findings, record=record)

    windows = tuple(map(renew, judgement.result.windows))
    return replace(judgement, result=replace(judgement.result, windows=windows))


def _with_note(judgement: Judgement, note: str) -> Judgement:
    return replace(judgement, result=replace(judgement.result, notes=(*judgement.result.notes, note)))
