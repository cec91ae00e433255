"""Bringing re_data's measurements into the history, as the windows that a run would have stored."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from dq_dagster.errors import DqError, SettingsError
from dq_dagster.history import History
from dq_dagster.history.windows import StoredTable
from dq_dagster.model.moments import UTC
from dq_dagster.model.series import SeriesLayout
from dq_dagster.model.window import Baseline, Window, WindowRecord
from dq_dagster.monitoring.metrics.plan import MetricPlan, definition_of
from dq_dagster.monitoring.metrics.planner import plan_metrics
from dq_dagster.monitoring.windows.schedule import schedule_of
from dq_dagster.privacy.policies import Privacy
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.project.context import RunContext
from dq_dagster.project.jinja.macros import Macros
from dq_dagster.publishing.old_metrics import OldMetrics, OldSeries, OldValue
from dq_dagster.publishing.subjects import in_utc
from dq_dagster.warehouse.engines import connect
from dq_dagster.warehouse.execution import on_behalf_of
from dq_dagster.warehouse.writer import Schema

#: About how many values are fetched at once.
_BATCH_VALUES = 500_000
#: On some engines re_data counted NULL as one of these.
_COUNTS_OF_DISTINCT = ("distinct_values", "approx_distinct_values")


@dataclass(frozen=True)
class ImportedTable:
    id: str
    name: str
    windows: int = 0
    values: int = 0
    #: How many of re_data's values were not taken, by the reason.
    left_out: Mapping[str, int] = field(default_factory=dict, hash=False)
    #: Why nothing could be imported.
    error: str | None = None


@dataclass(frozen=True)
class ImportResult:
    source: str
    tables: tuple[ImportedTable, ...]
    #: re_data's names for the tables that are not among those chosen.
    unmatched: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        tables = list(map(asdict, self.tables))
        return {"source": self.source, "tables": tables, "unmatched": list(self.unmatched)}


@dataclass
class _TableImport:
    plan: MetricPlan
    #: Where each wanted series of re_data's is in the plan.
    places: dict[OldSeries, int]
    size: int
    left_out: Counter[str]


def import_metrics(
    context: RunContext, tables: Sequence[Table | BrokenTable], source: str | Schema, *, dry_run: bool
) -> ImportResult:
    project = context.project
    results = {
        t.id: ImportedTable(t.id, t.name, error=t.reason) for t in tables if isinstance(t, BrokenTable)
    }
    with (
        History.open(context, create=not dry_run) as history,
        closing(connect(context.credentials.used_by("import"))) as warehouse,
    ):
        history.require_warehouse(warehouse.location, remember=not dry_run)
        old = OldMetrics(warehouse, source)
        macros = Macros(project, warehouse)
        privacy, jobs, matched = Privacy.in_warehouse(project, warehouse, history), [], set()
        relations = [name for node in project.manifest.tables.values() if (name := node.get("relation_name"))]
        for table in tables:
            if isinstance(table, Table) and table.relation:
                known = old.series_of(table.relation, relations)
                matched |= {series.table for series in known}
                try:
                    with on_behalf_of(table.id):
                        columns = warehouse.columns(table.relation)
                        plan = plan_metrics(macros, table, columns, privacy.of(table.id))
                except DqError as error:
                    results[table.id] = ImportedTable(table.id, table.name, error=f"{table.name}: {error}")
                else:
                    jobs.append(_plan_import(plan, known))
        for batch in _batches(jobs):
            values = old.values([series for job in batch for series in job.places])
            for job in batch:
                records = _records(job, values, in_utc(context.clock))
                results[job.plan.table.id] = _store(history, job, records, dry_run=dry_run)
    if old.tables and not matched and not any(result.error for result in results.values()):
        raise SettingsError(
            f"{old.relation} has nothing on the monitored tables. It is about others, such as {min(old.tables)}. "
            "Name the target that re_data ran with in --target."
        )
    in_order = tuple(results[table.id] for table in tables if table.id in results)
    return ImportResult(old.relation, in_order, tuple(sorted(old.tables - matched)))


def _plan_import(plan: MetricPlan, known: Mapping[OldSeries, int]) -> _TableImport:
    """Match re_data's series with the planned ones. Others are left out, such as a private column's statistics."""
    settings = plan.table.settings
    prefix = "global__" if plan.axis.is_whole else ""
    exact = {(s.column or "", prefix + s.metric): at for at, s in enumerate(plan.layout.series)}
    planned = {(column.lower(), metric): at for (column, metric), at in exact.items()} | exact
    job = _TableImport(plan, {}, 0, Counter())
    for series, count in known.items():
        at = planned.get((series.column, series.metric), planned.get((series.column.lower(), series.metric)))
        if settings.where:
            job.left_out["re_data did not apply dq_where"] += count
        elif at is None:
            job.left_out["the metric is private, or no longer measured"] += count
        else:
            job.places[series] = at
            job.size += count
    return job


def _batches(jobs: Sequence[_TableImport]) -> Iterator[list[_TableImport]]:
    batch: list[_TableImport] = []
    size = 0
    for job in jobs:
        batch.append(job)
        if (size := size + job.size) >= _BATCH_VALUES:
            yield batch
            batch, size = [], 0
    yield batch


def _records(
    job: _TableImport, values: Mapping[OldSeries, Sequence[OldValue]], now: datetime
) -> list[WindowRecord]:
    """The windows to store for re_data's values, oldest first."""
    plan, whole = job.plan, job.plan.axis.is_whole
    spans: dict[tuple[datetime, datetime], dict[int, float]] = defaultdict(dict)
    for series, at in job.places.items():
        for start, end, computed_on, value in values.get(series, ()):
            if not (start and end and start < end) or start > now:
                job.left_out["the window has no start, no end or no length, or lies in the future"] += 1
            elif not whole and (computed_on or end) < end:
                job.left_out["the window had not ended"] += 1
            elif whole and (computed_on or end) - end > end - start + timedelta(days=1):
                job.left_out["a backfill measured the whole table long after the window"] += 1
            else:
                spans[start, end][at] = math.nan if value is None or not math.isfinite(value) else value

    # re_data compared its edges with the time filter as they stand, so they are in that column's zone.
    zone = plan.axis.time.zone if plan.axis.time and not whole else ZoneInfo(plan.table.settings.time_zone)
    positions = {series[:2]: at for at, series in enumerate(plan.layout.series)}
    distinct = {
        at: positions.get((column, "nulls_count"), -1)
        for (column, metric), at in positions.items()
        if metric in _COUNTS_OF_DISTINCT
    }
    records: list[WindowRecord] = []
    layouts: dict[tuple[int, ...], SeriesLayout] = {}
    for edges, numbers in sorted(spans.items()):
        for at in distinct.keys() & numbers.keys():
            if numbers.get(distinct[at]) != 0:
                job.left_out["re_data may have counted NULL as a distinct value"] += 1
                del numbers[at]
        window = Window(*(edge.replace(tzinfo=zone).astimezone(UTC) for edge in edges))
        if window.start >= window.end:
            job.left_out["the clocks skipped the window"] += len(numbers)
        elif math.isnan(numbers.get(0, math.nan)):
            job.left_out["the window has no row_count"] += len(numbers)
        elif not (records or numbers[0] or whole):
            job.left_out["the table had no rows yet"] += len(numbers)
        else:
            order = tuple(sorted(numbers))
            if order not in layouts:
                layouts[order] = SeriesLayout(tuple(plan.layout.series[at] for at in order), ())
            records.append(WindowRecord(window, layouts[order], np.array([[numbers[at] for at in order]])))
    return records


def _store(
    history: History, job: _TableImport, records: Sequence[WindowRecord], *, dry_run: bool
) -> ImportedTable:
    table = job.plan.table
    with history.writing() as tx:
        held = {record.window for *_, record in tx.periods.read_every_grain(table.id, definition_of(table))}
        new = [record for record in records if record.window not in held]
        by_grain = defaultdict(list)
        for record in () if dry_run else new:
            by_grain[schedule_of(table.settings, [record.window]).grain].append(record)
        for grain, members in by_grain.items():
            baseline = Baseline(table.id, grain, definition_of(table))
            tx.windows.write(baseline, StoredTable(table.id, table.name, table.settings.time_zone), members)
    taken = sum(record.values.size for record in new)
    job.left_out["the history already has the window"] = sum(r.values.size for r in records) - taken
    return ImportedTable(table.id, table.name, len(new), taken, dict(+job.left_out))
