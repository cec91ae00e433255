"""A table's newest rows, and rows as JSON."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timezone
from decimal import Decimal
from typing import Any

from dq_dagster.model.sample import JsonRows
from dq_dagster.monitoring.metrics.plan import MetricPlan
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.time_filter import enclosed
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.types import Column, Kind

SAMPLE_SIZE = 10
_LONGEST_TEXT = 2000


def fetch_newest_rows(warehouse: Warehouse, plan: MetricPlan, policy: TablePolicy) -> JsonRows:
    """A table's newest rows by its time filter, whatever the run's windows.

    Private columns are not even selected.
    """
    public = [column for column in plan.columns.all if not policy.hides(column.name)]
    where, time = plan.table.settings.where, plan.axis.time
    source = warehouse.dialect.source(str(plan.table.relation))
    source += f" where {enclosed(where)}" if where else ""
    source += f" order by {time.sql} desc nulls last" if time else ""
    return fetch_rows(warehouse, public, source, SAMPLE_SIZE)


def fetch_rows(warehouse: Warehouse, columns: Sequence[Column], source: str, limit: int) -> JsonRows:
    """Some rows as JSON values. `source` is the SQL that follows FROM."""
    if not columns:
        return []
    found = warehouse.query(
        f"select {', '.join(map(warehouse.dialect.fetchable, columns))} from {source} limit {limit}"
    )
    return [
        {column.name: json_value(_parsed(cell, column)) for column, cell in zip(columns, row, strict=True)}
        for row in found.rows
    ]


def json_value(value: Any) -> Any:
    """What JSON has no exact form for becomes text: NaN, a decimal that a float would round, a time."""
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            return json.dumps(float(value))
        return float(value) if Decimal(repr(float(value))) == Decimal(str(value)) else str(value)
    if isinstance(value, Mapping):
        return {str(key): json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    text = value.hex() if isinstance(value, bytes | memoryview) else str(value)
    return text[:_LONGEST_TEXT] + "…" * (len(text) > _LONGEST_TEXT)


def _parsed(cell: Any, column: Column) -> Any:
    """One driver parses JSON and arrays, and another hands over their text. Some leave out an instant's zone."""
    if column.kind is Kind.TIMESTAMP_TZ and isinstance(cell, datetime) and cell.tzinfo is None:
        return cell.replace(tzinfo=timezone.utc)
    if column.kind is Kind.COMPLEX and isinstance(cell, str):
        with suppress(ValueError):
            return json.loads(cell)
    return cell
