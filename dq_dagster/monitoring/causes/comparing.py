"""Measuring the one metric that `dq why` is asked about, and comparing it with the earlier windows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from statistics import median

from dq_dagster.errors import SettingsError, unknown
from dq_dagster.explaining.columns import FEWEST_PEERS
from dq_dagster.model.finding import Compared, Finding
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.causes.quantities import SPREADS
from dq_dagster.monitoring.causes.questions import Asker
from dq_dagster.monitoring.metrics.builtin import METRICS
from dq_dagster.monitoring.metrics.plan import Measure, MetricPlan
from dq_dagster.monitoring.scan.measuring import measure
from dq_dagster.monitoring.scan.queries import Scan
from dq_dagster.monitoring.windows.schedule import calendar_of
from dq_dagster.project.config.settings import ExtraMetrics, MetricRequest
from dq_dagster.project.config.tables import Table
from dq_dagster.warehouse.connection import Warehouse

#: A value has clearly moved if it is this many times further from the usual one than the earlier ones mostly are.
_CLEAR_MOVE = 4.0


def find_measure(
    plan: MetricPlan, plan_for: Callable[[Table], MetricPlan], metric: str, column: str | None
) -> tuple[MetricPlan, Measure]:
    """The series that is asked for, and a plan that has it. The table's settings need not measure a built-in one."""
    planned = [each for each in plan.measures if each.series.metric == metric]
    if found := [
        each for each in planned if each.series.column == column or (not column and len(planned) == 1)
    ]:
        return plan, found[0]
    if column is None and (planned or (metric in METRICS and METRICS[metric].kinds)):
        raise SettingsError(f"--metric {metric} is a metric of a column. Name the column with --column.")
    if planned and planned[0].series.column is None:
        raise SettingsError(f"--metric {metric} is a metric of the whole table. Leave out --column.")
    if metric not in METRICS:
        own = [each.series.metric for each in plan.measures if each.series.column in (None, column)]
        raise SettingsError(f"--metric: {unknown('metric', metric, [*METRICS, *own])}")
    settings, request = plan.table.settings, (MetricRequest(name=metric),)
    metrics = ExtraMetrics.model_construct(
        table=() if column else request, column={column: request} if column else {}
    )
    # Without `approximate` the series keeps the name that was asked for.
    settings = settings.model_copy(update={"metrics": metrics, "rules": (), "approximate": False})
    plan = plan_for(replace(plan.table, settings=settings))
    return plan, next(each for each in plan.measures if each.series[:2] == (column, metric))


def measure_with_earlier(
    plan: MetricPlan, wanted: Measure, window: Window, warehouse: Warehouse, clock: datetime
) -> dict[Window, WindowRecord]:
    """The metric in the window, and in those that it may be compared with."""
    narrow = plan.narrowed_to(plan.measures.index(wanted))
    if wanted.series.metric in SPREADS:
        averages = [each for each in plan.measures if each.series[:2] == (wanted.series.column, "avg")]
        narrow = replace(narrow, measures=(*narrow.measures, *averages))
    # The window's size decides how many earlier ones it needs.
    [record] = measure(Scan(narrow, [window]), warehouse, clock)
    earlier = sorted({each for group in Asker(plan, {window: record}).find_earlier(window) for each in group})
    records = measure(Scan(narrow, earlier), warehouse, clock) if earlier else []
    return {each.window: each for each in (*records, record)}


def compare_with_earlier(
    plan: MetricPlan, wanted: Measure, window: Window, records: Mapping[Window, WindowRecord]
) -> Finding:
    """The metric's value beside its usual one, as a finding of the kind `comparison`."""
    zone, unit = calendar_of(plan.table.settings).zone, wanted.unit if wanted.metric else None
    measured = {w: float(r.values[0, r.layout.series.index(wanted.series)]) for w, r in records.items()}
    values = {each: value for each, value in measured.items() if math.isfinite(value)}
    finding = Finding(
        table=plan.table.name,
        table_id=plan.table.id,
        kind="comparison",
        severity="info",
        window_start=window.start.astimezone(zone),
        window_end=window.end.astimezone(zone),
        column=wanted.series.column,
        metric=wanted.series.metric,
        value=values.get(window),
        detail=Compared(unit=unit),
        series_definition=wanted.series.definition,
    )
    groups = Asker(plan, records).find_earlier(window, finding)
    known = [[values[each] for each in group if each in values] for group in groups]
    if not (earlier := max(known, key=lambda group: min(len(group), FEWEST_PEERS), default=None)):
        return finding
    usual = median(earlier)
    margin = _CLEAR_MOVE * median(abs(each - usual) for each in earlier)
    is_unusual = not math.isclose(measured[window], usual, abs_tol=margin)
    return replace(
        finding, detail=Compared(unit=unit, usual=usual, windows=len(earlier), is_unusual=is_unusual)
    )
