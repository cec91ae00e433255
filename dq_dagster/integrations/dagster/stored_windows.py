"""Keeping the results of partitions that cannot be measured again.

The past of a table that is measured whole is gone, and so are purged rows. Dagster marks each check of a run
that gives no result as skipped, so a backfill repeats the stored verdicts of those windows.
"""

from dataclasses import replace

import numpy as np

from dq_dagster.history import Transaction
from dq_dagster.model.results import Outcome, TableResult, WindowResult, outcome_of
from dq_dagster.model.window import Baseline, WindowRecord
from dq_dagster.monitoring.metrics.plan import definition_of
from dq_dagster.project.config.tables import BrokenTable, Table


def with_stored_verdicts(tx: Transaction, table: Table | BrokenTable, result: TableResult) -> TableResult:
    skipped = [window for window in result.windows if window.status == "skipped" and not window.record]
    if not skipped or isinstance(table, BrokenTable):
        return result
    baseline = Baseline(table.id, table.settings.time_gradient, definition_of(table))
    records = tx.windows.read(baseline, skipped[0].start, skipped[-1].end, with_bands=True)
    stored = {record.window.start.timestamp(): record for record in records if record.status}
    repeated = {
        id(window): _as_stored(window, record)
        for window in skipped
        if (record := stored.get(window.start.timestamp()))
    }
    windows = tuple(repeated.get(id(window), window) for window in result.windows)
    return replace(result, windows=windows, baseline=baseline)


def _as_stored(window: WindowResult, record: WindowRecord) -> WindowResult:
    """A window's result, rebuilt from its stored record.

    Only the window's overall status is stored. A band shows that the detector has judged it.
    """
    broken = [finding for finding in record.findings if finding.kind == "rule"]
    unusual = [finding for finding in record.findings if finding.kind != "rule"]
    has_band = record.bands is not None and not np.isnan(record.bands).all()
    rules, anomalies = outcome_of(broken), outcome_of(unusual)
    if record.status == "skipped":
        rules = anomalies = Outcome("skipped", record.reason)
    elif record.status == "learning" or (broken and not unusual and not has_band):
        anomalies = Outcome("learning", record.reason)
    notes = (f"This is the stored result. {window.reason}",)
    return replace(
        window, rules=rules, anomalies=anomalies, findings=record.findings, notes=notes, record=record
    )
