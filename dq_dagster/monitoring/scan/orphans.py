"""Counting the rows whose foreign key has no parent.

Each key has a query of its own, so that a parent which cannot be read costs the table no other check.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dq_dagster.errors import WarehouseError
from dq_dagster.model.window import OtherTableReading, WindowRecord
from dq_dagster.monitoring.metrics.parents import ParentLink
from dq_dagster.monitoring.scan.queries import Scan
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.execution import Cancelled


def orphans_query(scan: Scan, link: ParentLink) -> str:
    """For each window that has orphans, its index and their number. It reads only the keys and the time."""
    axis, names = scan.plan.axis, [f"dq_key_{at}" for at in range(len(link.keys))]
    keys = ", ".join(f"{sql} as {name}" for sql, name in zip(link.keys, names, strict=True))
    rows = scan.from_clause(" and ".join(filter(None, (axis.rows_in(scan.windows), *link.conditions))))
    # Unlike a join, this counts a row once however many parents share its key.
    is_parent = " and ".join(f"dq_parent.{name} = dq_child.{name}" for name in names)
    return (
        f"select dq_window, count(*)\n"
        f"from (select {axis.position(scan.windows)} as dq_window, {keys} {rows}) dq_child\n"
        f"where not exists (select 1 from ({link.parents}) dq_parent where {is_parent})\ngroup by dq_window"
    )


def add_orphans(scan: Scan, warehouse: Warehouse, records: Sequence[WindowRecord]) -> list[WindowRecord]:
    """The scan's records with the share of orphans in each total, or with the reason why it is not known."""
    values, failures = [record.values.copy() for record in records], []
    # Only totals have a share of orphans, so a scan of some segments needs none.
    is_wanted = not scan.only and any(record.rows for record in records)
    for at, measure in enumerate(scan.plan.measures):
        if measure.parent:
            counts = _count(scan, warehouse, measure.parent) if is_wanted else {}
            if isinstance(counts, str):
                failures.append(OtherTableReading(measure.series.definition, problem=counts))
            for window, record in enumerate(records):
                values[window][:, at] = np.nan
                if record.rows and not isinstance(counts, str):
                    values[window][0, at] = 100 * counts.get(window, 0) / record.rows
    return [
        replace(record, values=own, other_tables=(*record.other_tables, *(failures if record.rows else ())))
        for record, own in zip(records, values, strict=True)
    ]


def _count(scan: Scan, warehouse: Warehouse, link: ParentLink) -> dict[int, int] | str:
    """The orphans by the index of their window, or why they could not be counted."""
    if link.problem:
        return link.problem
    try:
        rows = warehouse.query_whole_tables(orphans_query(scan, link)).rows
    except Cancelled:
        raise
    except WarehouseError as error:
        return str(error)
    return {int(window): int(count) for window, count in rows}
