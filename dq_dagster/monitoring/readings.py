"""Reading metrics back from the history."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from dq_dagster.history.store import Store
from dq_dagster.history.windows import StoredTable, read_latest_windows, stored_tables
from dq_dagster.model.results import as_frame, as_json
from dq_dagster.model.window import WindowRecord
from dq_dagster.monitoring.windows.calendar import Moment, parse_moment

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, slots=True)
class MetricValue:
    table: str
    column: str | None
    metric: str
    dimension: dict[str, str | None] | None = field(hash=False)
    window_start: datetime
    window_end: datetime
    #: None where there is no value, such as the average of no rows.
    value: float | None
    table_id: str

    def to_dict(self) -> dict[str, Any]:
        return as_json(self)


class MetricValues(tuple[MetricValue, ...]):
    def to_pandas(self) -> "pd.DataFrame":
        return as_frame(MetricValue, self)


def stored_metrics(
    store_url: str,
    environment: str,
    table_ids: Collection[str] | None,
    start: Moment | None,
    end: Moment | None,
) -> Iterator[MetricValue]:
    """The values of windows that start in [start, end), table by table and oldest first."""
    with Store(store_url) as store:
        if not store.prepare(create=False):
            return
        with store.reading() as connection:
            tables = stored_tables(connection, environment)
        for table in tables:
            if table_ids is None or table.id in table_ids:
                zone = ZoneInfo(table.time_zone)
                first = parse_moment(start, zone, "--start") if start else None
                last = parse_moment(end, zone, "--end") if end else None
                # Read whole and let go: a slow consumer must not keep writers waiting.
                with store.reading() as connection:
                    records = list(read_latest_windows(connection, environment, table, first, last))
                for record in records:
                    yield from values_in(record, table)


def values_in(record: WindowRecord, table: StoredTable) -> Iterator[MetricValue]:
    start, end = (edge.astimezone(ZoneInfo(table.time_zone)) for edge in record.window)
    # A metric whose SQL has changed is there twice, and the later one is today's.
    series = {(column, metric): at for at, (column, metric, _) in enumerate(record.layout.series)}
    for segment, values in zip((None, *record.segments), record.values.tolist(), strict=True):
        dimension = None if segment is None else dict(zip(record.layout.dimensions, segment, strict=True))
        for (column, metric), at in series.items():
            value = None if math.isnan(values[at]) else values[at]
            yield MetricValue(table.name, column, metric, dimension, start, end, value, table.id)
