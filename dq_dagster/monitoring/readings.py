"""Reading metrics back from the history."""

import logging
import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from dq_dagster.errors import DqError
from dq_dagster.history import Transaction
from dq_dagster.history.windows import StoredTable
from dq_dagster.model.moments import Moment, parse_moment
from dq_dagster.model.results import as_frame
from dq_dagster.model.serializing import IsoDatetime, to_json_fields
from dq_dagster.model.series import OF_TIMES, Series, SeriesLayout
from dq_dagster.model.window import WindowRecord
from dq_dagster.monitoring.metrics.plan import definition_of
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.project.config.tables import Table, monitored_tables
from dq_dagster.project.context import RunContext
from dq_dagster.project.project import Project

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

_ONLY_OTHER_DEFINITIONS = (
    "%s is left out: its stored windows were measured with another relation, time filter, where or time zone. "
    "Run it again, or give the --vars that it ran with."
)


@dataclass(frozen=True, slots=True)
class MetricValue:
    """The stored value of one series in one window, as `read_metrics` gives it.

    Attributes:
        table: The table's name. `table_id` is its unique id in dbt.
        column: None for a metric of the whole table, such as `row_count`.
        metric: The metric's name.
        dimension: The segment, as a value for each dimension column. None for the table's total.
        window_start: In the table's time zone, like `window_end`.
        value: None where there is no value, such as the average of no rows.

    Example:
        >>> for each in dq_dagster.read_metrics():
        ...     print(each.table, each.metric, each.window_start, each.value)
    """

    table: str
    column: str | None
    metric: str
    dimension: dict[str, str | None] | None = field(hash=False)
    window_start: IsoDatetime
    window_end: IsoDatetime
    value: float | None
    table_id: str

    def to_dict(self) -> dict[str, Any]:
        """The value as `dq metrics --json` prints it."""
        return to_json_fields(self)


class TimeValue(MetricValue):
    """The min or max of dates or timestamps, as seconds since 1970 on the clocks of the table's time zone."""

    __slots__ = ()


class MetricValues(tuple[MetricValue, ...]):
    """What `read_metrics` returns: a tuple of `MetricValue`.

    Example:
        >>> frame = dq_dagster.read_metrics().to_pandas()
        >>> frame[frame.metric == "row_count"]
    """

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each value, with the windows' edges in UTC."""
        return as_frame(MetricValue, self)


@dataclass(frozen=True)
class PresentDefinition:
    """Which of a table's stored numbers are shown. Those measured under other settings do not compare with them."""

    table: StoredTable
    definition: str
    #: The series of the last verdict. A metric's SQL or pattern may have been another in earlier windows.
    series: tuple[Series, ...]

    def places_in(self, layout: SeriesLayout) -> dict[tuple[str | None, str], int]:
        """By column and metric, where each series that is shown stands among a window's values."""
        present = {series[:2]: series for series in self.series}
        return {
            series[:2]: at
            for at, series in enumerate(layout.series)
            if present.get(series[:2], series) == series
        }


def present_definitions(
    tx: Transaction, project: Project, table_ids: Collection[str] | None = None
) -> list[PresentDefinition]:
    """The present definition of each table that has windows under it, in the order of the tables' names.

    A table that has no settings today, as it is broken or no longer monitored, is shown as it was last measured.
    """
    todays = {}
    with suppress(DqError):
        tables = monitored_tables(project.manifest, project.table_defaults)
        todays = {table.id: definition_of(table) for table in tables if isinstance(table, Table)}
    found = []
    for table_id, stored in tx.periods.definitions().items():
        if table_ids is None or table_id in table_ids:
            definition = todays.get(table_id, stored[0].definition)
            if table := next((each.table for each in stored if each.definition == definition), None):
                found.append(
                    PresentDefinition(table, definition, tx.periods.last_series(table_id, definition))
                )
            else:
                logger.warning(_ONLY_OTHER_DEFINITIONS, stored[0].table.name)
    return sorted(found, key=lambda present: (present.table.name, present.table.id))


def stored_metrics(
    context: RunContext, table_ids: Collection[str] | None, start: Moment | None, end: Moment | None
) -> Iterator[MetricValue]:
    """The values of windows that start in [start, end), table by table and oldest first."""
    with ScreenedHistory.open(context, create=False) as history:
        with history.reading() as tx:
            shown = present_definitions(tx, context.project, table_ids)
        for present in shown:
            zone = ZoneInfo(present.table.time_zone)
            first = parse_moment(start, zone, "--start") if start else None
            last = parse_moment(end, zone, "--end") if end else None
            # Read whole and let go: a slow consumer must not keep writers waiting.
            with history.reading() as tx:
                windows = tx.periods.read_every_grain(present.table.id, present.definition, first, last)
            for *_, record in windows:
                yield from values_in(record, present.table, present.places_in(record.layout))


def values_in(
    record: WindowRecord, table: StoredTable, places: Mapping[tuple[str | None, str], int]
) -> Iterator[MetricValue]:
    start, end = (edge.astimezone(ZoneInfo(table.time_zone)) for edge in record.window)
    for segment, values in zip((None, *record.segments), record.values.tolist(), strict=True):
        dimension = None if segment is None else dict(zip(record.layout.dimensions, segment, strict=True))
        for (column, metric), at in places.items():
            value = None if math.isnan(values[at]) else values[at]
            kind = TimeValue if record.layout.series[at].definition == OF_TIMES else MetricValue
            yield kind(table.name, column, metric, dimension, start, end, value, table.id)
