"""Running a scan, and turning its aggregates into metrics."""

import math
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from dq_dagster.errors import SettingsError, WarehouseError
from dq_dagster.model.series import Segment
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.detectors.timeline import Floats
from dq_dagster.monitoring.metrics.builtin import FRESHNESS
from dq_dagster.monitoring.metrics.plan import Measure, MetricPlan
from dq_dagster.monitoring.scan.orphans import add_orphans
from dq_dagster.monitoring.scan.queries import ROWS, Aggregate, Query, Scan
from dq_dagster.project.time_filter import on_table_clock
from dq_dagster.warehouse.connection import Row, Warehouse
from dq_dagster.warehouse.dialect import LARGEST_SQUARABLE
from dq_dagster.warehouse.execution import Cancelled, TimedOut
from dq_dagster.wording.numbers import Unit


def measure(scan: Scan, warehouse: Warehouse, clock: datetime) -> list[WindowRecord]:
    """One record for each of the scan's windows, empty ones too."""
    plan = scan.plan
    found = _Aggregates(scan, warehouse)
    with np.errstate(all="ignore"):
        values = np.column_stack([_derive(measure, scan, found) for measure in plan.measures])
    totals = len(scan.windows)
    _fill_empty_windows(scan, warehouse, values[:totals])
    newest = _newest_rows(scan, warehouse, found)
    ends = np.array([scan.windows[window].end.timestamp() for window, _ in found.parts])
    for at, measure in enumerate(plan.measures):
        if measure.metric is FRESHNESS:
            values[:, at] = ends - newest
    built_in = [measure.metric is not None for measure in plan.measures]
    values[:, built_in] = without_infinities(values[:, built_in])

    parts: list[dict[Segment, int]] = [{} for _ in scan.windows]
    for (window, segment), row in found.parts.items():
        if segment is not None:
            parts[window][segment] = row
    records = [
        WindowRecord(
            window,
            plan.layout,
            values[[at, *parts[at].values()]],
            tuple(parts[at]),
            left_out=max(found.value_counts.get(at, 0) - len(parts[at]), 0),
            complete=plan.axis.is_complete(window, clock),
            begun=plan.axis.is_whole or not math.isnan(newest[at]),
        )
        for at, window in enumerate(scan.windows)
    ]
    return add_orphans(scan, warehouse, records) if any(each.parent for each in plan.measures) else records


def without_infinities(values: Floats) -> Floats:
    """The values with NaN for infinities.

    Only rules see a custom metric's infinity: it is not compared or stored.
    """
    return np.where(np.isinf(values), np.nan, values)


def values_of_no_rows(plan: MetricPlan) -> Floats:
    """The values of an empty window: counts are zero, and everything else has no value."""
    return np.array([0.0 if measure.unit is Unit.COUNT else np.nan for measure in plan.measures])


class _Aggregates:
    """What the scan's queries gave, as one array for each aggregate, over the same parts."""

    def __init__(self, scan: Scan, warehouse: Warehouse) -> None:
        self._plan = scan.plan
        #: (window, segment) to its place in the arrays. The totals come first, with None as their segment.
        self.parts: dict[tuple[int, Segment | None], int] = {
            (at, None): at for at in range(len(scan.windows))
        }
        self.value_counts: dict[int, int] = {}
        results = [self._read(query, warehouse.query(query.sql).rows) for query in scan.queries()]
        self._arrays: dict[Aggregate, Floats] = {}
        for keys, places, numbers in results:
            block = np.full((len(keys), len(self.parts)), np.nan)
            block[:, places] = numbers.T
            for key, array in zip(keys, block, strict=True):
                earlier = self._arrays.get(key)
                self._arrays[key] = array if earlier is None else np.where(np.isnan(earlier), array, earlier)
        self.rows = np.nan_to_num(self._arrays[ROWS])

    def __getitem__(self, key: Aggregate) -> Floats:
        return self._arrays[key] if key in self._arrays else np.full(len(self.parts), np.nan)

    def _read(self, query: Query, rows: list[Row]) -> tuple[Sequence[Aggregate], list[int], Floats]:
        places = []
        for row in rows:
            window, segment = int(row[0]), None
            if query.segmented and not row[1]:
                segment = row[3 : -len(query.keys)]
                self.value_counts[window] = row[2]
            places.append(self.parts.setdefault((window, segment), len(self.parts)))
        return (
            query.keys,
            places,
            _as_numbers([row[-len(query.keys) :] for row in rows], query.keys, self._plan),
        )


