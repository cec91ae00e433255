"""Measuring the other side of each `matches` rule, and noticing when either side of a past window has changed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from dq_dagster.errors import WarehouseError
from dq_dagster.model.window import OtherTableReading, Window, WindowRecord
from dq_dagster.monitoring.metrics.plan import Counterpart, MetricPlan
from dq_dagster.monitoring.scan.measuring import measure
from dq_dagster.monitoring.scan.queries import Scan
from dq_dagster.monitoring.windows.schedule import calendar_of
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.execution import Cancelled

#: A table's oldest rows count as purged, and not as lost, only if they are more than this many windows old.
_YOUNGEST_PURGED = 7


def add_counterparts(
    plan: MetricPlan, records: Mapping[Window, WindowRecord], warehouse: Warehouse, clock: datetime
) -> dict[Window, WindowRecord]:
    """The records, each with what the other tables hold in its window now."""
    counterparts = {each.key: each for each in plan.counterparts.values()}
    if not (counterparts and records):
        return dict(records)
    readings = [dict(_read(each, sorted(records), warehouse, clock)) for each in counterparts.values()]
    return {
        window: replace(
            record,
            other_tables=(
                *(each for each in record.other_tables if each.key not in counterparts),
                *(by_window[window] for by_window in readings),
            ),
        )
        for window, record in records.items()
    }


def find_changed_matches(
    plan: MetricPlan, stored: Sequence[WindowRecord], warehouse: Warehouse, clock: datetime
) -> set[Window]:
    """Those of the stored windows, oldest first, in which a side of a rule is not what it was when they were judged."""
    changed: set[Window] = set()
    for counterpart in plan.counterparts.values():
        series = plan.layout.series[counterpart.own_place]
        known = [r for r in stored if r.reading_of(counterpart.key) and series in r.layout.series]
        if not known:
            continue
        windows, own_plan = [record.window for record in known], plan.narrowed_to(counterpart.own_place)
        own = measure(Scan(own_plan, windows), warehouse, clock)
        is_purged = False
        for record, fresh, (window, now) in zip(
            known, own, _read(counterpart, windows, warehouse, clock), strict=True
        ):
            before = record.reading_of(counterpart.key)
            assert before
            # A purge takes whole windows from the start of the table, and a part of the one after them.
            follows_purge, is_purged = is_purged, not now.begun
            is_old = clock - window.end > _YOUNGEST_PURGED * (window.end - window.start)
            if now.problem or (is_old and (is_purged or follows_purge) and now.rows < before.rows):
                continue
            was = float(record.values[0, record.layout.series.index(series)])
            is_now = float(fresh.values[0, own_plan.layout.series.index(series)])
            if (
                _differ(was, is_now)
                or _differ(before.value, now.value)
                or before.rows != now.rows
                or before.problem
            ):
                changed.add(window)
    return changed


def _read(
    counterpart: Counterpart, windows: Sequence[Window], warehouse: Warehouse, clock: datetime
) -> Iterator[tuple[Window, OtherTableReading]]:
    key, plan, problem = counterpart.key, counterpart.plan, counterpart.problem
    try:
        records = measure(Scan(plan, windows), warehouse, clock) if plan else []
    except Cancelled:
        raise
    except WarehouseError as error:
        records, problem = [], str(error)
    if problem:
        reason = f"{counterpart.table.name} could not be measured: {problem.rstrip('.')}"
        yield from ((window, OtherTableReading(key, problem=reason)) for window in windows)
    for record in records:
        value = float(record.values[0, counterpart.place])
        reading = OtherTableReading(key, value if math.isfinite(value) else None, record.rows, record.begun)
        yield record.window, replace(reading, problem=_why_unfit(counterpart, record, clock))


def _why_unfit(counterpart: Counterpart, record: WindowRecord, clock: datetime) -> str | None:
    name, settings = counterpart.table.name, counterpart.table.settings
    lag = 0 if settings.whole_table else settings.excluded_recent_periods - 1
    if lag > 0 and record.window.end > calendar_of(settings).shift(clock, -lag):
        return f"{name} does not yet count the window as complete (excluded_recent_periods)"
    if record.values[0, counterpart.place + 1 :].any():
        return f"its column in {name} holds NaN or infinities"
    return None


def _differ(before: float | None, after: float | None) -> bool:
    one, other = (math.nan if value is None else value for value in (before, after))
    return not (math.isclose(one, other, rel_tol=1e-13) or (math.isnan(one) and math.isnan(other)))
