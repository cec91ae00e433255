"""The store stage: writing all that a run learnt of one table, in one transaction."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from dq_dagster.history import Transaction
from dq_dagster.history.windows import StoredTable
from dq_dagster.model.column import StoredColumn
from dq_dagster.model.results import TableResult
from dq_dagster.monitoring.checks.schema_changes import changes_between, report_change
from dq_dagster.monitoring.stages.values import Bookmark, Judgement
from dq_dagster.project.config.tables import Table


def store_table(tx: Transaction, table: Table, judgement: Judgement, clock: datetime) -> TableResult:
    """Returns the table's result, which gains the schema changes here."""
    result, shape = judgement.result, judgement.shape
    if judgement.bookmark:
        stored_as = StoredTable(result.id, result.name, table.settings.time_zone)
        _store_windows(tx, stored_as, judgement.bookmark, judgement)
    if result.sample:
        tx.samples.write(result.sample)
    if shape.clearance:
        tx.clearances.write(result.id, shape.clearance)
    return _store_columns(tx, judgement, shape.columns, clock) if shape.columns else result


def _store_windows(tx: Transaction, table: StoredTable, bookmark: Bookmark, judgement: Judgement) -> None:
    result, baseline, purged = judgement.result, bookmark.baseline, judgement.purged
    tx.windows.write(baseline, table, judgement.unreported, judgement.read_at)
    reported = [window.record for window in result.windows if window.record]
    if purged:
        kept = tx.windows.read(baseline, min(purged).start, max(purged).end, with_bands=True)
        reported += [replace(r, rows_after_purge=purged[r.window]) for r in kept if r.window in purged]
    tx.windows.write(baseline, table, reported)
    # Should another run have got further meanwhile, the next one finds its verdicts and moves on over them.
    if judgement.watch and judgement.watch != bookmark.watch:
        tx.watches.write(result.id, judgement.watch, baseline.watch_key)


def _store_columns(
    tx: Transaction, judgement: Judgement, columns: Sequence[StoredColumn], clock: datetime
) -> TableResult:
    result = judgement.result
    # They are compared under the write lock, so that of two runs at once only one reports a change.
    previous = tx.columns.read(result.id)
    if columns == previous:
        return result
    changes = changes_between(previous, columns) if previous else []
    tx.columns.write(result.id, columns, changes, clock)
    newest = next((window for window in reversed(result.windows) if window.record), None)
    start, end = (newest.start, newest.end) if newest else (None, None)
    findings = [
        replace(
            report_change(result.id, result.name, change),
            window_start=start,
            window_end=end,
            causes=judgement.column_causes.get(change.column, ()),
        )
        for change in changes
    ]
    return replace(result, table_findings=(*result.table_findings, *findings))