def _as_numbers(rows: list[Row], keys: Sequence[Aggregate], plan: MetricPlan) -> Floats:
    try:
        return np.array(rows, dtype=float).reshape(len(rows), len(keys))
    except (TypeError, ValueError, OverflowError):
        if len(keys) > 1:
            for at, key in enumerate(keys):
                _as_numbers([row[at : at + 1] for row in rows], [key], plan)
        name = next((m.series.metric for m in plan.measures if m.aggregate == keys[0][0]), "a metric")
        raise SettingsError(f"{name} must give one number. Change its SQL, or cast the result.") from None


def _derive(measure: Measure, scan: Scan, found: _Aggregates) -> Floats:
    value, metric = found[measure.aggregate, measure.group_by], measure.metric
    if metric is None:
        return value
    if metric.unit is Unit.TIME and measure.column:
        kind, settings = measure.column.kind, scan.plan.table.settings
        return np.array([on_table_clock(epoch, kind, settings) for epoch in value.tolist()])
    if metric.is_count_or_rate:
        value = np.where(np.isnan(value), 0.0, value)
        value = found.rows - value if metric.complement else value
        return 100 * value / found.rows if metric.unit is Unit.PERCENT else value
    if keys := scan.range_of(measure):
        low, high = found[keys[0]], found[keys[1]]
        value = np.where((low == high) & ~np.isnan(value), low if metric.name == "avg" else 0.0, value)
        value[np.fmax(-low, high) >= LARGEST_SQUARABLE] = np.nan
    return np.sqrt(value) if metric.square_root else value


def _fill_empty_windows(scan: Scan, warehouse: Warehouse, totals: Floats) -> None:
    custom = {at: m for at, m in enumerate(scan.plan.measures) if m.metric is None and m.for_window is None}
    empty = np.flatnonzero(totals[:, 0] == 0)
    if custom and len(empty) and not scan.only:
        totals[np.ix_(empty, np.array([*custom]))] = _on_no_rows(scan, warehouse, list(custom.values()))


def _on_no_rows(scan: Scan, warehouse: Warehouse, measures: Sequence[Measure]) -> Floats:
    try:
        [row] = warehouse.query(scan.on_no_rows(measures)).rows
    except (Cancelled, TimedOut):
        raise
    except WarehouseError:
        # The scan has shown the SQL to be sound, so the error comes from having no rows, as in x / count(*).
        if len(measures) == 1:
            return np.array([np.nan])
        return np.concatenate([_on_no_rows(scan, warehouse, [measure]) for measure in measures])
    return _as_numbers([row[:-1]], [(measure.aggregate, ()) for measure in measures], scan.plan).ravel()


def _newest_rows(scan: Scan, warehouse: Warehouse, found: _Aggregates) -> Floats:
    """[part] The time of the newest row before the window's end, or NaN. Without freshness, any number."""
    time, windows = scan.plan.axis.time, scan.windows
    if time is None:
        return np.full(len(found.parts), np.nan)
    epochs = found[scan.newest].copy() if scan.newest else np.where(found.rows > 0, 0.0, np.nan)
    if not scan.plan.axis.is_whole and not scan.only:
        empty = np.flatnonzero(found.rows[: len(windows)] == 0).tolist()
        firsts = [at for at in empty if at == 0 or windows[at - 1].end != windows[at].start]
        size = scan.plan.dialect.max_select_items
        for batch in (firsts[at : at + size] for at in range(0, len(firsts), size)):
            epochs[batch] = _look_further_back(scan, warehouse, [windows[at] for at in batch])
        for at in sorted(set(empty) - set(firsts)):
            epochs[at] = epochs[at - 1]
    return np.array([time.instant(epoch) for epoch in epochs.tolist()])


def _look_further_back(scan: Scan, warehouse: Warehouse, windows: Sequence[Window]) -> Floats:
    """Find the newest row before the scanned windows.

    Older partitions are read only if the rows that the history knows of are gone, or it knows of none.
    """
    for since in dict.fromkeys((scan.last_filled, None)):
        epochs = np.array(warehouse.query(scan.newest_before(windows, since)).rows[0], dtype=float)
        if not np.isnan(epochs).any():
            break
    return epochs
